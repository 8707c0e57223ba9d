// Logic, shifts and bit fields.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::bitwise {
namespace {

u64 shift_left(u64 value, u32 amount) { return amount < 64 ? value << amount : 0; }

u64 shift_right(Type type, u64 value, u32 amount) {
  if (type.is_signed()) return u64(i64(type.extend(value)) >> (amount < 64 ? amount : 63));
  return amount < 64 ? type.truncate(value) >> amount : 0;
}

// The mode of the instructions that take .clamp or .wrap.
constexpr std::string_view kLimits = "wrap clamp";
u32 limit(const Lane& x, u64 amount) {
  return x.in.mode ? (u32(amount) < 32 ? u32(amount) : 32) : amount & 31;
}

void logic(Decoder& d) {
  d.moves_bits(2);
  d.in.type = d.type("pred b16 b32 b64");
  d.operands(d.opcode() == "not" ? 1 : 2);
  if (d.opcode() == "and") d.in.execute = lanewise([](const Lane& x) { return x.a & x.b; });
  if (d.opcode() == "or") d.in.execute = lanewise([](const Lane& x) { return x.a | x.b; });
  if (d.opcode() == "xor") d.in.execute = lanewise([](const Lane& x) { return x.a ^ x.b; });
  if (d.opcode() == "not") d.in.execute = lanewise([](const Lane& x) { return ~x.a; });
}

void cnot(Decoder& d) {
  d.in.type = d.type("b16 b32 b64");
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) { return x.in.type.truncate(x.a) == 0; });
}

void lop3(Decoder& d) {
  d.moves_bits(3);
  d.in.type = d.type("b32");
  d.operands(3);
  d.in.mode = u8(d.immediate());
  d.in.execute = lanewise([](const Lane& x) {
    u64 result = 0;
    for (unsigned row : Lanes{x.in.mode}) {
      result |= (row & 4 ? x.a : ~x.a) & (row & 2 ? x.b : ~x.b) & (row & 1 ? x.c : ~x.c);
    }
    return result;
  });
}

void shl(Decoder& d) {
  d.moves_bits(1);
  d.in.type = d.type("b16 b32 b64");
  d.operands(1);
  d.source(kB32);
  d.in.execute = lanewise([](const Lane& x) { return shift_left(x.a, u32(x.b)); });
}

void shr(Decoder& d) {
  d.moves_bits(1);
  d.in.type = d.type("b16 b32 b64 u16 u32 u64 s16 s32 s64");
  d.operands(1);
  d.source(kB32);
  d.in.execute = lanewise([](const Lane& x) { return shift_right(x.in.type, x.a, u32(x.b)); });
}

u64 b_above_a(const Lane& x) { return x.b << 32 | u32(x.a); }

void shf(Decoder& d) {
  d.moves_bits(2);
  const bool left = d.require("r l");
  d.in.mode = d.require(kLimits);
  d.in.type = d.type("b32");
  d.operands(3);
  d.in.execute = left ? lanewise([](const Lane& x) { return b_above_a(x) << limit(x, x.c) >> 32; })
                      : lanewise([](const Lane& x) { return b_above_a(x) >> limit(x, x.c); });
}

// These count or find bits, so their result has 32 bits whatever their type.
void counting_operands(Decoder& d, std::string_view types) {
  d.in.type = d.type(types);
  d.result(kB32);
  d.source(d.in.type);
}

void popc(Decoder& d) {
  counting_operands(d, "b32 b64");
  d.in.execute = lanewise([](const Lane& x) { return std::popcount(x.in.type.truncate(x.a)); });
}

void clz(Decoder& d) {
  counting_operands(d, "b32 b64");
  d.in.execute = lanewise(
      [](const Lane& x) { return x.in.type.bits - std::bit_width(x.in.type.truncate(x.a)); });
}

void bfind(Decoder& d) {
  d.in.mode = d.take("shiftamt");
  counting_operands(d, "u32 u64 s32 s64");
  d.in.execute = lanewise([](const Lane& x) {
    const Type type = x.in.type;
    const bool negative = type.is_signed() && x.a & type.sign_bit();
    const u64 width = std::bit_width(type.truncate(negative ? ~x.a : x.a));
    return x.in.mode && width ? type.bits - width : width - 1;
  });
}

void brev(Decoder& d) {
  d.moves_bits(1);
  d.in.type = d.type("b32 b64");
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) {
    u64 reversed = 0;
    for (unsigned at = 0; at < x.in.type.bits; ++at) reversed = reversed << 1 | (x.a >> at & 1);
    return reversed;
  });
}

u64 extend_field(Type type, u64 value, unsigned length) {
  return length ? Type{type.kind, u8(length < 64 ? length : 64)}.extend(value) : 0;
}

void bfe(Decoder& d) {
  d.moves_bits(1);
  d.in.type = d.type("u32 u64 s32 s64");
  d.operands(1);
  d.source(kB32);
  d.source(kB32);
  d.in.execute = lanewise([](const Lane& x) {
    return extend_field(x.in.type, shift_right(x.in.type, x.a, u8(x.b)), u8(x.c));
  });
}

void bfi(Decoder& d) {
  d.moves_bits(2);
  d.in.type = d.type("b32 b64");
  d.operands(2);
  d.source(kB32);
  d.source(kB32);
  d.in.execute = lanewise([](const Lane& x) {
    const u64 field = shift_left(low_bits(u8(x.d)), u8(x.c));
    return (x.b & ~field) | (shift_left(x.a, u8(x.c)) & field);
  });
}

void szext(Decoder& d) {
  d.moves_bits(1);
  d.in.mode = d.require(kLimits);
  d.in.type = d.type("u32 s32");
  d.operands(2);
  d.in.execute =
      lanewise([](const Lane& x) { return extend_field(x.in.type, x.a, limit(x, x.b)); });
}

void bmsk(Decoder& d) {
  d.in.mode = d.require(kLimits);
  d.in.type = d.type("b32");
  d.operands(2);
  d.in.execute = lanewise([](const Lane& x) { return low_bits(limit(x, x.b)) << limit(x, x.a); });
}

// Each named mode of `prmt` is four selectors of the general form, of which c chooses one.
constexpr std::string_view kPermutations = "f4e b4e rc8 ecl ecr rc16";
constexpr u16 kSelectors[][4] = {
    {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
    {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
    {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
};

void prmt(Decoder& d) {
  d.moves_bits(2);
  d.in.mode = d.choose(kPermutations) + 1;
  d.in.type = d.type("b32");
  d.operands(3);
  d.in.execute = lanewise([](const Lane& x) {
    u64 selectors = x.in.mode ? kSelectors[x.in.mode - 1][x.c & 3] : x.c, result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8, selectors >>= 4) {
      const u8 byte = u8(b_above_a(x) >> (selectors & 7) * 8);
      result |= u64(selectors & 8 ? (byte >> 7) * 0xFF : byte) << shift;
    }
    return result;
  });
}

constexpr Opcode kOpcodes[] = {
    {"and", logic},   {"or", logic},    {"xor", logic}, {"not", logic}, {"cnot", cnot},
    {"lop3", lop3},   {"shl", shl},     {"shr", shr},   {"shf", shf},   {"popc", popc},
    {"clz", clz},     {"bfind", bfind}, {"brev", brev}, {"bfe", bfe},   {"bfi", bfi},
    {"szext", szext}, {"bmsk", bmsk},   {"prmt", prmt},
};

}  // namespace
}  // namespace software_cuda::bitwise

const software_cuda::Family software_cuda::kBitwise = bitwise::kOpcodes;

// Integer arithmetic, with the forms that carry.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::integer {
namespace {

constexpr std::string_view kTypes = "u16 u32 u64 s16 s32 s64";
constexpr std::string_view kPackedTypes = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";

enum Half : unsigned { Lo, Hi, Wide };

u64 saturate_s32(u64 sum) {
  return i64(sum) > INT32_MAX ? INT32_MAX : i64(sum) < INT32_MIN ? u64(INT32_MIN) : sum;
}

u64 high_product(Type type, u64 a, u64 b) {
  if (type.bits < 64) return type.extend(a) * type.extend(b) >> type.bits;
  const u64 a0 = u32(a), a1 = a >> 32, b0 = u32(b), b1 = b >> 32;
  const u64 middle = a1 * b0 + (a0 * b0 >> 32);
  const u64 high = a1 * b1 + (middle >> 32) + ((a0 * b1 + u32(middle)) >> 32);
  return type.is_signed() ? high - (i64(a) < 0 ? b : 0) - (i64(b) < 0 ? a : 0) : high;
}

// The forms that read or write CC.CF have it as their last source and second result. A subtraction
// adds the complement, so it leaves the flag set if it did not borrow. The ISA describes the
// opposite, which only a chain that mixes the two can tell, and nvcc's own 128-bit division does.
enum Chain : unsigned { Add, Subtract, MadLo, MadHi };

void carry_chain(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    u64 a = warp[in.sources[0]][lane], b = warp[in.sources[1]][lane];
    if (in.mode >= MadLo) {
      a = in.mode == MadHi ? high_product(in.type, a, b) : a * b;
      b = warp[in.sources[2]][lane];
    }
    a = in.type.truncate(a);
    b = in.type.truncate(in.mode == Subtract ? ~b : b);
    const u64 carry = warp[in.sources.back()][lane] & 1;
    const u64 value = in.type.truncate(a + b + carry);
    warp[in.results[0]][lane] = value;
    warp[in.results[1]][lane] = value < a || (carry && value == a);
  }
}

bool decode_carry(Decoder& d, Chain chain) {
  const bool reads = d.opcode().ends_with('c'), writes = d.take("cc");
  if (!reads && !writes) return false;
  d.in.mode = chain == MadLo ? MadLo + d.require("lo hi") : chain;
  d.in.type = d.type("u32 s32 u64 s64");
  d.operands(chain == MadLo ? 3 : 2);
  d.in.sources.push(reads ? d.linker.carry() : d.linker.constant(chain == Subtract));
  d.in.results.push(writes ? d.linker.carry() : kSink);
  d.in.execute = carry_chain;
  return true;
}

void add(Decoder& d) {
  if (decode_carry(d, Add)) return;
  d.in.type = d.type(kPackedTypes);
  if (d.in.type == kS32 && d.take("sat")) {
    d.in.execute =
        lanewise([](const Lane& x) { return saturate_s32(kS32.extend(x.a) + kS32.extend(x.b)); });
  } else if (d.in.type.count == 2) {
    d.in.execute =
        lanewise([](const Lane& x) { return u16(x.a + x.b) | ((x.a >> 16) + (x.b >> 16)) << 16; });
  } else {
    d.in.spread = Spread::Carries;
    d.in.execute = lanewise([](const Lane& x) { return x.a + x.b; });
  }
  d.operands(2);
}

void sub(Decoder& d) {
  if (decode_carry(d, Subtract)) return;
  d.in.type = d.type(kTypes);
  if (d.in.type == kS32 && d.take("sat")) {
    d.in.execute =
        lanewise([](const Lane& x) { return saturate_s32(kS32.extend(x.a) - kS32.extend(x.b)); });
  } else {
    d.in.spread = Spread::Carries;
    d.in.execute = lanewise([](const Lane& x) { return x.a - x.b; });
  }
  d.operands(2);
}

u64 add_to_product(const Lane& x, u64 product) {
  return x.in.sat ? saturate_s32(kS32.extend(product) + kS32.extend(x.c)) : product + x.c;
}

// A `mul` is a `mad` that adds zero.
void product_operands(Decoder& d) {
  const bool adds = d.opcode().starts_with("mad");
  d.in.sat = adds && d.in.mode == Hi && d.in.type == kS32 && d.take("sat");
  const Type result = d.in.mode == Wide ? d.in.type.doubled() : d.in.type;
  d.result(result);
  d.source(d.in.type);
  d.source(d.in.type);
  d.in.sources.push(adds ? d.source_register(d.next(), result) : d.linker.constant(0));
}

void mad(Decoder& d) {
  if (d.opcode() != "mul" && decode_carry(d, MadLo)) return;
  d.in.mode = d.require("lo hi wide");
  d.in.type = d.type(d.in.mode == Wide ? "u16 u32 s16 s32" : kTypes);
  product_operands(d);
  if (d.in.mode != Hi) d.in.spread = Spread::Carries;
  if (d.in.mode == Lo) {
    d.in.execute = lanewise([](const Lane& x) { return x.a * x.b + x.c; });
  } else if (d.in.mode == Wide) {
    d.in.execute =
        lanewise([](const Lane& x) { return x.in.type.extend(x.a) * x.in.type.extend(x.b) + x.c; });
  } else {
    d.in.execute = lanewise(
        [](const Lane& x) { return add_to_product(x, high_product(x.in.type, x.a, x.b)); });
  }
}

void mad24(Decoder& d) {
  d.in.mode = d.require("lo hi");
  d.in.type = d.type("u32 s32");
  product_operands(d);
  d.in.execute = lanewise([](const Lane& x) {
    const Type narrow{x.in.type.kind, 24};
    return add_to_product(x, narrow.extend(x.a) * narrow.extend(x.b) >> (x.in.mode == Hi ? 16 : 0));
  });
}

// The ISA leaves a division by zero to the machine. Here it gives all ones.
u64 quotient(Type type, u64 a, u64 b) {
  a = type.extend(a);
  b = type.extend(b);
  if (b == 0) return ~u64{0};
  if (!type.is_signed()) return a / b;
  return i64(b) == -1 ? -a : u64(i64(a) / i64(b));
}

void div(Decoder& d) {
  d.in.type = d.type(kTypes);
  d.operands(2);
  d.in.execute = lanewise([](const Lane& x) { return quotient(x.in.type, x.a, x.b); });
}

void rem(Decoder& d) {
  d.in.type = d.type(kTypes);
  d.operands(2);
  d.in.execute = lanewise([](const Lane& x) {
    return x.in.type.truncate(x.b) ? x.a - quotient(x.in.type, x.a, x.b) * x.b : ~u64{0};
  });
}

void abs(Decoder& d) {
  d.in.type = d.type("s16 s32 s64");
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) { return x.a & x.in.type.sign_bit() ? -x.a : x.a; });
}

void neg(Decoder& d) {
  d.in.type = d.type("s16 s32 s64");
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) { return -x.a; });
}

u64 extreme(const Lane& x) {
  const u64 chosen = x.in.type.less(x.a, x.b) == bool(x.in.mode) ? x.b : x.a;
  return x.in.relu && chosen & x.in.type.sign_bit() ? 0 : chosen;
}

void min_or_max(Decoder& d) {
  d.in.mode = d.opcode() == "max";
  d.in.relu = d.take("relu");
  d.in.type = d.type(d.in.relu ? "s32 s16x2" : kPackedTypes);
  d.operands(2);
  d.in.execute = lanewise([](const Lane& x) { return each_element(x, extreme); });
}

void sad(Decoder& d) {
  d.in.type = d.type(kTypes);
  d.operands(3);
  d.in.execute = lanewise(
      [](const Lane& x) { return x.c + (x.in.type.less(x.a, x.b) ? x.b - x.a : x.a - x.b); });
}

// `dp4a` and `dp2a`. The mode is the first byte of b that takes part.
void dot_product(Decoder& d) {
  const bool halves = d.opcode() == "dp2a";
  d.in.mode = halves ? 2 * d.require("lo hi") : 0;
  d.in.type = d.type("u32 s32");
  d.in.source_type = {d.type("u32 s32").kind, 8};
  d.operands(3);
  d.in.type.bits = halves ? 16 : 8;
  d.in.execute = lanewise([](const Lane& x) {
    u64 sum = x.c;
    for (unsigned index = 0; index * x.in.type.bits < 32; ++index) {
      sum += x.in.type.extend(x.a >> index * x.in.type.bits) *
             x.in.source_type.extend(x.b >> (x.in.mode + index) * 8);
    }
    return sum;
  });
}

constexpr Opcode kOpcodes[] = {
    {"add", add},          {"addc", add},         {"sub", sub},        {"subc", sub},
    {"mul", mad},          {"mad", mad},          {"madc", mad},       {"mul24", mad24},
    {"mad24", mad24},      {"div", div},          {"rem", rem},        {"abs", abs},
    {"neg", neg},          {"min", min_or_max},   {"max", min_or_max}, {"sad", sad},
    {"dp4a", dot_product}, {"dp2a", dot_product},
};

}  // namespace
}  // namespace software_cuda::integer

const software_cuda::Family software_cuda::kInteger = integer::kOpcodes;

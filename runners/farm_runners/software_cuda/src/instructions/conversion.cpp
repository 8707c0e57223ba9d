// `cvt`, between any two of the integer and floating-point types.
#include <cmath>

#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::conversion {
namespace {

enum Mode : unsigned { Integral = 1, Finite = 2 };

u64 largest(Type type) { return low_bits(type.bits - type.is_signed()); }
u64 smallest(Type type) { return type.is_signed() ? ~largest(type) : 0; }

// In a conversion, .ftz concerns only .f32 values.
double read_float(const Instruction& in, u64 bits) {
  const Type type = in.source_type;
  const double value = to_double(type, in.ftz && type.bits == 32 ? flush(type, bits) : bits);
  return in.mode & Integral ? round_to_integer(value, in.rounding) : value;
}

u64 write_float(const Instruction& in, double value) {
  if (in.sat) value = saturate(value);
  if (in.relu) value = relu(value);
  u64 bits = from_double(in.type, value, in.rounding);
  const bool overflows = (bits & ~in.type.sign_bit()) == infinity(in.type) && !std::isnan(value);
  if (in.mode & Finite && overflows) --bits;
  if (in.type == kTF32) return bits << kTF32Padding;
  return in.ftz && in.type.bits == 32 ? flush(in.type, bits) : bits;
}

// An integer result is extended, since its register may be wider than its type.
u64 integer_to_integer(const Lane& x) {
  const Type to = x.in.type, from = x.in.source_type;
  const u64 value = from.extend(x.a);
  if (!x.in.sat) return to.extend(value);
  if (from.is_signed() && i64(value) < 0)
    return i64(value) < i64(smallest(to)) ? smallest(to) : value;
  return value > largest(to) ? largest(to) : value;
}

u64 float_to_integer(const Lane& x) {
  const Type to = x.in.type;
  const double value = read_float(x.in, x.a);
  if (std::isnan(value)) {
    return to.bits == 64 || x.in.source_type.bits == 64 ? to.extend(to.sign_bit()) : 0;
  }
  if (value <= double(i64(smallest(to)))) return smallest(to);
  if (value >= double(largest(to))) return largest(to);
  return value < 0 ? u64(i64(value)) : u64(value);
}

// A double holds each half of a 64-bit integer exactly, so only their sum is rounded.
u64 integer_to_float(const Lane& x) {
  const u64 value = x.in.source_type.extend(x.a);
  const double upper = x.in.source_type.is_signed() ? double(i64(value) >> 32) : u32(value >> 32);
  return write_float(x.in, multiply_add(x.in.type, x.in.rounding, upper, 0x1p32, u32(value)));
}

void integers_to_floats(Warp& warp, const Instruction& in, Mask lanes) {
  const HostRounding rounding(in.rounding);
  lanewise([](const Lane& x) { return integer_to_float(x); })(warp, in, lanes);
}

u64 float_to_float(const Lane& x) {
  const auto convert = [&](u64 bits) { return write_float(x.in, read_float(x.in, bits)); };
  if (x.in.type.count == 1) return convert(x.a);
  const Type from = x.in.source_type;
  if (from.count == 2) return convert(x.a >> from.bits) << x.in.type.bits | convert(x.a);
  return convert(x.a) << x.in.type.bits | convert(x.b);
}

void take_rounding(Decoder& d, Type to, Type from) {
  const bool may_be_integral = from.is_float() && (!to.is_float() || to == from);
  const int index = may_be_integral ? d.choose("rni rzi rmi rpi")
                    : to.is_float() ? d.choose(to == kTF32 ? "rn rz rm rp rna" : "rn rz rm rp")
                                    : -1;
  if (index >= 0) d.in.rounding = Rounding(index);
  if (index >= 0 && may_be_integral) d.in.mode |= Integral;
  const bool needed = to.is_float() != from.is_float() || (to.is_float() && to.bits < from.bits);
  if (needed && index < 0) d.refuse();
}

std::string_view sources_for(Type to) {
  if (to.count == 1) return to == kTF32 ? "f32" : "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64";
  if (to.bits == 8) return "f32 f16x2";
  return to.fraction == kF16.fraction ? "f32 e4m3x2 e5m2x2" : "f32";
}

void cvt(Decoder& d) {
  Instruction& in = d.in;
  const Type to = in.type =
      d.type("u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 f64 f16x2 bf16x2 tf32 e4m3x2 e5m2x2");
  const Type from = in.source_type = d.type(sources_for(to));
  take_rounding(d, to, from);
  in.ftz = (to == kF32 || from == kF32) && d.take("ftz");
  in.sat = d.take("sat");
  if ((from == kF32 || from.count == 2) && to.is_float() && to.bits < 32) {
    in.relu = d.take("relu");
    if (d.take("satfinite")) in.mode |= Finite;
  }
  in.spread = to.is_float() || from.is_float() || in.sat ? Spread::Converts : Spread::Bits;
  d.result(to);
  for (unsigned element = 0; element < to.count / from.count; ++element) d.source(from);
  if (to.is_float()) {
    in.execute = from.is_float() ? lanewise([](const Lane& x) { return float_to_float(x); })
                                 : integers_to_floats;
  } else {
    in.execute = from.is_float() ? lanewise([](const Lane& x) { return float_to_integer(x); })
                                 : lanewise([](const Lane& x) { return integer_to_integer(x); });
  }
}

constexpr Opcode kOpcodes[] = {{"cvt", cvt}};

}  // namespace
}  // namespace software_cuda::conversion

const software_cuda::Family software_cuda::kConversion = conversion::kOpcodes;

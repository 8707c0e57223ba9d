#include "machine/floats.h"

#include <cfenv>
#include <cmath>

namespace software_cuda {
namespace {

int bias(Type type) { return (1 << (type.bits - type.fraction - 2)) - 1; }

double power_of_two(int exponent) { return std::bit_cast<double>(u64(exponent + 1023) << 52); }

bool rounds_inward(Rounding rounding, bool negative) {
  return rounding == Rounding::Zero || rounding == (negative ? Rounding::Up : Rounding::Down);
}

}  // namespace

double narrow_to_double(Type type, u64 bits) {
  const u64 magnitude = bits & (type.sign_bit() - 1);
  const u64 fraction = bits & low_bits(type.fraction);
  const int exponent = int(magnitude >> type.fraction);
  double value;
  if (magnitude >= infinity(type)) {
    value = std::bit_cast<double>(infinity(kF64) | fraction << (52 - type.fraction));
  } else if (exponent == 0) {
    value = double(fraction) * power_of_two(1 - bias(type) - type.fraction);
  } else {
    const u64 significand = fraction | u64{1} << type.fraction;
    value = double(significand) * power_of_two(exponent - bias(type) - type.fraction);
  }
  return bits & type.sign_bit() ? -value : value;
}

u64 from_double(Type type, double value, Rounding rounding) {
  const u64 bits = std::bit_cast<u64>(value);
  if (std::isnan(value)) return type.bits == 64 ? bits | u64{1} << 51 : canonical_nan(type);
  if (type.bits == 64) return bits;
  if (type.bits == 32 && rounding == Rounding::Nearest) return std::bit_cast<u32>(float(value));

  const u64 sign = std::signbit(value) ? type.sign_bit() : 0;
  if (std::isinf(value)) return sign | infinity(type);
  int exponent = int(bits >> 52 & 0x7FF) - 1023;
  if (exponent < 1 - bias(type)) exponent = 1 - bias(type);
  // The leading one, and a carry out of the significand, both add to the exponent's field.
  const double units = round_to_integer(value * power_of_two(type.fraction - exponent), rounding);
  const u64 magnitude = (u64(exponent + bias(type) - 1) << type.fraction) + u64(std::fabs(units));
  if (magnitude < infinity(type)) return sign | magnitude;
  return sign | (infinity(type) - rounds_inward(rounding, sign != 0));
}

double round_to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::Zero:
      return std::trunc(value);
    case Rounding::Down:
      return std::floor(value);
    case Rounding::Up:
      return std::ceil(value);
    case Rounding::NearestAway:
      return std::round(value);
    default:
      return std::nearbyint(value);
  }
}

double multiply_add(Type type, Rounding rounding, double a, double b, double c) {
  if (type.bits == 64 || rounding != Rounding::Nearest) return std::fma(a, b, c);
  // The product of two narrower floats is exact, and Knuth's two-sum finds the error of the sum.
  // An inexact sum is made odd, so that the second rounding cannot take it for a tie.
  const double product = a * b, sum = product + c, part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  if (error == 0 || !std::isfinite(sum)) return sum;
  const u64 toward_zero = std::bit_cast<u64>(sum) - ((error < 0) != (sum < 0));
  return std::bit_cast<double>(toward_zero | 1);
}

HostRounding::HostRounding(Rounding rounding)
    : directed_(rounding != Rounding::Nearest && rounding != Rounding::NearestAway) {
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  if (directed_) std::fesetround(kModes[int(rounding)]);
}

HostRounding::~HostRounding() {
  if (directed_) std::fesetround(FE_TONEAREST);
}

}  // namespace software_cuda

// Floats of every format. A double holds any of them exactly, so instructions compute in double
// and then round once to their own type.
#pragma once

#include "machine/types.h"

namespace software_cuda {

// .rn, .rz, .rm, .rp and .rna
enum class Rounding : u8 { Nearest, Zero, Down, Up, NearestAway };

double narrow_to_double(Type type, u64 bits);

inline double to_double(Type type, u64 bits) {
  if (type.bits == 32) return std::bit_cast<float>(u32(bits));
  if (type.bits == 64) return std::bit_cast<double>(bits);
  return narrow_to_double(type, bits);
}

// A NaN becomes the type's canonical one, except that an .f64 keeps its payload.
u64 from_double(Type type, double value, Rounding rounding = Rounding::Nearest);

inline u64 canonical_nan(Type type) { return type.sign_bit() - 1; }

// The least magnitude that is not finite, which for an .e4m3 is its NaN.
inline u64 infinity(Type type) {
  if (type.bits == kE4M3.bits && type.fraction == kE4M3.fraction) return canonical_nan(type);
  return canonical_nan(type) >> type.fraction << type.fraction;
}

// .ftz: a subnormal becomes the zero of its sign.
inline u64 flush(Type type, u64 bits) {
  return bits & infinity(type) ? bits : bits & type.sign_bit();
}

// .sat: clamps to [0, 1], and NaN becomes 0.
inline double saturate(double value) { return value > 1 ? 1 : value > 0 ? value : 0; }

// .relu: clamps below at 0, and NaN stays.
inline double relu(double value) { return value <= 0 ? 0 : value; }

double round_to_integer(double value, Rounding rounding);

// a * b + c, such that `from_double` then gives what a single rounding would. A directed rounding
// needs a `HostRounding` around the call.
double multiply_add(Type type, Rounding rounding, double a, double b, double c);

// Makes the host's arithmetic round in one direction for as long as it lives. Rounding twice in
// the same direction, to double and then to a narrower type, is the same as rounding once.
class HostRounding {
 public:
  explicit HostRounding(Rounding rounding);
  HostRounding(const HostRounding&) = delete;
  ~HostRounding();

 private:
  bool directed_;
};

}  // namespace software_cuda

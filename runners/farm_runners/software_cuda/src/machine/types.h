// PTX's fundamental types and state spaces.
#pragma once

#include "machine/common.h"

namespace software_cuda {

enum class Kind : u8 { Bits, Unsigned, Signed, Float, Predicate };

struct Type {
  Kind kind = Kind::Bits;
  u8 bits = 0;      // of one element
  u8 fraction = 0;  // the bits of a float's significand that are stored
  u8 count = 1;     // two in a packed type such as .f16x2

  bool operator==(const Type&) const = default;
  bool is_float() const { return kind == Kind::Float; }
  bool is_signed() const { return kind == Kind::Signed; }
  unsigned width() const { return bits * count; }
  unsigned bytes() const { return width() / 8; }
  u64 sign_bit() const { return u64{1} << (bits - 1); }
  Type doubled() const { return {kind, u8(2 * bits)}; }

  // A register's bits above an operand's type mean nothing, so each reader drops them.
  u64 truncate(u64 value) const { return value << (64 - bits) >> (64 - bits); }
  u64 extend(u64 value) const {
    return is_signed() ? u64(i64(value << (64 - bits)) >> (64 - bits)) : truncate(value);
  }
  bool less(u64 a, u64 b) const {
    return is_signed() ? i64(extend(a)) < i64(extend(b)) : truncate(a) < truncate(b);
  }
};

constexpr Type kPred{Kind::Predicate, 1};
constexpr Type kB32{Kind::Bits, 32};
constexpr Type kB64{Kind::Bits, 64};
constexpr Type kS32{Kind::Signed, 32};
constexpr Type kF16{Kind::Float, 16, 10};
constexpr Type kBF16{Kind::Float, 16, 7};
constexpr Type kF32{Kind::Float, 32, 23};
constexpr Type kF64{Kind::Float, 64, 52};

// The two 8-bit floats. An .e4m3 has no infinity, and one NaN of each sign.
constexpr Type kE4M3{Kind::Float, 8, 3};
constexpr Type kE5M2{Kind::Float, 8, 2};

// A .tf32 is the upper 19 bits of a register.
constexpr Type kTF32{Kind::Float, 19, 10};
constexpr unsigned kTF32Padding = 13;

// The type that a name such as "u32" stands for, or null.
const Type* find_type(std::string_view name);

enum class Space : u8 { Generic, Global, Shared, Local, Const, Param, Reg };

// In the order of `Space`, from Global on.
constexpr std::string_view kSpaceNames = "global shared local const param reg";

const char* name_of(Space space);

}  // namespace software_cuda

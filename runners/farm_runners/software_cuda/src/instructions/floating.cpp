// Floating-point arithmetic. An .approx instruction gives the correctly rounded result, which is
// within the error that the ISA allows and need not be the result that a card gives.
#include <cmath>

#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::floating {
namespace {

constexpr std::string_view kTypes = "f16 f16x2 bf16 bf16x2 f32 f64";
constexpr std::string_view kPackedTypes = "f16 f16x2 bf16 bf16x2 f32 f32x2 f64";
constexpr u64 kDefaultNan = 0xFFF8000000000000, kUpperWordNan = 0x7FFFFFFF00000000;

enum Mode : unsigned {
  Greatest = 1,
  PropagateNan = 2,
  Magnitudes = 4,
  XorSign = 8,
  UpperWord = 16
};

// Hosts differ in the NaN that they make, so the first one among the sources is chosen here.
double choose_nan(const double (&sources)[3], unsigned count) {
  for (unsigned index = 0; index < count; ++index) {
    if (std::isnan(sources[index])) return sources[index];
  }
  return std::bit_cast<double>(kDefaultNan);
}

u64 compute_element(const Lane& x) {
  const Instruction& in = x.in;
  const auto read = [&](u64 bits) {
    return to_double(in.type, in.ftz ? flush(in.type, bits) : bits);
  };
  const double sources[] = {read(x.a), read(x.b), in.sources.size > 2 ? read(x.c) : 0};
  double value = in.arithmetic(in, sources[0], sources[1], sources[2]);
  if (std::isnan(value) && in.mode & UpperWord) return kUpperWordNan;
  if (std::isnan(value)) value = choose_nan(sources, in.sources.size);
  if (in.sat) value = saturate(value);
  if (in.relu) value = relu(value);
  const u64 bits = from_double(in.type, value, in.rounding);
  return in.ftz ? flush(in.type, bits) : bits;
}

void compute(Warp& warp, const Instruction& in, Mask lanes) {
  const HostRounding rounding(in.rounding);
  lanewise([](const Lane& x) { return each_element(x, compute_element); })(warp, in, lanes);
}

void define(Decoder& d, unsigned sources, decltype(Instruction::arithmetic) arithmetic) {
  d.operands(sources);
  d.in.arithmetic = arithmetic;
  d.in.execute = compute;
}

bool take_rounding(Decoder& d) {
  const int index = d.choose("rn rz rm rp");
  if (index >= 0) d.in.rounding = Rounding(index);
  return index >= 0;
}

void take_type(Decoder& d, std::string_view types) {
  d.in.type = d.type(types);
  d.in.ftz = d.in.type != kF64 && d.take("ftz");
}

// Plain .f32 sums and products are most of what kernels do, so the host does them directly.
bool is_plain_f32(const Instruction& in) {
  return in.type == kF32 && in.rounding == Rounding::Nearest && !in.ftz && !in.sat;
}
float f32(u64 bits) { return std::bit_cast<float>(u32(bits)); }
u64 bits_of(float value) {
  return value == value ? std::bit_cast<u32>(value) : canonical_nan(kF32);
}

bool take_arithmetic_modifiers(Decoder& d) {
  take_type(d, kPackedTypes);
  d.in.sat = d.in.type != kF64 && d.take("sat");
  return take_rounding(d);
}

void add(Decoder& d) {
  take_arithmetic_modifiers(d);
  define(d, 2, [](auto&, double a, double b, double) { return a + b; });
  if (!is_plain_f32(d.in)) return;
  d.in.execute = lanewise([](const Lane& x) { return bits_of(f32(x.a) + f32(x.b)); });
}

void sub(Decoder& d) {
  take_arithmetic_modifiers(d);
  define(d, 2, [](auto&, double a, double b, double) { return a - b; });
  if (!is_plain_f32(d.in)) return;
  d.in.execute = lanewise([](const Lane& x) { return bits_of(f32(x.a) - f32(x.b)); });
}

void mul(Decoder& d) {
  take_arithmetic_modifiers(d);
  define(d, 2, [](auto&, double a, double b, double) { return a * b; });
  if (!is_plain_f32(d.in)) return;
  d.in.execute = lanewise([](const Lane& x) { return bits_of(f32(x.a) * f32(x.b)); });
}

void fma(Decoder& d) {
  if (!take_arithmetic_modifiers(d)) d.refuse();
  d.in.relu = d.in.type.bits == 16 && d.take("relu");
  define(d, 3, [](const Instruction& in, double a, double b, double c) {
    return multiply_add(in.type, in.rounding, a, b, c);
  });
  if (!is_plain_f32(d.in)) return;
  d.in.execute =
      lanewise([](const Lane& x) { return bits_of(std::fma(f32(x.a), f32(x.b), f32(x.c))); });
}

void div(Decoder& d) {
  take_type(d, "f32 f64");
  if (d.in.type == kF32 && d.take("approx")) {
    // It multiplies by the reciprocal, and the ISA says that this is zero for so large a divisor.
    return define(d, 2, [](auto&, double a, double b, double) {
      return std::fabs(b) > 0x1p126 ? a * std::copysign(0.0, b) : a / b;
    });
  }
  if (!take_rounding(d) && !(d.in.type == kF32 && d.take("full"))) d.refuse();
  define(d, 2, [](auto&, double a, double b, double) { return a / b; });
}

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only a double's upper word.
double upper_word(const Instruction& in, double value) {
  if (!(in.mode & UpperWord) || std::isnan(value)) return value;
  return std::bit_cast<double>(std::bit_cast<u64>(value) >> 32 << 32);
}

bool take_approx(Decoder& d) {
  if (!d.take("approx")) return false;
  if (d.in.type == kF64 && (d.in.ftz = d.take("ftz"))) d.in.mode = UpperWord;
  return true;
}

void rcp(Decoder& d) {
  take_type(d, "f32 f64");
  if (!take_approx(d) && !take_rounding(d)) d.refuse();
  define(d, 1, [](const Instruction& in, double a, double, double) {
    return upper_word(in, 1 / upper_word(in, a));
  });
}

void rsqrt(Decoder& d) {
  take_type(d, "f32 f64");
  if (!take_approx(d)) d.refuse();
  define(d, 1, [](const Instruction& in, double a, double, double) {
    return upper_word(in, 1 / std::sqrt(upper_word(in, a)));
  });
}

void sqrt(Decoder& d) {
  take_type(d, "f32 f64");
  if (!take_rounding(d) && !(d.in.type == kF32 && d.take("approx"))) d.refuse();
  define(d, 1, [](auto&, double a, double, double) { return std::sqrt(a); });
}

void transcendental(Decoder& d) {
  static constexpr decltype(Instruction::arithmetic) kFunctions[] = {
      [](auto&, double a, double, double) { return std::sin(a); },
      [](auto&, double a, double, double) { return std::cos(a); },
      [](auto&, double a, double, double) { return std::log2(a); },
      [](auto&, double a, double, double) { return std::exp2(a); },
      [](auto&, double a, double, double) { return std::tanh(a); },
  };
  d.require("approx");
  take_type(d, is_in("ex2 tanh", d.opcode()) ? "f16 f16x2 bf16 bf16x2 f32" : "f32");
  define(d, 1, kFunctions[index_in("sin cos lg2 ex2 tanh", d.opcode())]);
}

// Unlike the host's, it takes -0 to be less than +0.
double extreme(unsigned mode, double a, double b) {
  const bool negative = std::signbit(a) != std::signbit(b);
  if (mode & Magnitudes) {
    a = std::fabs(a);
    b = std::fabs(b);
  }
  if (std::isnan(a) || std::isnan(b)) {
    if (mode & PropagateNan) return a + b;
    a = b = std::isnan(a) ? b : a;
  }
  const bool less = a < b || (a == b && std::signbit(a));
  const double chosen = less == bool(mode & Greatest) ? b : a;
  return mode & XorSign && negative ? -chosen : chosen;
}

void min_or_max(Decoder& d) {
  take_type(d, kTypes);
  d.in.mode = d.opcode() == "max" ? +Greatest : 0;
  if (d.take("NaN")) d.in.mode |= PropagateNan;
  if (d.take("xorsign")) d.in.mode |= XorSign;
  if (d.take("abs")) d.in.mode |= Magnitudes;
  define(d, 2, [](const Instruction& in, double a, double b, double c) {
    const double first = extreme(in.mode, a, b);
    return in.sources.size == 3 ? extreme(in.mode, first, c) : first;
  });
  if (d.peek() && d.in.type == kF32) d.source(kF32);
}

u64 change_sign(const Lane& x) {
  const u64 value = x.in.ftz ? flush(x.in.type, x.a) : x.a, sign = x.in.type.sign_bit();
  return x.in.mode ? value ^ sign : value & ~sign;
}

void abs_or_neg(Decoder& d) {
  take_type(d, kTypes);
  d.in.mode = d.opcode() == "neg";
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) { return each_element(x, change_sign); });
}

void copysign(Decoder& d) {
  d.in.type = d.type("f32 f64");
  d.operands(2);
  d.in.execute = lanewise([](const Lane& x) { return x.b ^ ((x.a ^ x.b) & x.in.type.sign_bit()); });
}

void testp(Decoder& d) {
  d.in.mode = d.require("finite infinite number notanumber normal subnormal");
  d.in.type = d.type("f32 f64");
  d.result(kPred);
  d.source(d.in.type);
  d.in.execute = lanewise([](const Lane& x) {
    const u64 magnitude = x.a & (x.in.type.sign_bit() - 1), top = infinity(x.in.type);
    const bool subnormal = magnitude && !(magnitude & top);  // The ISA counts zeros as normal.
    const bool answers[] = {magnitude<top, magnitude == top, magnitude <= top, magnitude> top,
                            magnitude < top && !subnormal, subnormal};
    return answers[x.in.mode];
  });
}

constexpr Opcode kOpcodes[] = {
    {"add", add},
    {"sub", sub},
    {"mul", mul},
    {"fma", fma},
    {"mad", fma},
    {"div", div},
    {"rcp", rcp},
    {"sqrt", sqrt},
    {"rsqrt", rsqrt},
    {"sin", transcendental},
    {"cos", transcendental},
    {"lg2", transcendental},
    {"ex2", transcendental},
    {"tanh", transcendental},
    {"min", min_or_max},
    {"max", min_or_max},
    {"abs", abs_or_neg},
    {"neg", abs_or_neg},
    {"copysign", copysign},
    {"testp", testp},
};

}  // namespace
}  // namespace software_cuda::floating

const software_cuda::Family software_cuda::kFloating = floating::kOpcodes;

#include "machine/types.h"

namespace software_cuda {

const Type* find_type(std::string_view name) {
  static constexpr struct {
    std::string_view name;
    Type type;
  } kTypes[] = {
      {"pred", kPred},
      {"b8", {Kind::Bits, 8}},
      {"b16", {Kind::Bits, 16}},
      {"b32", kB32},
      {"b64", kB64},
      {"u8", {Kind::Unsigned, 8}},
      {"u16", {Kind::Unsigned, 16}},
      {"u32", {Kind::Unsigned, 32}},
      {"u64", {Kind::Unsigned, 64}},
      {"s8", {Kind::Signed, 8}},
      {"s16", {Kind::Signed, 16}},
      {"s32", kS32},
      {"s64", {Kind::Signed, 64}},
      {"u16x2", {Kind::Unsigned, 16, 0, 2}},
      {"s16x2", {Kind::Signed, 16, 0, 2}},
      {"e4m3", kE4M3},
      {"e5m2", kE5M2},
      {"e4m3x2", {Kind::Float, 8, 3, 2}},
      {"e5m2x2", {Kind::Float, 8, 2, 2}},
      {"f16", kF16},
      {"bf16", kBF16},
      {"tf32", kTF32},
      {"f32", kF32},
      {"f64", kF64},
      {"f16x2", {Kind::Float, 16, 10, 2}},
      {"bf16x2", {Kind::Float, 16, 7, 2}},
      {"f32x2", {Kind::Float, 32, 23, 2}},
  };
  for (const auto& entry : kTypes) {
    if (entry.name == name) return &entry.type;
  }
  return nullptr;
}

const char* name_of(Space space) {
  static constexpr const char* kNames[] = {"generic", "global", "shared", "local",
                                           "const",   "param",  "reg"};
  return kNames[int(space)];
}

}  // namespace software_cuda

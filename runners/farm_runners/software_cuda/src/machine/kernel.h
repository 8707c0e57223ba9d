// A decoded kernel, ready to launch.
#pragma once

#include "machine/floats.h"

namespace software_cuda {

class Warp;
struct Instruction;

// Every operand is a register by the time it runs: constants and special registers get one each.
using Register = u32;

// It takes the results that nobody wants, and is the source that no instruction reads.
constexpr Register kSink = 0;

struct Registers {
  Register at[12] = {};
  unsigned size = 0;

  Register operator[](unsigned index) const { return at[index]; }
  Register back() const { return at[size - 1]; }
  void push(Register added) { at[size++] = added; }
};

// What the scheduler does at an instruction.
enum class Flow : u8 {
  Next,        // executes it
  Branch,      // goes to `target`
  Exit,        // ends the threads
  Collective,  // executes it once the lanes that its last source names have all come
  WarpSync,    // waits for the lanes that its last source names, at any such instruction
  Barrier,     // waits for the block
};

enum class BarrierMode : u8 { Sync, Arrive, Popc, And, Or };

using Execute = void (*)(Warp&, const Instruction&, Mask lanes);

struct Instruction {
  Execute execute = nullptr;
  Flow flow = Flow::Next;
  bool guard_negated = false;
  Register guard = kSink;  // the sink if it has none
  Registers results, sources;

  Type type, source_type, second_source_type;
  Rounding rounding = Rounding::Nearest;
  Space space = Space::Generic;
  bool ftz = false, sat = false, relu = false;
  unsigned mode = 0;  // The instruction's own family says what it means.
  double (*arithmetic)(const Instruction&, double, double, double) = nullptr;
  u64 offset = 0;  // of its address operand
  u32 target = 0;

  std::string_view ptx;
  unsigned line = 0;
};

struct Dim3 {
  u32 x = 0, y = 0, z = 0;

  bool operator==(const Dim3&) const = default;
  u64 volume() const { return u64{x} * y * z; }
  Dim3 unravel(u64 index) const { return {u32(index % x), u32(index / x % y), u32(index / x / y)}; }
  std::string shape() const { return text({x, "x", y, "x", z}); }
  std::string position() const { return text({"(", x, ", ", y, ", ", z, ")"}); }
};

// A variable outside global memory. Its index among the kernel's gives its address.
struct Variable {
  std::string_view name;
  Space space;
  u64 size = 0;
  bool per_thread = false;
  bool dynamic = false;  // The launch gives its size.
  u8* constant = nullptr;
};

struct Constant {
  Register where;
  u64 value;
};

struct SpecialRegister {
  using Read = u32 (*)(const Warp&, unsigned lane);

  Register where;
  Read read;
};

// How to read a special register such as "%tid.x", or null.
SpecialRegister::Read find_special_register(std::string_view name);

// A block may use this much shared memory, and up to the second figure if it opts in.
constexpr u64 kDefaultSharedBytes = 48 << 10;
constexpr u64 kMostSharedBytes = 227 << 10;

struct Kernel {
  std::string_view name;
  std::vector<Instruction> code;
  Register registers = kSink + 1;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Variable> variables;  // The parameters come first.
  unsigned parameters = 0;
  Dim3 maxntid, reqntid;  // zero if not declared
  u64 static_shared_bytes = 0;
  u64 dynamic_shared_limit = 0;
};

}  // namespace software_cuda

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
  std::vector<Register> at{kSink, kSink, kSink, kSink};  // Any instruction may look at four.
  unsigned size = 0;

  Register operator[](unsigned index) const { return at[index]; }
  Register back() const { return at[size - 1]; }
  void push(Register added) {
    if (size == at.size()) at.emplace_back();
    at[size++] = added;
  }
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

// How bits that nothing wrote spread from an instruction's sources to its results.
enum class Spread : u8 {
  Whole,        // to all of the same element
  Bits,         // bit by bit, as the instruction moves or combines its `data_sources`
  Carries,      // to the bits above, as in an integer sum
  Converts,     // to the element that each is converted to
  Equality,     // to the answer, unless the written bits decide it
  AcrossLanes,  // to every lane
  Own,          // The instruction sees to it.
};

using Execute = void (*)(Warp&, const Instruction&, Mask lanes);

struct Instruction {
  Execute execute = nullptr;
  Flow flow = Flow::Next;
  bool guard_negated = false;
  Register guard = kSink;  // the sink if it has none
  Registers results, sources;

  // For the sanitizer. The address of an instruction that loads or stores is its first source.
  Spread spread = Spread::Whole;
  u8 data_sources = 4;  // Any later source steers where their bits go.
  bool loads = false, stores = false, is_atomic = false, is_asynchronous = false;
  bool is_aligned = false;  // All threads must come to this very barrier.
  enum class Releases : u8 { Nothing, ToBlock, ToAll } releases = Releases::Nothing;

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

// A block may use this much shared memory, unless it opts in to more.
constexpr u64 kDefaultSharedBytes = 48 << 10;

// The most that a block can opt in to, on a card of an architecture such as 80.
constexpr u64 most_shared_bytes(unsigned architecture) {
  if (architecture < 70) return kDefaultSharedBytes;
  if (architecture < 75) return 96 << 10;
  if (architecture < 80) return 64 << 10;
  if (architecture == 80 || architecture == 87) return 163 << 10;
  return architecture < 90 || architecture >= 120 ? 99 << 10 : 227 << 10;
}

struct Kernel {
  std::string_view name;
  unsigned architecture = 0;  // that its PTX is for
  std::vector<Instruction> code;
  std::vector<u8> register_bits{64};  // the width of each register, the sink first
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Variable> variables;  // The parameters come first.
  unsigned parameters = 0;
  std::vector<unsigned> written_parameters;  // those that may point to where it stores
  Dim3 maxntid, reqntid;                     // zero if not declared
  u64 static_shared_bytes = 0;
  u64 dynamic_shared_limit = 0;
};

}  // namespace software_cuda

// `atom` and `red`, which a warp's lanes perform in order, and fences.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"
#include "instructions/words.h"

namespace software_cuda::atomic {
namespace {

enum Operation : unsigned { And, Or, Xor, Exch, Cas, Add, Inc, Dec, Min, Max };
constexpr std::string_view kOperations = "and or xor exch cas add inc dec min max";
constexpr std::string_view kTypesOf[] = {
    "b32 b64",
    "b32 b64",
    "b32 b64",
    "b32 b64",
    "b16 b32 b64",
    "u32 s32 u64 f16 f16x2 bf16 bf16x2 f32 f64",
    "u32",
    "u32",
    "u32 s32 u64 s64",
    "u32 s32 u64 s64",
};

u64 float_sum(const Lane& x) {
  return from_double(x.in.type, to_double(x.in.type, x.a) + to_double(x.in.type, x.b));
}

// Here `a` is the value in memory. An .f32 sum flushes subnormals in global memory only.
u64 updated(const Lane& x, bool is_global) {
  const Type type = x.in.type;
  switch (Operation(x.in.mode)) {
    case And:
      return x.a & x.b;
    case Or:
      return x.a | x.b;
    case Xor:
      return x.a ^ x.b;
    case Exch:
      return x.b;
    case Cas:
      return x.a == type.truncate(x.b) ? x.c : x.a;
    case Inc:
      return x.a >= u32(x.b) ? 0 : x.a + 1;
    case Dec:
      return x.a == 0 || x.a > u32(x.b) ? x.b : x.a - 1;
    case Min:
      return type.less(x.a, x.b) ? x.a : x.b;
    case Max:
      return type.less(x.a, x.b) ? x.b : x.a;
    case Add:
      break;
  }
  if (!type.is_float()) return x.a + x.b;
  if (type != kF32 || !is_global) return each_element(x, float_sum);
  return flush(type, float_sum({x.in, flush(type, x.a), flush(type, x.b), 0, 0}));
}

// The taint of what is left in memory.
Taint updated_taint(const Warp& warp, const Instruction& in, unsigned lane, const Word& old) {
  const Taint b = warp.taints.at(in.sources[1], lane);
  const u64 operand = warp[in.sources[1]][lane];
  Taint both = old.taint;
  both.add(b);
  switch (Operation(in.mode)) {
    case Exch:
      return b;
    case Cas:
      if (old.value != in.type.truncate(operand)) return old.taint;
      return old.taint.bits == b.bits ? warp.taints.at(in.sources[2], lane) : both.in_every_bit();
    case And:
      return both.with_bits(b.bits | (old.taint.bits & operand));
    case Or:
      return both.with_bits(b.bits | (old.taint.bits & ~operand));
    case Xor:
      return both;
    default:
      return both.in_every_bit();
  }
}

void update(Warp& warp, const Instruction& in, Mask lanes) {
  const unsigned bytes = in.type.bytes();
  for (unsigned lane : Lanes{lanes}) {
    const u64 address = warp[in.sources[0]][lane] + in.offset;
    const Space space = in.space == Space::Generic ? space_of(address) : in.space;
    if (space != Space::Global && space != Space::Shared) {
      warp.fault(Status::InvalidAddressSpace, "atomic in the wrong space", in, lane,
                 {"made an atomic access to .", name_of(space), " memory"});
    }
    const Word old(warp, in, lane, warp.read(in, lane, space, address, bytes), 0, bytes);
    const Lane x{in, old.value, warp[in.sources[1]][lane], warp[in.sources[2]][lane], 0};
    Outgoing stored;
    stored.append(bytes, updated(x, space == Space::Global), updated_taint(warp, in, lane, old));
    stored.write(warp, in, lane, space, address);
    warp[in.results[0]][lane] = old.value;
    warp.taints.set(in.results[0], lane, old.taint);
  }
  warp.yield_soon();
}

void atom(Decoder& d) {
  take_ordering(d);
  d.in.space = d.space("global shared");
  d.in.mode = d.require(kOperations);
  d.in.type = d.type(kTypesOf[d.in.mode]);
  if (d.in.type.is_float() && d.in.type.bits == 16) d.require("noftz");
  if (d.opcode() == "atom") d.result(d.in.type);
  d.in.offset = d.address(d.in.space);
  d.source(d.in.type);
  if (d.in.mode == Cas) d.source(d.in.type);
  d.in.spread = Spread::Own;
  d.in.loads = d.in.stores = d.in.is_atomic = true;
  d.in.execute = update;
}

// Every access is seen by every thread at once, so a fence only tells the sanitizer of an order.
void fence(Decoder& d) {
  if (d.take("proxy")) {
    d.require("async");
    d.space("global shared");
    return;
  }
  const bool only_acquires = d.choose("acquire release acq_rel sc") == 0;
  const bool is_for_block = d.require("cta cluster gpu gl sys") == 0;
  if (only_acquires) return;
  d.in.releases = is_for_block ? Instruction::Releases::ToBlock : Instruction::Releases::ToAll;
  d.in.execute = [](Warp&, const Instruction&, Mask) {};
}

constexpr Opcode kOpcodes[] = {{"atom", atom}, {"red", atom}, {"membar", fence}, {"fence", fence}};

}  // namespace
}  // namespace software_cuda::atomic

const software_cuda::Family software_cuda::kAtomic = atomic::kOpcodes;

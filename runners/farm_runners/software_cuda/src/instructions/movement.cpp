// Moves between registers, loads and stores, and conversions of addresses.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"
#include "instructions/words.h"

namespace software_cuda::movement {
namespace {

constexpr std::string_view kTypes = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64";
constexpr std::string_view kSpaces = "global shared local const param";

void pack(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    u64 packed = 0;
    for (unsigned index = 0; index < in.sources.size; ++index) {
      packed |= in.type.truncate(warp[in.sources[index]][lane]) << index * in.type.bits;
    }
    warp[in.results[0]][lane] = packed;
  }
}

void unpack(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    const u64 packed = warp[in.sources[0]][lane];
    for (unsigned index = 0; index < in.results.size; ++index) {
      warp[in.results[index]][lane] = packed >> index * in.type.bits;
    }
  }
}

// If the next operand is a vector, narrows the type to its elements' and returns their number.
unsigned split_for_vector(Decoder& d) {
  if (!d.peek() || d.peek()->form != Operand::Form::Vector) return 0;
  const size_t count = d.peek()->items.size();
  if (d.in.type.kind != Kind::Bits || count == 0 || count == 3 || count > 4) d.refuse_operands();
  d.in.type.bits /= count;
  return unsigned(count);
}

void mov(Decoder& d) {
  d.moves_bits(4);
  const Type whole = d.in.type = d.type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  if (const unsigned count = split_for_vector(d)) {
    d.result_vector(d.in.type, count);
    d.source(whole);
    d.in.execute = unpack;
    return;
  }
  d.result(whole);
  if (const unsigned count = split_for_vector(d)) {
    d.source_vector(d.in.type, count);
    d.in.execute = pack;
    return;
  }
  d.source(whole);
  d.in.execute = lanewise([](const Lane& x) { return x.a; });
}

// The mode says whether the load may be polling for another thread's store.
void load(Warp& warp, const Instruction& in, Mask lanes) {
  const Type type = in.type;
  const unsigned bytes = type.bytes(), count = in.results.size;
  const u64* base = warp[in.sources[0]];
  warp.taints.clear(in.results, lanes);
  for (unsigned lane : Lanes{lanes}) {
    const Bytes loaded = warp.read(in, lane, in.space, base[lane] + in.offset, bytes * count);
    for (unsigned index = 0; index < count; ++index) {
      warp[in.results[index]][lane] = type.extend(read_word(loaded.data + index * bytes, bytes));
      if (!loaded.unwritten) continue;
      if (const u64 bits = type.extend(read_word(loaded.unwritten + index * bytes, bytes))) {
        warp.taints.set(in.results[index], lane, warp.taint_from(in, lane, bits));
      }
    }
  }
  if (in.mode) warp.yield_soon();
}

void store(Warp& warp, const Instruction& in, Mask lanes) {
  const unsigned bytes = in.type.bytes(), count = in.sources.size - 1;
  const u64* base = warp[in.sources[0]];
  for (unsigned lane : Lanes{lanes}) {
    Outgoing stored;
    for (unsigned index = 0; index < count; ++index) {
      const Register source = in.sources[index + 1];
      stored.append(bytes, warp[source][lane], warp.taints.at(source, lane));
    }
    stored.write(warp, in, lane, in.space, base[lane] + in.offset);
  }
}

// Returns the number of elements. The hints are for caches, of which the device has none.
unsigned take_access_modifiers(Decoder& d) {
  d.in.spread = Spread::Own;
  d.in.is_atomic = d.take("volatile") || take_ordering(d);
  d.in.mode = d.in.is_atomic;
  d.take("weak");
  d.take("L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate");
  d.in.space = d.space(kSpaces);
  d.in.type = d.type(kTypes);
  const unsigned count = 1 << (d.choose("v2 v4 v8") + 1);
  if (count * d.in.type.bytes() > kWidestAccess) d.refuse();
  return count;
}

void ld(Decoder& d) {
  const unsigned count = take_access_modifiers(d);
  d.in.mode |= d.choose("cv ca cg cs lu") == 0;
  d.take("nc");
  d.take("L2::64B L2::128B L2::256B");
  d.result_vector(d.in.type, count);
  d.in.offset = d.address(d.in.space);
  d.in.loads = true;
  d.in.execute = load;
}

void st(Decoder& d) {
  const unsigned count = take_access_modifiers(d);
  d.take("wb cg cs wt");
  d.in.offset = d.address(d.in.space);
  d.source_vector(d.in.type, count);
  d.in.stores = true;
  d.in.execute = store;
}

void prefetch(Decoder& d) {
  d.require("L1 L2");
  d.address(d.space("global local"));
}

void take_space(Decoder& d) {
  d.in.space = d.space(kSpaces);
  if (d.in.space == Space::Generic) d.refuse();
}

void cvta(Decoder& d) {
  take_space(d);
  d.in.offset = d.take("to") ? -window(d.in.space) : window(d.in.space);
  d.in.type = d.type("u64");
  d.operands(1);
  d.in.execute = lanewise([](const Lane& x) { return x.a + x.in.offset; });
}

void isspacep(Decoder& d) {
  take_space(d);
  d.result(kPred);
  d.source(kB64);
  d.in.execute = lanewise([](const Lane& x) {
    // The ISA puts the window of kernel parameters inside that of global memory.
    const Space space = space_of(x.a);
    return space == x.in.space || (space == Space::Param && x.in.space == Space::Global);
  });
}

constexpr Opcode kOpcodes[] = {
    {"mov", mov},
    {"ld", ld},
    {"ldu", ld},
    {"st", st},
    {"prefetch", prefetch},
    {"cvta", cvta},
    {"isspacep", isspacep},
};

}  // namespace
}  // namespace software_cuda::movement

const software_cuda::Family software_cuda::kMovement = movement::kOpcodes;

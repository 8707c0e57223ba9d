#include "sanitizer/taints.h"

#include <algorithm>
#include <cstring>

#include "machine/block.h"

namespace software_cuda {
namespace {

constexpr unsigned kMostOperands = 4;

// An instruction's results in each lane, as the bits that are tainted.
using ResultBits = u64[kMostOperands][kWarpSize];

// Executes with each source's tainted bits all clear and all set, in every combination. Where
// single bits are moved or combined, those that ever differ are exactly the tainted ones.
void try_extremes(Warp& warp, const Instruction& in, Mask lanes, ResultBits& differences) {
  u64 sources[kMostOperands][kWarpSize], first[kMostOperands][kWarpSize];
  unsigned tainted = 0;
  for (unsigned at = 0; at < in.sources.size; ++at) {
    std::memcpy(sources[at], warp[in.sources[at]], sizeof sources[at]);
    if (warp.taints.lanes_of(in.sources[at]) & lanes) tainted |= 1 << at;
  }
  for (unsigned choice = 0; choice <= tainted; ++choice) {
    if (choice & ~tainted) continue;
    for (unsigned at : Lanes{tainted}) {
      for (unsigned lane : Lanes{lanes}) {
        const u64 bits = warp.taints.at(in.sources[at], lane).bits, value = sources[at][lane];
        warp[in.sources[at]][lane] = choice & bit(at) ? value | bits : value & ~bits;
      }
    }
    in.execute(warp, in, lanes);
    for (unsigned at = 0; at < in.results.size; ++at) {
      for (unsigned lane : Lanes{lanes}) {
        const u64 value = warp[in.results[at]][lane];
        if (choice == 0) first[at][lane] = value;
        differences[at][lane] |= value ^ first[at][lane];
      }
    }
    for (unsigned at = 0; at < in.sources.size; ++at) {
      std::memcpy(warp[in.sources[at]], sources[at], sizeof sources[at]);
    }
  }
}

// Each element of a packed result depends on the same element of the sources.
u64 whole_elements(Type type, u64 bits) {
  if (type.count == 1) return bits ? ~u64{0} : 0;
  const u64 low = low_bits(type.bits), high = low << type.bits;
  return (bits & low ? low : 0) | (bits & high ? high : 0);
}

// A packed result has its upper element from the first source, or from the upper half of the only
// one.
u64 converted(const Instruction& in, u64 a, u64 b) {
  const Type from = in.source_type;
  if (in.type.count == 1) return from.truncate(a) ? ~u64{0} : 0;
  const u64 upper = from.count == 2 ? a >> from.bits : a, lower = from.count == 2 ? a : b;
  const u64 element = low_bits(in.type.bits);
  return (from.truncate(upper) ? element << in.type.bits : 0) |
         (from.truncate(lower) ? element : 0);
}

// Integers are unequal if their written bits differ. And a loop of compare-and-swap, which updates
// part of a word, only asks whether the word is still the same, whatever the rest of it holds.
bool is_equality_decided(const Warp& warp, const Instruction& in, unsigned lane) {
  const Taint a = warp.taints.at(in.sources[0], lane), b = warp.taints.at(in.sources[1], lane);
  const u64 difference = warp[in.sources[0]][lane] ^ warp[in.sources[1]][lane];
  if (in.source_type.truncate(difference & ~(a.bits | b.bits))) return true;
  const auto is_from_atomic = [&](Taint taint) {
    return taint.pc != Taint::kFromRegister && warp.block.launch.kernel.code[taint.pc].is_atomic;
  };
  return a.bits == b.bits && is_from_atomic(a) && is_from_atomic(b);
}

u64 tainted_bits(const Warp& warp, const Instruction& in, unsigned lane, u64 of_sources,
                 u64 differences) {
  const auto of_source = [&](unsigned at) { return warp.taints.at(in.sources[at], lane).bits; };
  switch (in.spread) {
    case Spread::Bits:
      for (unsigned at = in.data_sources; at < in.sources.size; ++at) {
        if (of_source(at)) return ~u64{0};
      }
      return differences;
    case Spread::Carries:
      return differences | -differences;
    case Spread::Converts:
      return converted(in, of_source(0), of_source(1));
    case Spread::Equality:
      return is_equality_decided(warp, in, lane) ? 0 : ~u64{0};
    default:
      return whole_elements(in.type, of_sources);
  }
}

}  // namespace

Taints::Taints(const Kernel& kernel, bool are_kept)
    : kernel_(kernel), lanes_(kernel.register_bits.size()) {
  if (are_kept) taints_.reset(new Taint[lanes_.size() * kWarpSize]);
}

void Taints::start() {
  if (!taints_) return;
  std::ranges::fill(lanes_, LaneSets{~Mask{0}, 0});
  for (const Constant& constant : kernel_.constants) lanes_[constant.where] = {};
  for (const SpecialRegister& special : kernel_.specials) lanes_[special.where] = {};
}

void execute_tainted(Warp& warp, const Instruction& in, Mask lanes) {
  Mask tainted = warp.taints.lanes_of(in.sources) & lanes;
  const unsigned first = first_lane(tainted);
  if (in.spread == Spread::AcrossLanes) tainted = lanes;
  ResultBits bits = {};
  if (in.spread == Spread::Bits || in.spread == Spread::Carries) {
    try_extremes(warp, in, tainted, bits);
  }
  Taint sources[kWarpSize];
  for (unsigned lane : Lanes{tainted}) {
    sources[lane] = Taint::none();
    for (unsigned at = 0; at < in.sources.size; ++at) {
      sources[lane].add(
          warp.taints.at(in.sources[at], in.spread == Spread::AcrossLanes ? first : lane));
    }
    for (unsigned at = 0; at < in.results.size; ++at) {
      bits[at][lane] = tainted_bits(warp, in, lane, sources[lane].bits, bits[at][lane]);
    }
  }
  in.execute(warp, in, lanes);
  warp.taints.clear(in.results, lanes);
  for (unsigned lane : Lanes{tainted}) {
    for (unsigned at = 0; at < in.results.size; ++at) {
      warp.taints.set(in.results[at], lane, sources[lane].with_bits(bits[at][lane]));
    }
  }
}

std::string origin_of(const Warp& warp, Taint taint) {
  if (taint.pc == Taint::kFromRegister) return "it comes from a register that nothing wrote";
  const Launch& launch = warp.block.launch;
  const Instruction& in = launch.kernel.code[taint.pc];
  return text({"it was read by thread ", launch.block.unravel(taint.thread).position(), "\n",
               quote(in.ptx, in.line)});
}

}  // namespace software_cuda

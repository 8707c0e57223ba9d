// Instructions in which the lanes of a warp exchange values. The last source is the member mask.
#include <cstring>

#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::collective {
namespace {

// A copy of the first source, since the result may be the same register.
struct Values {
  Values(const Warp& warp, const Instruction& in) {
    std::memcpy(of, warp[in.sources[0]], sizeof of);
  }

  u64 of[kWarpSize];
};

Mask members(const Warp& warp, const Instruction& in, unsigned lane, Mask lanes) {
  return Mask(warp[in.sources.back()][lane]) & lanes;
}

void take_members(Decoder& d, Execute execute) {
  d.require("sync");
  d.source(kB32);
  d.in.flow = Flow::Collective;
  d.in.spread = Spread::AcrossLanes;
  d.in.execute = execute;
}

enum Shuffle : unsigned { Up, Down, Bfly, Idx };

// What a lane reads from one that takes no part is undefined, so it counts as unwritten.
void shuffle(Warp& warp, const Instruction& in, Mask lanes) {
  const Values a(warp, in);
  Taint taints[kWarpSize];
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    taints[lane] = warp.taints.at(in.sources[0], lane);
  for (unsigned at : {1, 2}) warp.require_written(in, in.sources[at], lanes, "a shuffle's lane");
  warp.taints.clear(in.results, lanes);
  for (const int lane : Lanes{lanes}) {
    const int b = warp[in.sources[1]][lane] & 31, c = warp[in.sources[2]][lane] & 0x1F1F;
    const int segment = c >> 8, first = lane & segment, bound = first | (c & 31 & ~segment);
    const int choices[] = {lane - b, lane + b, lane ^ b, first | (b & ~segment)};
    const bool in_range = in.mode == Up ? choices[Up] >= bound : choices[in.mode] <= bound;
    const unsigned from = in_range ? choices[in.mode] : lane;
    const bool takes_part = members(warp, in, lane, lanes) & bit(from);
    warp[in.results[0]][lane] = takes_part ? a.of[from] : kPoison;
    const Taint taint = takes_part ? taints[from] : warp.taint_from(in, lane, ~u64{0});
    if (taint.bits) warp.taints.set(in.results[0], lane, taint);
    warp[in.results[1]][lane] = in_range;
  }
}

void shfl(Decoder& d) {
  d.in.mode = d.require("up down bfly idx");
  d.result_pair(d.type("b32"), kPred);
  for (int source = 0; source < 3; ++source) d.source(kB32);
  take_members(d, shuffle);
  d.in.spread = Spread::Own;
}

enum Vote : unsigned { All, Any, Uni, Ballot };

void count_votes(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask votes = warp.where(in.sources[0]);
  for (unsigned lane : Lanes{lanes}) {
    const Mask voters = members(warp, in, lane, lanes), ayes = votes & voters;
    const Mask answers[] = {ayes == voters, ayes != 0, ayes == voters || ayes == 0, ayes};
    warp[in.results[0]][lane] = answers[in.mode];
  }
}

void vote(Decoder& d) {
  d.in.mode = d.require("all any uni ballot");
  d.result(d.type(d.in.mode == Ballot ? "b32" : "pred"));
  d.source(kPred);
  take_members(d, count_votes);
}

void find_matches(Warp& warp, const Instruction& in, Mask lanes) {
  const Values a(warp, in);
  for (unsigned lane : Lanes{lanes}) {
    const Mask fellows = members(warp, in, lane, lanes);
    Mask same = 0;
    for (unsigned other : Lanes{fellows}) {
      if (in.type.truncate(a.of[other] ^ a.of[lane]) == 0) same |= bit(other);
    }
    warp[in.results[0]][lane] = in.mode == Any || same == fellows ? same : 0;
    warp[in.results[1]][lane] = same == fellows;
  }
}

void match(Decoder& d) {
  d.in.mode = d.require("all any");
  d.in.type = d.type("b32 b64");
  d.result_pair(kB32, kPred);
  d.source(d.in.type);
  take_members(d, find_matches);
}

enum Reduction : unsigned { Add, Min, Max, And, Or, Xor };

void reduce(Warp& warp, const Instruction& in, Mask lanes) {
  const Values values(warp, in);
  for (unsigned lane : Lanes{lanes}) {
    u64 a = values.of[lane];
    for (unsigned other : Lanes{members(warp, in, lane, lanes) & ~bit(lane)}) {
      const u64 b = values.of[other];
      const bool less = in.type.less(a, b);
      const u64 choices[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
      a = choices[in.mode];
    }
    warp[in.results[0]][lane] = a;
  }
}

void redux(Decoder& d) {
  d.in.mode = d.require("add min max and or xor");
  d.in.type = d.type(d.in.mode >= And ? "b32" : "u32 s32");
  d.operands(1);
  take_members(d, reduce);
}

// The lowest member is the leader.
void elect(Decoder& d) {
  d.result_pair(kB32, kPred);
  take_members(d, [](Warp& warp, const Instruction& in, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) {
      const unsigned leader = first_lane(members(warp, in, lane, lanes));
      warp[in.results[0]][lane] = leader;
      warp[in.results[1]][lane] = lane == leader;
    }
  });
}

void activemask(Decoder& d) {
  d.result(d.type("b32"));
  d.in.execute = [](Warp& warp, const Instruction& in, Mask lanes) {
    for (unsigned lane : Lanes{lanes}) warp[in.results[0]][lane] = lanes;
  };
}

constexpr Opcode kOpcodes[] = {
    {"shfl", shfl},   {"vote", vote},   {"match", match},
    {"redux", redux}, {"elect", elect}, {"activemask", activemask},
};

}  // namespace
}  // namespace software_cuda::collective

const software_cuda::Family software_cuda::kCollective = collective::kOpcodes;

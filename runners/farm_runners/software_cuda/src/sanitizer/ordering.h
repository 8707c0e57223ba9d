// Which accesses of a launch are ordered, in every schedule that a card could choose.
//
// Time moves on at each synchronisation. A thread knows, for each other thread, a time before
// which all that thread's accesses are ordered ahead of its own.
#pragma once

#include <array>

#include "machine/common.h"

namespace software_cuda {

// One thread's access to memory. Its time also tells which block made it.
struct Access {
  // The time of an asynchronous copy until its thread has waited for it.
  static constexpr u32 kInFlight = (1 << 30) - 1;

  u64 time : 30 = 0;  // 0 if there was no access
  u64 writes : 1 = 0;
  u64 is_agreed : 1 = 0;  // Other threads, in no order with this one, wrote the same value.
  u64 thread : 10 = 0;
  u64 pc : 22 = 0;
};

class Ordering {
 public:
  // What a warp or a barrier knows.
  struct Knowledge {
    std::array<u32, kWarpSize> of_warp{};
    u32 acquired = 0;  // It has seen what was released up to this time.

    void learn(const Knowledge& other);
  };

  explicit Ordering(u64 threads) : warps_((threads + kWarpSize - 1) / kWarpSize) {}

  u32 now() const { return now_; }
  // The position in the grid of the block that ran at this time.
  u64 block_at(u32 time) const;
  bool is_from_earlier_block(Access access) const { return access.time < block_start_; }

  // Whether an earlier access is ordered before what a thread of the running block does now.
  bool precedes(Access earlier, u32 thread) const {
    if (is_from_earlier_block(earlier)) return !earlier.time || was_released(earlier, thread);
    if (earlier.time < barrier_) return true;
    if (earlier.time == Access::kInFlight) return false;
    if (earlier.thread == thread) return true;
    const WarpKnowledge& warp = warps_[thread / kWarpSize];
    if (earlier.time < warp.of_warp[earlier.thread / kWarpSize]) return true;
    if (earlier.thread / kWarpSize == thread / kWarpSize &&
        earlier.time < warp.of_lane[thread % kWarpSize][earlier.thread % kWarpSize]) {
      return true;
    }
    return warp.acquired && was_released(earlier, thread);
  }

  void start_block();
  void synchronize_block();
  void synchronize_warp(unsigned warp) { warps_[warp].of_warp[warp] = tick(); }
  void synchronize_lanes(unsigned warp, Mask lanes);

  // A barrier for part of a block gathers what its warps know, and tells those that wait at it.
  void arrive(unsigned warp, Knowledge& barrier);
  void depart(unsigned warp, const Knowledge& barrier) { warps_[warp].learn(barrier); }

  // A fence releases all that its threads know, and any later atomic read acquires it. The flag
  // that joins the two is not followed, so a wrong flag can hide a race and cannot invent one.
  void release(unsigned warp, Mask lanes, bool is_for_all_blocks);
  void acquire(unsigned warp) { warps_[warp].acquired = now_; }

 private:
  struct WarpKnowledge : Knowledge {
    u32 of_lane[kWarpSize][kWarpSize] = {};  // what one lane knows of another
  };

  struct Release {
    u32 time, block_start, barrier, warp_barrier;
    unsigned warp;
    Mask lanes;
    bool is_for_all_blocks;
  };

  u32 tick();
  bool was_released(Access earlier, u32 thread) const;

  u32 now_ = 0, block_start_ = 0;
  u32 barrier_ = 0;  // when the whole block last synchronised
  std::vector<WarpKnowledge> warps_;
  std::vector<u32> block_starts_;
  std::vector<Release> releases_;
};

}  // namespace software_cuda

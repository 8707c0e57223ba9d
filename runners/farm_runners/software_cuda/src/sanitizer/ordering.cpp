#include "sanitizer/ordering.h"

#include <algorithm>

namespace software_cuda {

void Ordering::Knowledge::learn(const Knowledge& other) {
  for (unsigned warp = 0; warp < kWarpSize; ++warp) {
    of_warp[warp] = std::max(of_warp[warp], other.of_warp[warp]);
  }
  acquired = std::max(acquired, other.acquired);
}

u32 Ordering::tick() {
  if (++now_ == Access::kInFlight) lack({"a sanitizer for a launch that synchronises so often"});
  return now_;
}

u64 Ordering::block_at(u32 time) const {
  return std::ranges::upper_bound(block_starts_, time) - block_starts_.begin() - 1;
}

void Ordering::start_block() {
  block_start_ = barrier_ = tick();
  block_starts_.push_back(now_);
  for (WarpKnowledge& warp : warps_) warp.acquired = 0;
}

void Ordering::synchronize_block() {
  barrier_ = tick();
  u32 acquired = 0;
  for (const WarpKnowledge& warp : warps_) acquired = std::max(acquired, warp.acquired);
  for (WarpKnowledge& warp : warps_) warp.acquired = acquired;
}

void Ordering::synchronize_lanes(unsigned warp, Mask lanes) {
  auto& of_lane = warps_[warp].of_lane;
  tick();
  for (unsigned other = 0; other < kWarpSize; ++other) {
    u32 known = lanes & bit(other) ? now_ : 0;
    for (unsigned lane : Lanes{lanes}) known = std::max(known, of_lane[lane][other]);
    for (unsigned lane : Lanes{lanes}) of_lane[lane][other] = known;
  }
}

void Ordering::arrive(unsigned warp, Knowledge& barrier) {
  synchronize_warp(warp);
  barrier.learn(warps_[warp]);
}

void Ordering::release(unsigned warp, Mask lanes, bool is_for_all_blocks) {
  const u32 warp_barrier = warps_[warp].of_warp[warp];
  releases_.push_back(
      {tick(), block_start_, barrier_, warp_barrier, warp, lanes, is_for_all_blocks});
}

bool Ordering::was_released(Access earlier, u32 thread) const {
  const u32 acquired = warps_[thread / kWarpSize].acquired, time = earlier.time;
  auto release = std::ranges::upper_bound(releases_, time, {}, &Release::time);
  for (; release != releases_.end() && release->time <= acquired; ++release) {
    if (release->block_start > time) return false;
    if (!release->is_for_all_blocks && is_from_earlier_block(earlier)) continue;
    if (time < release->barrier) return true;
    if (release->warp != earlier.thread / kWarpSize) continue;
    if (time < release->warp_barrier || release->lanes & bit(earlier.thread % kWarpSize)) {
      return true;
    }
  }
  return false;
}

}  // namespace software_cuda

// Which bits of a warp's registers depend on something that nothing wrote.
//
// Such bits may be copied, computed with and stored, as padding is. They are a fault once they
// decide a branch or an address, or reach the host.
#pragma once

#include <memory>

#include "machine/kernel.h"

namespace software_cuda {

struct Taint {
  static constexpr u32 kFromRegister = ~u32{0};

  u64 bits;
  u32 pc, thread;  // where the bits came into a register

  static Taint none() { return {0, 0, 0}; }
  // Adds the bits of another, and takes its origin if this has none.
  void add(Taint other) { *this = bits ? Taint{bits | other.bits, pc, thread} : other; }
  Taint with_bits(u64 other) const { return {other, pc, thread}; }
  Taint in_every_bit() const { return with_bits(bits ? ~u64{0} : 0); }
};

class Taints {
 public:
  Taints(const Kernel& kernel, bool are_kept);

  // Every register but the constants and special registers begins unwritten.
  void start();

  Mask lanes_of(Register index) const { return lanes_[index].tainted; }
  Mask lanes_of(const Registers& registers) const {
    Mask lanes = 0;
    for (unsigned at = 0; at < registers.size; ++at) lanes |= lanes_of(registers[at]);
    return lanes;
  }

  Taint at(Register index, unsigned lane) const {
    if (!(lanes_[index].tainted & bit(lane))) return Taint::none();
    if (lanes_[index].written & bit(lane)) return taints_[index * kWarpSize + lane];
    return {low_bits(kernel_.register_bits[index]), Taint::kFromRegister, 0};
  }

  void set(Register index, unsigned lane, Taint taint) {
    taint.bits &= low_bits(kernel_.register_bits[index]);
    lanes_[index].tainted &= ~bit(lane);
    if (!taint.bits || !taints_) return;
    lanes_[index].tainted |= bit(lane);
    lanes_[index].written |= bit(lane);
    taints_[index * kWarpSize + lane] = taint;
  }

  void clear(const Registers& registers, Mask lanes) {
    for (unsigned at = 0; at < registers.size; ++at) lanes_[registers[at]].tainted &= ~lanes;
  }

 private:
  struct LaneSets {
    Mask tainted = 0;
    Mask written = 0;  // Only these lanes have an entry in `taints_`.
  };

  const Kernel& kernel_;
  std::vector<LaneSets> lanes_;
  std::unique_ptr<Taint[]> taints_;
};

// Executes an instruction that has a tainted source, and taints its results as `in.spread` says.
void execute_tainted(Warp& warp, const Instruction& in, Mask lanes);

// Says where a taint came from, for a report.
std::string origin_of(const Warp& warp, Taint taint);

}  // namespace software_cuda

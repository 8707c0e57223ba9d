// Finds pairs of accesses that are in no order, and whose order would matter.
//
// A write that leaves its bytes as they were counts as a read, so threads may write one value.
// Two atomic accesses never race.
#pragma once

#include "machine/kernel.h"
#include "machine/memory.h"

namespace software_cuda {

struct Launch;

class Races {
 public:
  explicit Races(const Launch& launch);
  Races(const Races&) = delete;
  ~Races();

  void start_block();
  void read(const Instruction& in, u32 thread, Place place, unsigned size);
  // `changed` has a bit for each byte that the write changes.
  void write(const Instruction& in, u32 thread, Place place, unsigned size, u32 changed);
  // A thread has waited for its asynchronous copy to this place.
  void land(u32 thread, Place place, unsigned size);

  Ordering ordering;

 private:
  void keep_log(const Region& region);
  Access stamp(const Instruction& in, u32 thread, bool writes) const;
  bool is_atomic(Access access) const { return code_[access.pc].is_atomic; }
  std::span<Cell> cells(Place place, unsigned size);
  void check_updates(const Cell& cell, Access access, Place place, unsigned size) const;
  void remember(Cell& cell, Access access, u32 thread) const;
  [[noreturn]] void report(Access earlier, Access later, Place place, unsigned size) const;

  const Launch& launch_;
  const Instruction* code_;
  std::vector<Shadow*> logged_;  // of global memory
  u32 agreeing_warps_ = 0;       // those that have written a value which another thread wrote too
};

}  // namespace software_cuda

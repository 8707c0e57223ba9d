// A warp: the registers of 32 threads, where each thread is, and their way to memory.
#pragma once

#include "machine/kernel.h"
#include "machine/memory.h"
#include "sanitizer/taints.h"

namespace software_cuda {

class Block;

// The widest access that PTX has is a .v4 of .b64.
constexpr unsigned kWidestAccess = 32;

// Bytes on their way to or from memory.
struct Bytes {
  const u8* data;
  const u8* unwritten = nullptr;  // The bits of each that nothing wrote. It may be null if none.

  u8 unwritten_at(unsigned index) const { return unwritten ? unwritten[index] : 0; }
};

// A `cp.async` that its thread has not yet waited for.
struct PendingCopy {
  Place destination;
  unsigned size;
  u64 group;
};

struct AsyncCopies {
  std::vector<PendingCopy> pending;
  u64 committed_groups = 0;
};

class Warp {
 public:
  Warp(Block& block, u32 first_thread);

  // A register's value in each lane.
  u64* operator[](Register index) { return &registers_[index * kWarpSize]; }
  const u64* operator[](Register index) const { return &registers_[index * kWarpSize]; }

  // The lanes in which a predicate holds.
  Mask where(Register predicate) const;
  Mask live() const { return live_; }
  const Instruction& instruction_at(unsigned lane) const { return code_[pc_[lane]]; }

  void start();
  // Runs until every thread has exited, waits or yields. Returns whether any ran.
  bool take_turn();
  // The running threads may be polling memory, so others get a turn before they loop.
  void yield_soon() { polling_ = true; }
  bool is_at_one_barrier() const;
  void leave_barrier();
  void refuse_split_collective() const;

  // Orders what these lanes have done before what any of them does next.
  void synchronize(Mask lanes);
  // Ends a thread's asynchronous copies, but for those of its newest groups.
  void await_copies(unsigned lane, u64 newest_groups);

  // One lane's access. What is read stays valid until the next read. What is written comes with
  // the taint of any part of it.
  Bytes read(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size);
  Place write(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size,
              Bytes bytes, Taint taint);
  // The taint of bits that a lane has just read.
  Taint taint_from(const Instruction& in, unsigned lane, u64 bits) const {
    return {bits, u32(&in - code_), first_thread + lane};
  }

  // Reports a register that is tainted, and decides something such as "a branch".
  void require_written(const Instruction& in, Register index, Mask lanes, const char* use) const {
    if (const Mask tainted = taints.lanes_of(index) & lanes) {
      use_unwritten(in, first_lane(tainted), taints.at(index, first_lane(tainted)), use);
    }
  }

  [[noreturn]] void fault(Status status, std::string_view kind, const Instruction& in,
                          unsigned lane, std::initializer_list<Piece> what) const;
  // An instruction and the thread that is at it, for a report.
  std::string whereabouts(const Instruction& in, unsigned lane) const;

  Block& block;
  const u32 first_thread;
  AsyncCopies copies[kWarpSize];
  Taints taints;

 private:
  void run_together(u32 pc, Mask group, u32 rejoin);
  void execute(const Instruction& in, Mask lanes);
  void follow_tainted_guard(const Instruction& in, Mask group, Mask lanes);
  void move(Mask lanes, u32 pc);
  void meet(u32 pc, Mask arriving);
  Place locate(Space space, u64 address) const;
  [[noreturn]] void bad_access(const Instruction& in, unsigned lane, bool writes, Place place,
                               u64 address, unsigned size) const;
  void note_spill(const Instruction& in, unsigned lane, Place place, unsigned size,
                  Taint taint) const;
  [[noreturn]] void use_unwritten(const Instruction& in, unsigned lane, Taint taint,
                                  const char* use) const;

  const Instruction* code_;
  std::vector<u64> registers_;
  u32 pc_[kWarpSize] = {};
  Mask live_ = 0, at_barrier_ = 0, at_collective_ = 0, yielded_ = 0;
  bool polling_ = false;
  u8 widened_[kWidestAccess] = {}, widened_unwritten_[kWidestAccess] = {};
};

// An instruction and its line, for a report.
std::string quote(std::string_view ptx, unsigned line);

}  // namespace software_cuda

// A warp: the registers of 32 threads, where each thread is, and their way to memory.
#pragma once

#include "machine/kernel.h"
#include "machine/memory.h"

namespace software_cuda {

class Block;

// The widest access that PTX has is a .v4 of .b64.
constexpr unsigned kWidestAccess = 32;

// A `cp.async` that its thread has not yet waited for.
struct PendingCopy {
  u8* destination;
  u8 data[16];
  unsigned size;
  u64 group;
};

struct AsyncCopies {
  std::vector<PendingCopy> pending;
  u64 committed_groups = 0;
};

class Warp {
 public:
  Warp(const Block& block, u32 first_thread);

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

  // The storage behind one lane's access. What is read stays valid until the next read.
  const u8* readable(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size);
  u8* writable(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size);

  [[noreturn]] void fault(Status status, const Instruction& in, unsigned lane,
                          std::initializer_list<Piece> what) const;

  const Block& block;
  const u32 first_thread;
  AsyncCopies copies[kWarpSize];

 private:
  void run_together(u32 pc, Mask group, u32 rejoin);
  void move(Mask lanes, u32 pc);
  void meet(u32 pc, Mask arriving);
  Place locate(Space space, u64 address) const;
  [[noreturn]] void bad_access(const Instruction& in, unsigned lane, const char* verb, Place place,
                               u64 address, unsigned size) const;

  const Instruction* code_;
  std::vector<u64> registers_;
  u32 pc_[kWarpSize] = {};
  Mask live_ = 0, at_barrier_ = 0, at_collective_ = 0, yielded_ = 0;
  bool polling_ = false;
  u8 widened_[kWidestAccess] = {};
};

// An instruction and its line, for a report.
std::string quote(std::string_view ptx, unsigned line);

}  // namespace software_cuda

// A block of threads: its variables, the turns that its warps take, and its barriers.
#pragma once

#include <deque>

#include "machine/launch.h"
#include "machine/warp.h"
#include "sanitizer/races.h"

namespace software_cuda {

class Block {
 public:
  explicit Block(const Launch& launch);
  Block(const Block&) = delete;

  // Runs the block at one position of the grid to its end.
  void run(Dim3 position);

  const Launch& launch;
  const bool is_sanitized;
  Races races;
  Dim3 ctaid;
  std::vector<Region> variables;

 private:
  struct Barrier {
    u32 waiting = 0;                // one bit for each warp
    u32 arrived = 0, expected = 0;  // In threads. Expecting none means expecting the whole block.
    u32 votes_for = 0, votes_against = 0;
    u32 counted = 0;                     // one bit for each warp, whether or not it waits
    const Instruction* first = nullptr;  // where the first thread came to it
    u32 first_thread = 0;
    Ordering::Knowledge knowledge;
  };

  bool settle_barriers();
  void arrive(unsigned warp);
  void check_use(const Barrier& barrier, const Warp& warp, u32 count) const;
  void release(Barrier& barrier);
  [[noreturn]] void report_deadlock() const;

  struct Storage {
    std::vector<u8> bytes;
    Shadow shadow;
  };

  std::deque<Storage> storage_;
  std::vector<Warp> warps_;
  Barrier barriers_[16];
  u32 waiting_ = 0;  // the warps that some barrier has counted
};

}  // namespace software_cuda

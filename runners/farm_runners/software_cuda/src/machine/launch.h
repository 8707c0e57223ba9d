// One launch of a kernel: the checks that the driver makes, and the run.
#pragma once

#include "machine/kernel.h"
#include "machine/memory.h"

namespace software_cuda {

constexpr u32 kMostThreads = 1024;
constexpr Dim3 kLargestBlock{1024, 1024, 64};
constexpr Dim3 kLargestGrid{0x7FFFFFFF, 65535, 65535};

struct Launch {
  const Kernel& kernel;
  const Memory& memory;
  Dim3 grid, block;
  u32 dynamic_shared_bytes;
  void** arguments;

  // Throws the fault that the driver refuses a bad launch with.
  void check() const;

  // Runs the blocks one after another, so that every run gives the same result.
  void run() const;
};

}  // namespace software_cuda

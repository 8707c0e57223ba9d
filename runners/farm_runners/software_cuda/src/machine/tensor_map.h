// A CUtensorMap, which tells a bulk copy how to cut a box out of a tensor. Its 128 bytes are opaque
// to programs, so the layout is the device's own.
#pragma once

#include "machine/common.h"

namespace software_cuda {

struct TensorMap {
  static constexpr unsigned kMostDimensions = 5;

  u64 address;
  u64 strides[kMostDimensions];  // In bytes. The first is the size of an element.
  u64 sizes[kMostDimensions];
  u32 box[kMostDimensions];
  u32 swizzle_bytes;  // the width of the rows whose 16-byte chunks are permuted, or 16 for none
};

static_assert(sizeof(TensorMap) <= 128);

// Where a byte of a swizzled matrix lies in shared memory.
constexpr u64 swizzled(u64 address, u32 swizzle_bytes) {
  return address ^ (address >> 7 & (swizzle_bytes / 16 - 1)) << 4;
}

}  // namespace software_cuda

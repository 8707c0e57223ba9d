// Most instructions compute one result from the sources of the same lane.
#pragma once

#include "machine/warp.h"

namespace software_cuda {

// One lane's sources, under the names that the PTX ISA gives them.
struct Lane {
  const Instruction& in;
  u64 a, b, c, d;
};

// Makes an instruction out of a lambda from a `Lane` to its result.
template <class Operation>
Execute lanewise(Operation) {
  return [](Warp& warp, const Instruction& in, Mask lanes) {
    const u64 *a = warp[in.sources[0]], *b = warp[in.sources[1]];
    const u64 *c = warp[in.sources[2]], *d = warp[in.sources[3]];
    u64* result = warp[in.results[0]];
    for (unsigned lane : Lanes{lanes}) {
      result[lane] = Operation{}(Lane{in, a[lane], b[lane], c[lane], d[lane]});
    }
  };
}

// Applies an operation to each element of a packed type such as .f16x2, or to a scalar.
inline u64 each_element(const Lane& x, u64 (*operation)(const Lane&)) {
  if (x.in.type.count == 1) return operation(x);
  const unsigned bits = x.in.type.bits;
  const u64 upper = operation({x.in, x.a >> bits, x.b >> bits, x.c >> bits, 0});
  return x.in.type.truncate(operation(x)) | upper << bits;
}

}  // namespace software_cuda

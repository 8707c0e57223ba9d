#include "sanitizer/shadow.h"

#include <algorithm>
#include <cstring>

namespace software_cuda {

void AccessLog::Page::narrow(unsigned narrower) {
  // Registered host memory may begin anywhere, so an access can run over its page's end.
  constexpr u64 kSlack = 32;
  std::vector<Cell> split((kPageBytes + kSlack) >> narrower);
  if (!cells.empty()) {
    for (size_t at = 0; at < split.size(); ++at) split[at] = cells[at >> (shift - narrower)];
  }
  cells = std::move(split);
  shift = narrower;
}

void Shadow::mark(u64 offset, const u8* bits, u64 size, u64 region_size) {
  if (bits) {
    unwritten.resize(region_size);
    std::memmove(&unwritten[offset], bits, size);
  } else if (!unwritten.empty()) {
    std::fill_n(&unwritten[offset], size, 0);
  }
}

const Shadow::Spill* Shadow::spill_at(u64 offset) const {
  for (size_t at = spills.size(); at-- > 0;) {
    if (spills[at].begin <= offset && offset < spills[at].end) return &spills[at];
  }
  return nullptr;
}

}  // namespace software_cuda

// What the sanitizer knows of one buffer or variable.
#pragma once

#include <span>

#include "sanitizer/ordering.h"

namespace software_cuda {

// The accesses to some bytes that a later one could race with: the last plain write that changed
// them, and two of the other accesses.
struct Cell {
  Access write, others[2];
};

// The cells of a region. They are as wide as the narrowest access to their page has been.
class AccessLog {
 public:
  bool is_kept() const { return !pages_.empty(); }
  void keep(u64 bytes) { pages_.resize(bytes / kPageBytes + 1); }
  void discard() { pages_ = {}; }

  // The cells of an aligned access, among which its bytes are shared out evenly.
  std::span<Cell> cells(u64 offset, unsigned size) {
    Page& page = pages_[offset / kPageBytes];
    const unsigned shift = std::countr_zero(size | offset);
    if (shift < page.shift) page.narrow(shift);
    return {&page.cells[offset % kPageBytes >> page.shift], size >> page.shift};
  }

 private:
  static constexpr u64 kPageBytes = 1024;

  struct Page {
    void narrow(unsigned narrower);

    unsigned shift = 64;  // A cell has 1 << shift bytes.
    std::vector<Cell> cells;
  };

  std::vector<Page> pages_;
};

struct Shadow {
  // One instruction's stores of values that depend on unwritten ones.
  struct Spill {
    u64 begin, end;
    std::string kernel, story;
    const void* instruction;
  };

  // Sets the bits of a range that nothing has written. `bits` is null if all are written.
  void mark(u64 offset, const u8* bits, u64 size, u64 region_size);
  // The bits of a range that nothing has written, or null if the whole region is written.
  const u8* unwritten_at(u64 offset) const {
    return unwritten.empty() ? nullptr : &unwritten[offset];
  }
  const Spill* spill_at(u64 offset) const;

  std::vector<u8> unwritten;
  std::vector<Spill> spills;
  AccessLog log;  // of the launch that is running
};

}  // namespace software_cuda

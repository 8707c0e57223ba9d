// The instruction set. Each family lists its opcodes, with the function that decodes each.
#pragma once

#include <span>

#include "ptx/decoder.h"

namespace software_cuda {

struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

using Family = std::span<const Opcode>;

extern const Family kAsyncCopy, kAtomic, kBitwise, kBulkCopy, kCollective, kComparison, kControl,
    kConversion, kFloating, kInteger, kMatrix, kMovement, kWarpMatrix, kWarpgroupMatrix;

// Emits an instruction, or refuses it by name.
void decode(const Statement& statement, Linker& linker);

// The rest of a `cp.async.bulk`.
void decode_bulk_copy(Decoder& d);

// Takes the modifiers that order an access among threads, and returns whether there were any.
// Accesses happen one at a time here, so they matter only to the sanitizer.
bool take_ordering(Decoder& d);

}  // namespace software_cuda

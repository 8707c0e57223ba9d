#include "sanitizer/races.h"

#include <cstring>

#include "machine/launch.h"
#include "machine/warp.h"

namespace software_cuda {

// A log takes several times its buffer's size, so none is kept for a buffer that is only read.
Races::Races(const Launch& launch)
    : ordering(launch.block.volume()), launch_(launch), code_(launch.kernel.code.data()) {
  for (unsigned index : launch.kernel.written_parameters) {
    const u8* value = static_cast<const u8*>(launch.arguments[index]);
    for (u64 at = 0; at + sizeof(u64) <= launch.kernel.variables[index].size; at += sizeof(u64)) {
      u64 address;
      std::memcpy(&address, value + at, sizeof address);
      const Region* region = launch.memory.locate(address).region;
      if (region && region->shadow) keep_log(*region);
    }
  }
}

Races::~Races() {
  for (Shadow* shadow : logged_) shadow->log.discard();
}

void Races::keep_log(const Region& region) {
  if (region.shadow->log.is_kept()) return;
  region.shadow->log.keep(region.size);
  if (region.space == Space::Global) logged_.push_back(region.shadow);
}

void Races::start_block() {
  ordering.start_block();
  agreeing_warps_ = 0;
}

Access Races::stamp(const Instruction& in, u32 thread, bool writes) const {
  return {ordering.now(), writes, false, thread, u64(&in - code_)};
}

// Each block has shared memory of its own, so what an earlier one did there is forgotten.
inline std::span<Cell> Races::cells(Place place, unsigned size) {
  const std::span<Cell> found = place.region->shadow->log.cells(place.offset, size);
  if (place.region->space == Space::Global) return found;
  for (Cell& cell : found) {
    for (Access* access : {&cell.write, &cell.others[0], &cell.others[1]}) {
      if (ordering.is_from_earlier_block(*access)) *access = {};
    }
  }
  return found;
}

// Of three accesses in no order, it keeps two from different blocks or else from different warps.
// A barrier that orders those two before a write then orders the third as well.
inline void Races::remember(Cell& cell, Access access, u32 thread) const {
  Access &first = cell.others[0], &second = cell.others[1];
  if (ordering.precedes(first, thread)) {
    first = access;
  } else if (ordering.precedes(second, thread) ||
             first.thread / kWarpSize == second.thread / kWarpSize) {
    second = access;
  }
}

// Reports an atomic update that a plain access is in no order with.
inline void Races::check_updates(const Cell& cell, Access access, Place place,
                                 unsigned size) const {
  for (const Access other : cell.others) {
    if (other.writes && is_atomic(other) && !ordering.precedes(other, access.thread)) {
      report(other, access, place, size);
    }
  }
}

void Races::read(const Instruction& in, u32 thread, Place place, unsigned size) {
  if (!place.region->shadow->log.is_kept()) {
    if (place.region->space != Space::Shared && !in.stores) return;
    keep_log(*place.region);
  }
  const Access access = stamp(in, thread, false);
  for (Cell& cell : cells(place, size)) {
    const bool wrote_it_too = cell.write.is_agreed && agreeing_warps_ & bit(thread / kWarpSize);
    if (!wrote_it_too && !ordering.precedes(cell.write, thread)) {
      report(cell.write, stamp(in, thread, in.stores), place, size);
    }
    if (!in.is_atomic) check_updates(cell, access, place, size);
    remember(cell, access, thread);
  }
}

void Races::write(const Instruction& in, u32 thread, Place place, unsigned size, u32 changed) {
  keep_log(*place.region);
  const Access access = stamp(in, thread, true);
  const std::span<Cell> written = cells(place, size);
  const unsigned width = size / written.size();
  for (Cell& cell : written) {
    const bool changes = changed & low_bits(width);
    changed = u32(u64{changed} >> width);
    if (!changes) {
      if (!in.is_atomic) check_updates(cell, access, place, size);
      if (!ordering.precedes(cell.write, thread)) {
        cell.write.is_agreed = true;
        agreeing_warps_ |= bit(thread / kWarpSize);
      }
      remember(cell, stamp(in, thread, !in.is_atomic), thread);
      continue;
    }
    for (const Access earlier : {cell.write, cell.others[0], cell.others[1]}) {
      if (!ordering.precedes(earlier, thread) && !(in.is_atomic && is_atomic(earlier))) {
        report(earlier, access, place, size);
      }
    }
    if (in.is_atomic) {
      remember(cell, access, thread);
      continue;
    }
    cell.write = access;
    if (in.is_asynchronous) cell.write.time = Access::kInFlight;
  }
}

void Races::land(u32 thread, Place place, unsigned size) {
  for (Cell& cell : cells(place, size)) {
    if (cell.write.time == Access::kInFlight && cell.write.thread == thread) {
      cell.write.time = ordering.now();
    }
  }
}

void Races::report(Access earlier, Access later, Place place, unsigned size) const {
  const auto describe = [&](Access access) {
    const Instruction& in = code_[access.pc];
    const Dim3 block = launch_.grid.unravel(ordering.block_at(access.time));
    return text({"\n", access.writes ? "written" : "read", " by thread ",
                 launch_.block.unravel(access.thread).position(), " of block ", block.position(),
                 access.time == Access::kInFlight ? ", which has not waited for the copy" : "",
                 "\n", quote(in.ptx, in.line)});
  };
  const bool is_copy = (earlier.writes && code_[earlier.pc].is_asynchronous) ||
                       (later.writes && code_[later.pc].is_asynchronous);
  const bool in_one_warp = earlier.thread / kWarpSize == later.thread / kWarpSize;
  const char* between = ordering.is_from_earlier_block(earlier) ? "between blocks"
                        : in_one_warp                           ? "between lanes"
                                                                : "between warps";
  const std::string kind =
      is_copy ? "race with an asynchronous copy"
              : text({"race ", between, " in ", name_of(place.region->space), " memory"});
  fail_in(launch_.kernel.name, Status::Finding, kind,
          {"has a ", kind, ", on ", place.describe(size), describe(earlier), describe(later)});
}

}  // namespace software_cuda

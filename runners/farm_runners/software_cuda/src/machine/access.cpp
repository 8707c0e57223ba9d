// The check of every load and store that a kernel makes.
#include <algorithm>
#include <cstring>

#include "machine/block.h"

namespace software_cuda {

Place Warp::locate(Space space, u64 address) const {
  if (space == Space::Generic) space = space_of(address);
  if (space == Space::Global) return block.launch.memory.locate(address);
  const Place place =
      Place::among(block.variables, kFirstVariable, kVariableSlotBits, u32(address));
  if (!place.region || place.region->space == space) return place;
  // A device function that takes its parameter's address gets a local one.
  if (space == Space::Local && place.region->stride) return place;
  return {nullptr, u32(address)};
}

Bytes Warp::read(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size) {
  const Place place = locate(space, address);
  const u64 room = place.room();
  if (!room || address & (size - 1)) bad_access(in, lane, in.stores, place, address, size);
  const Region& region = *place.region;
  const u64 offset = region.stride * (first_thread + lane) + place.offset;
  Bytes bytes{region.data + offset};
  if (region.shadow) {
    bytes.unwritten = region.shadow->unwritten_at(offset);
    if (!region.stride) block.races.read(in, first_thread + lane, place, size);
  }
  if (room >= size) return bytes;
  // Compilers widen an aligned load past the last byte that they need, which cannot fault on a
  // card. The extra bytes count as unwritten, so a kernel that uses them still fails.
  std::memset(widened_, u8(kPoison), size);
  std::memcpy(widened_, bytes.data, room);
  std::memset(widened_unwritten_, 0xFF, size);
  for (unsigned at = 0; at < room; ++at) widened_unwritten_[at] = bytes.unwritten_at(at);
  return {widened_, widened_unwritten_};
}

Place Warp::write(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size,
                  Bytes bytes, Taint taint) {
  const Place place = locate(space, address);
  const unsigned inside = unsigned(std::min<u64>(size, place.room()));
  // A byte is updated by a compare-and-swap of its whole word, which may reach past the end.
  const bool is_in_bounds =
      inside == size || (inside && in.loads &&
                         std::count(bytes.data + inside, bytes.data + size, u8(kPoison)) ==
                             std::ptrdiff_t(size - inside));
  if (!is_in_bounds || address & (size - 1)) bad_access(in, lane, true, place, address, size);
  const Region& region = *place.region;
  if (region.space == Space::Const || (region.space == Space::Param && !region.stride)) {
    fault(Status::IllegalAddress, "write to read-only memory", in, lane,
          {"wrote ", place.describe(size), ", which is read-only"});
  }
  const u64 offset = region.stride * (first_thread + lane) + place.offset;
  if (Shadow* shadow = region.shadow) {
    if (!region.stride) {
      const Bytes before{region.data + offset, shadow->unwritten_at(offset)};
      u32 changed = 0;
      for (unsigned at = 0; at < inside; ++at) {
        const bool is_same =
            before.data[at] == bytes.data[at] && before.unwritten_at(at) == bytes.unwritten_at(at);
        changed |= u32(!is_same) << at;
      }
      block.races.write(in, first_thread + lane, place, size, changed);
    }
    if (taint.bits && region.space == Space::Global) note_spill(in, lane, place, size, taint);
    shadow->mark(offset, taint.bits ? bytes.unwritten : nullptr, inside, region.size);
  }
  std::memcpy(region.data + offset, bytes.data, inside);
  return place;
}

// Whether the value matters shows only if it is copied to the host, after the kernel has ended.
void Warp::note_spill(const Instruction& in, unsigned lane, Place place, unsigned size,
                      Taint taint) const {
  const u64 begin = place.offset, end = begin + size;
  std::vector<Shadow::Spill>& spills = place.region->shadow->spills;
  for (Shadow::Spill& spill : spills) {
    if (spill.instruction != &in) continue;
    spill.begin = std::min(spill.begin, begin);
    spill.end = std::max(spill.end, end);
    return;
  }
  if (place.region->is_on_host()) use_unwritten(in, lane, taint, "an output");
  const std::string story = text({whereabouts(in, lane), "\n", origin_of(*this, taint)});
  spills.push_back({begin, end, std::string(block.launch.kernel.name), story, &in});
}

void Warp::bad_access(const Instruction& in, unsigned lane, bool writes, Place place, u64 address,
                      unsigned size) const {
  const char *verb = writes ? "wrote " : "read ", *noun = writes ? "write" : "read";
  if (place.room() && address & (size - 1)) {
    fault(Status::MisalignedAddress, text({"misaligned ", noun}), in, lane,
          {verb, place.describe(size)});
  }
  const bool is_freed = place.region && place.region->owner == Owner::Freed;
  const char* where = !place.region ? " at a wild address"
                      : is_freed    ? " of freed memory"
                                    : " out of bounds";
  fault(Status::IllegalAddress, text({noun, where}), in, lane, {verb, place.describe(size)});
}

}  // namespace software_cuda

// The check of every load and store that a kernel makes.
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

const u8* Warp::readable(const Instruction& in, unsigned lane, Space space, u64 address,
                         unsigned size) {
  const Place place = locate(space, address);
  const u64 room = place.room();
  if (!room || address & (size - 1)) bad_access(in, lane, "read ", place, address, size);
  const u8* data = place.region->data + place.region->stride * (first_thread + lane) + place.offset;
  if (room >= size) return data;
  // Compilers widen an aligned load past the last byte that they need, which cannot fault on a
  // card. The extra bytes are poison, so a kernel that uses them still fails.
  std::memset(widened_, u8(kPoison), size);
  std::memcpy(widened_, data, room);
  return widened_;
}

u8* Warp::writable(const Instruction& in, unsigned lane, Space space, u64 address, unsigned size) {
  const Place place = locate(space, address);
  if (place.room() < size || address & (size - 1)) {
    bad_access(in, lane, "wrote ", place, address, size);
  }
  const Region& region = *place.region;
  if (region.space == Space::Const || (region.space == Space::Param && !region.stride)) {
    fault(Status::IllegalAddress, in, lane,
          {"wrote ", place.describe(size), ", which is read-only"});
  }
  return region.data + region.stride * (first_thread + lane) + place.offset;
}

void Warp::bad_access(const Instruction& in, unsigned lane, const char* verb, Place place,
                      u64 address, unsigned size) const {
  if (place.room() && address & (size - 1)) {
    fault(Status::MisalignedAddress, in, lane, {verb, place.describe(size)});
  }
  fault(Status::IllegalAddress, in, lane, {verb, place.describe(size)});
}

}  // namespace software_cuda

// The address space, and the buffers of global memory.
//
// Every buffer and every variable begins a slot of its own, far larger than itself. An address
// therefore tells which one it was derived from, and a wild access does not land in another.
#pragma once

#include "machine/types.h"
#include "sanitizer/shadow.h"

namespace software_cuda {

// A buffer's slot is 1 TiB. All lie above the host's addresses, so neither passes for the other.
constexpr unsigned kBufferSlotBits = 40;
constexpr u64 kHostAddresses = u64{1} << 48;
constexpr u64 kFirstBuffer = u64{1} << 56;

// A variable outside global memory has a 32-bit address and a slot of 1 MiB.
constexpr unsigned kVariableSlotBits = 20;
constexpr u64 kFirstVariable = u64{1} << kVariableSlotBits;
constexpr u64 kMostVariables = (u64{1} << (32 - kVariableSlotBits)) - 2;

// What `cvta` adds to an address in a state space to make it generic.
constexpr u64 window(Space space) { return space <= Space::Global ? 0 : u64(space) << 48; }

inline Space space_of(u64 generic) {
  const u64 index = (generic + (u64{1} << 47)) >> 48;
  return index >= u64(Space::Shared) && index <= u64(Space::Param) ? Space(index) : Space::Global;
}

enum class Owner : u8 { Device, PinnedHost, RegisteredHost, Module, Freed };

// The storage of a buffer or a variable.
struct Region {
  u8* data = nullptr;
  u64 size = 0;
  u64 stride = 0;  // between the copies of a variable that each thread has, or else 0
  Space space = Space::Global;
  Owner owner = Owner::Device;
  std::string_view name;     // of a variable
  Shadow* shadow = nullptr;  // null if the sanitizer is off, or if kernels only read it

  bool is_on_host() const { return owner == Owner::PinnedHost || owner == Owner::RegisteredHost; }
};

// An address, as an offset from the nearest region.
struct Place {
  const Region* region = nullptr;
  i64 offset = 0;

  static Place among(const std::vector<Region>& regions, u64 first, unsigned slot_bits,
                     u64 address) {
    const u64 slot = (address - first + (u64{1} << (slot_bits - 1))) >> slot_bits;
    if (slot >= regions.size()) return {nullptr, i64(address)};
    return {&regions[slot], i64(address - first - (slot << slot_bits))};
  }

  // The bytes from here to the region's end, or 0 outside it.
  u64 room() const {
    return region && region->data && u64(offset) < region->size ? region->size - offset : 0;
  }

  // Such as "4 bytes at offset 256 of a 256-byte buffer".
  std::string describe(u64 bytes) const;
};

class Memory {
 public:
  // Returns the address of a poisoned buffer.
  u64 allocate(u64 size, Owner owner, std::string_view name = {});
  u64 register_host(void* data, u64 size);
  void release(u64 address, Owner owner);
  void release_all();

  // Addresses are not used twice, so that a use after free is caught. After this call they start
  // over, if every buffer is free by the time of the next allocation.
  void allow_renumbering() { may_renumber_ = true; }

  Place locate(u64 address) const {
    if (address < kHostAddresses) return locate_on_host(address);
    return Place::among(buffers_, kFirstBuffer, kBufferSlotBits, address);
  }

  // What the driver's calls do to a range. An unwritten value that is read is a finding.
  void write(u64 address, const void* from, u64 size);
  void read(void* to, u64 address, u64 size) const;
  void copy(u64 to, u64 from, u64 size);
  // The storage behind a range, all of which counts as written from now on.
  u8* overwrite(u64 address, u64 size) const;

  // The device's address for a pointer into pinned or registered host memory.
  u64 address_of(const void* host) const;

  bool is_sanitized = true;

 private:
  u64 add(Region buffer);
  Place range(u64 address, u64 size) const;
  // A kernel may be given the host's own pointer into pinned or registered memory.
  Place locate_on_host(u64 pointer) const;

  std::vector<Region> buffers_;
  std::vector<u64> mapped_;  // the slots of the live buffers that are host memory
  u64 live_ = 0;
  bool may_renumber_ = false;
};

}  // namespace software_cuda

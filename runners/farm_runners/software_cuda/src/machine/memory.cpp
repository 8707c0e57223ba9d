#include "machine/memory.h"

#include <cstdlib>
#include <cstring>

namespace software_cuda {
namespace {

constexpr u64 kLargestBuffer = u64{1} << (kBufferSlotBits - 1);
constexpr u64 kMostBuffers = u64{1} << 22;
constexpr u64 kBufferAlignment = 256;

}  // namespace

std::string Place::describe(u64 bytes) const {
  const std::string amount = text({bytes, bytes == 1 ? " byte" : " bytes"});
  if (!region) return text({amount, " at ", hexadecimal(offset), ", which is near no buffer"});
  const std::string at = text({amount, " at offset ", offset, " of "});
  if (!region->name.empty()) {
    return text({at, "the ", region->size, "-byte .", name_of(region->space), " variable `",
                 region->name, "`"});
  }
  return text(
      {at, region->owner == Owner::Freed ? "a freed " : "a ", region->size, "-byte buffer"});
}

u64 Memory::allocate(u64 size, Owner owner, std::string_view name) {
  if (size == 0) fail(Status::InvalidValue, {"a buffer of 0 bytes was asked for"});
  if (size >= kLargestBuffer) {
    fail(Status::OutOfMemory, {"a buffer of ", size, " bytes was asked for, which no card has"});
  }
  void* data = nullptr;
  if (posix_memalign(&data, kBufferAlignment, size)) {
    lack({"the host memory for a buffer of ", size, " bytes"});
  }
  std::memset(data, u8(kPoison), size);
  return add({static_cast<u8*>(data), size, 0, Space::Global, owner, name});
}

u64 Memory::register_host(void* data, u64 size) {
  if (!data || size == 0) fail(Status::InvalidValue, {"an empty host range was registered"});
  return add({static_cast<u8*>(data), size, 0, Space::Global, Owner::RegisteredHost, {}});
}

u64 Memory::add(Region buffer) {
  if (may_renumber_ && live_ == 0) buffers_.clear();
  may_renumber_ = false;
  if (buffers_.size() == kMostBuffers) lack({"addresses for more than ", kMostBuffers, " buffers"});
  buffers_.push_back(buffer);
  ++live_;
  return kFirstBuffer + (u64(buffers_.size() - 1) << kBufferSlotBits);
}

void Memory::release(u64 address, Owner owner) {
  const Place place = locate(address);
  if (!place.region || place.offset != 0 || place.region->owner != owner) {
    fail(Status::InvalidValue, {"an address was freed that begins no live buffer of its kind"});
  }
  Region& buffer = buffers_[place.region - buffers_.data()];
  if (owner != Owner::RegisteredHost) std::free(buffer.data);
  buffer = {nullptr, buffer.size, 0, Space::Global, Owner::Freed, {}};
  --live_;
}

void Memory::release_all() {
  for (const Region& buffer : buffers_) {
    if (buffer.owner != Owner::RegisteredHost) std::free(buffer.data);
  }
  *this = {};
}

u8* Memory::range(u64 address, u64 size) const {
  if (size == 0) return nullptr;
  const Place place = locate(address);
  if (place.room() < size) {
    fail(Status::InvalidValue, {"a copy or fill named ", place.describe(size)});
  }
  return place.region->data + place.offset;
}

u64 Memory::address_of(const void* host) const {
  for (u64 slot = buffers_.size(); slot-- > 0;) {
    const Region& buffer = buffers_[slot];
    const u64 offset = std::uintptr_t(host) - std::uintptr_t(buffer.data);
    const bool mapped = buffer.owner == Owner::PinnedHost || buffer.owner == Owner::RegisteredHost;
    if (mapped && offset < buffer.size) return kFirstBuffer + (slot << kBufferSlotBits) + offset;
  }
  fail(Status::InvalidValue, {"a host pointer was given that is neither pinned nor registered"});
}

}  // namespace software_cuda

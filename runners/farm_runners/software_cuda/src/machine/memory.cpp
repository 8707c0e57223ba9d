#include "machine/memory.h"

#include <algorithm>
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
  if (is_sanitized) {
    buffer.shadow = new Shadow;
    // The host's own writes are not seen, so its memory counts as written.
    if (!buffer.is_on_host()) buffer.shadow->unwritten.assign(buffer.size, 0xFF);
  }
  if (buffer.is_on_host()) mapped_.push_back(buffers_.size());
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
  delete buffer.shadow;
  buffer = {nullptr, buffer.size, 0, Space::Global, Owner::Freed, {}};
  std::erase(mapped_, u64(place.region - buffers_.data()));
  --live_;
}

void Memory::release_all() {
  for (const Region& buffer : buffers_) {
    if (buffer.owner != Owner::RegisteredHost) std::free(buffer.data);
    delete buffer.shadow;
  }
  *this = {};
}

Place Memory::range(u64 address, u64 size) const {
  const Place place = locate(address);
  if (place.room() < size) {
    fail(Status::InvalidValue, {"a copy or fill named ", place.describe(size)});
  }
  return place;
}

u8* Memory::overwrite(u64 address, u64 size) const {
  if (size == 0) return nullptr;
  const auto [region, offset] = range(address, size);
  if (Shadow* shadow = region->shadow; shadow && size == region->size) {
    *shadow = {};
  } else if (shadow) {
    shadow->mark(offset, nullptr, size, region->size);
  }
  return region->data + offset;
}

void Memory::write(u64 address, const void* from, u64 size) {
  if (size == 0) return;
  if (!from) fail(Status::InvalidValue, {"a copy was given a null pointer"});
  std::memmove(overwrite(address, size), from, size);
}

void Memory::read(void* to, u64 address, u64 size) const {
  if (size == 0) return;
  const auto [region, offset] = range(address, size);
  if (!to) fail(Status::InvalidValue, {"a copy was given a null pointer"});
  std::memmove(to, region->data + offset, size);
  const u8* bits = region->shadow ? region->shadow->unwritten_at(offset) : nullptr;
  if (!bits) return;
  const auto is_set = [](u8 byte) { return byte != 0; };
  const u64 first = std::find_if(bits, bits + size, is_set) - bits;
  if (first == size) return;
  const std::string extent = text({u64(std::count_if(bits, bits + size, is_set)), " of its ", size,
                                   " bytes, the first at offset ", first});
  if (const Shadow::Spill* spill = region->shadow->spill_at(offset + first)) {
    fail_in(spill->kernel, Status::Finding, "unwritten value in an output",
            {"stored an unwritten value in an output: ", extent, "\n", spill->story});
  }
  throw Fault{Status::Finding, text({"nothing wrote part of an output: ", extent}),
              "output that nothing wrote"};
}

void Memory::copy(u64 to, u64 from, u64 size) {
  if (size == 0) return;
  const Place source = range(from, size), target = range(to, size);
  if (target.region->is_on_host()) return read(target.region->data + target.offset, from, size);
  std::memmove(target.region->data + target.offset, source.region->data + source.offset, size);
  Shadow *ours = target.region->shadow, *theirs = source.region->shadow;
  if (!ours) return;
  ours->mark(target.offset, theirs ? theirs->unwritten_at(source.offset) : nullptr, size,
             target.region->size);
  if (!theirs || ours == theirs) return;
  for (const Shadow::Spill& spill : theirs->spills) {
    if (spill.begin >= source.offset + size || spill.end <= u64(source.offset)) continue;
    std::erase_if(ours->spills, [&](auto& old) { return old.instruction == spill.instruction; });
    ours->spills.push_back(
        {u64(target.offset), target.offset + size, spill.kernel, spill.story, spill.instruction});
  }
}

Place Memory::locate_on_host(u64 pointer) const {
  for (u64 slot : mapped_) {
    const Region& buffer = buffers_[slot];
    const u64 offset = pointer - std::uintptr_t(buffer.data);
    if (offset < buffer.size) return {&buffer, i64(offset)};
  }
  return {nullptr, i64(pointer)};
}

u64 Memory::address_of(const void* host) const {
  const Place place = locate_on_host(std::uintptr_t(host));
  if (!place.region) {
    fail(Status::InvalidValue, {"a host pointer was given that is neither pinned nor registered"});
  }
  return kFirstBuffer + (u64(place.region - buffers_.data()) << kBufferSlotBits) + place.offset;
}

}  // namespace software_cuda

// The driver calls that allocate, copy and fill memory.
#include <cstring>

#include "driver/device.h"

namespace software_cuda {
namespace {

void allocate(Device& device, u64* address, size_t size) {
  give(address, device.memory.allocate(size, Owner::Device));
}

void free_buffer(Device& device, u64 address) {
  if (address) device.memory.release(address, Owner::Device);
}

void allocate_host(Device& device, void** host, size_t size, unsigned /*flags*/) {
  give(host, device.memory.range(device.memory.allocate(size, Owner::PinnedHost), size));
}

void free_host(Device& device, void* host) {
  if (host) device.memory.release(device.memory.address_of(host), Owner::PinnedHost);
}

void register_host(Device& device, void* host, size_t size, unsigned flags) {
  constexpr unsigned kPortableOrMapped = 3;
  if (flags & ~kPortableOrMapped) lack({"the flags ", flags, " of `cuMemHostRegister`"});
  device.memory.register_host(host, size);
}

void unregister_host(Device& device, void* host) {
  device.memory.release(device.memory.address_of(host), Owner::RegisteredHost);
}

void device_pointer(Device& device, u64* address, void* host, unsigned /*flags*/) {
  give(address, device.memory.address_of(host));
}

// A pool keeps nothing, so every buffer from it is fresh and there is nothing to tune or trim.
void create_pool(Device& device, Handle* pool, const void* /*properties*/) {
  give(pool, device.create_handle());
}

void destroy_pool(Device& device, Handle pool) { device.destroy_handle(pool); }

void set_pool_attribute(Device& device, Handle pool, int attribute, void* /*value*/) {
  constexpr int kReleaseThreshold = 4;
  device.check_handle(pool);
  if (attribute != kReleaseThreshold) lack({"the memory pool attribute ", attribute});
}

void trim_pool(Device& device, Handle pool, size_t /*keep*/) { device.check_handle(pool); }

// Unlike cuMemAlloc, this call may be asked for no bytes.
void allocate_from_pool(Device& device, u64* address, size_t size, Handle pool, Handle stream) {
  device.check_handle(pool);
  device.check_stream(stream);
  give(address, size ? device.memory.allocate(size, Owner::Device) : 0);
}

void free_to_pool(Device& device, u64 address, Handle stream) {
  device.check_stream(stream);
  free_buffer(device, address);
}

void move_bytes(void* to, const void* from, size_t size) {
  if (size == 0) return;
  if (!to || !from) fail(Status::InvalidValue, {"a copy was given a null pointer"});
  std::memmove(to, from, size);
}

void copy(Device& device, u64 to, u64 from, size_t size, Handle stream) {
  device.check_stream(stream);
  const u8* source = device.memory.range(from, size);
  move_bytes(device.memory.range(to, size), source, size);
}

void copy_to_device(Device& device, u64 to, const void* from, size_t size, Handle stream) {
  device.check_stream(stream);
  move_bytes(device.memory.range(to, size), from, size);
}

void copy_to_host(Device& device, void* to, u64 from, size_t size, Handle stream) {
  device.check_stream(stream);
  move_bytes(to, device.memory.range(from, size), size);
}

template <class Word>
void fill(Device& device, u64 address, Word value, size_t count, Handle stream) {
  device.check_stream(stream);
  if (address % sizeof value || count > SIZE_MAX / sizeof value) {
    fail(Status::InvalidValue,
         {"a fill of ", u64{sizeof value}, "-byte words is misaligned or too long"});
  }
  u8* data = device.memory.range(address, count * sizeof value);
  for (size_t at = 0; at < count; ++at) std::memcpy(data + at * sizeof value, &value, sizeof value);
}

}  // namespace

std::span<const Call> memory_calls() {
  static const Call kCalls[] = {
      entry<allocate>("cuMemAlloc"),
      entry<free_buffer>("cuMemFree"),
      entry<allocate_host>("cuMemHostAlloc"),
      entry<free_host>("cuMemFreeHost"),
      entry<register_host>("cuMemHostRegister"),
      entry<unregister_host>("cuMemHostUnregister"),
      entry<device_pointer>("cuMemHostGetDevicePointer"),
      entry<create_pool>("cuMemPoolCreate"),
      entry<destroy_pool>("cuMemPoolDestroy"),
      entry<set_pool_attribute>("cuMemPoolSetAttribute"),
      entry<trim_pool>("cuMemPoolTrimTo"),
      entry<allocate_from_pool>("cuMemAllocFromPoolAsync"),
      entry<free_to_pool>("cuMemFreeAsync"),
      entry<copy>("cuMemcpyAsync"),
      entry<copy_to_device>("cuMemcpyHtoDAsync"),
      entry<copy_to_host>("cuMemcpyDtoHAsync"),
      entry<fill<u8>>("cuMemsetD8Async"),
      entry<fill<u16>>("cuMemsetD16Async"),
      entry<fill<u32>>("cuMemsetD32Async"),
  };
  return kCalls;
}

}  // namespace software_cuda

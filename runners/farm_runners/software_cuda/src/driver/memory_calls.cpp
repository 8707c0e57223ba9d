// The driver calls that allocate, copy and fill memory.
#include <cstring>

#include "driver/device.h"
#include "machine/tensor_map.h"

namespace software_cuda {
namespace {

void allocate(Device& device, u64* address, size_t size) {
  give(address, device.memory.allocate(size, Owner::Device));
}

void free_buffer(Device& device, u64 address) {
  if (address) device.memory.release(address, Owner::Device);
}

void allocate_host(Device& device, void** host, size_t size, unsigned /*flags*/) {
  give(host, device.memory.overwrite(device.memory.allocate(size, Owner::PinnedHost), size));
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

void copy(Device& device, u64 to, u64 from, size_t size, Handle stream) {
  device.check_stream(stream);
  device.memory.copy(to, from, size);
}

void copy_to_device(Device& device, u64 to, const void* from, size_t size, Handle stream) {
  device.check_stream(stream);
  device.memory.write(to, from, size);
}

void copy_to_host(Device& device, void* to, u64 from, size_t size, Handle stream) {
  device.check_stream(stream);
  device.memory.read(to, from, size);
}

void copy_to_device_now(Device& device, u64 to, const void* from, size_t size) {
  copy_to_device(device, to, from, size, 0);
}

void copy_to_host_now(Device& device, void* to, u64 from, size_t size) {
  copy_to_host(device, to, from, size, 0);
}

template <class Word>
void fill(Device& device, u64 address, Word value, size_t count, Handle stream) {
  device.check_stream(stream);
  if (address % sizeof value || count > SIZE_MAX / sizeof value) {
    fail(Status::InvalidValue,
         {"a fill of ", u64{sizeof value}, "-byte words is misaligned or too long"});
  }
  u8* data = device.memory.overwrite(address, count * sizeof value);
  for (size_t at = 0; at < count; ++at) std::memcpy(data + at * sizeof value, &value, sizeof value);
}

void encode_tensor_map(Device&, TensorMap* encoded, unsigned type, u32 rank, u64 address,
                       const u64* sizes, const u64* strides, const u32* box, const u32* steps,
                       int interleave, unsigned swizzle, int /*l2_promotion*/, int fills_with_nan) {
  constexpr u8 kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};  // by CUtensorMapDataType
  if (type >= std::size(kElementBytes) || interleave || swizzle > 3 || fills_with_nan) {
    lack({"this kind of tensor map"});
  }
  if (rank == 0 || rank > TensorMap::kMostDimensions) {
    fail(Status::InvalidValue, {"a tensor map of rank ", rank, " was asked for"});
  }
  TensorMap map{address, {kElementBytes[type]}, {}, {}, u32{16} << swizzle};
  for (unsigned axis = 0; axis < rank; ++axis) {
    if (steps[axis] != 1) lack({"tensor maps that skip elements"});
    if (axis) map.strides[axis] = strides[axis - 1];
    map.sizes[axis] = sizes[axis];
    map.box[axis] = box[axis];
  }
  give(encoded, map);
}

}  // namespace

EXPORT(cuMemAlloc_v2, allocate);
EXPORT(cuMemFree_v2, free_buffer);
EXPORT(cuMemHostAlloc, allocate_host);
EXPORT(cuMemFreeHost, free_host);
EXPORT(cuMemHostRegister_v2, register_host);
EXPORT(cuMemHostUnregister, unregister_host);
EXPORT(cuMemHostGetDevicePointer_v2, device_pointer);
EXPORT(cuMemPoolCreate, create_pool);
EXPORT(cuMemPoolDestroy, destroy_pool);
EXPORT(cuMemPoolSetAttribute, set_pool_attribute);
EXPORT(cuMemPoolTrimTo, trim_pool);
EXPORT(cuMemAllocFromPoolAsync, allocate_from_pool);
EXPORT(cuMemFreeAsync, free_to_pool);
EXPORT(cuMemcpyAsync, copy);
EXPORT(cuMemcpyDtoDAsync_v2, copy);
EXPORT(cuMemcpyHtoD_v2, copy_to_device_now);
EXPORT(cuMemcpyDtoH_v2, copy_to_host_now);
EXPORT(cuMemcpyHtoDAsync_v2, copy_to_device);
EXPORT(cuMemcpyDtoHAsync_v2, copy_to_host);
EXPORT(cuMemsetD8Async, fill<u8>);
EXPORT(cuTensorMapEncodeTiled, encode_tensor_map);
EXPORT(cuMemsetD16Async, fill<u16>);
EXPORT(cuMemsetD32Async, fill<u32>);

}  // namespace software_cuda

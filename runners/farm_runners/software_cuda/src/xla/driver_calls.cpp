// The driver calls that XLA makes and IREE does not, other than those for kernels and copies.
#include <cstdio>

#include "driver/device.h"

namespace software_cuda::xla {
namespace {

constexpr size_t kMemoryBytes = size_t{80} << 30;

void context_state(Device&, int /*ordinal*/, unsigned* flags, int* active) {
  give(flags, 0);
  give(active, 0);
}

void bus_id(Device&, char* id, int length) { std::snprintf(id, length, "0000:00:00.0"); }

void memory_info(Device&, size_t* free, size_t* total) {
  give(free, kMemoryBytes);
  give(total, kMemoryBytes);
}

void priority_range(Device&, int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
}

void create_handle(Device& device, Handle* handle) { give(handle, device.create_handle()); }

void pool_attribute(Device&, Handle /*pool*/, int /*attribute*/, u64* value) { give(value, 0); }

void free_range(Device& device, u64 address) { device.memory.release(address, Owner::Device); }

void allocate_range(Device& device, u64* address, size_t size) {
  give(address, size ? device.memory.allocate(size, Owner::Device) : 0);
}

void pointer_attribute(Device&, void* value, int attribute, u64 address) {
  constexpr int kContextOf = 1, kMemoryType = 2, kIsManaged = 8, kOrdinal = 9, kHandleTypes = 14;
  constexpr unsigned kOnHost = 1, kOnDevice = 2;
  if (attribute == kContextOf) return give(static_cast<Handle*>(value), kContext);
  if (attribute == kOrdinal || attribute == kIsManaged) return give(static_cast<int*>(value), 0);
  if (attribute == kHandleTypes) return give(static_cast<u64*>(value), 0);
  if (attribute != kMemoryType) lack({"the pointer attribute ", attribute});
  give(static_cast<unsigned*>(value), address >= kFirstBuffer ? kOnDevice : kOnHost);
}

void capture_status(Device&, Handle /*stream*/, int* status) { give(status, 0); }

// All earlier work is done, so the function is due. It may call the driver, so it runs unlocked.
void call_host_function(Device& device, Handle stream, void (*function)(void*), void* data) {
  device.check_stream(stream);
  device.lock.unlock();
  function(data);
  device.lock.lock();
}

}  // namespace

EXPORT(cuCtxGetCurrent, answer<kContext>, NoContext);
EXPORT(cuCtxGetDevice, answer<0>, NoContext);
EXPORT(cuDevicePrimaryCtxGetState, context_state, NoContext);
EXPORT(cuDevicePrimaryCtxSetFlags_v2, accept);
EXPORT(cuDeviceGetPCIBusId, bus_id);
EXPORT(cuDeviceTotalMem_v2, answer<kMemoryBytes>);
EXPORT(cuMemGetInfo_v2, memory_info);
EXPORT(cuCtxGetStreamPriorityRange, priority_range);
EXPORT(cuStreamCreateWithPriority, create_handle);
EXPORT(cuPointerGetAttribute, pointer_attribute);
EXPORT(cuStreamQuery, accept);
EXPORT(cuStreamIsCapturing, capture_status);
EXPORT(cuDeviceGetDefaultMemPool, create_handle);
EXPORT(cuMemPoolGetAttribute, pool_attribute);
EXPORT(cuMemAllocAsync, allocate_range);
EXPORT(cuLaunchHostFunc, call_host_function, NoContext);

// XLA reserves a range of addresses for each buffer, and maps memory to all of it. So the range
// can be the buffer, and with pages of one byte its bounds are exact.
EXPORT(cuMemGetAllocationGranularity, answer<size_t{1}>);
EXPORT(cuMemAddressReserve, allocate_range);
EXPORT(cuMemAddressFree, free_range);
EXPORT(cuMemCreate, answer<Handle{1}>);
EXPORT(cuMemRelease, accept);
EXPORT(cuMemMap, accept);
EXPORT(cuMemUnmap, accept);
EXPORT(cuMemSetAccess, accept);

}  // namespace software_cuda::xla

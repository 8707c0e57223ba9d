// The driver calls for the device, its context, streams and events.
#include <cstdio>
#include <cstring>

#include "driver/device.h"
#include "machine/launch.h"

namespace software_cuda {
namespace {

void check_ordinal(int ordinal) {
  if (ordinal != 0) throw Answer{Status::InvalidDevice};
}

void error_name(Device&, Status status, const char** name) {
  give(name, name_of(status));
  if (!*name) throw Answer{Status::InvalidValue};
}

void init(Device&, unsigned flags) {
  if (flags) fail(Status::InvalidValue, {"cuInit was given flags"});
}

void driver_version(Device&, int* version) { give(version, kDriverVersion); }

void device_count(Device&, int* count) { give(count, 1); }

void device_at(Device&, int* device, int ordinal) {
  check_ordinal(ordinal);
  give(device, 0);
}

void device_name(Device&, char* name, int length, int ordinal) {
  check_ordinal(ordinal);
  give(name, '\0');
  if (length > 0) std::snprintf(name, length, "software CUDA device");
}

void device_uuid(Device&, char* uuid, int ordinal) {
  check_ordinal(ordinal);
  give(uuid, '\0');
  std::memcpy(uuid, "software device.", 16);
}

// What does not follow from the architecture is as an A100 has it, and only steers tiling.
int attribute_value(unsigned architecture, int attribute) {
  const struct {
    int attribute;  // CU_DEVICE_ATTRIBUTE_...
    u64 value;
  } values[] = {
      {1, kMostThreads},                             // MAX_THREADS_PER_BLOCK
      {2, kLargestBlock.x},                          // MAX_BLOCK_DIM_X
      {3, kLargestBlock.y},                          // MAX_BLOCK_DIM_Y
      {4, kLargestBlock.z},                          // MAX_BLOCK_DIM_Z
      {5, kLargestGrid.x},                           // MAX_GRID_DIM_X
      {6, kLargestGrid.y},                           // MAX_GRID_DIM_Y
      {7, kLargestGrid.z},                           // MAX_GRID_DIM_Z
      {8, kDefaultSharedBytes},                      // MAX_SHARED_MEMORY_PER_BLOCK
      {10, kWarpSize},                               // WARP_SIZE
      {12, 65536},                                   // MAX_REGISTERS_PER_BLOCK
      {13, 1410000},                                 // CLOCK_RATE
      {16, 108},                                     // MULTIPROCESSOR_COUNT
      {32, 0},                                       // ECC_ENABLED
      {36, 1593000},                                 // MEMORY_CLOCK_RATE
      {37, 5120},                                    // GLOBAL_MEMORY_BUS_WIDTH
      {38, 40 << 20},                                // L2_CACHE_SIZE
      {39, 2048},                                    // MAX_THREADS_PER_MULTIPROCESSOR
      {41, 1},                                       // UNIFIED_ADDRESSING
      {75, architecture / 10},                       // COMPUTE_CAPABILITY_MAJOR
      {76, architecture % 10},                       // COMPUTE_CAPABILITY_MINOR
      {81, most_shared_bytes(architecture) + 1024},  // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
      {82, 65536},                                   // MAX_REGISTERS_PER_MULTIPROCESSOR
      {89, 0},                                       // CONCURRENT_MANAGED_ACCESS
      {97, most_shared_bytes(architecture)},         // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      {102, 1},                                      // VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
      {106, 32},                                     // MAX_BLOCKS_PER_MULTIPROCESSOR
      {110, 0},                                      // GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED
      {111, 1024},                                   // RESERVED_SHARED_MEMORY_PER_BLOCK
      {113, 0},                                      // READ_ONLY_HOST_REGISTER_SUPPORTED
      {115, 1},                                      // MEMORY_POOLS_SUPPORTED
      {128, 0},                                      // HANDLE_TYPE_FABRIC_SUPPORTED
      {132, 0},                                      // MULTICAST_SUPPORTED
  };
  for (const auto& known : values) {
    if (known.attribute == attribute) return int(known.value);
  }
  lack({"the device attribute ", attribute});
}

void retain_context(Device&, Handle* context, int ordinal) {
  check_ordinal(ordinal);
  give(context, kContext);
}

void release_context(Device&, int ordinal) { check_ordinal(ordinal); }

void reset_context(Device& device, int ordinal) {
  check_ordinal(ordinal);
  device.reset();
}

void set_context(Device&, Handle context) {
  if (context && context != kContext) fail(Status::InvalidHandle, {"an unknown context was set"});
}

void synchronize_context(Device&) {}

void create(Device& device, Handle* handle, unsigned /*flags*/) {
  give(handle, device.create_handle());
}

void destroy(Device& device, Handle handle) { device.destroy_handle(handle); }

void synchronize_stream(Device& device, Handle stream) { device.check_stream(stream); }

void synchronize_event(Device& device, Handle event) { device.check_handle(event); }

void record_event(Device& device, Handle event, Handle stream) {
  device.check_handle(event);
  device.check_stream(stream);
}

void wait_for_event(Device& device, Handle stream, Handle event, unsigned /*flags*/) {
  record_event(device, event, stream);
}

}  // namespace

void device_attribute(Device& device, int* value, int attribute, int ordinal) {
  check_ordinal(ordinal);
  give(value, attribute_value(device.architecture, attribute));
}

EXPORT(cuGetErrorName, error_name, NoContext);
EXPORT(cuGetErrorString, error_name, NoContext);
EXPORT(cuInit, init, NoContext);
EXPORT(cuDriverGetVersion, driver_version, NoContext);
EXPORT(cuDeviceGetCount, device_count, NoContext);
EXPORT(cuDeviceGet, device_at, NoContext);
EXPORT(cuDeviceGetName, device_name, NoContext);
EXPORT(cuDeviceGetUuid, device_uuid, NoContext);
EXPORT(cuDeviceGetAttribute, device_attribute, NoContext);
EXPORT(cuDevicePrimaryCtxRetain, retain_context);
EXPORT(cuDevicePrimaryCtxRelease_v2, release_context, NoContext);
EXPORT(cuDevicePrimaryCtxReset_v2, reset_context, NoContext);
EXPORT(cuCtxSetCurrent, set_context, NoContext);
EXPORT(cuCtxSynchronize, synchronize_context);
EXPORT(cuStreamCreate, create);
EXPORT(cuStreamDestroy_v2, destroy);
EXPORT(cuStreamSynchronize, synchronize_stream);
EXPORT(cuStreamWaitEvent, wait_for_event);
EXPORT(cuEventCreate, create);
EXPORT(cuEventDestroy_v2, destroy);
EXPORT(cuEventRecord, record_event);
EXPORT(cuEventQuery, synchronize_event);
EXPORT(cuEventSynchronize, synchronize_event);

}  // namespace software_cuda

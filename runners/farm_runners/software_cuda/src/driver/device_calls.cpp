// The driver calls for the device, its context, streams and events.
#include <cstdio>
#include <cstring>

#include "driver/device.h"
#include "machine/launch.h"

namespace software_cuda {
namespace {

// There is one context, and it is always current.
constexpr Handle kContext = 8;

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

int attribute_value(int attribute) {
  switch (attribute) {  // CU_DEVICE_ATTRIBUTE_...
    case 1:
      return kMostThreads;  // MAX_THREADS_PER_BLOCK
    case 2:
      return kLargestBlock.x;  // MAX_BLOCK_DIM_X
    case 3:
      return kLargestBlock.y;  // MAX_BLOCK_DIM_Y
    case 4:
      return kLargestBlock.z;  // MAX_BLOCK_DIM_Z
    case 5:
      return kLargestGrid.x;  // MAX_GRID_DIM_X
    case 6:
      return kLargestGrid.y;  // MAX_GRID_DIM_Y
    case 7:
      return kLargestGrid.z;  // MAX_GRID_DIM_Z
    case 8:
      return kDefaultSharedBytes;  // MAX_SHARED_MEMORY_PER_BLOCK
    case 10:
      return kWarpSize;  // WARP_SIZE
    case 16:
      return 1;  // MULTIPROCESSOR_COUNT
    case 75:
      return kArchitecture / 10;  // COMPUTE_CAPABILITY_MAJOR
    case 76:
      return kArchitecture % 10;  // COMPUTE_CAPABILITY_MINOR
    case 89:
      return 0;  // CONCURRENT_MANAGED_ACCESS
    case 97:
      return kMostSharedBytes;  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    case 113:
      return 0;  // READ_ONLY_HOST_REGISTER_SUPPORTED
    case 115:
      return 1;  // MEMORY_POOLS_SUPPORTED
    default:
      lack({"the device attribute ", attribute});
  }
}

void device_attribute(Device&, int* value, int attribute, int ordinal) {
  check_ordinal(ordinal);
  give(value, attribute_value(attribute));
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

std::span<const Call> device_calls() {
  static const Call kCalls[] = {
      entry<error_name, NoContext>("cuGetErrorName"),
      entry<error_name, NoContext>("cuGetErrorString"),
      entry<init, NoContext>("cuInit"),
      entry<driver_version, NoContext>("cuDriverGetVersion"),
      entry<device_count, NoContext>("cuDeviceGetCount"),
      entry<device_at, NoContext>("cuDeviceGet"),
      entry<device_name, NoContext>("cuDeviceGetName"),
      entry<device_uuid, NoContext>("cuDeviceGetUuid"),
      entry<device_attribute, NoContext>("cuDeviceGetAttribute"),
      entry<retain_context>("cuDevicePrimaryCtxRetain"),
      entry<release_context, NoContext>("cuDevicePrimaryCtxRelease"),
      entry<reset_context, NoContext>("cuDevicePrimaryCtxReset"),
      entry<set_context, NoContext>("cuCtxSetCurrent"),
      entry<synchronize_context>("cuCtxSynchronize"),
      entry<create>("cuStreamCreate"),
      entry<destroy>("cuStreamDestroy"),
      entry<synchronize_stream>("cuStreamSynchronize"),
      entry<wait_for_event>("cuStreamWaitEvent"),
      entry<create>("cuEventCreate"),
      entry<destroy>("cuEventDestroy"),
      entry<record_event>("cuEventRecord"),
      entry<synchronize_event>("cuEventQuery"),
      entry<synchronize_event>("cuEventSynchronize"),
  };
  return kCalls;
}

}  // namespace software_cuda

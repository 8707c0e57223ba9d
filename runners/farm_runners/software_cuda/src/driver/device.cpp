#include "driver/device.h"

#include <cstdio>

namespace software_cuda {

// It is never destroyed, as other threads may still call while the process exits.
Device& Device::get() {
  static Device& device = *new Device;
  return device;
}

Handle Device::create_handle() {
  last_handle += 16;  // The driver keeps the smallest numbers for its default streams.
  handles.insert(last_handle);
  return last_handle;
}

void Device::check_stream(Handle stream) const {
  constexpr Handle kPerThreadStream = 2;
  if (stream > kPerThreadStream) check_handle(stream);
}

void Device::check_handle(Handle handle) const {
  if (!handles.contains(handle)) {
    fail(Status::InvalidHandle, {"a stream, event or pool was used that does not exist"});
  }
}

void Device::destroy_handle(Handle handle) {
  check_handle(handle);
  handles.erase(handle);
}

void Device::reset() {
  modules.clear();
  memory.release_all();
  handles.clear();
  sticky = Status::Success;
  unsupported = fault = fault_kind = fault_kernel = "";
}

Status Device::record_exception() noexcept {
  const auto note_lack = [&](std::string_view what) {
    if (!unsupported.empty()) return;
    unsupported = text({"the software CUDA device lacks ", what});
    if (caller.empty()) return;
    const std::string line =
        text({"the software CUDA device does not fit ", caller, ": it lacks ", what, "\n"});
    std::fputs(line.c_str(), stderr);
  };
  try {
    throw;
  } catch (const Answer& answer) {
    return answer.status;
  } catch (const Fault& thrown) {
    if (fault.empty()) {
      fault = text({name_of(thrown.status), ": ", thrown.what});
      fault_kind = thrown.kind;
      fault_kernel = thrown.kernel;
    }
    return thrown.status == Status::Finding ? Status::LaunchFailed : thrown.status;
  } catch (const Unsupported& thrown) {
    note_lack(thrown.what);
    if (fault.empty() && thrown.status != Status::NotSupported) {
      fault = text({name_of(thrown.status), ": the device is too old for ", thrown.what});
    }
    return thrown.status;
  } catch (...) {  // The standard library throws here only for want of memory.
    note_lack("the host memory that this program needs");
    return Status::OutOfMemory;
  }
}

}  // namespace software_cuda

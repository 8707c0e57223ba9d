// cuGetProcAddress, which leads to every driver call, and the calls that the farm itself makes.
#include <dlfcn.h>

#include <utility>

#include "driver/device.h"

namespace software_cuda {
namespace {

// A program may look up calls that it never makes, so each that the device lacks gets a stub of
// its own, which names it if it is made.
constexpr size_t kStubs = 96;

std::vector<std::string>& stub_names() {
  static auto& names = *new std::vector<std::string>;
  return names;
}

void refuse_call(Device&, size_t stub) { lack({"the driver call `", stub_names()[stub], "`"}); }

template <size_t stub>
Status call_stub() {
  // Called through a volatile pointer, so that the boundary is not copied into every stub.
  Status (*volatile refuse)(size_t) = Boundary<refuse_call, NoContext>::call;
  return refuse(stub);
}

template <size_t... stubs>
void* stub_at(size_t index, std::index_sequence<stubs...>) {
  static constexpr Status (*kAll[])() = {call_stub<stubs>...};
  return reinterpret_cast<void*>(kAll[index]);
}

void* stub_for(std::string_view name) {
  std::vector<std::string>& names = stub_names();
  size_t index = 0;
  while (index < names.size() && names[index] != name) ++index;
  if (index == kStubs) lack({"the driver call `", name, "`"});
  if (index == names.size()) names.emplace_back(name);
  return stub_at(index, std::make_index_sequence<kStubs>{});
}

void get_proc_address(Device&, const char* name, void** address, int version, u64 /*flags*/) {
  constexpr int kFirstWith64BitSizes = 3020;
  if (!name) fail(Status::InvalidValue, {"cuGetProcAddress was given no name"});
  if (version < kFirstWith64BitSizes || version > kDriverVersion) {
    lack({"version ", version, " of the driver API"});
  }
  static void* const library = dlopen("libcuda.so", RTLD_LAZY | RTLD_NOLOAD);
  void* found = dlsym(library, text({name, "_v2"}).c_str());
  if (!found) found = dlsym(library, name);
  give(address, found ? found : stub_for(name));
}

void serve(Device& device, const char* caller, unsigned architecture) {
  device.caller = caller;
  device.architecture = architecture;
}

// It holds for the buffers that are allocated from now on.
void set_sanitizer(Device& device, int is_on) { device.memory.is_sanitized = is_on; }

const char* report(std::string Device::* which) {
  Device& device = Device::get();
  const std::lock_guard locked(device.lock);
  return (device.*which).empty() ? nullptr : (device.*which).c_str();
}

}  // namespace

EXPORT(cuGetProcAddress, get_proc_address, NoContext);
EXPORT(software_cuda_set_sanitizer, set_sanitizer, NoContext);
EXPORT(software_cuda_serve, serve, NoContext);

#pragma GCC visibility push(default)
extern "C" {
// Each gives null if there is nothing to report. Its text lasts until the context is reset.
const char* software_cuda_unsupported() { return report(&Device::unsupported); }
const char* software_cuda_fault_kind() { return report(&Device::fault_kind); }
const char* software_cuda_fault_kernel() { return report(&Device::fault_kernel); }
const char* software_cuda_fault() { return report(&Device::fault); }
}
#pragma GCC visibility pop

}  // namespace software_cuda

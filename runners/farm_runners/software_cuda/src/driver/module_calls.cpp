// The driver calls that load modules and launch their kernels.
#include <cstdio>

#include "driver/device.h"
#include "machine/launch.h"

namespace software_cuda {
namespace {

Module& check_module(Device& device, const Module* handle) {
  for (Module& module : device.modules) {
    if (&module == handle) return module;
  }
  fail(Status::InvalidHandle, {"a module was used that is not loaded"});
}

Kernel& check_kernel(Device& device, const Kernel* handle) {
  for (Module& module : device.modules) {
    for (Kernel& kernel : module.kernels) {
      if (&kernel == handle) return kernel;
    }
  }
  fail(Status::InvalidHandle, {"a kernel was used whose module is not loaded"});
}

void load_module(Device& device, Module** module, const char* image, unsigned count,
                 const int* options, void** values) {
  constexpr int kErrorLogBuffer = 5, kErrorLogBufferSize = 6;
  if (!image || (count && (!options || !values))) {
    fail(Status::InvalidValue, {"cuModuleLoadDataEx was given a null pointer"});
  }
  char* log = nullptr;
  unsigned log_size = 0;
  for (unsigned at = 0; at < count; ++at) {
    if (options[at] == kErrorLogBuffer) {
      log = static_cast<char*>(values[at]);
    } else if (options[at] == kErrorLogBufferSize) {
      log_size = unsigned(std::uintptr_t(values[at]));
    } else {
      lack({"the JIT option ", options[at]});
    }
  }
  try {
    give(module, &device.modules.emplace_back(image, device.memory));
  } catch (const Fault& fault) {
    if (log) std::snprintf(log, log_size, "%s", fault.what.c_str());
    throw;
  }
}

void unload_module(Device& device, const Module* handle) {
  check_module(device, handle);
  device.modules.remove_if([&](const Module& module) { return &module == handle; });
  // One program has ended, and the addresses of the next should not depend on it.
  if (device.modules.empty()) device.memory.allow_renumbering();
}

void get_function(Device& device, Kernel** found, const Module* handle, const char* name) {
  for (Kernel& kernel : check_module(device, handle).kernels) {
    if (name && kernel.name == name) return give(found, &kernel);
  }
  throw Answer{Status::NotFound};
}

void get_global(Device& device, u64* address, size_t* size, const Module* handle,
                const char* name) {
  const Module::Global* global = check_module(device, handle).find_global(name ? name : "");
  if (!global) throw Answer{Status::NotFound};
  if (address) *address = global->address;
  if (size) *size = global->declaration->size;
}

void set_function_attribute(Device& device, const Kernel* handle, int attribute, int value) {
  constexpr int kMaxDynamicSharedSizeBytes = 8;
  Kernel& kernel = check_kernel(device, handle);
  if (attribute != kMaxDynamicSharedSizeBytes) lack({"the function attribute ", attribute});
  if (value < 0 || kernel.static_shared_bytes + value > kMostSharedBytes) {
    fail(Status::InvalidValue, {"kernel ", kernel.name, " asked for ", value,
                                " bytes of dynamic shared memory, which no card has room for"});
  }
  kernel.dynamic_shared_limit = value;
}

// As on a card, a bad launch is refused at once, while a kernel's fault shows in later calls.
void launch_kernel(Device& device, const Kernel* handle, u32 grid_x, u32 grid_y, u32 grid_z,
                   u32 block_x, u32 block_y, u32 block_z, u32 shared_bytes, Handle stream,
                   void** arguments, void** extra) {
  device.check_stream(stream);
  if (extra) lack({"the `extra` argument of `cuLaunchKernel`"});
  const Launch launch{check_kernel(device, handle), device.memory, {grid_x, grid_y, grid_z},
                      {block_x, block_y, block_z},  shared_bytes,  arguments};
  launch.check();
  try {
    launch.run();
  } catch (...) {
    device.sticky = device.record_exception();
  }
}

}  // namespace

std::span<const Call> module_calls() {
  static const Call kCalls[] = {
      entry<load_module>("cuModuleLoadDataEx"),
      entry<unload_module>("cuModuleUnload"),
      entry<get_function>("cuModuleGetFunction"),
      entry<get_global>("cuModuleGetGlobal"),
      entry<set_function_attribute>("cuFuncSetAttribute"),
      entry<launch_kernel>("cuLaunchKernel"),
  };
  return kCalls;
}

}  // namespace software_cuda

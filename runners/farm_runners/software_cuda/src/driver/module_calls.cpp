// The driver calls that load modules and launch their kernels.
#include <cstdio>

#include "driver/device.h"
#include "driver/images.h"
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
    std::list<Module> loading;  // It joins the device's only once it is whole.
    Module& loaded = loading.emplace_back(ptx_in(image, device.architecture), device.memory);
    for (const Function& function : loaded.program.functions) {
      if (function.is_entry && function.is_defined) loaded.link(function.name);
    }
    give(module, &loaded);
    device.modules.splice(device.modules.end(), loading);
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

void load_plain_module(Device& device, Module** module, const char* image) {
  load_module(device, module, image, 0, nullptr, nullptr);
}

void launch_kernel(Device& device, const Kernel* handle, u32 grid_x, u32 grid_y, u32 grid_z,
                   u32 block_x, u32 block_y, u32 block_z, u32 shared_bytes, Handle stream,
                   void** arguments, void** extra) {
  device.check_stream(stream);
  if (extra) lack({"the `extra` argument of `cuLaunchKernel`"});
  launch(device, check_kernel(device, handle), {grid_x, grid_y, grid_z},
         {block_x, block_y, block_z}, shared_bytes, arguments);
}

// CUlaunchConfig
struct LaunchConfig {
  struct Attribute {
    int id;
    alignas(8) u32 value[16];
  };

  Dim3 grid, block;
  u32 shared_bytes;
  Handle stream;
  const Attribute* attributes;
  unsigned count;
};

void launch_with_attributes(Device& device, const LaunchConfig* config, const Kernel* handle,
                            void** arguments, void** extra) {
  // A kernel that may overlap the one before it is also right to start after that one has ended.
  constexpr int kMayOverlap = 6;
  if (!config) fail(Status::InvalidValue, {"cuLaunchKernelEx was given a null pointer"});
  for (unsigned at = 0; at < config->count; ++at) {
    const int id = config->attributes[at].id;
    if (id != kMayOverlap) lack({"the launch attribute ", id});
  }
  const Dim3 grid = config->grid, block = config->block;
  launch_kernel(device, handle, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                config->shared_bytes, config->stream, arguments, extra);
}

void function_attribute(Device& device, int* value, int attribute, const Kernel* handle) {
  constexpr int kSharedSizeBytes = 1, kNumRegs = 4, kUsualRegisters = 32;
  const Kernel& kernel = check_kernel(device, handle);
  if (attribute == kSharedSizeBytes) return give(value, int(kernel.static_shared_bytes));
  if (attribute == kNumRegs) return give(value, kUsualRegisters);
  lack({"the function attribute ", attribute});
}

void prefer_cache(Device& device, const Kernel* handle, int /*preference*/) {
  check_kernel(device, handle);
}

}  // namespace

void launch(Device& device, const Kernel& kernel, Dim3 grid, Dim3 block, u32 shared_bytes,
            void** arguments) {
  const Launch launch{kernel, device.memory, grid, block, shared_bytes, arguments};
  launch.check();
  try {
    launch.run();
  } catch (...) {
    device.sticky = device.record_exception();
  }
}

void set_function_attribute(Device& device, const Kernel* handle, int attribute, int value) {
  constexpr int kMaxDynamicSharedSizeBytes = 8;
  Kernel& kernel = check_kernel(device, handle);
  if (attribute != kMaxDynamicSharedSizeBytes) lack({"the function attribute ", attribute});
  const u64 most = most_shared_bytes(kernel.architecture);
  if (value < 0 || kernel.static_shared_bytes + value > most) {
    fail_in(kernel.name, Status::InvalidValue, "too much shared memory",
            {"asked for ", i64(kernel.static_shared_bytes) + value,
             " bytes of shared memory, and sm_", kernel.architecture, " has ", most});
  }
  kernel.dynamic_shared_limit = value;
}

// Blocks run one after another.
void blocks_per_multiprocessor(Device&, int* blocks) { give(blocks, 1); }

EXPORT(cuModuleLoadData, load_plain_module);
EXPORT(cuModuleLoadFatBinary, load_plain_module);
EXPORT(cuLaunchKernelEx, launch_with_attributes);
EXPORT(cuFuncGetAttribute, function_attribute);
EXPORT(cuFuncSetCacheConfig, prefer_cache);
EXPORT(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, blocks_per_multiprocessor);
EXPORT(cuModuleLoadDataEx, load_module);
EXPORT(cuModuleUnload, unload_module);
EXPORT(cuModuleGetFunction, get_function);
EXPORT(cuModuleGetGlobal_v2, get_global);
EXPORT(cuFuncSetAttribute, set_function_attribute);
EXPORT(cuLaunchKernel, launch_kernel);

}  // namespace software_cuda

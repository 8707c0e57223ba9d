// CUDA's runtime library, through which XLA launches the kernels that are built into it: CUB's
// sort and scan, top-k, and JAX's own. Its statuses have the numbers of the driver's.
#include <cstring>
#include <map>

#include "driver/device.h"
#include "driver/images.h"

namespace software_cuda::xla {
namespace {

// What nvcc's code registers as a library is loaded.
struct FatbinWrapper {
  int magic, version;
  const char* image;
};

struct RegisteredKernel {
  const FatbinWrapper* fatbin;
  const char* name;
  Kernel* linked = nullptr;
};

struct Registry {
  std::map<const void*, RegisteredKernel> kernels;  // by the host function that stands for each
  std::map<const FatbinWrapper*, Module*> modules;
};

Registry& registry() {
  static auto& registered = *new Registry;
  return registered;
}

// A library has hundreds of kernels, so each is loaded only once it is used.
Kernel& kernel_of(Device& device, const void* host_function) {
  const auto found = registry().kernels.find(host_function);
  if (found == registry().kernels.end()) lack({"a kernel that was never registered"});
  RegisteredKernel& kernel = found->second;
  Module*& module = registry().modules[kernel.fatbin];
  if (!module) {
    const char* image = kernel.fatbin->image;
    module = &device.modules.emplace_back(ptx_in(image, device.architecture), device.memory);
  }
  if (!kernel.linked) kernel.linked = &module->link(kernel.name);
  return *kernel.linked;
}

void register_kernel(Device&, const FatbinWrapper* fatbin, const void* host_function, char*,
                     const char* name) {
  registry().kernels[host_function] = {fatbin, name};
}

// `kernel<<<...>>>()` leaves its configuration here for the host function to take.
struct Configuration {
  Dim3 grid, block;
  size_t shared_bytes;
  Handle stream;
};
thread_local Configuration pushed;
thread_local bool is_launch_due = false;

void push_configuration(Device&, Dim3 grid, Dim3 block, size_t shared_bytes, Handle stream) {
  pushed = {grid, block, shared_bytes, stream};
  is_launch_due = true;
}

void pop_configuration(Device&, Dim3* grid, Dim3* block, size_t* shared_bytes, Handle* stream) {
  give(grid, pushed.grid);
  give(block, pushed.block);
  give(shared_bytes, pushed.shared_bytes);
  give(stream, pushed.stream);
}

void launch_registered(Device& device, const void* host_function, Dim3 grid, Dim3 block,
                       void** arguments, size_t shared_bytes, Handle stream) {
  is_launch_due = false;
  device.check_stream(stream);
  launch(device, kernel_of(device, host_function), grid, block, u32(shared_bytes), arguments);
}

void kernel_handle(Device&, const void** handle, const void* host_function) {
  give(handle, host_function);
}

// nvcc's code ignores the status of a launch, which fails unseen if it is by a call not given here.
void last_error(Device&) {
  if (is_launch_due) lack({"the runtime call by which a kernel was launched"});
}

void driver_function(Device& device, Kernel** kernel, const void* host_function) {
  give(kernel, &kernel_of(device, host_function));
}

// The start of cudaFuncAttributes. CUB chooses its tiling by `ptx_version`.
struct KernelAttributes {
  size_t shared_bytes, const_bytes, local_bytes;
  int most_threads, registers, ptx_version, binary_version;
};

void kernel_attributes(Device& device, KernelAttributes* attributes, const void* host_function) {
  const Kernel& kernel = kernel_of(device, host_function);
  give(attributes, {kernel.static_shared_bytes, 0, 0, 1024, 32, int(kernel.architecture),
                    int(device.architecture)});
}

void set_kernel_attribute(Device& device, const void* host_function, int attribute, int value) {
  set_function_attribute(device, &kernel_of(device, host_function), attribute, value);
}

void set_bytes(Device& device, u64 address, int value, size_t size) {
  if (size) std::memset(device.memory.overwrite(address, size), value, size);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const void* __cudaRegisterFatBinary(const void* fatbin) {
  return fatbin;
}

extern "C" [[gnu::visibility("default")]] const char* cudaGetErrorString(Status status) {
  return name_of(status) ? name_of(status) : "unknown error";
}

EXPORT(__cudaRegisterFunction, register_kernel, NoContext);
EXPORT(__cudaPushCallConfiguration, push_configuration, NoContext);
EXPORT(__cudaPopCallConfiguration, pop_configuration, NoContext);
EXPORT(__cudaGetKernel, kernel_handle);
EXPORT(__cudaLaunchKernel, launch_registered);
EXPORT(cudaLaunchKernel, launch_registered);
EXPORT(cudaGetFuncBySymbol, driver_function);
EXPORT(cudaFuncGetAttributes, kernel_attributes);
EXPORT(cudaFuncSetAttribute, set_kernel_attribute);
EXPORT(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, blocks_per_multiprocessor);
EXPORT(cudaDeviceGetAttribute, device_attribute);
EXPORT(cudaMemsetAsync, set_bytes);
EXPORT(cudaGetDevice, answer<0>);
EXPORT(cudaGetDeviceCount, answer<1>);
EXPORT(cudaRuntimeGetVersion, answer<12090>);
EXPORT(cudaGetLastError, last_error);
EXPORT(cudaPeekAtLastError, last_error);

}  // namespace software_cuda::xla

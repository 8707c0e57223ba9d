// The state behind the driver API, and the boundary that no exception crosses.
//
// Work is done during the call that submits it, under one lock. That is one of the orders that
// streams allow, so streams and events are only handles.
#pragma once

#include <list>
#include <mutex>
#include <set>

#include "ptx/module.h"

namespace software_cuda {

using Handle = std::uintptr_t;

// There is one context, and it is always current.
constexpr Handle kContext = 8;

struct Device {
  static Device& get();

  Handle create_handle();
  // Null stands for the default stream.
  void check_stream(Handle stream) const;
  void check_handle(Handle handle) const;
  void destroy_handle(Handle handle);
  void reset();

  // Records the exception that is being handled, and returns the status for it.
  Status record_exception() noexcept;

  std::mutex lock;
  // What the device says that it is. A compiler that asks, as XLA does, compiles for it.
  unsigned architecture = kArchitecture;
  // If it is named, the caller may abort on an error, so what the device lacks is printed at once.
  std::string caller;
  Memory memory;
  std::list<Module> modules;
  std::set<Handle> handles;
  Handle last_handle = 0;

  // After a kernel's fault, every call that needs the context returns it.
  Status sticky = Status::Success;
  // The first of each kind, since later ones are likely to follow from it.
  std::string unsupported, fault;
  std::string fault_kind, fault_kernel;
};

template <class T>
void give(T* out, std::type_identity_t<T> value) {
  if (!out) fail(Status::InvalidValue, {"a driver call was given a null pointer for its result"});
  *out = value;
}

enum Needs { Context, NoContext };

template <auto function, Needs needs = Context>
struct Boundary;

template <class... Arguments, void (*function)(Device&, Arguments...), Needs needs>
struct Boundary<function, needs> {
  static Status call(Arguments... arguments) noexcept {
    Device& device = Device::get();
    const std::lock_guard locked(device.lock);
    if (needs == Context && device.sticky != Status::Success) return device.sticky;
    try {
      function(device, arguments...);
      return Status::Success;
    } catch (...) {
      return device.record_exception();
    }
  }
};

// Exports a call under the symbol that NVIDIA's library has for it. Its arguments after the name
// are those of `Boundary`: a function that takes the device first, and throws if it fails.
#define EXPORT(name, ...)                          \
  extern "C" void (*resolve_##name())() {          \
    const auto call = Boundary<__VA_ARGS__>::call; \
    return reinterpret_cast<void (*)()>(call);     \
  }                                                \
  extern "C" [[gnu::visibility("default"), gnu::ifunc("resolve_" #name)]] void name()

// Thrown for a status that is an answer to a question, and no fault.
struct Answer {
  Status status;
};

// A call with nothing to do, and one whose first argument takes a result that never changes.
inline void accept(Device&) {}

template <auto value>
void answer(Device&, decltype(value)* result) {
  give(result, value);
}

// Launches a kernel. As on a card, a bad launch is refused at once, while a kernel's fault shows
// in later calls.
void launch(Device& device, const Kernel& kernel, Dim3 grid, Dim3 block, u32 shared_bytes,
            void** arguments);

void set_function_attribute(Device& device, const Kernel* handle, int attribute, int value);
void device_attribute(Device& device, int* value, int attribute, int ordinal);
void blocks_per_multiprocessor(Device& device, int* blocks);

}  // namespace software_cuda

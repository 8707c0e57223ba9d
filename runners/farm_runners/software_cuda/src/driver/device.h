// The state behind the driver API, and the boundary that no exception crosses.
//
// Work is done during the call that submits it, under one lock. That is one of the orders that
// streams allow, so streams and events are only handles.
#pragma once

#include <list>
#include <mutex>
#include <set>
#include <span>

#include "ptx/module.h"

namespace software_cuda {

using Handle = std::uintptr_t;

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
  Memory memory;
  std::list<Module> modules;
  std::set<Handle> handles;
  Handle last_handle = 0;

  // After a kernel's fault, every call that needs the context returns it.
  Status sticky = Status::Success;
  // The first of each kind, since later ones are likely to follow from it.
  std::string unsupported, fault;
};

template <class T>
void give(T* out, std::type_identity_t<T> value) {
  if (!out) fail(Status::InvalidValue, {"a driver call was given a null pointer for its result"});
  *out = value;
}

struct Call {
  std::string_view name;
  void* address;
};

enum Needs { Context, NoContext };

template <auto function, Needs needs>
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

// Makes a driver call of a function that takes the device first, and throws if it fails.
template <auto function, Needs needs = Context>
Call entry(std::string_view name) {
  return {name, reinterpret_cast<void*>(Boundary<function, needs>::call)};
}

// Thrown for a status that is an answer to a question, and no fault.
struct Answer {
  Status status;
};

std::span<const Call> device_calls();
std::span<const Call> memory_calls();
std::span<const Call> module_calls();

}  // namespace software_cuda

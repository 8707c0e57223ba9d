// A loaded module: its variables in device memory, and its kernels decoded.
#pragma once

#include <list>

#include "machine/memory.h"
#include "ptx/syntax.h"

namespace software_cuda {

class Module {
 public:
  // A .global or .const variable, which lasts as long as the module.
  struct Global {
    const Declaration* declaration;
    u64 address;
  };

  Module(std::string ptx, Memory& memory);
  Module(const Module&) = delete;
  ~Module();

  // Decodes a kernel, and adds it to `kernels`.
  Kernel& link(std::string_view name);

  const Global* find_global(std::string_view name) const;
  const Global* find_global(const Declaration& declaration) const;
  // Prefers a function's definition to its prototype.
  const Function* find_function(std::string_view name) const;

  Memory& memory;
  const std::string source;
  const Program program;
  std::list<Kernel> kernels;

 private:
  void allocate(const Declaration& variable);
  void allocate_within(const std::vector<Statement>& scope);
  void initialize(const Global& global);
  void release_globals();

  std::vector<Global> globals_;
};

}  // namespace software_cuda

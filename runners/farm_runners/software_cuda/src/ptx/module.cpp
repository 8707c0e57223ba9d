#include "ptx/module.h"

#include <cstring>

#include "ptx/linker.h"

namespace software_cuda {

Module::Module(std::string ptx, Memory& memory)
    : memory(memory), source(std::move(ptx)), program(parse(source)) {
  try {
    for (const Declaration& variable : program.variables) allocate(variable);
    for (const Function& function : program.functions) allocate_within(function.body);
    for (const Global& global : globals_) initialize(global);
  } catch (...) {
    release_globals();
    throw;
  }
}

Module::~Module() { release_globals(); }

Kernel& Module::link(std::string_view name) {
  const Function* entry = find_function(name);
  if (!entry || !entry->is_entry || !entry->is_defined) {
    fail(Status::NotFound, {"the module has no kernel ", name});
  }
  return kernels.emplace_back(Linker(*this).link(*entry));
}

void Module::release_globals() {
  for (const Global& global : globals_) memory.release(global.address, Owner::Module);
}

void Module::allocate(const Declaration& variable) {
  if (variable.space != Space::Global && variable.space != Space::Const) return;
  if (variable.external || !variable.size) {
    lack({"linking, which the variable `", variable.name, "` needs"});
  }
  globals_.push_back({&variable, memory.allocate(variable.size, Owner::Module, variable.name)});
}

void Module::allocate_within(const std::vector<Statement>& scope) {
  for (const Statement& statement : scope) {
    if (statement.form == Statement::Form::Declaration) allocate(statement.declaration);
    allocate_within(statement.scope);
  }
}

// PTX promises zeros where there is no initialiser, so these buffers are not left poisoned.
void Module::initialize(const Global& global) {
  const Declaration& variable = *global.declaration;
  u8* data = memory.overwrite(global.address, variable.size);
  std::memset(data, 0, variable.size);
  for (const Operand& element : variable.initializer) {
    u64 bits = 0;
    const Global* named = find_global(element.name);
    if (named && named->declaration->space == Space::Global && variable.type.bits == 64) {
      bits = named->address + element.value;
    } else if (!encode_literal(element, variable.type, bits)) {
      lack({"the form of initialiser that `", variable.name, "` has"});
    }
    std::memcpy(data, &bits, variable.type.bytes());
    data += variable.type.bytes();
  }
}

const Module::Global* Module::find_global(std::string_view name) const {
  for (const Global& global : globals_) {
    if (global.declaration->name == name) return &global;
  }
  return nullptr;
}

const Module::Global* Module::find_global(const Declaration& declaration) const {
  for (const Global& global : globals_) {
    if (global.declaration == &declaration) return &global;
  }
  return nullptr;
}

const Function* Module::find_function(std::string_view name) const {
  const Function* found = nullptr;
  for (const Function& function : program.functions) {
    if (function.name == name && (!found || function.is_defined)) found = &function;
  }
  return found;
}

}  // namespace software_cuda

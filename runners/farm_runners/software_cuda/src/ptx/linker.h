// Turns an entry function into a kernel. It gives every name a register, an address or a position,
// and it inlines every call, so that a running thread needs no stack.
#pragma once

#include <map>

#include "ptx/module.h"

namespace software_cuda {

struct Symbol {
  const Declaration* declaration = nullptr;  // of a register or a variable
  const Statement* label = nullptr;
  u64 value = 0;  // A register, an address or a label's number. It is 0 until the first use.

  bool is_register() const { return declaration && declaration->space == Space::Reg; }
  bool is_variable() const { return declaration && declaration->space != Space::Reg; }
};

class Linker {
 public:
  explicit Linker(const Module& module) : module_(module) {}

  Kernel link(const Function& entry);

  // What a name means where the linker now is, or null.
  const Symbol* find(std::string_view name);
  const Function* find_function(std::string_view name) const { return module_.find_function(name); }

  Register new_register(unsigned bits = 64);
  Register constant(u64 value);
  // The sink if the device has no such special register.
  Register special(std::string_view name);
  // CC.CF
  Register carry();

  void emit(const Instruction& instruction);
  u32 new_label();
  void place(u32 label) { labels_[label] = u32(kernel_.code.size()); }
  u32 return_label() const { return frames_.back().return_label; }

  // Emits a function's body. `bound` stands for its results and then its parameters.
  void inline_call(const Function& function, const std::vector<Symbol>& bound);

 private:
  using Scope = std::map<std::string_view, Symbol>;

  struct Frame {
    const Function* function;
    size_t outermost_scope;
    u32 return_label;
  };

  void link_scope(const std::vector<Statement>& statements);
  Symbol* find_in(Scope& scope, std::string_view name);
  u64 address_of(const Declaration& declaration);
  u64 add_variable(const Declaration& declaration, Variable variable);

  const Module& module_;
  Kernel kernel_;
  std::vector<Scope> scopes_;  // The first is the module's.
  std::vector<Frame> frames_;
  std::vector<u32> labels_{0};
  std::vector<const Declaration*> declarations_;  // of the kernel's variables
  std::map<u64, Register> constants_;
  Register carry_ = kSink;
};

}  // namespace software_cuda

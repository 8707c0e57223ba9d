#include "ptx/linker.h"

#include <cstdlib>

#include "instructions/opcodes.h"
#include "sanitizer/survey.h"

namespace software_cuda {
namespace {

constexpr u64 kMostInstructions = 1 << 22;
constexpr u64 kMostConstBytes = 64 << 10, kMostLocalBytes = 512 << 10;

// What a kernel's variables take of a state space. More than any card has is a fault.
u64 bytes_in(const Kernel& kernel, Space space, u64 limit) {
  u64 bytes = 0;
  for (const Variable& variable : kernel.variables)
    bytes += variable.space == space ? variable.size : 0;
  if (bytes <= limit) return bytes;
  fail_in(kernel.name, Status::InvalidPtx, text({"too much ", name_of(space), " memory"}),
          {"declares ", bytes, " bytes of ", name_of(space), " memory, and the limit is ", limit});
}

u64 variable_address(u64 index) { return kFirstVariable + (index << kVariableSlotBits); }

}  // namespace

Kernel Linker::link(const Function& entry) {
  kernel_.name = entry.name;
  kernel_.architecture = module_.program.architecture;
  kernel_.maxntid = entry.maxntid;
  kernel_.reqntid = entry.reqntid;
  Scope& outermost = scopes_.emplace_back();
  for (const Declaration& variable : module_.program.variables)
    outermost[variable.name] = {&variable};
  std::vector<Symbol> parameters;
  for (const Declaration& parameter : entry.parameters) {
    if (parameter.space != Space::Param) lack({"kernel parameters outside .param"});
    const u64 address = add_variable(parameter, {parameter.name, Space::Param, parameter.size});
    parameters.push_back({&parameter, nullptr, address});
  }
  kernel_.parameters = unsigned(parameters.size());

  inline_call(entry, parameters);
  kernel_.code.emplace_back().flow = Flow::Exit;
  for (Instruction& instruction : kernel_.code) instruction.target = labels_[instruction.target];

  kernel_.static_shared_bytes = bytes_in(kernel_, Space::Shared, kDefaultSharedBytes);
  bytes_in(kernel_, Space::Const, kMostConstBytes);
  bytes_in(kernel_, Space::Local, kMostLocalBytes);
  kernel_.dynamic_shared_limit = kDefaultSharedBytes - kernel_.static_shared_bytes;
  survey(kernel_);
  return std::move(kernel_);
}

void Linker::inline_call(const Function& function, const std::vector<Symbol>& bound) {
  for (const Frame& frame : frames_) {
    if (frame.function == &function) lack({"recursion, which `", function.name, "` needs"});
  }
  frames_.push_back({&function, scopes_.size(), new_label()});
  Scope& formals = scopes_.emplace_back();
  const Symbol* actual = bound.data();
  for (const Declaration& result : function.results) formals[result.name] = *actual++;
  for (const Declaration& parameter : function.parameters) formals[parameter.name] = *actual++;
  link_scope(function.body);
  place(return_label());
  scopes_.pop_back();
  frames_.pop_back();
}

void Linker::link_scope(const std::vector<Statement>& statements) {
  scopes_.emplace_back();
  for (const Statement& statement : statements) {
    if (statement.form != Statement::Form::Label) continue;
    scopes_.back()[statement.name] = {nullptr, &statement, new_label()};
  }
  for (const Statement& statement : statements) {
    switch (statement.form) {
      case Statement::Form::Instruction:
        decode(statement, *this);
        break;
      case Statement::Form::Label:
        place(u32(scopes_.back()[statement.name].value));
        break;
      case Statement::Form::Scope:
        link_scope(statement.scope);
        break;
      case Statement::Form::Declaration:
        scopes_.back()[statement.declaration.name] = {&statement.declaration};
    }
  }
  scopes_.pop_back();
}

// `%r<8>` declares %r0 to %r7. Each enters the scope at its first use, since many are never used.
Symbol* Linker::find_in(Scope& scope, std::string_view name) {
  if (const auto found = scope.find(name); found != scope.end()) return &found->second;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto stem = scope.find(name.substr(0, digits));
  if (stem == scope.end() || !stem->second.is_register()) return nullptr;
  const Declaration* declaration = stem->second.declaration;
  const u64 index = std::strtoull(std::string(name.substr(digits)).c_str(), nullptr, 10);
  return index < declaration->range ? &(scope[name] = {declaration}) : nullptr;
}

const Symbol* Linker::find(std::string_view name) {
  Symbol* symbol = nullptr;
  for (size_t depth = scopes_.size(); !symbol && depth-- > frames_.back().outermost_scope;) {
    symbol = find_in(scopes_[depth], name);
  }
  if (!symbol) symbol = find_in(scopes_.front(), name);
  if (symbol && !symbol->value) {
    symbol->value = symbol->is_register() ? new_register(symbol->declaration->type.width())
                                          : address_of(*symbol->declaration);
  }
  return symbol;
}

// Without recursion no declaration is alive twice, so every inlined copy can share one variable.
u64 Linker::address_of(const Declaration& declared) {
  const Module::Global* global = module_.find_global(declared);
  if (declared.space == Space::Global) return global->address;
  Variable variable{declared.name, declared.space, declared.size};
  variable.dynamic = declared.space == Space::Shared && declared.external && !declared.size;
  for (size_t index = 0; index < declarations_.size(); ++index) {
    const bool both_dynamic = variable.dynamic && kernel_.variables[index].dynamic;
    if (declarations_[index] == &declared || both_dynamic) return variable_address(index);
  }
  if (!variable.dynamic && (declared.external || (!global && !declared.initializer.empty()))) {
    lack({"the form of declaration that `", declared.name, "` has"});
  }
  variable.per_thread = declared.space == Space::Local || declared.space == Space::Param;
  if (global) variable.constant = module_.memory.locate(global->address).region->data;

  return add_variable(declared, variable);
}

u64 Linker::add_variable(const Declaration& declaration, Variable variable) {
  if (declarations_.size() == kMostVariables) {
    lack({"room for more than ", kMostVariables, " variables in a kernel"});
  }
  declarations_.push_back(&declaration);
  kernel_.variables.push_back(variable);
  return variable_address(declarations_.size() - 1);
}

Register Linker::new_register(unsigned bits) {
  kernel_.register_bits.push_back(u8(bits));
  return Register(kernel_.register_bits.size() - 1);
}

Register Linker::constant(u64 value) {
  Register& where = constants_[value];
  if (where == kSink) kernel_.constants.push_back({where = new_register(), value});
  return where;
}

Register Linker::special(std::string_view name) {
  const SpecialRegister::Read read = find_special_register(name);
  if (!read) return kSink;
  for (const SpecialRegister& known : kernel_.specials) {
    if (known.read == read) return known.where;
  }
  kernel_.specials.push_back({new_register(), read});
  return kernel_.specials.back().where;
}

Register Linker::carry() { return carry_ != kSink ? carry_ : carry_ = new_register(); }

void Linker::emit(const Instruction& instruction) {
  if (kernel_.code.size() == kMostInstructions) {
    lack({"room for more than ", kMostInstructions, " instructions in a kernel"});
  }
  kernel_.code.push_back(instruction);
}

u32 Linker::new_label() {
  labels_.push_back(0);
  return u32(labels_.size() - 1);
}

}  // namespace software_cuda

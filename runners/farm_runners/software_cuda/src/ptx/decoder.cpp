#include "ptx/decoder.h"

#include "instructions/lanewise.h"

namespace software_cuda {

Decoder::Decoder(const Statement& statement, Linker& linker)
    : linker(linker), statement_(statement), modifiers_(statement.modifiers) {
  in = helper();
  if (statement.guard.empty()) return;
  Operand guard;
  guard.form = Operand::Form::Name;
  guard.name = statement.guard;
  in.guard = source_register(guard, kPred);
  in.guard_negated = statement.guard_negated;
}

int Decoder::choose(std::string_view names) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const int index = index_in(names, *modifier); index >= 0) {
      modifiers_.erase(modifier);
      return index;
    }
  }
  return -1;
}

unsigned Decoder::require(std::string_view names) {
  const int index = choose(names);
  if (index < 0) refuse();
  return index;
}

Type Decoder::type(std::string_view names) {
  for (std::string_view modifier : modifiers_) {
    if (const Type* type = find_type(modifier)) {
      if (!is_in(names, modifier)) break;
      take(modifier);
      return *type;
    }
  }
  refuse();
}

Space Decoder::space(std::string_view names) {
  if (is_in(names, "shared") && take("shared::cta")) return Space::Shared;
  if (is_in(names, "param") && take("param::entry param::func")) return Space::Param;
  for (std::string_view modifier : modifiers_) {
    if (!is_in(names, modifier)) continue;
    take(modifier);
    return Space(index_in(kSpaceNames, modifier) + 1);
  }
  return Space::Generic;
}

const Operand* Decoder::peek() const {
  return operands_left() ? &statement_.operands[operands_taken_] : nullptr;
}

const Operand& Decoder::next() {
  if (!peek()) refuse_operands();
  return statement_.operands[operands_taken_++];
}

const Symbol& Decoder::symbol(const Operand& operand) {
  if (operand.form != Operand::Form::Name) refuse_operands();
  if (const Symbol* found = linker.find(operand.name)) return *found;
  if (operand.name.starts_with('%')) refuse({"the special register `", operand.name, "`"});
  if (linker.find_function(operand.name)) refuse({"the addresses of functions"});
  if (operand.name == "_" || operand.name.find('.') != operand.name.npos) refuse_operands();
  fail(Status::InvalidPtx,
       {"`", operand.name, "` is not declared\n", quote(statement_.ptx, statement_.line)});
}

Register Decoder::checked_register(const Symbol& symbol, Type type) const {
  if (!symbol.is_register()) refuse_operands();
  const Type declared = symbol.declaration->type;
  if (declared.width() < type.width() || (declared == kPred) != (type == kPred)) refuse_operands();
  return Register(symbol.value);
}

Register Decoder::result_register(const Operand& operand, Type type) {
  if (operand.negated || operand.value) refuse_operands();
  return operand.name == "_" ? kSink : checked_register(symbol(operand), type);
}

Register Decoder::source_register(const Operand& operand, Type type) {
  if (u64 bits = 0; encode_literal(operand, type, bits)) return linker.constant(bits);
  if (operand.negated && type != kPred) refuse_operands();
  if (operand.form == Operand::Form::Name && !operand.value && !linker.find(operand.name)) {
    if (const Register special = linker.special(operand.name); special != kSink) return special;
  }
  const Symbol& named = symbol(operand);
  if (named.is_variable()) return linker.constant(named.value + operand.value);
  if (operand.value) refuse_operands();
  if (!operand.negated) return checked_register(named, type);

  Instruction negation = helper();
  negation.results.push(linker.new_register(1));
  negation.sources.push(checked_register(named, type));
  negation.execute = lanewise([](const Lane& x) { return ~x.a; });
  linker.emit(negation);
  return negation.results[0];
}

void Decoder::result_pair(Type first, Type second) {
  const Operand& operand = next();
  const bool both = operand.form == Operand::Form::Pair;
  in.results.push(result_register(both ? operand.items[0] : operand, first));
  in.results.push(both ? result_register(operand.items[1], second) : kSink);
}

const Operand* Decoder::vector_items(unsigned count) {
  const Operand& operand = next();
  const bool braced = operand.form == Operand::Form::Vector;
  if ((braced ? operand.items.size() : 1) != count) refuse_operands();
  return braced ? operand.items.data() : &operand;
}

void Decoder::result_vector(Type type, unsigned count) {
  const Operand* items = vector_items(count);
  for (unsigned at = 0; at < count; ++at) in.results.push(result_register(items[at], type));
}

void Decoder::source_vector(Type type, unsigned count) {
  const Operand* items = vector_items(count);
  for (unsigned at = 0; at < count; ++at) in.sources.push(source_register(items[at], type));
}

u64 Decoder::address(Space space) {
  const Operand& brackets = next();
  if (brackets.form != Operand::Form::Address || brackets.items.size() != 1) refuse_operands();
  const Operand& base = brackets.items[0];
  if (base.negated) refuse_operands();
  if (base.form == Operand::Form::Integer) {
    in.sources.push(linker.constant(0));
  } else if (const Symbol& named = symbol(base); named.is_variable()) {
    const Space home = named.declaration->space;
    if (space != Space::Generic && space != home) refuse_operands();
    in.sources.push(linker.constant(named.value + (space == home ? 0 : window(home))));
  } else {
    in.sources.push(checked_register(named, space <= Space::Global ? kB64 : kB32));
  }
  return base.value;
}

u64 Decoder::immediate() {
  const Operand& operand = next();
  if (operand.form != Operand::Form::Integer) refuse_operands();
  return operand.value;
}

const Symbol& Decoder::label(const Operand& operand) {
  const Symbol& named = symbol(operand);
  if (!named.label || operand.value || operand.negated) refuse_operands();
  return named;
}

void Decoder::operands(unsigned sources) {
  result(in.type);
  while (sources--) source(in.type);
}

Instruction Decoder::helper() const {
  Instruction instruction;
  instruction.ptx = statement_.ptx;
  instruction.line = statement_.line;
  return instruction;
}

void Decoder::finish() {
  if (!modifiers_.empty()) refuse();
  if (peek()) refuse_operands();
  if (in.execute || in.flow != Flow::Next) linker.emit(in);
}

std::string Decoder::full_name() const {
  std::string name(statement_.name);
  for (std::string_view modifier : statement_.modifiers) name.append(".").append(modifier);
  return name;
}

void Decoder::refuse() const { refuse({"the instruction `", full_name(), "`"}); }

void Decoder::refuse_operands() const {
  if (!modifiers_.empty()) refuse();
  refuse({"this form of the operands of `", full_name(), "`"});
}

void Decoder::refuse(std::initializer_list<Piece> what) const {
  lack({text(what), "\n", quote(statement_.ptx, statement_.line)});
}

}  // namespace software_cuda

// Decodes one instruction. Its family takes the modifiers and operands that it understands, and
// whatever is left over is refused, so nothing in the PTX can be ignored.
#pragma once

#include "ptx/linker.h"

namespace software_cuda {

class Decoder {
 public:
  Decoder(const Statement& statement, Linker& linker);

  std::string_view opcode() const { return statement_.name; }

  // Modifiers. A list of names has spaces between them.
  bool take(std::string_view names) { return choose(names) >= 0; }
  // Takes one of the names, and returns its position in the list or -1.
  int choose(std::string_view names);
  unsigned require(std::string_view names);
  // Takes the first type that is left, which must be one of `names`.
  Type type(std::string_view names);
  // Takes a state space, or else gives the generic one.
  Space space(std::string_view names);

  // Operands, from left to right.
  size_t operands_left() const { return statement_.operands.size() - operands_taken_; }
  const Operand* peek() const;
  const Operand& next();
  void result(Type type) { in.results.push(result_register(next(), type)); }
  void source(Type type) { in.sources.push(source_register(next(), type)); }
  // `d` or `d|p`. The second result is the sink if it is left out.
  void result_pair(Type first, Type second);
  // `{a, b, ...}`. A vector of one needs no braces.
  void result_vector(Type type, unsigned count);
  void source_vector(Type type, unsigned count);
  // `[a+offset]`, as a source. Returns the offset.
  u64 address(Space space);
  u64 immediate();
  const Symbol& label(const Operand& operand);
  // One result and `sources` sources, all of the instruction's type.
  void operands(unsigned sources);

  // Says that the results are made of single bits of the first sources.
  void moves_bits(unsigned sources) {
    in.spread = Spread::Bits;
    in.data_sources = u8(sources);
  }

  Register result_register(const Operand& operand, Type type);
  Register source_register(const Operand& operand, Type type);
  const Symbol& symbol(const Operand& operand);

  // An instruction with this one's place in the PTX and no guard, for those that become several.
  Instruction helper() const;
  // Checks that nothing is left, and emits `in` unless it has been given nothing to do.
  void finish();

  [[noreturn]] void refuse() const;
  [[noreturn]] void refuse_operands() const;
  [[noreturn]] void refuse(std::initializer_list<Piece> what) const;

  Instruction in;
  Linker& linker;

 private:
  const Operand* vector_items(unsigned count);
  Register checked_register(const Symbol& symbol, Type type) const;
  std::string full_name() const;

  const Statement& statement_;
  std::vector<std::string_view> modifiers_;
  size_t operands_taken_ = 0;
};

}  // namespace software_cuda

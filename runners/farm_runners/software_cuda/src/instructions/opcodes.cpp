#include "instructions/opcodes.h"

namespace software_cuda {
namespace {

const Opcode* find_opcode(Family family, std::string_view name) {
  for (const Opcode& opcode : family) {
    if (opcode.name == name) return &opcode;
  }
  return nullptr;
}

// Opcodes such as `add` are in two families, and the type tells which is meant.
bool names_a_float(const Statement& statement) {
  for (std::string_view modifier : statement.modifiers) {
    if (const Type* type = find_type(modifier); type && type->is_float()) return true;
  }
  return false;
}

}  // namespace

void decode(const Statement& statement, Linker& linker) {
  Decoder decoder(statement, linker);
  for (Family family :
       {names_a_float(statement) ? kFloating : kInteger, kMovement, kBitwise, kComparison,
        kConversion, kControl, kCollective, kAtomic, kAsyncCopy, kMatrix}) {
    if (const Opcode* opcode = find_opcode(family, statement.name)) {
      opcode->decode(decoder);
      return decoder.finish();
    }
  }
  decoder.refuse();
}

bool take_ordering(Decoder& d) {
  const bool ordered = d.take("relaxed acquire release acq_rel");
  d.take("cta cluster gpu sys");
  return ordered;
}

}  // namespace software_cuda

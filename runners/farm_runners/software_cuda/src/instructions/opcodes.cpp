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
  for (Family family : {names_a_float(statement) ? kFloating : kInteger, kMovement, kBitwise,
                        kComparison, kConversion, kControl, kCollective, kAtomic, kAsyncCopy,
                        kBulkCopy, kMatrix, kWarpMatrix, kWarpgroupMatrix}) {
    if (const Opcode* opcode = find_opcode(family, statement.name)) {
      opcode->decode(decoder);
      return decoder.finish();
    }
  }
  decoder.refuse();
}

bool take_ordering(Decoder& d) {
  const int order = d.choose("relaxed acquire release acq_rel");
  const bool is_for_block = d.choose("cta cluster gpu sys") == 0;
  if (order >= 2) {
    d.in.releases = is_for_block ? Instruction::Releases::ToBlock : Instruction::Releases::ToAll;
  }
  return order >= 0;
}

}  // namespace software_cuda

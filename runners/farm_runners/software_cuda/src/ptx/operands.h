// Parses numbers and operands.
#pragma once

#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace software_cuda {

u64 parse_integer(Lexer& lexer);
Operand parse_operand(Lexer& lexer);

// Operands with commas between them, and then the mark `close`.
std::vector<Operand> parse_operands(Lexer& lexer, char close);

}  // namespace software_cuda

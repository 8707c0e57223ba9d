// PTX as it is written. Every name is a view of the source text.
#pragma once

#include "machine/kernel.h"

namespace software_cuda {

struct Operand {
  enum class Form : u8 {
    Name,     // name, name+value or !name
    Integer,  // value
    Single,   // the bits of an .f32
    Double,   // the bits of an .f64
    Generic,  // generic(name)+value
    Address,  // [item]
    Vector,   // {item, ...}
    List,     // (item, ...)
    Pair,     // item|item
  };

  Form form = Form::Integer;
  bool negated = false;
  std::string_view name;
  u64 value = 0;
  std::vector<Operand> items;
};

struct Declaration {
  Space space = Space::Reg;
  Type type;
  std::string_view name;
  u64 size = 0;   // In bytes. It is 0 for an array whose length is left open.
  u64 range = 0;  // 8 in `%r<8>`
  bool external = false;
  std::vector<Operand> initializer;  // one for each element
};

struct Statement {
  enum class Form : u8 { Instruction, Label, Declaration, Scope };

  Form form = Form::Instruction;
  std::string_view name;  // an opcode or a label
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;  // For a label, its .branchtargets.
  std::string_view guard;
  bool guard_negated = false;
  Declaration declaration;
  std::vector<Statement> scope;
  std::string_view ptx;
  unsigned line = 0;
};

struct Function {
  std::string_view name;
  bool is_entry = false, is_defined = false;
  std::vector<Declaration> results, parameters;
  Dim3 maxntid, reqntid;
  std::vector<Statement> body;
};

struct Program {
  unsigned architecture = 0;
  std::vector<Declaration> variables;
  std::vector<Function> functions;
};

// The device takes PTX for up to sm_121, and up to PTX ISA 9.0, which is that of CUDA 13.0.
constexpr unsigned kArchitecture = 121;
constexpr unsigned kPtxVersion = 90;
constexpr int kDriverVersion = 13000;

Program parse(std::string_view source);

// Gives the bits of a literal as a `type`. Returns false if it cannot be one.
bool encode_literal(const Operand& literal, Type type, u64& bits);

}  // namespace software_cuda

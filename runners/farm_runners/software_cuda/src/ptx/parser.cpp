// Parses a module: its header, variables and functions.
#include <cstdlib>

#include "ptx/operands.h"

namespace software_cuda {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : lexer_(source) {}

  Program program() {
    Program parsed;
    parsed.architecture = header();
    while (lexer_.kind() != Token::End) {
      if (skip_annotation()) continue;
      const bool external = lexer_.accept("extern");
      lexer_.accept("visible weak common");
      if (at_directive("entry func")) {
        parsed.functions.push_back(function());
      } else {
        for (Declaration& variable : declarations()) {
          variable.external = external;
          parsed.variables.push_back(std::move(variable));
        }
      }
    }
    return parsed;
  }

 private:
  bool at_directive(std::string_view names) const {
    return lexer_.kind() == Token::Dotted && is_in(names, lexer_.peek());
  }

  // Returns the architecture that the module is for.
  unsigned header() {
    if (lexer_.at('#')) lack({"a preprocessor"});
    if (!lexer_.accept("version")) fail(Status::InvalidPtx, {"the PTX has no .version"});
    const std::string version(lexer_.expect(Token::Number));
    char* minor = nullptr;
    const u64 major = std::strtoul(version.c_str(), &minor, 10);
    if (major * 10 + std::strtoul(minor + (*minor == '.'), nullptr, 10) > kPtxVersion) {
      throw Unsupported{text({"PTX ISA ", version}), Status::UnsupportedPtxVersion};
    }
    if (!lexer_.accept("target")) fail(Status::InvalidPtx, {"the PTX has no .target"});
    u64 architecture = 0;
    do {
      const std::string target(lexer_.expect(Token::Name));
      if (target.starts_with("sm_")) architecture = std::strtoul(target.c_str() + 3, nullptr, 10);
      const bool known = target.starts_with("sm_")
                             ? architecture <= kArchitecture
                             : is_in("debug texmode_unified texmode_independent", target);
      if (!known) throw Unsupported{text({"the target `", target, "`"}), Status::InvalidPtx};
    } while (lexer_.accept(','));
    if (!lexer_.accept("address_size") || parse_integer(lexer_) != 64) lack({"32-bit addresses"});
    return unsigned(architecture);
  }

  // Debugging information and hints to the optimiser do not change what a program computes.
  bool skip_annotation() {
    const unsigned line = lexer_.line();
    if (lexer_.accept("pragma")) {
      do lexer_.expect(Token::String);
      while (lexer_.accept(','));
      lexer_.expect(';');
    } else if (lexer_.accept("loc")) {
      for (int field = 0; field < 3; ++field) parse_integer(lexer_);
      if (lexer_.at(',')) skip_line(line);
    } else if (lexer_.accept("file")) {
      skip_line(line);
    } else if (lexer_.accept("section")) {
      if (!lexer_.peek().starts_with("debug_")) lexer_.refuse();
      while (!lexer_.accept('}'))
        lexer_.expect(lexer_.kind() == Token::End ? Token::Mark : lexer_.kind());
    } else {
      return false;
    }
    return true;
  }

  void skip_line(unsigned line) {
    while (lexer_.kind() != Token::End && lexer_.line() == line) lexer_.next();
  }

  // What comes before a declaration's name. Alignment needs no record, as every slot is aligned.
  Declaration declaration_head() {
    Declaration head;
    if (!at_directive(kSpaceNames)) lexer_.refuse();
    head.space = Space(index_in(kSpaceNames, lexer_.next()) + 1);
    u64 elements = 1;
    while (lexer_.kind() == Token::Dotted) {
      if (lexer_.accept("align")) {
        parse_integer(lexer_);
      } else if (lexer_.accept("ptr")) {
        lexer_.accept("global shared local const");
      } else if (head.space != Space::Reg && at_directive("v2 v4")) {
        elements = lexer_.next() == "v2" ? 2 : 4;
      } else if (const Type* type = find_type(lexer_.peek())) {
        head.type = *type;
        lexer_.next();
      } else {
        lexer_.refuse();
      }
    }
    if (!head.type.bits) lexer_.refuse();
    head.size = elements * head.type.bytes();
    return head;
  }

  Declaration declarator(const Declaration& head) {
    Declaration declared;
    declared.space = head.space;
    declared.type = head.type;
    declared.name = lexer_.expect(Token::Name);
    if (head.space == Space::Reg && lexer_.accept('<')) {
      declared.range = parse_integer(lexer_);
      lexer_.expect('>');
    }
    std::vector<u64> lengths;
    if (head.size > head.type.bytes()) lengths.push_back(head.size / head.type.bytes());
    for (size_t rank = 0; head.space != Space::Reg && lexer_.accept('['); ++rank) {
      lengths.insert(lengths.begin() + rank, lexer_.at(']') ? 0 : parse_integer(lexer_));
      lexer_.expect(']');
    }
    if (lexer_.accept('=')) {
      Operand values = parse_operand(lexer_);
      if (!lengths.empty() && !lengths[0]) lengths[0] = values.items.size();
      flatten(std::move(values), lengths, 0, declared);
    }
    declared.size = head.type.bytes() * elements_from(lengths, 0);
    return declared;
  }

  static u64 elements_from(const std::vector<u64>& lengths, size_t rank) {
    return rank == lengths.size() ? 1 : lengths[rank] * elements_from(lengths, rank + 1);
  }

  // A row that an initialiser leaves short is filled with zeros.
  void flatten(Operand values, const std::vector<u64>& lengths, size_t rank, Declaration& into) {
    const bool is_row = values.form == Operand::Form::Vector;
    if (is_row != (rank < lengths.size()) || (is_row && values.items.size() > lengths[rank])) {
      lack({"the form of initialiser that `", into.name, "` has"});
    }
    if (!is_row) return into.initializer.push_back(std::move(values));
    const u64 end = into.initializer.size() + elements_from(lengths, rank);
    for (Operand& item : values.items) flatten(std::move(item), lengths, rank + 1, into);
    while (rank > 0 && into.initializer.size() < end) {
      into.initializer.emplace_back().form =
          into.type.is_float() ? Operand::Form::Double : Operand::Form::Integer;
    }
  }

  std::vector<Declaration> declarations() {
    const Declaration head = declaration_head();
    std::vector<Declaration> declared;
    do declared.push_back(declarator(head));
    while (lexer_.accept(','));
    lexer_.expect(';');
    return declared;
  }

  std::vector<Declaration> parameters() {
    std::vector<Declaration> declared;
    if (!lexer_.accept('(')) return declared;
    while (!lexer_.accept(')')) {
      if (!declared.empty()) lexer_.expect(',');
      declared.push_back(declarator(declaration_head()));
    }
    return declared;
  }

  Dim3 dimensions() {
    Dim3 size{u32(parse_integer(lexer_)), 1, 1};
    if (lexer_.accept(',')) size.y = u32(parse_integer(lexer_));
    if (lexer_.accept(',')) size.z = u32(parse_integer(lexer_));
    return size;
  }

  Function function() {
    Function parsed;
    parsed.is_entry = lexer_.next() == "entry";
    parsed.results = parameters();
    parsed.name = lexer_.expect(Token::Name);
    parsed.parameters = parameters();
    while (lexer_.kind() == Token::Dotted) {
      if (lexer_.accept("maxntid")) {
        parsed.maxntid = dimensions();
      } else if (lexer_.accept("reqntid")) {
        parsed.reqntid = dimensions();
      } else if (lexer_.accept("minnctapersm maxnreg")) {
        parse_integer(lexer_);
      } else if (!lexer_.accept("noreturn") && !skip_annotation()) {
        lexer_.refuse();
      }
    }
    parsed.is_defined = !lexer_.accept(';');
    if (parsed.is_defined) parsed.body = scope();
    return parsed;
  }

  std::vector<Statement> scope() {
    std::vector<Statement> statements;
    lexer_.expect('{');
    while (!lexer_.accept('}')) {
      if (skip_annotation()) continue;
      if (lexer_.at('{')) {
        statements.emplace_back().form = Statement::Form::Scope;
        statements.back().scope = scope();
      } else if (lexer_.kind() == Token::Dotted) {
        for (Declaration& declared : declarations()) {
          statements.emplace_back().form = Statement::Form::Declaration;
          statements.back().declaration = std::move(declared);
        }
      } else {
        instruction_or_label(statements.emplace_back());
      }
    }
    return statements;
  }

  void instruction_or_label(Statement& statement) {
    const char* start = lexer_.position();
    statement.line = lexer_.line();
    if (lexer_.accept('@')) {
      statement.guard_negated = lexer_.accept('!');
      statement.guard = lexer_.expect(Token::Name);
    }
    statement.name = lexer_.expect(Token::Name);
    if (statement.guard.empty() && lexer_.accept(':')) {
      statement.form = Statement::Form::Label;
      if (lexer_.accept("branchtargets")) statement.operands = parse_operands(lexer_, ';');
      return;
    }
    while (lexer_.kind() == Token::Dotted) statement.modifiers.push_back(lexer_.next());
    statement.operands = parse_operands(lexer_, ';');
    statement.ptx = {start, lexer_.previous_end()};
  }

  Lexer lexer_;
};

}  // namespace

Program parse(std::string_view source) { return Parser(source).program(); }

}  // namespace software_cuda

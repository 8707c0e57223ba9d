#include "ptx/operands.h"

#include <charconv>

namespace software_cuda {
namespace {

bool read_digits(std::string_view digits, int base, u64& value) {
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  return error == std::errc{} && stop == end;
}

bool read_decimal_float(std::string_view digits, u64& bits) {
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  bits = std::bit_cast<u64>(value);
  return error == std::errc{} && stop == end;
}

bool read_number(std::string_view word, Operand& number) {
  const char prefix = word.size() > 2 && word[0] == '0' ? word[1] | ' ' : 0;
  if (prefix == 'f' || prefix == 'd') {
    number.form = prefix == 'f' ? Operand::Form::Single : Operand::Form::Double;
    return word.size() == (prefix == 'f' ? 10 : 18) &&
           read_digits(word.substr(2), 16, number.value);
  }
  if (word.ends_with('U')) word.remove_suffix(1);
  if (prefix == 'x') return read_digits(word.substr(2), 16, number.value);
  if (prefix == 'b') return read_digits(word.substr(2), 2, number.value);
  if (word.find_first_of(".eE") == word.npos) {
    return read_digits(word, word[0] == '0' ? 8 : 10, number.value);
  }
  number.form = Operand::Form::Double;
  return read_decimal_float(word, number.value);
}

Operand parse_number(Lexer& lexer) {
  const bool negative = lexer.accept('-');
  Operand number;
  if (lexer.kind() != Token::Number || !read_number(lexer.peek(), number)) lexer.refuse();
  lexer.next();
  if (negative && number.form == Operand::Form::Integer) number.value = -number.value;
  if (negative && number.form == Operand::Form::Single) number.value ^= kF32.sign_bit();
  if (negative && number.form == Operand::Form::Double) number.value ^= kF64.sign_bit();
  return number;
}

Operand parse_name(Lexer& lexer) {
  Operand operand;
  operand.form = Operand::Form::Name;
  operand.negated = lexer.accept('!');
  operand.name = lexer.expect(Token::Name);
  if (operand.name == "WARP_SZ") {
    operand.form = Operand::Form::Integer;
    operand.value = kWarpSize;
  } else if (operand.name == "generic" && lexer.accept('(')) {
    operand.form = Operand::Form::Generic;
    operand.name = lexer.expect(Token::Name);
    lexer.expect(')');
  } else if (lexer.kind() == Token::Dotted) {  // a component, as in %tid.x
    lexer.next();
    operand.name = {operand.name.data(), lexer.previous_end()};
  }
  if (lexer.accept('+') || lexer.at('-')) operand.value += parse_integer(lexer);
  return operand;
}

Operand group(Operand::Form form, std::vector<Operand> items) {
  Operand operand;
  operand.form = form;
  operand.items = std::move(items);
  return operand;
}

}  // namespace

u64 parse_integer(Lexer& lexer) {
  const Operand number = parse_number(lexer);
  if (number.form != Operand::Form::Integer) lexer.refuse();
  return number.value;
}

Operand parse_operand(Lexer& lexer) {
  if (lexer.accept('[')) return group(Operand::Form::Address, parse_operands(lexer, ']'));
  if (lexer.accept('{')) return group(Operand::Form::Vector, parse_operands(lexer, '}'));
  if (lexer.accept('(')) return group(Operand::Form::List, parse_operands(lexer, ')'));
  if (lexer.kind() == Token::Number || lexer.at('-')) return parse_number(lexer);
  Operand name = parse_name(lexer);
  if (!lexer.accept('|')) return name;
  Operand pair = group(Operand::Form::Pair, {});
  pair.items.push_back(std::move(name));
  pair.items.push_back(parse_name(lexer));
  return pair;
}

std::vector<Operand> parse_operands(Lexer& lexer, char close) {
  std::vector<Operand> operands;
  while (!lexer.accept(close)) {
    if (!operands.empty()) lexer.expect(',');
    operands.push_back(parse_operand(lexer));
  }
  return operands;
}

bool encode_literal(const Operand& literal, Type type, u64& bits) {
  bits = literal.value;
  if (literal.form == Operand::Form::Integer) {
    if (type == kPred) bits = bits != 0;
    return !type.is_float();
  }
  if (literal.form != Operand::Form::Single && literal.form != Operand::Form::Double) return false;
  const Type written = literal.form == Operand::Form::Single ? kF32 : kF64;
  if (type == written || (type.kind == Kind::Bits && type.bits == written.bits)) return true;
  if (type != kF32 && type != kF64) return false;
  bits = from_double(type, to_double(written, bits));
  return true;
}

}  // namespace software_cuda

// Splits PTX into tokens.
#pragma once

#include "machine/common.h"

namespace software_cuda {

// A Dotted token is a directive or a modifier, and its text leaves the dot out.
enum class Token : u8 { Name, Dotted, Number, String, Mark, End };

class Lexer {
 public:
  explicit Lexer(std::string_view source);

  Token kind() const { return kind_; }
  std::string_view peek() const { return word_; }
  unsigned line() const { return line_; }
  // Where the next token begins, and where the one before it ended.
  const char* position() const { return word_.data() - (kind_ == Token::Dotted); }
  const char* previous_end() const { return previous_end_; }

  std::string_view next();
  std::string_view expect(Token kind);
  bool at(char mark) const { return kind_ == Token::Mark && word_[0] == mark; }
  bool accept(char mark);
  void expect(char mark);
  // Takes a directive if it is one of `names`, which spaces separate.
  bool accept(std::string_view names);

  // The next token is beyond the parser, which does not make it wrong.
  [[noreturn]] void refuse() const;

 private:
  void skip_blanks();
  size_t word_length(size_t from) const;
  size_t number_length() const;

  std::string_view rest_, word_;
  const char* previous_end_ = nullptr;
  Token kind_ = Token::End;
  unsigned line_ = 1;
};

}  // namespace software_cuda

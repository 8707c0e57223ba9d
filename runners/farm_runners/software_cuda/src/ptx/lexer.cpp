#include "ptx/lexer.h"

namespace software_cuda {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_word_letter(char letter) {
  const char lower = letter | ' ';
  return (lower >= 'a' && lower <= 'z') || is_digit(letter) || letter == '_' || letter == '$';
}

}  // namespace

Lexer::Lexer(std::string_view source) : rest_(source) { next(); }

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = rest_.substr(0, rest_.find('\n')).size();
    } else if (rest_.starts_with("/*")) {
      const size_t end = rest_.find("*/", 2);
      length = end == rest_.npos ? rest_.size() : end + 2;
    } else if (u8(rest_[0]) > ' ') {
      return;
    }
    for (char letter : rest_.substr(0, length)) line_ += letter == '\n';
    rest_.remove_prefix(length);
  }
}

size_t Lexer::word_length(size_t from) const {
  while (from < rest_.size() && is_word_letter(rest_[from])) ++from;
  return from;
}

size_t Lexer::number_length() const {
  size_t length = word_length(0);
  if (rest_.substr(length).starts_with('.')) length = word_length(length + 1);
  const std::string_view digits = rest_.substr(0, length), after = rest_.substr(length);
  const bool ends_in_exponent =
      (digits.back() | ' ') == 'e' && digits.find_first_not_of("0123456789.") == length - 1;
  if (ends_in_exponent && (after.starts_with('-') || after.starts_with('+'))) {
    return word_length(length + 1);
  }
  return length;
}

std::string_view Lexer::next() {
  const std::string_view taken = word_;
  previous_end_ = rest_.data();
  skip_blanks();
  size_t length = 1;
  if (rest_.empty()) {
    kind_ = Token::End;
    length = 0;
  } else if (is_digit(rest_[0])) {
    kind_ = Token::Number;
    length = number_length();
  } else if (is_word_letter(rest_[0]) || rest_[0] == '%') {
    kind_ = Token::Name;
    length = word_length(1);
  } else if (rest_[0] == '.') {
    kind_ = Token::Dotted;
    rest_.remove_prefix(1);
    length = word_length(0);
    while (rest_.substr(length).starts_with("::")) length = word_length(length + 2);
  } else if (rest_[0] == '"' && rest_.find('"', 1) != rest_.npos) {
    kind_ = Token::String;
    length = rest_.find('"', 1) + 1;
  } else {
    kind_ = Token::Mark;
  }
  word_ = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

std::string_view Lexer::expect(Token kind) {
  if (kind_ != kind) refuse();
  return next();
}

bool Lexer::accept(char mark) {
  if (!at(mark)) return false;
  next();
  return true;
}

void Lexer::expect(char mark) {
  if (!accept(mark)) refuse();
}

bool Lexer::accept(std::string_view names) {
  if (kind_ != Token::Dotted || !is_in(names, word_)) return false;
  next();
  return true;
}

void Lexer::refuse() const {
  if (kind_ == Token::End) fail(Status::InvalidPtx, {"the PTX ends in the middle of a statement"});
  const char* what = kind_ == Token::Dotted ? "the directive `." : "the syntax `";
  lack({what, word_, "`\nat line ", line_, " of the PTX"});
}

}  // namespace software_cuda

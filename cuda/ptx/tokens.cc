#include "stridewise/cuda/ptx/tokens.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace stridewise::cuda::ptx {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '$'; }

bool IsOperator(std::string_view two) {
  if (two.size() < 2) return false;
  if (two[1] == '=') return two[0] == '<' || two[0] == '>' || two[0] == '=' || two[0] == '!';
  return two[0] == two[1] && (two[0] == '<' || two[0] == '>' || two[0] == '&' || two[0] == '|');
}

}  // namespace

Tokens::Tokens(std::string_view text, int line) : text_(text), line_(line) { Advance(); }

bool Tokens::AtNumber() const { return !token_.empty() && IsDigit(token_[0]); }

bool Tokens::AtName() const {
  return !token_.empty() && (IsLetter(token_[0]) || (token_[0] == '%' && token_.size() > 1));
}

std::string_view Tokens::Next() {
  if (token_.empty()) Fail("the text ends too soon");
  const std::string_view token = token_;
  Advance();
  return token;
}

bool Tokens::Take(std::string_view token) {
  if (token_ != token) return false;
  Advance();
  return true;
}

void Tokens::Expect(std::string_view token) {
  if (!Take(token)) Unexpected(token);
}

std::string_view Tokens::Name() {
  if (!AtName()) Unexpected("a name");
  return Next();
}

void Tokens::Unexpected(std::string_view what) const {
  if (token_.empty()) Fail("expected ", what, ", but the text ends");
  Fail("expected ", what, ", but found ", token_[0] == '"' ? "a string" : token_.substr(0, 60));
}

std::string_view Tokens::SkipBraces() {
  if (token_ != "{") Unexpected("{");
  const size_t first = position_ - 1;
  // Most bodies are never run, so this looks only for what could hide a brace.
  for (size_t depth = 1; depth > 0;) {
    if (position_ == text_.size()) Fail("a { is never closed");
    const size_t before = position_;
    const char c = text_[position_];
    if (c == '/') SkipBlanks();
    if (c == '"') position_ = EndOfString();
    if (position_ != before) continue;
    ++position_;
    line_ += c == '\n';
    depth += c == '{';
    depth -= c == '}';
  }
  const std::string_view braces = text_.substr(first, position_ - first);
  Advance();
  return braces;
}

void Tokens::SkipBlanks() {
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    if (rest[0] == ' ' || (rest[0] >= '\t' && rest[0] <= '\r')) {
      line_ += rest[0] == '\n';
      ++position_;
    } else if (rest.starts_with("//")) {
      position_ += std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      const size_t end = rest.find("*/", 2);
      if (end == std::string_view::npos) Fail("a comment is never closed");
      line_ += static_cast<int>(std::count(rest.begin(), rest.begin() + end, '\n'));
      position_ += end + 2;
    } else {
      return;
    }
  }
}

size_t Tokens::EndOfWord() const {
  const char first = text_[position_];
  size_t end = position_ + 1;
  bool decimal = IsDigit(first) || (first == '.' && end < text_.size() && IsDigit(text_[end]));
  for (; end < text_.size(); ++end) {
    const char c = text_[end];
    if (c == ':' && text_.substr(end, 2) == "::") {
      ++end;
    } else if (c == '+' || c == '-') {
      if (!decimal || (text_[end - 1] | 32) != 'e') break;  // It is the sign of an exponent.
    } else if (IsLetter(c)) {
      decimal = decimal && (c | 32) == 'e';
    } else if (!IsDigit(c) && (c != '.' || first == '.')) {
      break;
    }
  }
  return end;
}

size_t Tokens::EndOfString() const {
  for (size_t end = position_ + 1; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '"') return end + 1;
    if (text_[end] == '\\') ++end;
  }
  Fail("a string is never closed");
}

void Tokens::Advance() {
  SkipBlanks();
  size_t end = position_;
  if (position_ < text_.size()) {
    const char c = text_[position_];
    if (IsLetter(c) || IsDigit(c) || c == '%' || c == '.') {
      end = EndOfWord();
    } else if (c == '"') {
      end = EndOfString();
    } else if (c > ' ' && c <= '~') {
      const std::string_view two = text_.substr(position_, 2);
      end += IsOperator(two) ? 2 : 1;
    } else {
      Fail("the byte ", static_cast<int>(static_cast<unsigned char>(c)), " is not PTX");
    }
  }
  token_ = text_.substr(position_, end - position_);
  position_ = end;
}

}  // namespace stridewise::cuda::ptx

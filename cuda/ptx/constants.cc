#include "stridewise/cuda/ptx/constants.h"

#include <bit>
#include <charconv>
#include <compare>
#include <cstdint>
#include <string_view>
#include <system_error>
#include <utility>

#include "stridewise/cuda/ptx/limits.h"

namespace stridewise::cuda::ptx {
namespace {

using Kind = Operand::Kind;

// An integer has 64 bits, with or without a sign.
struct Value {
  static Value Of(double x) { return {std::bit_cast<uint64_t>(x), false, Kind::kFloat64}; }
  static Value Truth(bool holds) { return {holds ? 1U : 0U}; }

  bool is_negative() const { return !is_unsigned && bits >> 63 != 0; }

  uint64_t bits;
  bool is_unsigned = false;
  Kind kind = Kind::kInteger;
};

Value ParseNumber(Tokens& tokens) {
  std::string_view digits = tokens.peek();
  if (!tokens.AtNumber() && !digits.starts_with('.')) tokens.Unexpected("a number");
  const auto read = [&](auto value, auto... base) {
    const char* end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, value, base...);
    if (error != std::errc() || stop != end) tokens.Unexpected("a number of up to 64 bits");
    tokens.Next();
    return value;
  };
  const char prefix = digits.size() > 2 && digits[0] == '0' ? static_cast<char>(digits[1] | 32) : 0;
  if (prefix == 'f' || prefix == 'd' || prefix == 'x' || prefix == 'b') digits.remove_prefix(2);
  if (prefix == 'f') return {read(uint32_t{}, 16), false, Kind::kFloat32};
  if (prefix == 'd') return {read(uint64_t{}, 16), false, Kind::kFloat64};
  if (prefix != 'x' && digits.find_first_of(".eE") != std::string_view::npos)
    return Value::Of(read(double{}));
  const bool marked = digits.ends_with('U');
  if (marked) digits.remove_suffix(1);
  const int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : digits.starts_with('0') ? 8 : 10;
  const uint64_t bits = read(uint64_t{}, base);
  return {bits, marked || bits >> 63 != 0};
}

uint64_t IntegerOf(const Tokens& tokens, Value value) {
  if (value.kind != Kind::kInteger) tokens.Fail("expected an integer, but found a float");
  return value.bits;
}

// As in C, or 0 for what is not a binary operator.
int PrecedenceOf(std::string_view token) {
  if (token == "," || token == ";" || token == "]") return 0;  // By far the most common.
  static constexpr std::pair<std::string_view, int> kOperators[] = {
      {"+", 9},  {"-", 9}, {"*", 10}, {"/", 10}, {"%", 10}, {"<<", 8},
      {">>", 8}, {"<", 7}, {">", 7},  {"<=", 7}, {">=", 7}, {"==", 6},
      {"!=", 6}, {"&", 5}, {"^", 4},  {"|", 3},  {"&&", 2}, {"||", 1}};
  for (const auto& [name, precedence] : kOperators) {
    if (name == token) return precedence;
  }
  return 0;
}

bool IsComparison(std::string_view operation) {
  return PrecedenceOf(operation) == PrecedenceOf("<") || operation == "==" || operation == "!=";
}

Value Compared(std::string_view operation, std::partial_ordering order) {
  if (operation == "!=") return Value::Truth(std::is_neq(order));
  return Value::Truth((operation[0] == '<' && std::is_lt(order)) ||
                      (operation[0] == '>' && std::is_gt(order)) ||
                      (operation.ends_with('=') && std::is_eq(order)));
}

Value OfFloats(const Tokens& tokens, std::string_view operation, double a, double b) {
  if (IsComparison(operation)) return Compared(operation, a <=> b);
  if (operation == "+") return Value::Of(a + b);
  if (operation == "-") return Value::Of(a - b);
  if (operation == "*") return Value::Of(a * b);
  if (operation != "/") tokens.Fail(operation, " needs integers");
  if (b == 0) tokens.Fail("a constant is divided by zero");
  return Value::Of(a / b);
}

Value Evaluate(const Tokens& tokens, std::string_view operation, Value left, Value right) {
  if (left.kind == Kind::kFloat64 && right.kind == Kind::kFloat64) {
    return OfFloats(tokens, operation, std::bit_cast<double>(left.bits),
                    std::bit_cast<double>(right.bits));
  }
  const uint64_t a = IntegerOf(tokens, left), b = IntegerOf(tokens, right);
  if (operation == "<<") return {a << (b & 63), left.is_unsigned};
  if (operation == ">>")
    return {left.is_negative() ? ~(~a >> (b & 63)) : a >> (b & 63), left.is_unsigned};
  if (operation == "&&") return Value::Truth(a != 0 && b != 0);
  if (operation == "||") return Value::Truth(a != 0 || b != 0);
  const bool is_unsigned = left.is_unsigned || right.is_unsigned;
  if (IsComparison(operation)) {
    return Compared(operation,
                    is_unsigned ? a <=> b : static_cast<int64_t>(a) <=> static_cast<int64_t>(b));
  }
  if (operation == "+") return {a + b, is_unsigned};
  if (operation == "-") return {a - b, is_unsigned};
  if (operation == "*") return {a * b, is_unsigned};
  if (operation == "&") return {a & b, is_unsigned};
  if (operation == "^") return {a ^ b, is_unsigned};
  if (operation == "|") return {a | b, is_unsigned};
  if (b == 0) tokens.Fail("a constant is divided by zero");
  if (operation == "%") return {a % b, true};  // Unlike C's, it takes no notice of signs.
  if (is_unsigned) return {a / b, true};
  const uint64_t quotient = (left.is_negative() ? -a : a) / (right.is_negative() ? -b : b);
  return {left.is_negative() != right.is_negative() ? -quotient : quotient};
}

Value ParseExpression(Tokens& tokens, int depth);

Value ParseFactor(Tokens& tokens, int depth) {
  if (depth > kMaxNesting) tokens.Fail("an operand is nested more than ", kMaxNesting, " deep");
  if (tokens.AtNumber()) return ParseNumber(tokens);
  if (tokens.Take("+")) return ParseFactor(tokens, depth + 1);
  if (tokens.Take("-")) {
    Value value = ParseFactor(tokens, depth + 1);
    value.bits = value.kind == Kind::kInteger ? -value.bits : value.bits ^ uint64_t {
      1
    } << (value.kind == Kind::kFloat32 ? 31 : 63);
    return value;
  }
  const auto integer = [&] { return IntegerOf(tokens, ParseFactor(tokens, depth + 1)); };
  if (tokens.Take("~")) return {~integer(), true};
  if (tokens.Take("!")) return Value::Truth(integer() == 0);
  if (tokens.Take("WARP_SZ")) return {32};
  if (!tokens.Take("(")) return ParseNumber(tokens);
  if (const bool is_unsigned = tokens.Take(".u64"); is_unsigned || tokens.Take(".s64")) {
    tokens.Expect(")");
    return {integer(), is_unsigned};
  }
  const Value inner = ParseExpression(tokens, depth + 1);
  tokens.Expect(")");
  return inner;
}

// Goes on from `left`, the first factor.
Value ParseOperators(Tokens& tokens, Value left, int least_precedence, int depth) {
  while (PrecedenceOf(tokens.peek()) >= least_precedence) {
    const std::string_view operation = tokens.Next();
    const Value factor = ParseFactor(tokens, depth + 1);
    left = Evaluate(tokens, operation, left,
                    ParseOperators(tokens, factor, PrecedenceOf(operation) + 1, depth + 1));
  }
  return left;
}

Value ParseExpression(Tokens& tokens, int depth) {
  const Value first = ParseOperators(tokens, ParseFactor(tokens, depth), 1, depth);
  if (!tokens.Take("?")) return first;
  const Value yes = ParseExpression(tokens, depth + 1);
  tokens.Expect(":");
  const Value no = ParseExpression(tokens, depth + 1);
  return IntegerOf(tokens, first) != 0 ? yes : no;
}

}  // namespace

int64_t ParseCount(Tokens& tokens, int64_t most) {
  const uint64_t count = IntegerOf(tokens, ParseNumber(tokens));
  if (count > static_cast<uint64_t>(most)) tokens.Fail(count, " is more than the limit of ", most);
  return static_cast<int64_t>(count);
}

Operand ParseConstant(Tokens& tokens) {
  const Value value = ParseExpression(tokens, 0);
  return {.kind = value.kind, .value = static_cast<int64_t>(value.bits)};
}

int64_t ParseOffset(Tokens& tokens) {
  if (tokens.peek() != "+" && tokens.peek() != "-") return 0;
  return static_cast<int64_t>(ParseOperators(tokens, {0}, PrecedenceOf("+"), 0).bits);
}

uint64_t BitsOf(const Operand& constant, Type type) {
  const auto bits = static_cast<uint64_t>(constant.value);
  if (type == kPred) return bits != 0 ? ~uint64_t{0} : 0;
  const bool is_float = type.kind == Type::Kind::kFloat && type.count == 1;
  if (constant.kind == Kind::kInteger) {
    if (type == kF32) return std::bit_cast<uint32_t>(static_cast<float>(constant.value));
    if (type == kF64) return std::bit_cast<uint64_t>(static_cast<double>(constant.value));
    return bits;
  }
  if (type.bits == 64 && constant.kind == Kind::kFloat64) return bits;
  if (type.bits == 32 && constant.kind == Kind::kFloat32) return bits;
  if (type.bits == 64 && is_float) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
  }
  if (type.bits == 32 && is_float) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  }
  Refuse("a floating-point constant does not suit this type of ", type.bits, " bits");
}

}  // namespace stridewise::cuda::ptx

#include "stridewise/cuda/ptx/parser.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <climits>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/cuda/ptx/constants.h"
#include "stridewise/cuda/ptx/limits.h"
#include "stridewise/cuda/ptx/tokens.h"
#include "stridewise/cuda/ptx/variables.h"

namespace stridewise::cuda::ptx {
namespace {

int ParseInt(Tokens& tokens) { return static_cast<int>(ParseCount(tokens, INT_MAX)); }

void SkipPastSemicolon(Tokens& tokens) {
  while (tokens.Next() != ";") continue;
}

// nvcc writes a byte outside ASCII as three octal digits.
std::string ParseString(Tokens& tokens) {
  if (!tokens.peek().starts_with('"')) tokens.Unexpected("a string");
  const std::string_view quoted = tokens.Next();
  std::string text;
  for (const char *c = quoted.data() + 1, *end = &quoted.back(); c < end; ++c) {
    unsigned code = static_cast<unsigned char>(*c);
    if (*c == '\\') {
      code = static_cast<unsigned char>(*++c);
      c = std::max(c, std::from_chars(c, c + std::min<ptrdiff_t>(3, end - c), code, 8).ptr - 1);
    }
    text += static_cast<char>(code);
  }
  return text;
}

int ParseTarget(Tokens& tokens) {
  int architecture = 0;
  do {
    const std::string_view name = tokens.Name();
    if (name.starts_with("sm_")) {
      std::from_chars(name.data() + 3, name.data() + name.size(), architecture);
    } else if (name != "debug" && !name.starts_with("texmode_")) {
      tokens.Fail("the target ", name, " is not supported");
    }
  } while (tokens.Take(","));
  return architecture;
}

Function ParseFunction(Tokens& tokens) {
  Function function;
  function.is_kernel = tokens.Next() == ".entry";
  if (tokens.Take(".attribute")) ParseAttribute(tokens);
  function.results = ParseParameters(tokens);
  function.name = tokens.Name();
  function.parameters = ParseParameters(tokens);
  while (tokens.peek().starts_with('.')) {
    const std::string_view directive = tokens.Next();
    if (directive == ".pragma") {
      SkipPastSemicolon(tokens);
      continue;
    }
    std::vector<int64_t>& numbers = function.directives[directive];
    while (tokens.AtNumber() || tokens.Take(",")) numbers.push_back(ParseInt(tokens));
  }
  if (tokens.Take(";")) return function;
  function.body_line = tokens.line();
  function.body = tokens.SkipBraces();
  return function;
}

// Whether the word stands anywhere but among the modifiers of a mnemonic. It is far quicker than
// parsing.
bool HasDirective(std::string_view body, std::string_view word) {
  for (size_t at = body.find(word); at != std::string_view::npos; at = body.find(word, at + 1)) {
    if (std::isalnum(static_cast<unsigned char>(body[at - 1])) == 0) return true;
  }
  return false;
}

class BodyParser {
 public:
  explicit BodyParser(const Function& function) : tokens_(function.body, function.body_line) {}

  Body Parse() && {
    ParseScope(-1, 0);
    return std::move(body_);
  }

 private:
  using Kind = Operand::Kind;
  using Position = std::array<int, 3>;  // A file, a line and a column.

  void ParseScope(int parent, int depth) {
    if (depth > kMaxNesting) tokens_.Fail("braces are nested more than ", kMaxNesting, " deep");
    const int scope = static_cast<int>(body_.scopes.size());
    body_.scopes.push_back({.parent = parent});
    tokens_.Expect("{");
    while (!tokens_.Take("}")) {
      if (tokens_.peek() == "{") {
        ParseScope(scope, depth + 1);
      } else if (FindSpace(tokens_.peek())) {
        ParseVariables(tokens_, /*external=*/false, body_.scopes[scope].variables);
      } else if (tokens_.Take(".loc")) {
        ParseLocation();
      } else if (tokens_.Take(".pragma")) {
        SkipPastSemicolon(tokens_);
      } else if (!tokens_.Take(";")) {
        ParseStatement(scope);
      }
    }
  }

  Position ParsePosition() { return {ParseInt(tokens_), ParseInt(tokens_), ParseInt(tokens_)}; }

  // "1 23 5, function_name LABEL, inlined_at 1 40 3", where the call is the latest at its position.
  void ParseLocation() {
    const Position position = ParsePosition();
    int caller = -1;
    while (tokens_.Take(",")) {
      if (tokens_.Take("function_name")) {
        tokens_.Next();
        ParseOffset(tokens_);
        continue;
      }
      tokens_.Expect("inlined_at");
      const Position call = ParsePosition();
      caller = latest_.contains(call) ? latest_[call] : AddLocation(call, -1);
    }
    location_ = AddLocation(position, caller);
  }

  int AddLocation(const Position& position, int caller) {
    body_.locations.push_back({position[0], position[1], caller});
    return latest_[position] = static_cast<int>(body_.locations.size()) - 1;
  }

  void ParseLabel(std::string_view name, Scope& scope) {
    if (tokens_.Take(".branchtargets")) {
      do {
        scope.branch_targets[name].push_back(tokens_.Name());
      } while (tokens_.Take(","));
      tokens_.Expect(";");
    } else if (tokens_.Take(".callprototype") || tokens_.Take(".calltargets")) {
      SkipPastSemicolon(tokens_);  // A call is checked against the function that it reaches.
    } else if (!scope.labels.emplace(name, body_.statements.size()).second) {
      tokens_.Fail("the label ", name, " is defined twice");
    }
  }

  Operand ParseItems(Kind kind, std::string_view close, int depth) {
    Operand list{.kind = kind};
    if (tokens_.Take(close)) return list;
    do {
      list.items.push_back(ParseItem(depth + 1));
    } while (tokens_.Take(","));
    tokens_.Expect(close);
    return list;
  }

  Operand ParseItem(int depth) {
    if (depth > kMaxNesting) tokens_.Fail("an operand is nested more than ", kMaxNesting, " deep");
    if (tokens_.Take("[")) {
      Operand address = ParseItems(Kind::kAddress, "]", depth);
      tokens_.Take(".unified");  // With one device, every address is.
      return address;
    }
    if (tokens_.Take("{")) return ParseItems(Kind::kList, "}", depth);
    Tokens ahead = tokens_;
    const bool negated = ahead.Take("-") || ahead.Take("!");
    if (!ahead.AtName() || ahead.peek() == "WARP_SZ") return ParseConstant(tokens_);
    if (negated) tokens_.Next();
    const std::string_view name = tokens_.Next();
    if (negated || !tokens_.Take("["))
      return {.negated = negated, .name = name, .value = ParseOffset(tokens_)};
    Operand element{.kind = Kind::kElement, .name = name, .items = {ParseItem(depth + 1)}};
    tokens_.Expect("]");
    return element;
  }

  // Parentheses hold a list in a call, and an expression anywhere else.
  Operand ParseOperand(bool in_call) {
    if (in_call && tokens_.Take("(")) return ParseItems(Kind::kList, ")", 0);
    Operand first = ParseItem(0);
    if (!tokens_.Take("|")) return first;
    return {.kind = Kind::kPair, .items = {std::move(first), ParseItem(0)}};
  }

  void ParseStatement(int scope) {
    Statement statement;
    statement.scope = scope;
    statement.location = location_;
    statement.line = tokens_.line();
    if (tokens_.Take("@"))
      statement.guard = Operand{.negated = tokens_.Take("!"), .name = tokens_.Name()};
    if (!tokens_.AtName()) tokens_.Unexpected("an instruction");
    statement.mnemonic = tokens_.Next();
    if (!statement.guard && tokens_.Take(":")) {
      return ParseLabel(statement.mnemonic, body_.scopes[scope]);
    }
    // Inline assembly may have blanks between modifiers, which the mnemonic then includes.
    while (tokens_.peek().starts_with('.')) {
      const std::string_view last = tokens_.Next();
      statement.mnemonic = {statement.mnemonic.data(), last.data() + last.size()};
    }
    if (!tokens_.Take(";")) {
      do {
        statement.operands.push_back(ParseOperand(statement.mnemonic.starts_with("call")));
      } while (tokens_.Take(","));
      tokens_.Expect(";");
    }
    if (body_.statements.size() == kMaxStatements) {
      tokens_.Fail("a function has more than the limit of ", kMaxStatements, " instructions");
    }
    body_.statements.push_back(std::move(statement));
  }

  Tokens tokens_;
  Body body_;
  std::map<Position, int> latest_;
  int location_ = -1;
};

}  // namespace

Module ParseModule(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    Refuse("the PTX has ", text.size(), " bytes, and the limit is ", kMaxTextBytes);
  }
  Tokens tokens(text, 1);
  Module module;
  tokens.Expect(".version");
  tokens.Next();
  tokens.Expect(".target");
  module.architecture = ParseTarget(tokens);
  if (tokens.Take(".address_size") && ParseInt(tokens) != 64) {
    tokens.Fail("only addresses of 64 bits are supported");
  }
  while (!tokens.peek().empty()) {
    const bool external = tokens.Take(".extern");
    const bool linked =
        external || tokens.Take(".visible") || tokens.Take(".weak") || tokens.Take(".common");
    if (tokens.peek() == ".entry" || tokens.peek() == ".func") {
      Function function = ParseFunction(tokens);
      if (!linked) module.private_names.insert(function.name);
      Function& known = module.functions[function.name];
      if (known.body.empty()) known = std::move(function);
    } else if (FindSpace(tokens.peek())) {
      const size_t first = module.variables.size();
      ParseVariables(tokens, external, module.variables);
      for (size_t i = first; i < module.variables.size() && !linked; ++i) {
        module.private_names.insert(module.variables[i].name);
      }
    } else if (tokens.Take(".file")) {
      const int index = ParseInt(tokens);
      module.files[index] = ParseString(tokens);
      while (tokens.Take(",")) tokens.Next();  // Its time and size.
    } else if (tokens.Take(".section")) {
      tokens.Next();
      tokens.SkipBraces();
    } else if (tokens.Take(".pragma")) {
      SkipPastSemicolon(tokens);
    } else if (tokens.Take(".alias")) {
      Function& alias = module.functions[tokens.Name()];
      tokens.Expect(",");
      alias = module.functions[tokens.Name()];
      tokens.Expect(";");
    } else {
      tokens.Unexpected("a function, a variable or a supported directive");
    }
  }
  return module;
}

Body ParseBody(const Function& function) { return BodyParser(function).Parse(); }

std::vector<Variable> StaticVariablesOf(const Function& function) {
  std::vector<Variable> variables;
  if (!HasDirective(function.body, ".global") && !HasDirective(function.body, ".const"))
    return variables;
  try {
    for (Scope& scope : ParseBody(function).scopes) {
      for (Variable& variable : scope.variables) {
        if (variable.is_static()) variables.push_back(std::move(variable));
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): whoever needs the body is told.
  }
  return variables;
}

}  // namespace stridewise::cuda::ptx

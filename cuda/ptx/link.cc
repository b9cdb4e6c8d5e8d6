#include "stridewise/cuda/ptx/link.h"

#include <climits>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stridewise/cuda/ptx/constants.h"
#include "stridewise/cuda/ptx/error.h"
#include "stridewise/cuda/ptx/parser.h"
#include "stridewise/cuda/ptx/syntax.h"
#include "stridewise/cuda/ptx/tokens.h"

namespace stridewise::cuda::ptx {
namespace {

// What changes in one file.
struct Changes {
  std::string suffix;
  std::set<std::string_view> private_names;  // Each use gets the suffix.
  std::set<const char*> unused_definitions;  // Only this token does, so uses find another file's.
  int64_t first_file = 0;                    // Added to the numbers of .file and .loc.
};

void Append(std::string_view text, const Changes& changes, bool keep_header, std::string& out) {
  Tokens tokens(text, 1);
  if (!keep_header) {
    while (tokens.Take(".version") || tokens.Take(".target") || tokens.Take(",") ||
           tokens.Take(".address_size")) {
      tokens.Next();
    }
  }
  if (tokens.peek().empty()) return;
  const char* copied = keep_header ? text.data() : tokens.peek().data();
  const auto replace = [&](std::string_view token, const std::string& with) {
    out.append(copied, token.data()).append(with);
    copied = token.data() + token.size();
  };
  while (!tokens.peek().empty()) {
    const std::string_view token = tokens.Next();
    if (token == ".section") {
      tokens.Next();
      tokens.SkipBraces();
    } else if (token == ".file" || token == ".loc" || token == "inlined_at") {
      if (!tokens.AtNumber()) continue;
      const std::string_view number = tokens.peek();
      replace(number, Text(changes.first_file + ParseCount(tokens, INT_MAX)));
    } else if (changes.private_names.contains(token) ||
               changes.unused_definitions.contains(token.data())) {
      replace(token, Text(token, changes.suffix));
    }
  }
  out.append(copied, text.data() + text.size()).push_back('\n');
}

}  // namespace

std::string Link(std::span<const std::string> files) {
  std::vector<Module> modules;
  std::map<std::string_view, int> declarations;
  for (const std::string& file : files) {
    const Module& module = modules.emplace_back(ParseModule(file));
    for (const Variable& variable : module.variables) ++declarations[variable.name];
    for (const auto& [name, function] : module.functions) ++declarations[name];
  }

  std::string linked;
  std::set<std::string_view> defined;
  int64_t first_file = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const Module& module = modules[i];
    Changes changes = {Text("$file", i), {}, {}, first_file};
    for (const std::string_view name : module.private_names) {
      if (declarations[name] > 1) changes.private_names.insert(name);
    }
    for (const Variable& variable : module.variables) {
      if (variable.external || module.private_names.contains(variable.name)) continue;
      if (!defined.insert(variable.name).second) {
        changes.unused_definitions.insert(variable.name.data());
      }
    }
    Append(files[i], changes, /*keep_header=*/i == 0, linked);
    if (!module.files.empty()) first_file += int64_t{1} + module.files.rbegin()->first;
  }
  return linked;
}

}  // namespace stridewise::cuda::ptx

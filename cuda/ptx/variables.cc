#include "stridewise/cuda/ptx/variables.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "stridewise/cuda/ptx/constants.h"
#include "stridewise/cuda/ptx/limits.h"

namespace stridewise::cuda::ptx {
namespace {

constexpr int64_t kMaxAlignment = 1 << 16;

// Filling any row with zeros would let a few bytes of text ask for gigabytes.
constexpr uint64_t kMaxPaddingBytes = 4096;

Opaque FindOpaque(std::string_view directive) {
  if (directive == ".texref") return Opaque::kTexture;
  if (directive == ".samplerref") return Opaque::kSampler;
  return directive == ".surfref" ? Opaque::kSurface : Opaque::kNone;
}

// All that comes before the name.
Variable ParseQualifiers(Tokens& tokens) {
  Variable variable;
  const std::optional<Space> space = FindSpace(tokens.peek());
  if (!space) tokens.Unexpected("a state space");
  variable.space = *space;
  tokens.Next();
  std::optional<Type> type;
  bool pointer = false;  // What follows .ptr describes the memory that it points to.
  while (tokens.peek().starts_with('.')) {
    const std::string_view word = tokens.Next();
    if (word == ".align") {
      const auto alignment = static_cast<uint32_t>(ParseCount(tokens, kMaxAlignment));
      if (!std::has_single_bit(alignment)) tokens.Fail("an alignment must be a power of two");
      if (!pointer) variable.alignment = alignment;
    } else if (word == ".v2" || word == ".v4") {
      variable.vector = word == ".v2" ? 2 : 4;
    } else if (word == ".ptr") {
      pointer = true;
    } else if (word == ".attribute") {
      variable.managed = ParseAttribute(tokens);
    } else if (const Opaque opaque = FindOpaque(word); opaque != Opaque::kNone) {
      if (pointer) continue;
      variable.opaque = opaque;
      type = kB64;
    } else if (!pointer || !FindSpace(word)) {
      if (type || !(type = FindType(word.substr(1)))) tokens.Fail(word, " is not supported here");
    }
  }
  if (!type) tokens.Unexpected("a type");
  variable.type = *type;
  variable.alignment = std::max(variable.alignment, variable.vector * type->bytes());
  return variable;
}

// Returns the size of each dimension, of which the first may be 0 for none.
std::vector<uint64_t> ParseDeclarator(Tokens& tokens, Variable& variable) {
  variable.name = tokens.Name();
  if (tokens.Take("<")) {
    variable.range = static_cast<uint32_t>(ParseCount(tokens, kMaxRegisters));
    tokens.Expect(">");
  }
  std::vector<uint64_t> sizes;
  while (tokens.Take("[")) {
    const bool open = sizes.empty() && tokens.peek() == "]";
    sizes.push_back(open ? 0 : ParseCount(tokens, kMaxVariableBytes - 1));
    tokens.Expect("]");
    variable.elements *= sizes.back();
    if (variable.elements > kMaxVariableBytes / (variable.vector * variable.type.bytes()) ||
        sizes.size() > kMaxNesting) {
      tokens.Fail(variable.name, " is larger than the limit of ", kMaxVariableBytes, " bytes");
    }
  }
  if (variable.vector > 1) sizes.push_back(variable.vector);
  return sizes;
}

// "name + 4" or "generic(name) + 4". Every address in global or constant memory is generic.
Relocation ParseAddress(Tokens& tokens) {
  Relocation relocation{.symbol = tokens.Name()};
  if (relocation.symbol == "generic" && tokens.Take("(")) {
    relocation.symbol = tokens.Name();
    tokens.Expect(")");
  }
  relocation.addend = ParseOffset(tokens);
  return relocation;
}

void ParseElement(Tokens& tokens, Variable& variable) {
  const int nbytes = variable.type.bytes();
  if (nbytes > 8) tokens.Fail(variable.name, " has a type that takes no initial value");
  uint64_t bits = 0;
  std::optional<Relocation> relocation;
  if (tokens.AtName()) {
    relocation = ParseAddress(tokens);
    relocation->nbytes = nbytes;
  } else {
    bits = BitsOf(ParseConstant(tokens), variable.type);
    if (tokens.Take("(")) {  // One byte of an address: 0xFF00(name).
      const int shift = std::countr_zero(bits);
      if (bits == 0 || shift % 8 != 0 || bits >> shift != 0xFF) tokens.Fail("a mask is not a byte");
      relocation = ParseAddress(tokens);
      relocation->first_byte = shift / 8;
      relocation->nbytes = 1;
      tokens.Expect(")");
      bits = 0;
    }
  }
  if (relocation) {
    relocation->offset = variable.initial.size();
    variable.relocations.push_back(*relocation);
  }
  variable.initial.append(reinterpret_cast<const char*>(&bits), nbytes);
}

// `nbytes` is the size of what is initialized, or 0 if it needs no zeros after its values.
void ParseInitializer(Tokens& tokens, std::span<const uint64_t> sizes, uint64_t nbytes,
                      Variable& variable) {
  if (sizes.empty()) return ParseElement(tokens, variable);
  const size_t first = variable.initial.size();
  uint64_t item_bytes = variable.type.bytes();
  for (const uint64_t size : sizes.subspan(1)) {
    if (size == 0 || size > kMaxVariableBytes / item_bytes)
      tokens.Fail(variable.name, " has rows that are empty or too large");
    item_bytes *= size;
  }
  tokens.Expect("{");
  uint64_t count = 0;
  do {
    if (++count > sizes[0] && sizes[0] != 0) tokens.Fail(variable.name, " has too many values");
    ParseInitializer(tokens, sizes.subspan(1), item_bytes, variable);
  } while (tokens.Take(","));
  tokens.Expect("}");
  if (nbytes == 0) return;
  if (first + nbytes - variable.initial.size() > kMaxPaddingBytes)
    tokens.Fail("a row may leave out at most ", kMaxPaddingBytes, " bytes");
  variable.initial.resize(first + nbytes);
}

// "{filter_mode = linear, ...}"
void ParseFields(Tokens& tokens, Variable& variable) {
  tokens.Expect("{");
  do {
    const std::string_view field = tokens.Name();
    tokens.Expect("=");
    variable.fields.emplace_back(field, tokens.Next());
  } while (tokens.Take(","));
  tokens.Expect("}");
}

}  // namespace

std::optional<Space> FindSpace(std::string_view directive) {
  if (directive == ".reg") return Space::kRegister;
  if (directive == ".param") return Space::kParameter;
  if (directive == ".local") return Space::kLocal;
  if (directive == ".shared") return Space::kShared;
  if (directive == ".const") return Space::kConstant;
  if (directive == ".global") return Space::kGlobal;
  return std::nullopt;
}

bool ParseAttribute(Tokens& tokens) {
  tokens.Expect("(");
  const bool managed = tokens.Take(".managed");
  if (!managed) {
    tokens.Expect(".unified");
    for (const char* before : {"(", ","}) {
      tokens.Expect(before);
      ParseConstant(tokens);
    }
    tokens.Expect(")");
  }
  tokens.Expect(")");
  return managed;
}

void ParseVariables(Tokens& tokens, bool external, std::vector<Variable>& variables) {
  Variable attributes = ParseQualifiers(tokens);
  attributes.external = external;
  do {
    Variable& variable = variables.emplace_back(attributes);
    const std::vector<uint64_t> sizes = ParseDeclarator(tokens, variable);
    if (!tokens.Take("=")) continue;
    if (variable.opaque != Opaque::kNone) {
      ParseFields(tokens, variable);
      continue;
    }
    ParseInitializer(tokens, sizes, 0, variable);
    if (variable.elements == 0) {
      variable.elements = variable.initial.size() / (variable.vector * variable.type.bytes());
    }
  } while (tokens.Take(","));
  tokens.Expect(";");
}

std::vector<Variable> ParseParameters(Tokens& tokens) {
  std::vector<Variable> parameters;
  if (!tokens.Take("(") || tokens.Take(")")) return parameters;
  do {
    ParseDeclarator(tokens, parameters.emplace_back(ParseQualifiers(tokens)));
  } while (tokens.Take(","));
  tokens.Expect(")");
  return parameters;
}

}  // namespace stridewise::cuda::ptx

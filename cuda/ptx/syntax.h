// PTX as it is written. Nothing here knows what an instruction means.
//
// Every string_view is part of the text that was parsed, which must outlive it.

#ifndef STRIDEWISE_CUDA_PTX_SYNTAX_H_
#define STRIDEWISE_CUDA_PTX_SYNTAX_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/cuda/ptx/type.h"

namespace stridewise::cuda::ptx {

struct Operand {
  enum class Kind : uint8_t {
    kName,     // `name`, plus `value`. A register, a variable, a label, a function or _.
    kInteger,  // `value`
    kFloat32,  // The bits in `value`.
    kFloat64,
    kAddress,  // [items]: usually one name or integer.
    kElement,  // name[item]
    kList,     // {items} or (items)
    kPair,     // item|item
  };

  Kind kind = Kind::kName;
  bool negated = false;  // By ! or -.
  std::string_view name = {};
  int64_t value = 0;
  std::vector<Operand> items = {};
};

enum class Space : uint8_t { kGeneric, kRegister, kParameter, kLocal, kShared, kConstant, kGlobal };

// Bytes of a variable's initial value that hold part of an address.
struct Relocation {
  uint64_t offset = 0;
  std::string_view symbol;
  int64_t addend = 0;
  int first_byte = 0;  // Of the address.
  int nbytes = 0;
};

// A .texref, .samplerref or .surfref.
enum class Opaque : uint8_t { kNone, kTexture, kSampler, kSurface };

struct Variable {
  uint64_t nbytes() const { return elements * vector * type.bytes(); }
  bool is_static() const { return space == Space::kGlobal || space == Space::kConstant; }

  std::string_view name;
  Space space = Space::kRegister;
  Type type;
  uint32_t vector = 1;     // 4 for .v4.
  uint64_t elements = 1;   // 0 for an array without a size.
  uint32_t alignment = 1;  // At least that of an element.
  uint32_t range = 0;      // 5 for %r<5>, which declares %r0 to %r4.
  bool external = false;
  bool managed = false;      // The host uses it too.
  std::string initial = {};  // The first bytes. The rest are zero.
  std::vector<Relocation> relocations = {};
  Opaque opaque = Opaque::kNone;  // If it is one, its type is that of a handle, with 64 bits.
  std::vector<std::pair<std::string_view, std::string_view>> fields = {};  // Its initial value.
};

// A line of the source, from .loc.
struct Location {
  int file = 0;
  int line = 0;
  int inlined_at = -1;  // An earlier location of the body, if this one is in an inlined function.
};

struct Statement {
  std::string_view mnemonic;  // The opcode with its modifiers: "ld.global.f32".
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  int scope = 0;
  int location = -1;
  int line = 0;  // Of the PTX.
};

// What one pair of braces declares.
struct Scope {
  int parent = -1;
  std::vector<Variable> variables = {};
  std::map<std::string_view, int> labels = {};  // The statement that follows each.
  std::map<std::string_view, std::vector<std::string_view>> branch_targets = {};
};

struct Body {
  std::vector<Statement> statements;
  std::vector<Scope> scopes;
  std::vector<Location> locations;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  // Such as .maxntid, with the numbers that follow.
  std::map<std::string_view, std::vector<int64_t>> directives;
  std::string_view body;  // With its braces. Empty if the function is only declared.
  int body_line = 0;
};

struct Module {
  int architecture = 0;  // 80 for sm_80.
  std::vector<Variable> variables;
  std::map<std::string_view, Function> functions;
  std::map<int, std::string> files;
  std::set<std::string_view> private_names;  // Of those that other modules cannot use.
};

}  // namespace stridewise::cuda::ptx

#endif  // STRIDEWISE_CUDA_PTX_SYNTAX_H_

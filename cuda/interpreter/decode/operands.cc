// The operands of a statement: the half of the decoder that looks names up.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "stridewise/cuda/interpreter/decode/decoder.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/ptx/constants.h"

namespace stridewise::cuda::interpreter {
namespace {

using Kind = ptx::Operand::Kind;
using ptx::Space;

bool IsConstant(const ptx::Operand& operand) {
  return operand.kind == Kind::kInteger || operand.kind == Kind::kFloat32 ||
         operand.kind == Kind::kFloat64;
}

}  // namespace

const ptx::Operand& Decoder::operand(size_t index) {
  if (index >= std::min<size_t>(operand_count(), 64)) Refuse("this form has too few operands");
  used_operands_ |= uint64_t{1} << index;
  return statement_->operands[index];
}

std::pair<const ptx::Operand*, const ptx::Operand*> Decoder::Pair(size_t index) {
  const ptx::Operand& both = operand(index);
  if (both.kind != Kind::kPair) return {&both, nullptr};
  return {both.items.data(), &both.items[1]};
}

int64_t Decoder::Immediate(size_t index) {
  if (operand(index).kind != Kind::kInteger) Refuse("operand ", index + 1, " must be a constant");
  return operand(index).value;
}

Decoder::Declared* Decoder::Find(std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  for (int scope = statement_->scope; scope >= 0; scope = body_.scopes[scope].parent) {
    Names& names = scopes_[scope];
    if (const auto found = names.find(name);
        found != names.end() &&
        (found->second.variable->range == 0 || found->second.variable->name != name)) {
      return &found->second;
    }
    // %r12 may be one of %r<20>.
    for (size_t cut = digits; cut < name.size(); ++cut) {
      const auto found = names.find(name.substr(0, cut));
      uint32_t number = ~0U;
      std::from_chars(name.data() + cut, name.data() + name.size(), number);
      if (found != names.end() && found->second.variable->name.size() == cut &&
          number < found->second.variable->range) {
        const ptx::Variable* const variable = found->second.variable;
        return &(names[name] = {variable});
      }
    }
  }
  return nullptr;
}

std::optional<Words> Decoder::FindRegister(std::string_view name) {
  const size_t dot = name.find('.');
  Declared* const declared = Find(name.substr(0, dot));
  if (declared == nullptr || declared->variable->space != Space::kRegister) return std::nullopt;
  const ptx::Variable& variable = *declared->variable;
  const size_t words = WordsOf(variable.type);
  while (declared->words.size() < variable.vector * words)
    declared->words.push_back(WordAt(registers_++, kRegisters));
  if (dot == std::string_view::npos) return declared->words;
  const size_t element = name.size() == dot + 2 ? std::string_view("xyzwrgba").find(name.back())
                                                : std::string_view::npos;
  if (element == std::string_view::npos || element % 4 >= variable.vector || variable.vector == 1)
    Refuse(name, " is no element of a vector");
  return declared->words.Part(element % 4 * words, words);
}

std::optional<Type> Decoder::RegisterType(const ptx::Operand& operand) {
  const Declared* const declared = operand.kind == Kind::kName ? Find(operand.name) : nullptr;
  if (declared == nullptr || declared->variable->space != Space::kRegister) return std::nullopt;
  return declared->variable->type;
}

size_t Decoder::RegisterElements(const ptx::Operand& operand) {
  const bool whole = RegisterType(operand) && operand.name.find('.') == std::string_view::npos;
  return whole ? Find(operand.name)->variable->vector : 1;
}

// The address of a variable within its own space, which is stored in `space`.
Words Decoder::Symbol(const ptx::Operand& operand, Space& space) {
  Declared* const declared = Find(operand.name);
  if (declared == nullptr || declared->variable->is_static()) {
    const std::optional<Linker::Symbol> symbol = linker_.FindSymbol(
        declared == nullptr ? operand.name : KeyWithin(source_, *declared->variable));
    if (!symbol) Refuse(operand.name, " is not defined in this module");
    space = symbol->space;
    return Constant(symbol->address + operand.value, 2);
  }
  const ptx::Variable& variable = *declared->variable;
  if (declared->of_kernel) {
    space = Space::kParameter;
    if (variable.opaque != ptx::Opaque::kNone) return EmitHandleParameter(*this, *declared->offset);
    return Constant(Join(kParameterWindow, *declared->offset) + operand.value, 2);
  }
  if (variable.space == Space::kShared) {
    space = Space::kShared;
    if (!declared->offset) declared->offset = linker_.SharedAddress(variable, source_.name);
    return Constant(*declared->offset + operand.value, 2);
  }
  if (variable.space != Space::kLocal && variable.space != Space::kParameter)
    Refuse(operand.name, " has no address");
  space = Space::kLocal;
  if (!declared->offset)
    declared->offset = NewFrameBytes(variable.nbytes(), variable.alignment).offset;
  return EmitFrameAddress(*this, *declared->offset + operand.value);
}

// The same for an element of an array.
Words Decoder::Element(const ptx::Operand& operand, Space& space) {
  const Words first = Symbol({.name = operand.name}, space);
  const std::vector<ptx::Variable>& outer = linker_.module().variables;
  const auto found = std::ranges::find(outer, operand.name, &ptx::Variable::name);
  const Declared* const declared = Find(operand.name);
  if (declared == nullptr && found == outer.end()) Refuse(operand.name, " is not an array");
  const ptx::Variable& array = declared != nullptr ? *declared->variable : *found;
  return EmitIndex(*this, first, InOne(operand.items[0], ptx::kS32),
                   array.vector * array.type.bytes());
}

std::optional<Words> Decoder::GenericAddress(const ptx::Operand& operand) {
  if (operand.kind != Kind::kName || FindRegister(operand.name)) return std::nullopt;
  Space space = Space::kGeneric;
  Words address = Symbol(operand, space);
  if (space == Space::kShared || space == Space::kLocal)
    address[1] = Constant(space == Space::kShared ? kSharedWindow : kLocalWindow)[0];
  return address;
}

std::optional<FrameBytes> Decoder::CallParameter(const ptx::Operand& operand) {
  const Declared* const declared = operand.kind == Kind::kName ? Find(operand.name) : nullptr;
  if (declared == nullptr || declared->variable->space != Space::kParameter || declared->of_kernel)
    return std::nullopt;
  return FrameBytes{*declared->offset, static_cast<uint32_t>(declared->variable->nbytes())};
}

std::optional<Type> Decoder::PackedElement(const ptx::Operand& operand, Type whole) {
  const std::optional<Type> element = RegisterType(operand);
  if (!element || element->bits >= 32 || element->bits == whole.bits ||
      std::cmp_not_equal(element->bits * Find(operand.name)->variable->vector, whole.bits)) {
    return std::nullopt;
  }
  return element;
}

void Decoder::FinishOutputs() {
  for (const auto& [words, type] : std::exchange(widened_, {})) EmitExtension(*this, words, type);
  for (const auto& [elements, whole, element] : std::exchange(packed_, {}))
    EmitUnpack(*this, elements, whole, element);
}

Words Decoder::InOne(const ptx::Operand& operand, Type type) {
  const int count = WordsOf(type);
  if (IsConstant(operand)) return Constant(ptx::BitsOf(operand, type), count);
  if (Space space = Space::kGeneric; operand.kind == Kind::kElement && count <= 2)
    return Element(operand, space).Part(0, count);
  if (operand.kind != Kind::kName) Refuse("an operand must be a register or a constant");
  if (operand.negated && type != ptx::kPred) Refuse(operand.name, " cannot be negated here");
  std::optional<Words> words = FindRegister(operand.name);
  if (const std::optional<Type> element = PackedElement(operand, type))
    words = EmitPack(*this, *words, *element);
  if (!words && operand.name.starts_with('%') && Find(operand.name) == nullptr)
    words = EmitSpecialRegister(*this, operand.name);
  if (!words) {
    Space space = Space::kGeneric;
    words = Symbol(operand, space);
    if (count == 1 && space != Space::kShared && space != Space::kLocal)
      Refuse("the address of ", operand.name, " needs 64 bits");
  } else if (operand.value != 0) {
    words = EmitOffset(*this, *words, operand.value);
  }
  if (std::ssize(*words) < count) Refuse(operand.name, " is too narrow");
  return operand.negated ? EmitNot(*this, words->Part(0, 1)) : words->Part(0, count);
}

Words Decoder::OutOne(const ptx::Operand& operand, Type type) {
  const int count = WordsOf(type);
  if (operand.name == "_") return Temporary(count);
  const std::optional<Words> words =
      operand.kind == Kind::kName ? FindRegister(operand.name) : std::nullopt;
  if (!words || operand.negated || operand.value != 0) Refuse("a result must go to a register");
  if (const std::optional<Type> element = PackedElement(operand, type))
    return packed_.emplace_back(*words, Temporary(count), *element).whole;
  if (std::ssize(*words) == count) return *words;
  if (std::ssize(*words) < count || RegisterElements(operand) > 1)
    Refuse(operand.name, " has the wrong width");
  widened_.emplace_back(words->Part(count - 1, words->size() - count + 1), type);
  return words->Part(0, count);
}

// A register that was declared as a vector.
Words Decoder::Registers(const ptx::Operand& operand, int count) {
  const std::optional<Words> words =
      operand.kind == Kind::kName ? FindRegister(operand.name) : std::nullopt;
  if (!words || std::ssize(*words) != count) Refuse("an operand has the wrong number of elements");
  return *words;
}

Words Decoder::In(const ptx::Operand& operand, Type type, int count) {
  if (count == 4 && type.bits == 32 && Lists(kVectorRegisters, operand.name))
    return EmitSpecialRegister(*this, operand.name);
  if (operand.kind != Kind::kList)
    return count == 1 ? InOne(operand, type) : Registers(operand, count * WordsOf(type));
  if (std::ssize(operand.items) != count) Refuse("an operand must have ", count, " elements");
  Words words;
  for (const ptx::Operand& item : operand.items) words = std::move(words) + InOne(item, type);
  return words;
}

Words Decoder::Out(const ptx::Operand& operand, Type type, int count) {
  if (operand.kind != Kind::kList)
    return count == 1 ? OutOne(operand, type) : Registers(operand, count * WordsOf(type));
  if (std::ssize(operand.items) != count) Refuse("an operand must have ", count, " elements");
  Words words;
  for (const ptx::Operand& item : operand.items) words = std::move(words) + OutOne(item, type);
  return words;
}

MemoryOperand Decoder::Address(size_t index, Space space) {
  const ptx::Operand& brackets = operand(index);
  const bool indexed = brackets.kind == Kind::kElement;
  if (!indexed && (brackets.kind != Kind::kAddress || brackets.items.size() != 1))
    Refuse("operand ", index + 1, " must be an address");
  const ptx::Operand& inside = indexed ? brackets : brackets.items[0];
  // A parameter's address that was taken is in the frame, or else generic.
  MemoryOperand address{.base = Constant(0, 2),
                        .offset = inside.value,
                        .space = space != Space::kParameter ? space
                                 : source_.is_kernel        ? Space::kGeneric
                                                            : Space::kLocal};
  if (inside.kind == Kind::kElement) address.base = Element(inside, address.space);
  if (inside.kind == Kind::kElement || inside.kind == Kind::kInteger) return address;
  if (inside.kind != Kind::kName || inside.negated)
    Refuse("operand ", index + 1, " must be an address");
  if (const std::optional<Words> words = FindRegister(inside.name)) {
    std::copy_n(words->begin(), std::min<size_t>(words->size(), 2), address.base.begin());
  } else {
    address.base = Symbol({.name = inside.name}, address.space);
  }
  return address;
}

std::optional<uint32_t> Decoder::KernelParameter(size_t index, uint32_t nbytes) {
  const ptx::Operand& brackets = operand(index);
  if (brackets.kind != Kind::kAddress || brackets.items.size() != 1) return std::nullopt;
  const ptx::Operand& inside = brackets.items[0];
  const Declared* const declared = inside.kind == Kind::kName ? Find(inside.name) : nullptr;
  if (declared == nullptr || !declared->of_kernel) return std::nullopt;
  const uint64_t size = declared->variable->nbytes();
  if (nbytes > size || static_cast<uint64_t>(inside.value) > size - nbytes) return std::nullopt;
  return *declared->offset + inside.value;
}

}  // namespace stridewise::cuda::interpreter

// The statements of a function, and their modifiers. operands.cc has the rest of the decoder.

#include "stridewise/cuda/interpreter/decode/decoder.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "stridewise/cuda/interpreter/decode/registers.h"
#include "stridewise/cuda/interpreter/instructions/opcodes.h"
#include "stridewise/cuda/ptx/parser.h"

namespace stridewise::cuda::interpreter {
namespace {

constexpr uint64_t kMaxFrameBytes = 512 << 10;
constexpr uint64_t kMaxVariadicBytes = 1 << 10;
constexpr uint32_t kMaxWords = 1 << 24;

// Of a register, which may be a vector.
Type WholeOf(const ptx::Variable& variable) {
  return {Type::Kind::kBits, static_cast<int>(variable.vector) * variable.type.bits};
}

size_t PlaceIn(std::string_view list, std::string_view word) {
  size_t at = list.find(word);
  for (; at != std::string_view::npos; at = list.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || list[at - 1] == ' ') && (end == list.size() || list[end] == ' ')) break;
  }
  return at;
}

}  // namespace

bool Lists(std::string_view list, std::string_view word) {
  return PlaceIn(list, word) != std::string_view::npos;
}

uint32_t IndexIn(std::string_view list, std::string_view word) {
  return static_cast<uint32_t>(std::ranges::count(list.substr(0, PlaceIn(list, word)), ' '));
}

Decoder::Decoder(Linker& linker, const ptx::Function& function)
    : linker_(linker),
      source_(function),
      body_(ptx::ParseBody(function)),
      first_location_(static_cast<int>(linker.program().locations.size())) {
  for (ptx::Location location : body_.locations) {
    if (location.inlined_at >= 0) location.inlined_at += first_location_;
    program().locations.push_back(location);
  }
}

Function Decoder::Decode() && {
  std::vector<Instruction>& code = program().code;
  function_.entry = static_cast<uint32_t>(code.size());
  const ptx::Statement bounds = {
      .mnemonic = "ret", .guard = {}, .operands = {}, .line = source_.body_line};
  statement_ = &bounds;
  DeclareNames();
  std::vector<uint32_t> starts;
  for (const ptx::Statement& statement : body_.statements) {
    starts.push_back(static_cast<uint32_t>(code.size()));
    DecodeStatement(statement);
  }
  starts.push_back(static_cast<uint32_t>(code.size()));
  DecodeStatement(bounds);
  for (const auto& [instruction, statement] : branches_)
    code[instruction].immediate = int64_t{starts[statement]} - instruction;

  // Arrays come last, so that an access past their end is also past the frame's.
  function_.local_bytes = static_cast<uint32_t>(AlignUp(function_.local_bytes, 16));
  AssignRows(std::span(code).subspan(function_.entry),
             std::span(linker_.first_words()).subspan(function_.entry), program().words, registers_,
             function_);
  return std::move(function_);
}

std::string Decoder::Context() const {
  std::string where = ptx::Text("line ", statement_->line, " of the PTX");
  if (statement_->location >= 0) {
    const ptx::Location& location = body_.locations[statement_->location];
    const auto file = linker_.module().files.find(location.file);
    if (file != linker_.module().files.end())
      where = ptx::Text(file->second, ":", location.line, ", ", where);
  }
  return ptx::Text(statement_->mnemonic.substr(0, 200), " at ", where, ": ");
}

FrameBytes Decoder::NewFrameBytes(uint64_t nbytes, uint32_t alignment) {
  const uint64_t offset = AlignUp(function_.local_bytes, std::max(alignment, 4U));
  const uint64_t end = offset + AlignUp(nbytes, 4);
  if (end > kMaxFrameBytes) Refuse("a thread's local memory exceeds ", kMaxFrameBytes, " bytes");
  function_.local_bytes = static_cast<uint32_t>(end);
  return {static_cast<uint32_t>(offset), static_cast<uint32_t>(nbytes)};
}

void Decoder::DeclareParameters(const std::vector<ptx::Variable>& parameters,
                                std::vector<FrameBytes>& places) {
  for (const ptx::Variable& parameter : parameters) {
    Declared& declared = scopes_[0][parameter.name] = {&parameter};
    if (source_.is_kernel) {
      declared.offset = linker_.kernel_parameters()[&parameter - parameters.data()].offset;
      declared.of_kernel = true;
      continue;
    }
    const bool open = parameter.elements == 0 && &places == &function_.parameters &&
                      &parameter == &parameters.back();
    function_.variadic |= open;
    places.push_back(NewFrameBytes(open ? kMaxVariadicBytes : parameter.nbytes(),
                                   std::max(parameter.alignment, 8U)));
    declared.offset = places.back().offset;
  }
}

void Decoder::DeclareNames() {
  scopes_.resize(body_.scopes.size());
  if (source_.is_kernel && !source_.results.empty()) Refuse("a kernel has no results");
  DeclareParameters(source_.parameters, function_.parameters);
  DeclareParameters(source_.results, function_.results);
  // The arguments of one call are dead by the next, so scopes that lie side by side share bytes.
  std::vector<uint32_t> ends;
  uint32_t most = function_.local_bytes;
  for (const ptx::Scope& scope : body_.scopes) {
    if (scope.parent >= 0) function_.local_bytes = ends[scope.parent];
    for (const ptx::Variable& variable : scope.variables) {
      Declared& declared = scopes_[ends.size()][variable.name] = {&variable};
      if (variable.space == ptx::Space::kParameter)
        declared.offset = NewFrameBytes(variable.nbytes(), variable.alignment).offset;
    }
    ends.push_back(function_.local_bytes);
    most = std::max(most, function_.local_bytes);
  }
  function_.local_bytes = most;
  for (size_t i = 0; i < function_.parameters.size(); ++i) {
    const ptx::Variable& parameter = source_.parameters[i];
    if (parameter.space == ptx::Space::kRegister)
      EmitFrameLoad(*this, Out({.name = parameter.name}, WholeOf(parameter)),
                    function_.parameters[i]);
  }
  FinishOutputs();
}

void Decoder::EmitReturn() {
  for (size_t i = 0; i < function_.results.size(); ++i) {
    const ptx::Variable& result = source_.results[i];
    if (result.space == ptx::Space::kRegister)
      EmitFrameStore(*this, function_.results[i], In({.name = result.name}, WholeOf(result)));
  }
  Emit(Return, {}, {}, {.control = Control::kNone});
}

void Decoder::SplitMnemonic() {
  modifiers_.clear();
  std::string_view rest = statement_->mnemonic;
  while (!rest.empty()) {
    const size_t end = std::min(rest.find_first_of(". \t\r\n"), rest.size());
    if (end > 0) modifiers_.push_back(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  opcode_ = modifiers_.front();
  modifiers_.erase(modifiers_.begin());
}

void Decoder::Dispatch() {
  const std::span<const Opcode> candidates = FindOpcode(opcode_);
  if (candidates.empty()) Refuse("the instruction ", opcode_, " is not supported");
  for (const Opcode& candidate : candidates) {
    const std::optional<std::string_view> type = TakeOneOf(candidate.types);
    if (!type && !candidate.types.empty()) continue;
    if (type) type_ = *ptx::FindType(*type);
    return candidate.decode(*this);
  }
  Refuse("this type of ", opcode_, " is not supported");
}

void Decoder::DecodeStatement(const ptx::Statement& statement) {
  std::vector<Instruction>& code = program().code;
  statement_ = &statement;
  statement_start_ = static_cast<uint32_t>(code.size());
  used_operands_ = 0;
  temporaries_.clear();
  SplitMnemonic();

  // Lanes whose guard is false branch round the statement.
  std::optional<size_t> skip;
  if (statement.guard && opcode_ != "bra") {
    const Words guard = In({.name = statement.guard->name}, ptx::kPred);
    skip = code.size();
    Emit(statement.guard->negated ? BranchIf : BranchUnless, {}, guard,
         {.flow = Flow::kUse, .control = Control::kNextOrTarget});
  }
  Dispatch();
  FinishOutputs();
  if (skip) code[*skip].immediate = static_cast<int64_t>(code.size() - *skip);
  if (code.size() > statement_start_) code[statement_start_].statements = 1;

  if (!modifiers_.empty()) Refuse("the modifier .", modifiers_.front(), " is not supported here");
  if (std::popcount(used_operands_) != std::ssize(statement.operands))
    Refuse("this form has too many operands");
}

bool Decoder::Has(std::string_view modifier) const {
  return std::ranges::find(modifiers_, modifier) != modifiers_.end();
}

std::optional<std::string_view> Decoder::TakeOneOf(std::string_view list) {
  const auto found = std::ranges::find_if(
      modifiers_, [&](std::string_view modifier) { return Lists(list, modifier); });
  if (found == modifiers_.end()) return std::nullopt;
  const std::string_view modifier = *found;
  modifiers_.erase(found);
  return modifier;
}

std::string_view Decoder::NeedOneOf(std::string_view list) {
  const std::optional<std::string_view> modifier = TakeOneOf(list);
  if (!modifier) Refuse("this form is not supported: it needs one of the modifiers ", list);
  return *modifier;
}

Words Decoder::Temporary(int count) {
  if (registers_ > kMaxWords) Refuse("the function has more than ", kMaxWords, " registers");
  Words words;
  while (std::ssize(words) < count) words.push_back(WordAt(registers_++, kRegisters));
  temporaries_.insert(temporaries_.end(), words.begin(), words.end());
  return words;
}

Words Decoder::Constant(uint64_t value, int count) {
  Words words;
  for (; std::ssize(words) < count; value >>= 32)
    words.push_back(linker_.Constant(static_cast<uint32_t>(value)));
  return words;
}

Words Decoder::Carry() {
  if (carry_.empty()) carry_ = {WordAt(registers_++, kRegisters)};
  return carry_;
}

Words Decoder::StackDepth() {
  if (stack_depth_.empty()) stack_depth_ = {WordAt(registers_++, kRegisters)};
  return stack_depth_;
}

void Decoder::Emit(Handler handler, const Words& outputs, const Words& inputs,
                   const Traits& traits) {
  linker_.Append(
      {.run = handler,
       .immediate = traits.immediate,
       .mode = traits.mode,
       .outputs = static_cast<uint8_t>(outputs.size()),
       .inputs = static_cast<uint8_t>(inputs.size()),
       .data = static_cast<uint8_t>(traits.data),
       .flow = traits.flow,
       .control = traits.control},
      outputs + inputs,
      {statement_->location < 0 ? -1 : first_location_ + statement_->location, statement_->line});
}

uint32_t Decoder::EmitAccess(Handler handler, Site site, const Words& outputs, const Words& inputs,
                             Traits traits) {
  site.instruction = static_cast<uint32_t>(program().code.size());
  traits.mode = static_cast<uint32_t>(program().sites.size());
  traits.flow = Flow::kOwn;
  program().sites.push_back(site);
  Emit(handler, outputs, inputs, traits);
  return traits.mode;
}

void Decoder::AddSite(uint8_t nbytes) {
  Site site = program().sites.back();
  site.nbytes = nbytes;
  program().sites.push_back(site);
}

void Decoder::EmitCopy(const Words& to, const Words& from) {
  // If the statement has just computed the value into temporaries, it goes straight to its place.
  if (program().code.size() > statement_start_ && program().code.back().outputs == from.size()) {
    const auto outputs = program().words.begin() + linker_.first_words().back();
    const auto is_temporary = [&](Word word) {
      return std::ranges::find(temporaries_, word) != temporaries_.end();
    };
    if (std::equal(from.begin(), from.end(), outputs) && std::ranges::all_of(from, is_temporary)) {
      std::ranges::copy(to, outputs);
      return;
    }
  }
  Emit(CopyHandler(to.size()), to, from,
       {.flow = Flow::kMove, .data = static_cast<int>(from.size())});
}

Words Decoder::TakeGuard() {
  return statement_->guard ? In(*statement_->guard, ptx::kPred) : Words();
}

void Decoder::EmitBranch(std::string_view label, const Words& predicate) {
  for (int scope = statement_->scope; scope >= 0; scope = body_.scopes[scope].parent) {
    const auto found = body_.scopes[scope].labels.find(label);
    if (found == body_.scopes[scope].labels.end()) continue;
    branches_.push_back({static_cast<uint32_t>(program().code.size()), found->second});
    if (predicate.empty()) return Emit(Jump, {}, {}, {.control = Control::kTarget});
    return Emit(BranchIf, {}, predicate, {.flow = Flow::kUse, .control = Control::kNextOrTarget});
  }
  Refuse("there is no label ", label);
}

const std::vector<std::string_view>& Decoder::BranchTargets(std::string_view name) const {
  for (int scope = statement_->scope; scope >= 0; scope = body_.scopes[scope].parent) {
    const auto found = body_.scopes[scope].branch_targets.find(name);
    if (found != body_.scopes[scope].branch_targets.end()) return found->second;
  }
  Refuse("there is no list of targets ", name);
}

}  // namespace stridewise::cuda::interpreter

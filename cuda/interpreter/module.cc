#include "stridewise/cuda/interpreter/module.h"

#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/decode/decoder.h"
#include "stridewise/cuda/interpreter/decode/linker.h"
#include "stridewise/cuda/interpreter/machine/heap.h"
#include "stridewise/cuda/ptx/error.h"
#include "stridewise/cuda/ptx/parser.h"

namespace stridewise::cuda::interpreter {
namespace {

constexpr uint32_t kFunctionSpacing = 16;

// Of a reference, the fields matter only once it is bound.
Texture OpaqueObjectOf(const ptx::Variable& variable) {
  if (variable.opaque == ptx::Opaque::kTexture) return {.kind = Texture::Kind::kTexture};
  if (variable.opaque == ptx::Opaque::kSurface) return {.kind = Texture::Kind::kSurface};
  Sampling sampling = {.edges = {}, .normalized_coordinates = true};
  for (const auto& [field, value] : variable.fields) {
    const auto among = [&](std::string_view list) {
      if (!Lists(list, value)) ptx::Refuse(field, " of ", variable.name, " must be one of ", list);
      return IndexIn(list, value);
    };
    if (field == "filter_mode") {
      sampling.filters = among("nearest linear") == 1;
    } else if (field == "force_unnormalized_coords") {
      sampling.normalized_coordinates = among("0 1") == 0;
    } else if (Lists("addr_mode_0 addr_mode_1 addr_mode_2", field)) {
      sampling.edges[field.back() - '0'] =
          static_cast<Sampling::Edge>(among("wrap mirror clamp_ogl clamp_to_edge clamp_to_border"));
    } else {
      ptx::Refuse("the sampler ", variable.name, " has no field ", field);
    }
  }
  return {.kind = Texture::Kind::kSampler, .sampling = sampling};
}

}  // namespace

struct Module::State {
  explicit State(std::string ptx) : text(std::move(ptx)), syntax(ptx::ParseModule(text)) {}
  ~State() {
    for (const auto& [name, variable] : variables) {
      if (!DetachHostMemory(variable.first)) static_cast<void>(Free(variable.first));
    }
    for (const uint64_t handle : opaque_handles) DestroyTexture(handle);
  }

  // A gap follows it, so that a kernel which runs off its end lands in no other variable.
  const void* AllocateOnHost(const ptx::Variable& variable) {
    size_t room = variable.nbytes() + variable.alignment + kPageBytes;
    void* first = managed.emplace_back(new std::byte[room]).get();
    std::align(variable.alignment, variable.nbytes(), first, room);
    return AttachHostMemory(first, variable.nbytes()) ? first : nullptr;
  }

  // `name` is its key in `addresses`.
  void AddVariable(std::string_view name, const ptx::Variable& variable) {
    if (addresses.contains(name)) ptx::Refuse(variable.name, " is defined twice");
    if (variable.opaque != ptx::Opaque::kNone) {
      addresses[name] = opaque_handles.emplace_back(CreateTexture(OpaqueObjectOf(variable)));
      return;
    }
    const void* const first = variable.managed && variable.nbytes() > 0
                                  ? AllocateOnHost(variable)
                                  : Allocate(variable.nbytes(), kAnyDevice);
    if (first == nullptr) throw std::bad_alloc();
    variables[name] = {first, variable.nbytes()};
    addresses[name] = reinterpret_cast<uint64_t>(first);
    const std::lock_guard lock(Heap::Get().mutex());
    if (Buffer* const buffer = Heap::Get().Find(addresses[name])) {
      buffer->what = "the variable " + Demangled(variable.name);
      buffer->read_only = variable.space == ptx::Space::kConstant;
    }
  }

  void Initialize(std::string_view name, const ptx::Variable& variable) const {
    if (variable.opaque != ptx::Opaque::kNone) return;
    std::string bytes = variable.initial;
    for (const ptx::Relocation& relocation : variable.relocations) {
      const auto target = addresses.find(relocation.symbol);
      if (target == addresses.end())
        ptx::Refuse(relocation.symbol, " is not defined in this module");
      const uint64_t address = (target->second + relocation.addend) >> 8 * relocation.first_byte;
      std::memcpy(&bytes[relocation.offset], &address, relocation.nbytes);
    }
    void* const first = const_cast<void*>(variables.at(name).first);
    if (Fill(first, 0, variable.nbytes()) || Copy(first, bytes.data(), bytes.size())) {
      ptx::Refuse(variable.name, " is defined twice");
    }
  }

  const std::string text;
  const ptx::Module syntax;
  SymbolAddresses addresses;
  std::map<std::string_view, Allocation> variables;
  std::vector<std::unique_ptr<std::byte[]>> managed;
  std::vector<uint64_t> opaque_handles;
  std::vector<std::string_view> functions;  // In the order of their addresses.

  std::mutex mutex;  // Guards the kernels.
  std::map<std::string_view, Kernel> kernels;
};

std::vector<std::byte> Kernel::Pack(const void* const* arguments) const {
  std::vector<std::byte> bytes(parameter_bytes);
  for (const Parameter& parameter : parameters)
    std::memcpy(bytes.data() + parameter.offset, *arguments++, parameter.nbytes);
  return bytes;
}

Module::Module(std::string ptx) : state_(std::make_unique<State>(std::move(ptx))) {
  std::vector<std::pair<std::string_view, ptx::Variable>> inner;
  for (const auto& [name, function] : state_->syntax.functions) {
    state_->functions.push_back(function.name);
    state_->addresses.try_emplace(
        function.name,
        Join(kFunctionWindow, kFunctionSpacing * static_cast<uint32_t>(state_->functions.size())));
    state_->addresses[name] = state_->addresses[function.name];
    if (name != function.name) continue;  // It is an alias.
    for (ptx::Variable& variable : ptx::StaticVariablesOf(function))
      inner.emplace_back(KeyWithin(function, variable), std::move(variable));
  }
  for (const auto& [key, variable] : inner) state_->AddVariable(key, variable);
  std::vector<const ptx::Variable*> defined;
  for (const ptx::Variable& variable : state_->syntax.variables) {
    if (variable.external || !variable.is_static()) continue;
    state_->AddVariable(variable.name, variable);
    defined.push_back(&variable);
  }
  for (const auto& [key, variable] : inner) state_->Initialize(key, variable);
  for (const ptx::Variable* variable : defined) state_->Initialize(variable->name, *variable);
}

Module::~Module() = default;

const Kernel& Module::FindKernel(std::string_view name) {
  const std::lock_guard lock(state_->mutex);
  if (const auto known = state_->kernels.find(name); known != state_->kernels.end())
    return known->second;
  const auto function = state_->syntax.functions.find(name);
  if (!HasKernel(name)) ptx::Refuse("the PTX has no kernel ", name);
  try {
    Kernel kernel = Linker(state_->syntax, state_->addresses).Link(function->second);
    kernel.module = this;
    return state_->kernels[function->first] = std::move(kernel);
  } catch (const ptx::Error& error) {
    ptx::Refuse("kernel ", Demangled(name), ": ", error.what());
  }
}

const Kernel* Module::KernelAt(uint64_t address) {
  const uint64_t index = (address - Join(kFunctionWindow, 0)) / kFunctionSpacing - 1;
  if (address % kFunctionSpacing != 0 || index >= state_->functions.size()) return nullptr;
  const std::string_view name = state_->functions[index];
  return HasKernel(name) ? &FindKernel(name) : nullptr;
}

bool Module::HasKernel(std::string_view name) const {
  const auto function = state_->syntax.functions.find(name);
  return function != state_->syntax.functions.end() && function->second.is_kernel;
}

void Module::AddLines(LinesReached& lines) {
  for (const auto& [name, function] : state_->syntax.functions) {
    if (!function.is_kernel || function.body.empty()) continue;
    const Program* program = nullptr;
    try {
      program = FindKernel(name).program.get();
    } catch (const ptx::Error&) {
      continue;  // It is refused, with the reason, if it is launched.
    }
    bool reached = false;
    for (const Instruction& instruction : program->code) {
      reached |= program->entered[program->IndexOf(instruction)];
      for (const SourceLine& line : program->LinesOf(instruction))
        lines[line.file][line.line] |= reached;
      reached &= instruction.control == Control::kNext;
    }
  }
}

std::optional<Allocation> Module::FindVariable(std::string_view name) const {
  const auto found = state_->variables.find(name);
  return found == state_->variables.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace stridewise::cuda::interpreter

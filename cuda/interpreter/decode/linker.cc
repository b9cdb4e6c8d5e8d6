#include "stridewise/cuda/interpreter/decode/linker.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "stridewise/cuda/interpreter/decode/decoder.h"
#include "stridewise/cuda/launch_shape.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Refuse;

// The limit of CUDA 12.1 and later.
constexpr uint64_t kMaxParameterBytes = 32764;

Dim3 Dim3Of(const std::vector<int64_t>& numbers) {
  Dim3 sizes = {1, 1, 1};
  std::copy_n(numbers.begin(), std::min(numbers.size(), sizes.size()), sizes.begin());
  return sizes;
}

void ReadDirectives(const ptx::Function& function, Kernel& kernel) {
  for (const auto& [directive, numbers] : function.directives) {
    const Dim3 sizes = Dim3Of(numbers);
    if (directive == ".maxntid") {
      kernel.max_threads = sizes[0] * sizes[1] * sizes[2];
    } else if (directive == ".reqntid") {
      kernel.required_block = sizes;
    } else if (!Lists(".minnctapersm .maxnctapersm .maxnreg .maxclusterrank", directive)) {
      Refuse("the directive ", directive, " is not supported");  // Those only advise ptxas.
    }
  }
}

}  // namespace

std::string Demangled(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  if (plain == nullptr) return name;
  name = plain.get();
  if (name.ends_with(')')) {
    for (int depth = 0;
         depth += (name.back() == ')') - (name.back() == '('), name.pop_back(), depth > 0;)
      continue;
  }
  return name.starts_with("void ") ? name.substr(5) : name;
}

Linker::Linker(const ptx::Module& module, const SymbolAddresses& addresses)
    : module_(module), addresses_(addresses) {
  Constant(0);  // This is kZero.
  program_->shared = {{"CUDA's reserved shared memory"}, {"the dynamic shared memory"}};
}

Kernel Linker::Link(const ptx::Function& kernel) && {
  kernel_.name = Demangled(kernel.name);
  kernel_.architecture = module_.architecture;
  ReadDirectives(kernel, kernel_);
  uint64_t end = 0;
  for (const ptx::Variable& parameter : kernel.parameters) {
    const uint64_t offset = AlignUp(end, parameter.alignment);
    end = offset + parameter.nbytes();
    if (end > kMaxParameterBytes) Refuse("the parameters exceed ", kMaxParameterBytes, " bytes");
    kernel_.parameters.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(parameter.nbytes()),
         parameter.nbytes() == 8 && parameter.type.bits == 64 && parameter.type != ptx::kF64});
  }
  kernel_.parameter_bytes = static_cast<uint32_t>(end);

  Reach(kernel);
  for (size_t i = 0; i < reached_.size(); ++i) {
    Function function = Decoder(*this, *reached_[i]).Decode();
    program_->functions.push_back(std::move(function));
  }
  Program& program = *program_;
  for (size_t i = 0; i < program.code.size(); ++i)
    program.code[i].words = program.words.data() + first_words_[i];
  for (const auto& [index, path] : module_.files) {
    constexpr std::string_view kHere = "/proc/self/cwd/";  // As under Bazel.
    program.files[index] = path.substr(path.starts_with(kHere) ? kHere.size() : 0);
  }
  program.name_hash = std::hash<std::string_view>()(kernel.name) + module_.architecture;
  program.entered = std::make_unique<std::atomic<bool>[]>(program.code.size() + 1);
  program.blocks_interact |= std::ranges::any_of(program.sites, [](const Site& site) {
    return site.strong() && site.space != ptx::Space::kShared;
  });
  kernel_.local_bytes = program.functions[0].local_bytes;
  kernel_.program = program_;
  return std::move(kernel_);
}

Word Linker::Constant(uint32_t value) {
  const auto [known, fresh] =
      constants_.try_emplace(value, WordAt(program_->constants.size(), kConstants));
  if (fresh) program_->constants.push_back(Broadcast(value));
  return known->second;
}

void Linker::Append(const Instruction& instruction, const std::vector<Word>& words, Place place) {
  program_->code.push_back(instruction);
  program_->places.push_back(place);
  first_words_.push_back(static_cast<uint32_t>(program_->words.size()));
  program_->words.insert(program_->words.end(), words.begin(), words.end());
}

uint32_t Linker::Reach(const ptx::Function& function) {
  if (function.body.empty()) {
    Refuse("the function ", Demangled(function.name),
           " is defined in no PTX of this program; a file has PTX if nvcc is given -arch=sm_80, or "
           "code=compute_80");
  }
  const auto [known, fresh] =
      program_->function_at.try_emplace(addresses_.at(function.name), reached_.size());
  if (fresh) reached_.push_back(&function);
  return known->second;
}

// Another kernel may have stored the address, so it is not enough to look at this one.
void Linker::ReachTargets() {
  for (const auto& [name, function] : module_.functions) {
    if (!function.is_kernel && !function.body.empty()) Reach(function);
  }
}

std::optional<Linker::Symbol> Linker::FindSymbol(std::string_view name) {
  const auto variable = std::ranges::find(module_.variables, name, &ptx::Variable::name);
  if (variable != module_.variables.end() && variable->space == ptx::Space::kShared) {
    return Symbol{ptx::Space::kShared, SharedAddress(*variable, "")};
  }
  if (const auto known = addresses_.find(name); known != addresses_.end())
    return Symbol{ptx::Space::kGlobal, known->second};
  return std::nullopt;
}

uint32_t Linker::SharedAddress(const ptx::Variable& variable, std::string_view function) {
  if (variable.external) return SharedAddressOf(kDynamicSlot);
  const auto slot = static_cast<uint32_t>(program_->shared.size());
  if (function.empty()) {
    const auto [known, fresh] = shared_addresses_.try_emplace(&variable, SharedAddressOf(slot));
    if (!fresh) return known->second;
  }
  const uint64_t total =
      AlignUp(kernel_.static_shared_bytes, variable.alignment) + variable.nbytes();
  if (total > kMaxSharedBytes) Refuse("static shared memory exceeds ", kMaxSharedBytes, " bytes");
  if (slot >> (32 - kSharedSlotShift) != 0)
    Refuse("the kernel has more than ", slot - 2, " shared variables");
  kernel_.static_shared_bytes = static_cast<uint32_t>(total);
  const std::string name = Demangled(variable.name);
  program_->shared.push_back({"the shared variable " + name.substr(name.rfind(':') + 1),
                              static_cast<uint32_t>(variable.nbytes())});
  return SharedAddressOf(slot);
}

uint32_t Linker::ReservedSharedAddress() {
  program_->shared[kReservedSlot].nbytes = kReservedSharedBytes;
  return SharedAddressOf(kReservedSlot);
}

}  // namespace stridewise::cuda::interpreter

// Builds the Program of a kernel: it and every function that it may call, with the addresses of the
// variables that they name. Whatever cannot be run is refused by a ptx::Error.

#ifndef STRIDEWISE_CUDA_INTERPRETER_DECODE_LINKER_H_
#define STRIDEWISE_CUDA_INTERPRETER_DECODE_LINKER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stridewise/cuda/interpreter/machine/program.h"
#include "stridewise/cuda/interpreter/module.h"
#include "stridewise/cuda/ptx/syntax.h"

namespace stridewise::cuda::interpreter {

// The generic address of each function of a module, and of each variable in its global or constant
// memory.
using SymbolAddresses = std::map<std::string_view, uint64_t>;

// The key there of such a variable that a function declares. It is the text from the function's
// name to the variable's, which no other has.
inline std::string_view KeyWithin(const ptx::Function& function, const ptx::Variable& variable) {
  return {function.name.data(), variable.name.data() + variable.name.size()};
}

// A C++ name without its parameters, or `symbol` if it is not one.
std::string Demangled(std::string_view symbol);

class Linker {
 public:
  Linker(const ptx::Module& module, const SymbolAddresses& addresses);

  Kernel Link(const ptx::Function& kernel) &&;

  // For the decoder.

  const ptx::Module& module() const { return module_; }
  Program& program() { return *program_; }

  Word Constant(uint32_t value);

  // Adds an instruction. Its `words` are set at the end.
  void Append(const Instruction& instruction, const std::vector<Word>& words, Place place);
  std::vector<uint32_t>& first_words() { return first_words_; }

  // The index of a function in the program, which is decoded later if it is new.
  uint32_t Reach(const ptx::Function& function);
  // For an indirect call: every function of the module.
  void ReachTargets();

  // Of a variable or function of the module. A shared variable's is within shared memory.
  struct Symbol {
    ptx::Space space;
    uint64_t address;
  };
  std::optional<Symbol> FindSymbol(std::string_view name);
  uint32_t SharedAddress(const ptx::Variable& variable, std::string_view function);
  uint32_t ReservedSharedAddress();

  const std::vector<Kernel::Parameter>& kernel_parameters() const { return kernel_.parameters; }

 private:
  const ptx::Module& module_;
  const SymbolAddresses& addresses_;
  Kernel kernel_;
  const std::shared_ptr<Program> program_ = std::make_shared<Program>();
  std::vector<const ptx::Function*> reached_;
  std::vector<uint32_t> first_words_;  // Of each instruction, in Program::words.
  std::unordered_map<uint32_t, Word> constants_;
  std::map<const ptx::Variable*, uint32_t> shared_addresses_;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_DECODE_LINKER_H_

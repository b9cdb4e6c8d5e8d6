// A loaded PTX module: its variables in device memory, and its kernels.
//
//   Module module(ptx);
//   const Kernel& kernel = module.FindKernel("saxpy");
//   const Outcome outcome = Run(kernel, {.grid = {4, 1, 1}, .block = {256, 1, 1},
//                                        .parameters = kernel.Pack(arguments)});

#ifndef STRIDEWISE_CUDA_INTERPRETER_MODULE_H_
#define STRIDEWISE_CUDA_INTERPRETER_MODULE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/interpreter/memory.h"

namespace stridewise::cuda::interpreter {

class Module;
struct Program;

// A __global__ function, decoded with all that it calls.
struct Kernel {
  struct Parameter {
    uint32_t offset;
    uint32_t nbytes;
    bool may_point;  // It is one integer of 64 bits.
  };

  // The values that `arguments` point to, one for each parameter, as the kernel reads them.
  std::vector<std::byte> Pack(const void* const* arguments) const;

  std::string name;  // As in C++, without its parameters.
  int architecture = 0;
  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t max_threads = 1024;         // From __launch_bounds__.
  std::optional<Dim3> required_block;  // From .reqntid.
  std::shared_ptr<const Program> program;
  Module* module = nullptr;
};

// Thread-safe. Whatever is malformed or not supported is refused by a ptx::Error that names it.
class Module {
 public:
  explicit Module(std::string ptx);
  ~Module();

  // By its name in the PTX. A kernel is decoded when it is first asked for.
  const Kernel& FindKernel(std::string_view name);

  // By the address that device code has for it. Null if that is no kernel's.
  const Kernel* KernelAt(uint64_t address);

  bool HasKernel(std::string_view name) const;

  // For each file, whether each line with code has ever run. It decodes every kernel that it can.
  using LinesReached = std::map<std::string, std::map<int, bool>>;
  void AddLines(LinesReached& lines);

  // A __device__ or __constant__ variable, or a __managed__ one, which is in the host's memory.
  std::optional<Allocation> FindVariable(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_MODULE_H_

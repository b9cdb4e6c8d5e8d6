// Runs a kernel on the host, with every check on.

#ifndef STRIDEWISE_CUDA_INTERPRETER_LAUNCH_H_
#define STRIDEWISE_CUDA_INTERPRETER_LAUNCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stridewise/cuda/counts.h"
#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/interpreter/module.h"

namespace stridewise::cuda::interpreter {

// The GPU that the interpreter poses as: an A100 for architecture 80, and an H100 for 90.
struct GpuModel {
  static GpuModel Of(int architecture);

  // How many such blocks a multiprocessor holds at once. Registers are not counted.
  int BlocksPerMultiprocessor(uint32_t threads, size_t shared_bytes) const;

  int multiprocessors;
  size_t max_shared_bytes;  // Of a block that has opted in to more than 48 KiB.
};

// What a barrier makes of threads of its block that have ended.
enum class EarlyExit : uint8_t {
  kForbidden,
  // They may have returned, but not have gone round the barrier to a store that follows it.
  kByReturn,
  kAllowed,
};

class DeviceRuntime;

struct Launch {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  size_t shared_bytes = 0;  // Dynamic.
  // The kernel's cudaFuncAttributeMaxDynamicSharedMemorySize, if that was set.
  std::optional<size_t> opted_shared_bytes = std::nullopt;
  bool cooperative = false;  // The grid may synchronize, so all its blocks must fit at once.
  std::vector<std::byte> parameters = {};

  int device = 0;
  int architecture = 0;  // Of the GPU, if that is newer than the kernel's PTX.
  // The order of blocks, of warps, and of the lanes of an atomic operation: 0 ascends, 1 descends,
  // and any other number seeds a random order. The outcome depends on nothing else.
  uint64_t schedule = 2;
  EarlyExit early_exit = EarlyExit::kByReturn;
  // Whether storing an undefined value leaves global memory unwritten, and is not a finding.
  bool may_copy_unwritten = false;
  // Whether threads of a block repeat each other's work, as Triton has them do for a small tensor.
  // A load from global memory may then race with a store of its own block that comes later in the
  // code, since the replicas discard what they read. And one instruction may store different values
  // to a place in shared memory, since replicas of a sum differ in their rounding.
  bool has_replicas = false;
  // Whether races, undefined values and so most missing waits go unreported.
  bool exempt = false;
  bool counts_accesses = false;  // Instructions are always counted.
  int threads = 0;               // Of the host, or 0 for one on each core.

  size_t heap_bytes = 8 << 20;  // No larger request of a kernel's malloc succeeds.
  // Makes what answers a grid's calls of CUDA's device runtime. Without it they are refused.
  std::unique_ptr<DeviceRuntime> (*device_runtime)() = nullptr;
};

struct Outcome {
  std::optional<Finding> finding;  // The first, at which the kernel stopped.
  std::string printed;             // By printf.
  Counts counts;
};

GpuModel GpuOf(const Kernel& kernel, const Launch& launch);

// Which of a GPU's limits the launch passes, if any. Run checks this too.
std::optional<std::string> BrokenLimit(const Kernel& kernel, const Launch& launch);

// Thread-safe: the kernels of a process run one at a time. It includes those that this one
// launches.
Outcome Run(const Kernel& kernel, const Launch& launch);

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_LAUNCH_H_

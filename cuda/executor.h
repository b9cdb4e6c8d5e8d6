// The host executor: a device that runs CUDA kernels on the CPU, and checks what they do.
//
//   const Context context = cuda::ExecutorContext({.schedule = 7});
//   SW_ASSIGN_OR_RETURN(Tensor x, ToDevice(context, weights));
//   SW_ASSIGN_OR_RETURN(MxTensor packed, QuantizeMx(context, x));  // From the GPU's PTX.
//   SW_RETURN_IF_ERROR(context.Synchronize());                     // Or the first fault.
//
// It interprets the PTX that nvcc made, and behaves as a GPU does where that finds bugs: the host
// may not touch its memory, and work runs late, when something waits for it. A fault is Internal,
// names the kernel, the thread and the source line, and cancels the kernels queued after it.
// docs/host-executor.md lists the faults, and what the executor cannot show.

#ifndef STRIDEWISE_CUDA_EXECUTOR_H_
#define STRIDEWISE_CUDA_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/cuda/counts.h"  // IWYU pragma: export
#include "stridewise/cuda/graph.h"   // IWYU pragma: export
#include "stridewise/cuda/launch.h"  // IWYU pragma: export

namespace stridewise::cuda {

struct ExecutorOptions {
  // The order of blocks, of warps, and of the lanes of an atomic operation: 0 ascends, 1 descends,
  // and any other number seeds a random order.
  uint64_t schedule = 2;
  // Whether a barrier may go on without the threads that have returned. GPUs allow that, but it
  // looks just like a barrier inside a branch.
  bool allow_early_exit = false;
  // Makes Stridewise's kernels index in 64 bits even where 32 would do.
  bool wide_indices = false;
  // Contexts with the same index are streams of one device.
  int device = 0;
  // Allocation fails once this context would hold more.
  int64_t memory_bytes = int64_t{16} << 30;
  // Called with each kernel's name as it is queued, and whenever the host waits for the device.
  std::function<void(absl::string_view)> on_launch = nullptr;
  std::function<void()> on_wait = nullptr;
  // Kernels run the newest of their PTX that a GPU of this architecture could: 80 or 90.
  int architecture = 80;
  // Called with each kernel's name and counts once it has run. It must not use the context.
  std::function<void(absl::string_view, const Counts&)> on_counts = nullptr;
};

Context ExecutorContext(ExecutorOptions options = {});

using HostMemory = absl::Span<const absl::Span<const std::byte>>;

namespace internal {

// Kernels may use `memory`, whose parts may overlap, until `work` returns.
absl::Status WithHostMemory(HostMemory memory, absl::FunctionRef<absl::Status()> work);

absl::Status RunOnHost(const ExecutorOptions& options, HostMemory memory, const LaunchCall& call);

}  // namespace internal

// Runs a kernel now, on the host's `memory`, and returns its fault. Of `options`, only the
// schedule, `allow_early_exit`, the architecture and `on_counts` apply.
template <typename... Params>
absl::Status RunOnHost(const ExecutorOptions& options, HostMemory memory, absl::string_view name,
                       const LaunchShape& shape, void (*kernel)(Params...),
                       const std::type_identity_t<Params>&... arguments) {
  const auto run = [&](const internal::LaunchCall& call) {
    return internal::RunOnHost(options, memory, call);
  };
  return internal::WithCall(run, name, shape, kernel, arguments...);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_EXECUTOR_H_

// The host executor: a device that runs CUDA kernels on the CPU, and checks what they do.
//
//   const Context context = cuda::ExecutorContext({.schedule = 7});
//   SW_ASSIGN_OR_RETURN(Tensor x, ToDevice(context, weights));
//   SW_ASSIGN_OR_RETURN(MxTensor packed, QuantizeMx(context, x));  // From the GPU's source.
//   SW_RETURN_IF_ERROR(context.Synchronize());                     // Or the first fault.
//
// It behaves as a GPU does where that finds bugs: the host may not touch its memory, and work runs
// late, when something waits for it. A fault is Internal, names the kernel, block and thread, and
// cancels the kernels queued after it. These are faults:
//  - an access outside device memory or a shared variable, or not aligned for its type;
//  - a read of shared memory that the block has not written;
//  - a barrier, shuffle or vote that the threads it names do not all reach, and a shuffle from a
//    lane that takes no part;
//  - more shared memory than a block may have.
// Accesses are checked only if clang built the kernel. ThreadSanitizer reports races by itself.
// The executor says nothing of speed, or of a GPU's weak memory order.

#ifndef STRIDEWISE_CUDA_EXECUTOR_H_
#define STRIDEWISE_CUDA_EXECUTOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/cuda/launch.h"  // IWYU pragma: export

namespace stridewise::cuda {

struct ExecutorOptions {
  // The order of blocks, and of threads between their waits: 0 ascends, 1 lets the thread that was
  // ready last go first, and any other number seeds a random order.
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
};

Context ExecutorContext(ExecutorOptions options = {});

using HostMemory = absl::Span<const absl::Span<const std::byte>>;

namespace internal {
absl::Status RunOnHost(const ExecutorOptions& options, HostMemory memory, const LaunchCall& call);
}  // namespace internal

// Runs a kernel now, on the host's `memory`, and returns its fault. Of `options`, only the first
// two count.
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

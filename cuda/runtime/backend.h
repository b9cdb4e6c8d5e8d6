#ifndef STRIDEWISE_CUDA_RUNTIME_BACKEND_H_
#define STRIDEWISE_CUDA_RUNTIME_BACKEND_H_

#include <memory>

#include "stridewise/core/ops/context.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/runtime.h"

namespace stridewise::cuda {

// A context whose backend launches `kernels` on `runtime`, for which they were built.
Context MakeContext(std::shared_ptr<Runtime> runtime, KernelTable kernels, bool wide_indices,
                    bool keeps_operands = true);

// The queue of such a context. InvalidArgument for any other.
absl::StatusOr<std::shared_ptr<Queue>> QueueOf(const Context& context);

// For tests: a context on the same stream, whose kernels compute every offset in 64 bits. One that
// is not from MakeContext is returned as it is.
Context WithWideIndices(const Context& context);

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_BACKEND_H_

// What the bindings call of //cuda. A build without the CUDA toolkit has a stand-in that refuses.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_GPU_CALLS_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_GPU_CALLS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::python::gpu {

// As in cuda/gpu.h, with a cudaStream_t as a number.
absl::StatusOr<Context> Open(int device, uintptr_t stream, bool keeps_operands);
absl::Status MakeStreamWait(const Context& context, uintptr_t stream);
absl::Status TakeReport(const Context& context);

}  // namespace stridewise::python::gpu

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_GPU_CALLS_H_

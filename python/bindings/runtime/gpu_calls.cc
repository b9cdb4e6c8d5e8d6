#include "stridewise/python/bindings/runtime/gpu_calls.h"

#include <cstdint>

#include "stridewise/core/base/status.h"

#ifdef STRIDEWISE_WITH_CUDA
#include "stridewise/cuda/gpu.h"
#endif

namespace stridewise::python::gpu {

#ifdef STRIDEWISE_WITH_CUDA

// NOLINTBEGIN(performance-no-int-to-ptr): Python has a stream as a number.
absl::StatusOr<Context> Open(int device, uintptr_t stream, bool keeps_operands) {
  return cuda::GpuContext({.device = device,
                           .stream = reinterpret_cast<CUstream_st*>(stream),
                           .keeps_operands = keeps_operands});
}

absl::Status MakeStreamWait(const Context& context, uintptr_t stream) {
  return cuda::MakeStreamWait(context, reinterpret_cast<CUstream_st*>(stream));
}
// NOLINTEND(performance-no-int-to-ptr)

absl::Status TakeReport(const Context& context) { return cuda::TakeReport(context); }

#else

namespace {
absl::Status LeftOut() { return FailedPrecondition("this package was built without CUDA"); }
}  // namespace

absl::StatusOr<Context> Open(int, uintptr_t, bool) { return LeftOut(); }
absl::Status MakeStreamWait(const Context&, uintptr_t) { return LeftOut(); }
absl::Status TakeReport(const Context&) { return LeftOut(); }

#endif

}  // namespace stridewise::python::gpu

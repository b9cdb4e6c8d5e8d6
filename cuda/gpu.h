// Stridewise's operations on an NVIDIA GPU.
//
//   SW_ASSIGN_OR_RETURN(const Context gpu, cuda::GpuContext({.stream = my_stream}));
//   SW_ASSIGN_OR_RETURN(Tensor x, ToDevice(gpu, weights));
//   SW_ASSIGN_OR_RETURN(MxTensor packed, QuantizeMx(gpu, x));  // Queued. Nothing waits.
//   SW_ASSIGN_OR_RETURN(Tensor scales, ToHost(gpu, packed.scales));
//
// Operations add their kernels to the stream and return, and their operands stay pinned until the
// kernels have ended. Memory is allocated and freed in the stream's order. Between two streams, the
// order is the caller's to make.

#ifndef STRIDEWISE_CUDA_GPU_H_
#define STRIDEWISE_CUDA_GPU_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/cuda/graph.h"   // IWYU pragma: export
#include "stridewise/cuda/launch.h"  // IWYU pragma: export

struct CUstream_st;  // cudaStream_t points at one.

namespace stridewise::cuda {

struct GpuOptions {
  int device = 0;
  // A stream of that device, which must outlive the context and every tensor that it allocates.
  // Null is CUDA's default stream. Without one, the context makes its own. cudaStreamPerThread is
  // refused: it names another stream on each thread, and any thread may free a tensor.
  std::optional<CUstream_st*> stream = std::nullopt;
  // How much freed memory is kept for reuse when the stream is synchronized, however much is in
  // use. The driver rounds it up to its own chunks, and keeps a chunk of which any part is in use.
  uint64_t cached_bytes = uint64_t{1} << 30;
  // If false, an operand is not pinned while its work is queued, so a dropped tensor's memory can
  // be reused at once. That is PyTorch's rule. It is safe only for memory that is freed in the
  // order of this very stream, and is not read by the host.
  bool keeps_operands = true;
};

// Unavailable, with the reason, if there is no driver, no GPU, or no code for its architecture.
// InvalidArgument for a device that does not exist. No call replaces the CUDA context that is
// current on its thread, or makes one on another GPU.
absl::StatusOr<Context> GpuContext(const GpuOptions& options = {});

// Makes later work on `stream` wait for the work so far on that of `gpu`. The host does not wait.
absl::Status MakeStreamWait(const Context& gpu, CUstream_st* stream);

// The error that Synchronize would return for bad ends, if a kernel has met any by now. Nothing
// waits.
absl::Status TakeReport(const Context& gpu);

// "NVIDIA H100 80GB HBM3, sm_90, CUDA driver 13.0"
absl::StatusOr<std::string> DescribeGpu(int device = 0);

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_GPU_H_

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/cuda/gpu.h"
#include "stridewise/tools/gpu_check/steps.h"

namespace stridewise::gpu_check {
namespace {

constexpr int64_t kMiB = 1 << 20;

// What the pool that holds `tensor` has reserved beyond it.
absl::StatusOr<int64_t> CachedMiB(const Context& gpu, const Tensor& tensor) {
  SW_RETURN_IF_ERROR(gpu.Synchronize());
  SW_ASSIGN_OR_RETURN(const ReadPin pin, tensor.PinRead(gpu.stream()));
  void* get_attribute = nullptr;
  cudaMemPool_t pool = nullptr;
  int64_t reserved = 0;
  if (cudaGetDriverEntryPointByVersion("cuPointerGetAttribute", &get_attribute, 12000,
                                       cudaEnableDefault, nullptr) != cudaSuccess ||
      reinterpret_cast<decltype(&cuPointerGetAttribute)>(get_attribute)(
          static_cast<void*>(&pool), CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
          reinterpret_cast<CUdeviceptr>(pin.data())) != CUDA_SUCCESS ||
      cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved) != cudaSuccess) {
    return FailedPrecondition("the driver does not say what the pool has reserved");
  }
  return (reserved - tensor.numel()) / kMiB;
}

}  // namespace

absl::StatusOr<std::string> DescribeGpu(int index) { return cuda::DescribeGpu(index); }

absl::StatusOr<Context> OpenGpu(int index) {
  // Enough that no timed call goes to the driver for memory.
  return cuda::GpuContext({.device = index, .cached_bytes = uint64_t{16} << 30});
}

absl::StatusOr<Json> CheckMemoryPool(int index) {
  constexpr int64_t kCachedMiB = 256;
  constexpr int64_t kRoundingMiB = 64;  // The driver reserves whole chunks.
  SW_ASSIGN_OR_RETURN(const Context gpu,
                      cuda::GpuContext({.device = index, .cached_bytes = kCachedMiB * kMiB}));
  SW_ASSIGN_OR_RETURN(const Tensor live, Zeros(gpu, {1024 * kMiB}, DType::kUInt8));
  SW_RETURN_IF_ERROR(Zeros(gpu, {1024 * kMiB}, DType::kUInt8).status());
  SW_ASSIGN_OR_RETURN(const int64_t cached, CachedMiB(gpu, live));
  if (std::abs(cached - kCachedMiB) > kRoundingMiB) {
    return FailedPrecondition("beside 1 GiB in use, the pool keeps ", cached, " MiB and not ",
                              kCachedMiB);
  }
  return Json{{"cached_mib", cached}};
}

}  // namespace stridewise::gpu_check

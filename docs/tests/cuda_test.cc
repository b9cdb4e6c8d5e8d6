// The block of docs/cuda.md, with the host executor in the GPU's place.

#include <type_traits>

#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/gpu.h"

namespace stridewise::testing {
namespace {

// Hides the library's namespace of that name.
namespace cuda {

absl::StatusOr<Context> GpuContext(const ::stridewise::cuda::GpuOptions& /*options*/) {
  return ::stridewise::cuda::ExecutorContext();
}
static_assert(std::is_same_v<decltype(GpuContext), decltype(::stridewise::cuda::GpuContext)>);

}  // namespace cuda

TEST(Manual, Cuda) {
  CUstream_st* const my_stream = nullptr;
  const Tensor weights = Counting({32, 64});
  const MxPair on_cpu =
      Ok(QuantizeMxBothWays(TestContext(), weights, {}, MxScaleLayout::kSwizzled));
  const auto block = [&]() -> absl::Status {
#include "stridewise/docs/cuda_1.inc"
    EXPECT_EQ(Values(scales), Values(on_cpu.rowwise.scales));
    return absl::OkStatus();
  };
  SW_EXPECT_OK(block());
}

}  // namespace
}  // namespace stridewise::testing

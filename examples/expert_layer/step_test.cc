// What a training step asks of CUDA's runtime, which here is the host executor's.

#include <cuda_runtime_api.h>

#include <cstddef>

#include "gtest/gtest.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/gpu.h"
#include "stridewise/examples/expert_layer/layer.h"

namespace {

int waits = 0;
int page_locked_allocations = 0;

}  // namespace

// The linker puts these between Stridewise and the runtime. They are its only calls that wait or
// lock pages.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)
extern "C" {
cudaError_t __real_cudaStreamSynchronize(cudaStream_t stream);
cudaError_t __wrap_cudaStreamSynchronize(cudaStream_t stream) {
  ++waits;
  return __real_cudaStreamSynchronize(stream);
}
cudaError_t __real_cudaHostAlloc(void** memory, size_t nbytes, unsigned flags);
cudaError_t __wrap_cudaHostAlloc(void** memory, size_t nbytes, unsigned flags) {
  ++page_locked_allocations;
  return __real_cudaHostAlloc(memory, nbytes, flags);
}
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl*, readability-identifier-naming)

namespace expert_layer {
namespace {

using ::stridewise::testing::Ok;
using ::stridewise::testing::Values;

TEST(Step, NeitherWaitsNorLocksPagesOnceWarm) {
  const stridewise::Context gpu = Ok(stridewise::cuda::GpuContext());
  const Problem problem = Ok(MakeProblem(gpu));
  SW_ASSERT_OK(Step(gpu, problem));
  SW_ASSERT_OK(gpu.Synchronize());
  EXPECT_GT(waits, 0);
  EXPECT_GT(page_locked_allocations, 0);

  waits = page_locked_allocations = 0;
  for (int i = 0; i < 3; ++i) SW_ASSERT_OK(Step(gpu, problem));
  EXPECT_EQ(waits, 0);
  EXPECT_EQ(page_locked_allocations, 0);
  SW_EXPECT_OK(gpu.Synchronize());
}

TEST(Step, GivesTheSameWeightsFromAGraph) {
  const stridewise::Context gpu = Ok(stridewise::cuda::GpuContext());
  const Problem eager = Ok(MakeProblem(gpu));
  const Problem captured = Ok(MakeProblem(gpu));
  const auto graph =
      Ok(stridewise::cuda::Graph::Capture(gpu, [&] { return Step(gpu, captured).status(); }));
  const auto weights = [&](const Problem& of) {
    return Values(Ok(ToHost(gpu, of.weights.tensor())));
  };
  for (int i = 0; i < 2; ++i) {
    SW_ASSERT_OK(Step(gpu, eager));
    EXPECT_NE(weights(captured), weights(eager));
    SW_ASSERT_OK(graph.Launch());
    EXPECT_EQ(weights(captured), weights(eager));
  }
}

}  // namespace
}  // namespace expert_layer

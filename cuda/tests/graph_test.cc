// Graphs on the executor's own context, and through gpu.cc on the executor's CUDA runtime, which
// holds a capture to CUDA's rules.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/gpu.h"

namespace stridewise::cuda {
namespace {

using namespace stridewise::testing;
using enum DType;
using ::testing::Each;
using ::testing::ElementsAre;

Tensor Ones(const Context& context, IntSpan sizes) {
  const Tensor ones = Ok(Empty(context, sizes, kBFloat16));
  SW_EXPECT_OK(Fill(context, ones, 1.0));
  return ones;
}

// Adds 32 to `total`, (3, 1), through temporaries, an uploaded table, and ends on the device.
absl::Status Step(const Context& context, const Tensor& total, const Tensor& ends) {
  const Tensor weights = Ones(context, {2, 32, 1});
  SW_ASSIGN_OR_RETURN(const Tensor x,
                      Cat(context, {Ones(context, {1, 32}), Ones(context, {2, 32})}));
  SW_ASSIGN_OR_RETURN(const RaggedMx tokens, QuantizeMxRagged(context, x, ends));
  SW_ASSIGN_OR_RETURN(const Tensor y, GroupedMm(context, tokens, weights, ends, kFloat32));
  return AddInto(context, total, total, y);
}

class Graphs : public ::testing::TestWithParam<bool> {
 protected:
  void TearDown() override { SW_EXPECT_OK(device_.Synchronize()); }

  std::vector<double> Down(const Tensor& tensor) const {
    return Values(Ok(ToHost(device_, tensor)));
  }
  Tensor Ends(int32_t first, int32_t last) const {
    return Ok(FromValues<int32_t>(device_, {2}, {first, last}));
  }

  const Context device_ = GetParam() ? Ok(GpuContext()) : ExecutorContext();
  const Tensor total_ = Ok(Zeros(device_, {3, 1}, kFloat32));
};

INSTANTIATE_TEST_SUITE_P(ThroughCudasRuntime, Graphs, ::testing::Bool());

TEST_P(Graphs, RunAtEachLaunchOnTheEndsOfThatMoment) {
  const Tensor ends = Ends(1, 3);
  const Graph graph = Ok(Graph::Capture(device_, [&] { return Step(device_, total_, ends); }));
  EXPECT_THAT(Down(total_), Each(0));
  SW_ASSERT_OK(graph.Launch());
  SW_ASSERT_OK(Copy(device_, ends, Ends(0, 2)));
  SW_ASSERT_OK(graph.Launch());
  EXPECT_THAT(Down(total_), ElementsAre(64, 64, 32));
  SW_ASSERT_OK(Copy(device_, ends, Ends(2, 1)));
  SW_ASSERT_OK(graph.Launch());
  EXPECT_THAT(device_.Synchronize(), Fails(kInvalidArgument, "member 1 ends at 1"));
}

TEST_P(Graphs, KeepWhatTheyUse) {
  std::optional<Tensor> input = Ones(device_, {3000});
  std::optional<Tensor> made;
  std::optional<Graph> graph = Ok(Graph::Capture(device_, [&] {
    const Tensor uploaded = Ok(FromValues<float>(device_, {3000}, std::vector<float>(3000, 2)));
    made = Ok(Add(device_, Ok(Cast(device_, *input, kFloat32)), uploaded));
    return absl::OkStatus();
  }));
  SW_ASSERT_OK(device_.Synchronize());
  EXPECT_THAT(input->storage().Release(), Fails(kFailedPrecondition, "in use"));
  input.reset();
  SW_ASSERT_OK(graph->Launch());
  graph.reset();
  EXPECT_THAT(Down(*made), Each(3));
  SW_EXPECT_OK(made->storage().Release());
}

TEST_P(Graphs, RefuseToWaitAndLeaveTheStreamUsable) {
  const auto capture = [&](absl::FunctionRef<absl::Status()> work) {
    return Graph::Capture(device_, work);
  };
  const auto waits = Fails(kFailedPrecondition, "cannot wait for a stream that is being captured");
  EXPECT_THAT(capture([&] { return device_.Synchronize(); }), waits);
  EXPECT_THAT(capture([&] { return ToHost(device_, total_).status(); }), waits);
  EXPECT_THAT(capture([&] { return capture([] { return absl::OkStatus(); }).status(); }),
              Fails(kFailedPrecondition, "captured already"));
  EXPECT_THAT(capture([&] { return ToDevice(device_, Counting({300'000})).status(); }),
              Fails(kFailedPrecondition, "upload them before it"));
  EXPECT_THAT(Graph::Capture(TestContext(), [] { return absl::OkStatus(); }),
              Fails(kInvalidArgument, "not from GpuContext"));
  SW_ASSERT_OK(Step(device_, total_, Ends(1, 3)));
  EXPECT_THAT(Down(total_), Each(32));
}

// As PyTorch does: the strictest mode, on a stream that Stridewise has not seen before.
TEST(OwnersCapture, FreesTemporariesInsideTheGraphAndOthersAfterIt) {
  const Context first = Ok(GpuContext());
  const Tensor total = Ok(Zeros(first, {3, 1}, kFloat32));
  const Tensor ends = Ok(FromValues<int32_t>(first, {2}, {1, 3}));
  SW_ASSERT_OK(first.Synchronize());
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  {
    const Context gpu = Ok(GpuContext({.stream = stream}));
    std::optional<Tensor> unused = Ok(Empty(gpu, {5}, kFloat32));
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    unused.reset();
    SW_EXPECT_OK(Step(gpu, total, ends));
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&exec, graph, 0), cudaSuccess);
    for (int i = 0; i < 2; ++i) ASSERT_EQ(cudaGraphLaunch(exec, stream), cudaSuccess);
    EXPECT_THAT(Values(Ok(ToHost(gpu, total))), Each(64));
  }
  EXPECT_EQ(cudaGraphExecDestroy(exec), cudaSuccess);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

}  // namespace
}  // namespace stridewise::cuda

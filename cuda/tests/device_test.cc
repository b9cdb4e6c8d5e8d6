// What every device shares above its Runtime, on the host executor.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/tests/device_fixture.h"

namespace stridewise::cuda {
namespace {

using namespace stridewise::testing;
using enum DType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(OnDevice, TransfersKeepValuesAndDimensionOrder) {
  const Tensor x = Ok(Ok(Ok(Counting({4, 6}).Transpose(0, 1)).Slice(0, 0, 6, 2)).Flip({1}));
  const Tensor there = Up(x);
  EXPECT_EQ(there.device(), device_.device());
  EXPECT_THAT(there.strides(), ElementsAre(1, 3));
  EXPECT_EQ(Values(Down(there)), Values(x));
  EXPECT_EQ(Values(Down(Ok(there.Select(0, 1)))), Values(Ok(x.Select(0, 1))));
  EXPECT_EQ(there.storage().pin_count(), 0);
  EXPECT_EQ(Up(there).storage(), there.storage());
  EXPECT_EQ(Down(x).storage(), x.storage());
  EXPECT_THAT(Down(Up(Counting({0, 3}))).sizes(), ElementsAre(0, 3));
}

TEST_F(OnDevice, TheSourceOfAnUploadIsFreeAtOnce) {
  for (const int64_t count : {4, 17 << 20}) {  // Staged, and too large for that.
    const Tensor x = Ok(Zeros(TestContext(), {count}, kUInt8));
    SW_ASSERT_OK(Set<uint8_t>(x, {-1}, 7));
    const Tensor there = Up(x);
    SW_ASSERT_OK(Set<uint8_t>(x, {-1}, 9));
    EXPECT_THAT(Values(Down(Ok(there.Select(0, -1)))), ElementsAre(7));
  }
}

TEST_F(OnDevice, RefusesTheHostAndMixedDevices) {
  const Tensor here = Counting({32});
  const Tensor there = Up(here);
  const auto closed = Fails(kInvalidArgument, "in executor:0 memory, not host memory");
  EXPECT_THAT(there.PinRead(), closed);
  EXPECT_THAT(there.storage().PinWrite(), closed);
  EXPECT_THAT(Get<float>(there, {0}), closed);
  EXPECT_THAT(Clone(TestContext(), there), closed);
  EXPECT_THAT(ToHost(TestContext(), there), closed);
  EXPECT_THAT(ToDevice(TestContext(), there), closed);
  EXPECT_THAT(ToString(there), HasSubstr("<on executor:0>"));

  const auto foreign = Fails(kInvalidArgument, "in host memory, not executor:0 memory");
  EXPECT_THAT(Copy(device_, there, here), foreign);
  EXPECT_THAT(Add(device_, there, here), foreign);
  EXPECT_THAT(FlattenDenseTensors(device_, {there, here}), foreign);
  const Context other = ExecutorContext({.device = 1});
  EXPECT_THAT(Clone(other, there), Fails(kInvalidArgument, "executor:0 memory, not executor:1"));
  EXPECT_THAT(ToDevice(other, there), closed);

  // A refusal changes nothing, even where an earlier output is in the right place.
  const MxTensor out{Ok(Empty(device_, {32}, kFloat8E4M3)),
                     Ok(Empty(TestContext(), {1}, kFloat8E8M0))};
  EXPECT_THAT(QuantizeMxInto(device_, out, there), foreign);
  EXPECT_EQ(out.data.storage().version(), 0);
  EXPECT_THAT(Launches(), IsEmpty());
}

TEST_F(OnDevice, SaysWhichKernelsItLacks) {
  const Tensor x = Up(Counting({2, 2}));
  EXPECT_THAT(QuantizeEmbeddings(device_, {x}, {EmbeddingFormat::kFp16}),
              Fails(kUnimplemented, "CUDA has no kernel for"));
}

TEST_F(OnDevice, HoldsPinsUntilTheWorkEnds) {
  const Tensor x = Up(Counting({8}));
  SW_ASSERT_OK(device_.Synchronize());
  const Tensor y = Ok(Clone(device_, x));
  EXPECT_EQ(x.storage().pin_count(), 1);
  EXPECT_THAT(x.storage().Release(), Fails(kFailedPrecondition, "until it is synchronized"));
  EXPECT_THAT(y.storage().Resize(64), Fails(kFailedPrecondition, "in use"));
  SW_ASSERT_OK(device_.Synchronize());
  SW_EXPECT_OK(x.storage().Release());
  EXPECT_EQ(Values(Down(y)), Values(Counting({8})));
}

TEST_F(OnDevice, DropsThePinsOfEndedWorkWithoutWaiting) {
  const Tensor first = Ok(Zeros(device_, {1}, kFloat32));
  const Tensor other = Ok(Zeros(device_, {1}, kFloat32));
  for (int i = 0; i < 200; ++i) SW_ASSERT_OK(Fill(device_, other, 1.0));
  EXPECT_EQ(first.storage().pin_count(), 0);
  EXPECT_EQ(waits_, 0);
}

TEST_F(OnDevice, KeepsAnotherStreamsMemoryAliveForItsWork) {
  std::optional<Tensor> copy;
  {
    const Context other = ExecutorContext();
    const Tensor x = Ok(ToDevice(other, Counting({8})));
    SW_ASSERT_OK(other.Synchronize());
    copy = Ok(Clone(device_, x));
  }
  EXPECT_EQ(Values(Down(*copy)), Values(Counting({8})));
}

TEST_F(OnDevice, TensorsOutliveTheirContext) {
  const Tensor x = Ok(Zeros(ExecutorContext(), {3}, kInt32));
  EXPECT_EQ(x.storage().pin_count(), 0);
  EXPECT_THAT(Values(Down(x)), ElementsAre(0, 0, 0));
}

TEST_F(OnDevice, ResizesAndRegrowsStorage) {
  Tensor x = Up(Counting({2}));
  SW_ASSERT_OK(device_.Synchronize());
  SW_ASSERT_OK(Resize(device_, x, {4}));
  EXPECT_THAT(Values(Down(x)), ElementsAre(0, 1, 0, 0));
  SW_ASSERT_OK(x.storage().Release());
  SW_ASSERT_OK(x.storage().Regrow());
  EXPECT_THAT(Values(Down(x)), ElementsAre(0, 0, 0, 0));

  const GroupLayout layout = Ok(GroupLayout::VaryingFirst({1, 2}, 1));
  const GroupedTensor group = Ok(GroupedTensor::Empty(device_, layout, kFloat32));
  SW_ASSERT_OK(group.Release());
  EXPECT_THAT(group.Regrow(TestContext()), Fails(kInvalidArgument, "in executor:0 memory"));
  SW_ASSERT_OK(group.Restore(device_, Ok(GroupedTensor::Wrap(layout, Up(Counting({3}))))));
  EXPECT_THAT(Values(Down(*group.values())), ElementsAre(0, 1, 2));
}

TEST_F(OnDevice, WaitsForMemoryThatOnlyPinsHold) {
  const Context small = ExecutorContext({.memory_bytes = 1000});
  for (int i = 0; i < 3; ++i) SW_ASSERT_OK(Zeros(small, {600}, kUInt8));
  const Tensor kept = Ok(Zeros(small, {600}, kUInt8));
  EXPECT_THAT(Zeros(small, {600}, kUInt8), Fails(kResourceExhausted, "600 bytes on executor:0"));
}

TEST_F(OnDevice, SharesMemoryThroughDLPack) {
  const Tensor x = Ok(Up(Counting({2, 3})).Transpose(0, 1));
  SW_ASSERT_OK(device_.Synchronize());
  DLManagedTensorVersioned* managed = Ok(ExportDLPack(x));
  EXPECT_EQ(managed->dl_tensor.device.device_type, kDLExtDev);
  EXPECT_THAT(ImportDLPack(managed), Fails(kInvalidArgument, "is not host memory"));
  EXPECT_THAT(ImportDLPack(managed, ExecutorContext({.device = 1}).allocator()),
              Fails(kInvalidArgument, "is not executor:1"));
  {
    const Tensor imported = Ok(ImportDLPack(managed, device_.allocator()));
    EXPECT_EQ(imported.address(), x.address());
    SW_ASSERT_OK(Fill(device_, Ok(imported.Select(0, 1)), 9.0));
  }
  EXPECT_EQ(x.storage().pin_count(), 1);  // The fill still needs the export.
  EXPECT_THAT(Values(Down(x)), ElementsAre(0, 3, 9, 9, 2, 5));
  EXPECT_EQ(x.storage().pin_count(), 0);
}

TEST_F(OnDevice, ThreadsMayShareAContext) {
  const Context shared = ExecutorContext();
  const auto work = [&](double value) {
    for (int i = 0; i < 10; ++i) {
      const Tensor x = Ok(Empty(shared, {3}, kFloat32));
      SW_EXPECT_OK(Fill(shared, x, value));
      EXPECT_THAT(Values(Ok(ToHost(shared, Ok(Clone(shared, x))))), ::testing::Each(value));
    }
  };
  std::thread other(work, 1);
  work(2);
  other.join();
}

TEST_F(OnDevice, SynchronizeWaitsForPinsThatAnotherThreadIsDropping) {
  std::atomic<int> waits = 0;
  std::latch taken(1);
  std::latch overtaken(1);
  const Context shared = ExecutorContext({.on_wait = [&] {
    const int turn = waits++;
    if (turn == 1) overtaken.count_down();
    if (turn != 0) return;
    taken.count_down();
    overtaken.wait();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }});
  const Tensor x = Ok(Zeros(shared, {3}, kFloat32));
  std::thread other([&] { SW_EXPECT_OK(shared.Synchronize()); });
  taken.wait();
  SW_EXPECT_OK(shared.Synchronize());
  SW_EXPECT_OK(x.storage().Release());
  other.join();
}

TEST_F(OnDevice, ADeleterMaySynchronize) {
  bool deleted = false;
  {
    const Buffer memory = Ok(device_.allocator()->Allocate(4));
    Buffer borrowed(memory.bytes(), Access::kReadWrite,
                    [&] { deleted = device_.Synchronize().ok(); });
    device_.stream()->Keep(
        Ok(Storage::Borrow(std::move(borrowed), device_.allocator()).PinRead(device_.device())));
    EXPECT_FALSE(deleted);
    SW_EXPECT_OK(device_.Synchronize());
  }
  EXPECT_TRUE(deleted);
}

}  // namespace
}  // namespace stridewise::cuda

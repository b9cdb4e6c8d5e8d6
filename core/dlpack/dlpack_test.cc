#include "stridewise/core/dlpack/dlpack.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "dlpack/dlpack.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;

// Another library's tensor: 0 to 5 as a row-major 2 x 3, until a test edits it.
template <typename Managed = DLManagedTensorVersioned>
struct Producer {
  Producer() {
    if constexpr (requires { managed.version; }) managed.version = {1, 0};
    managed.dl_tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, sizes, strides, 0};
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { ++static_cast<Producer*>(self->manager_ctx)->deleted; };
  }

  float values[6] = {0, 1, 2, 3, 4, 5};
  int64_t sizes[2] = {2, 3};
  int64_t strides[2] = {3, 1};
  Managed managed = {};
  DLTensor& tensor = managed.dl_tensor;
  int deleted = 0;
};

std::vector<int64_t> Strides(const DLTensor& tensor) {
  return {tensor.strides, tensor.strides + tensor.ndim};
}

TEST(ImportTest, SharesMemoryAndDeletesAfterTheLastView) {
  Producer producer;
  {
    const Tensor row = Ok(Ok(ImportDLPack(&producer.managed)).Select(0, 1));
    SW_ASSERT_OK(Fill(TestContext(), row, 9.0));
    EXPECT_THAT(producer.values, ElementsAre(0, 1, 2, 9, 9, 9));
    EXPECT_EQ(producer.deleted, 0);
  }
  EXPECT_EQ(producer.deleted, 1);
}

TEST(ImportTest, ReleaseGivesTheMemoryBackOnce) {
  Producer<DLManagedTensor> producer;
  {
    const Tensor tensor = Ok(ImportDLPack(&producer.managed));
    SW_ASSERT_OK(tensor.storage().Release());
    EXPECT_EQ(producer.deleted, 1);
  }
  EXPECT_EQ(producer.deleted, 1);
}

TEST(ImportTest, NegativeStridesReachBelowThePointer) {
  Producer producer;
  producer.strides[0] = -3;
  producer.tensor.byte_offset = 3 * sizeof(float);
  const Tensor tensor = Ok(ImportDLPack(&producer.managed));
  EXPECT_THAT(tensor.strides(), ElementsAre(-3, 1));
  EXPECT_THAT(Values(tensor), ElementsAre(3, 4, 5, 0, 1, 2));
  EXPECT_EQ(tensor.storage().nbytes(), 24);
}

TEST(ImportTest, KeepsStridesThatReachNothing) {
  for (int64_t stride : {int64_t{0}, int64_t{99}, std::numeric_limits<int64_t>::min()}) {
    Producer producer;
    producer.sizes[0] = 1;
    producer.strides[0] = stride;
    const Tensor tensor = Ok(ImportDLPack(&producer.managed));
    EXPECT_THAT(tensor.strides(), ElementsAre(stride, 1));
    EXPECT_THAT(Values(tensor), ElementsAre(0, 1, 2));
  }
}

TEST(ImportTest, NullStridesMeanRowMajorAndTheDeleterIsOptional) {
  Producer producer;
  producer.tensor.strides = nullptr;
  producer.managed.deleter = nullptr;
  EXPECT_THAT(Ok(ImportDLPack(&producer.managed)).strides(), ElementsAre(3, 1));
}

TEST(ImportTest, AScalarNeedsNoShape) {
  Producer producer;
  producer.tensor = {producer.values + 4, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0};
  EXPECT_THAT(Values(Ok(ImportDLPack(&producer.managed))), ElementsAre(4));
}

TEST(ImportTest, AcceptsAMisalignedPointer) {
  alignas(float) std::byte bytes[25];
  Producer producer;
  std::memcpy(bytes + 1, producer.values, 24);
  producer.tensor.data = bytes + 1;
  const Tensor copy = Ok(Clone(TestContext(), Ok(ImportDLPack(&producer.managed))));
  EXPECT_THAT(Values(copy), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(ImportTest, AnEmptyTensorBorrowsNothing) {
  Producer producer;
  producer.sizes[1] = 0;
  producer.tensor.data = nullptr;
  const Tensor tensor = Ok(ImportDLPack(&producer.managed));
  EXPECT_EQ(producer.deleted, 1);
  EXPECT_THAT(tensor.sizes(), ElementsAre(2, 0));
  SW_EXPECT_OK(tensor.storage().Resize(8));
}

TEST(ImportTest, ReadOnlyMemoryStaysReadOnly) {
  Producer producer;
  producer.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  const Tensor tensor = Ok(ImportDLPack(&producer.managed));
  EXPECT_THAT(Fill(TestContext(), tensor, 1.0), Fails(kFailedPrecondition, "read-only"));
  EXPECT_THAT(ExportLegacyDLPack(tensor), Fails(kFailedPrecondition, "read-only"));
  DLManagedTensorVersioned* exported = Ok(ExportDLPack(tensor));
  EXPECT_EQ(exported->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  exported->deleter(exported);
}

TEST(ImportTest, RefusesMalformedDescriptorsAndLeavesThemToTheCaller) {
  constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
  const std::pair<const char*, std::function<void(Producer<>&)>> cases[] = {
      {"version 2.0", [](auto& p) { p.managed.version.major = 2; }},
      {"version 0.0", [](auto& p) { p.managed.version.major = 0; }},
      {"device type 2", [](auto& p) { p.tensor.device.device_type = kDLCUDA; }},
      {"code 3", [](auto& p) { p.tensor.dtype.code = kDLOpaqueHandle; }},
      {"24 bits", [](auto& p) { p.tensor.dtype.bits = 24; }},
      {"4 lanes", [](auto& p) { p.tensor.dtype.lanes = 4; }},
      {"rank -1", [](auto& p) { p.tensor.ndim = -1; }},
      {"rank 17", [](auto& p) { p.tensor.ndim = 17; }},
      {"shape is null", [](auto& p) { p.tensor.shape = nullptr; }},
      {"data pointer", [](auto& p) { p.tensor.data = nullptr; }},
      {"negative", [](auto& p) { p.sizes[0] = -2; }},
      {"overflows", [](auto& p) { p.sizes[0] = kMax; }},
      {"overflows", [](auto& p) { p.strides[1] = -kMax; }},
      {"address space", [](auto& p) { p.strides[0] = kMax / 2; }},
      {"address space", [](auto& p) { p.strides[0] = -kMax / 8; }},
      {"address space", [](auto& p) { p.tensor.byte_offset = ~uint64_t{0}; }},
  };
  for (const auto& [message, corrupt] : cases) {
    Producer producer;
    corrupt(producer);
    EXPECT_THAT(ImportDLPack(&producer.managed), Fails(kInvalidArgument, message));
    EXPECT_EQ(producer.deleted, 0) << message;
  }
  EXPECT_THAT(ImportDLPack(static_cast<DLManagedTensor*>(nullptr)),
              Fails(kInvalidArgument, "null"));
  EXPECT_THAT(ImportDLPack(static_cast<DLManagedTensorVersioned*>(nullptr)),
              Fails(kInvalidArgument, "null"));
}

TEST(ExportTest, DescribesAReversedAndExpandedView) {
  const Tensor view = Ok(Ok(Counting({3}).Flip({0})).Expand({2, 3}));
  DLManagedTensorVersioned* exported = Ok(ExportDLPack(view));
  EXPECT_EQ(exported->version.major, 1U);
  EXPECT_EQ(exported->flags, 0U);
  EXPECT_THAT(Strides(exported->dl_tensor), ElementsAre(0, -1));
  EXPECT_EQ(*static_cast<float*>(exported->dl_tensor.data), 2);
  exported->deleter(exported);
}

TEST(ExportTest, PinsTheStorageUntilAnyThreadRunsTheDeleter) {
  const Storage storage = Counting({4}).storage();
  DLManagedTensor* exported =
      Ok(ExportLegacyDLPack(Ok(Tensor::Make(storage, Ok(Layout::RowMajor({4})), DType::kFloat32))));
  EXPECT_EQ(storage.alias_count(), 0);
  EXPECT_THAT(storage.Release(), Fails(kFailedPrecondition, "DLPack"));
  EXPECT_THAT(storage.Resize(64), Fails(kFailedPrecondition, "DLPack"));
  std::thread(exported->deleter, exported).join();
  SW_EXPECT_OK(storage.Release());
}

TEST(ExportTest, OutlivesEveryHandle) {
  Producer producer;
  DLManagedTensorVersioned* exported = Ok(ExportDLPack(Ok(ImportDLPack(&producer.managed))));
  EXPECT_EQ(producer.deleted, 0);
  exported->deleter(exported);
  EXPECT_EQ(producer.deleted, 1);
}

TEST(ExportTest, AWritableExportSharesTheStorageAndIsNoWrite) {
  const Tensor tensor = Counting({4});
  const uint64_t version = tensor.storage().version();
  for (const Access access : {Access::kReadWrite, Access::kReadOnly}) {
    const Tensor again = Ok(ImportDLPack(Ok(ExportDLPack(tensor, access))));
    EXPECT_EQ(again.storage().read_only(), access == Access::kReadOnly);
    EXPECT_EQ(tensor.storage().shared(), access == Access::kReadWrite);
  }
  EXPECT_EQ(tensor.storage().version(), version);
}

TEST(ExportTest, ReleasedStorageExportsOnlyEmptyViews) {
  const Tensor tensor = Counting({4});
  SW_ASSERT_OK(tensor.storage().Release());
  EXPECT_THAT(ExportDLPack(tensor), Fails(kFailedPrecondition, "released"));
  EXPECT_THAT(ExportLegacyDLPack(tensor), Fails(kFailedPrecondition, "released"));
  DLManagedTensorVersioned* exported = Ok(ExportDLPack(Ok(tensor.Narrow(0, 2, 0))));
  EXPECT_EQ(exported->dl_tensor.data, nullptr);
  exported->deleter(exported);
}

TEST(ExportTest, UsesTheCodesOfTheSpecification) {
  const std::tuple<DType, int, int> expected[] = {
      {DType::kBool, 6, 8},
      {DType::kUInt8, 1, 8},
      {DType::kInt8, 0, 8},
      {DType::kInt16, 0, 16},
      {DType::kInt32, 0, 32},
      {DType::kInt64, 0, 64},
      {DType::kFloat16, 2, 16},
      {DType::kBFloat16, 4, 16},
      {DType::kFloat32, 2, 32},
      {DType::kFloat64, 2, 64},
      {DType::kFloat8E4M3, 10, 8},
      {DType::kFloat8E5M2, 12, 8},
      {DType::kFloat8E8M0, 14, 8},
      {DType::kUInt16, 1, 16},
      {DType::kUInt32, 1, 32},
      {DType::kUInt64, 1, 64},
      {DType::kComplex32, 5, 32},
      {DType::kComplex64, 5, 64},
      {DType::kComplex128, 5, 128},
      {DType::kFloat8E3M4, 7, 8},
      {DType::kFloat8E4M3Ieee, 8, 8},
      {DType::kFloat8E4M3B11Fnuz, 9, 8},
      {DType::kFloat8E4M3Fnuz, 11, 8},
      {DType::kFloat8E5M2Fnuz, 13, 8},
      {DType::kFloat4E2M1x2, 17, 4},
  };
  static_assert(std::size(expected) == kAllDTypes.size());
  for (const auto& [dtype, code, bits] : expected) {
    DLManagedTensorVersioned* exported = Ok(ExportDLPack(Ok(Zeros(TestContext(), {2}, dtype))));
    EXPECT_EQ(exported->dl_tensor.dtype.code, code);
    EXPECT_EQ(exported->dl_tensor.dtype.bits, bits);
    EXPECT_EQ(exported->dl_tensor.dtype.lanes, bits == 4 ? 2 : 1);
    EXPECT_EQ(Ok(ImportDLPack(exported)).dtype(), dtype);
  }
}

}  // namespace
}  // namespace stridewise::testing

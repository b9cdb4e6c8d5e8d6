#include <cmath>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;
using ::testing::IsNan;
using ::testing::StartsWith;

template <typename T>
Tensor BitsAs(DType dtype, const std::vector<T>& bits) {
  return Ok(Ok(FromValues<T>(TestContext(), {std::ssize(bits)}, bits)).ViewAsDType(dtype));
}

Tensor As(const Tensor& tensor, DType dtype) { return Ok(Cast(TestContext(), tensor, dtype)); }

TEST(StorageOnly, EightBitFloatsHaveTheirOwnRanges) {
  const auto values = [](DType dtype) {
    return Values(As(BitsAs<uint8_t>(dtype, {0x01, 0x70, 0x7F, 0x80}), kFloat32));
  };
  EXPECT_THAT(values(kFloat8E4M3Fnuz), ElementsAre(0x1p-10, 64, 240, IsNan()));
  EXPECT_THAT(values(kFloat8E5M2Fnuz), ElementsAre(0x1p-17, 4096, 57344, IsNan()));
  EXPECT_THAT(values(kFloat8E4M3B11Fnuz), ElementsAre(0x1p-13, 8, 30, IsNan()));
  EXPECT_THAT(values(kFloat8E4M3Ieee), ElementsAre(0x1p-9, 128, IsNan(), 0));
  EXPECT_THAT(values(kFloat8E3M4), ElementsAre(0x1p-6, INFINITY, IsNan(), 0));
}

TEST(StorageOnly, UInt64RoundsToFloatOnce) {
  // Through a double this would be a tie, and round down.
  const Tensor x = BitsAs<int64_t>(kUInt64, {INT64_MIN + (int64_t{1} << 39) + 1});
  EXPECT_THAT(Values(As(x, kFloat32)), ElementsAre(0x1p63 + 0x1p40));
}

TEST(StorageOnly, FillsWithinTheRange) {
  const auto fill = [](DType dtype, Scalar value) -> absl::StatusOr<Tensor> {
    const Tensor x = Ok(Empty(TestContext(), {2}, dtype));
    if (const absl::Status status = Fill(TestContext(), x, value); !status.ok()) return status;
    return x;
  };
  EXPECT_THAT(Values(Ok(Ok(fill(kComplex32, 1.5)).ViewAsDType(kFloat16))),
              ElementsAre(1.5, 0, 1.5, 0));
  EXPECT_THAT(Values(Ok(Ok(fill(kFloat4E2M1x2, -6)).ViewAsDType(kUInt8))), ElementsAre(255, 255));
  EXPECT_THAT(Values(As(Ok(fill(kUInt64, 1e19)), kFloat64)), ElementsAre(1e19, 1e19));
  EXPECT_THAT(fill(kUInt16, 65536), Fails(kInvalidArgument, "outside the range of uint16"));
  EXPECT_THAT(fill(kUInt64, -1), Fails(kInvalidArgument, "outside the range"));
  EXPECT_THAT(fill(kFloat8E3M4, 16), Fails(kInvalidArgument, "outside the range"));
  EXPECT_THAT(fill(kFloat4E2M1x2, double{NAN}), Fails(kInvalidArgument, "outside the range"));
}

TEST(StorageOnly, PrintsItsValues) {
  EXPECT_THAT(ToString(BitsAs<int64_t>(kUInt64, {-1})),
              StartsWith("tensor([18446744073709551615], uint64"));
  EXPECT_THAT(ToString(BitsAs<float>(kComplex64, {1, -2, 0, 0.5})),
              StartsWith("tensor([1-2j, 0+0.5j], complex64"));
  EXPECT_THAT(ToString(BitsAs<uint8_t>(kFloat4E2M1x2, {0xF1})),
              StartsWith("tensor([(0.5, -6)], float4_e2m1fn_x2"));
}

TEST(StorageOnly, RefusalsSayWhatToDo) {
  const Tensor pairs = Ok(Zeros(TestContext(), {2}, kComplex128));
  EXPECT_THAT(Cast(TestContext(), pairs, kFloat32), Fails(kInvalidArgument, "a view as float64"));
  EXPECT_THAT(Copy(TestContext(), pairs, Counting({2})), Fails(kInvalidArgument, "complex128"));
  EXPECT_THAT(Cast(TestContext(), Counting({0}), kFloat4E2M1x2),
              Fails(kInvalidArgument, "a view as uint8"));
  EXPECT_THAT(Sum(TestContext(), Counting({2}, kUInt32), {}), Fails(kInvalidArgument, "cast it"));
}

}  // namespace
}  // namespace stridewise::testing

// Exhaustive comparisons of casts and permuting copies with the reference.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/matches_reference.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;

TEST(CopyKernels, CastsBetweenEveryPairOfTypes) {
  std::vector<int16_t> every_half(0x10000);
  std::iota(every_half.begin(), every_half.end(), 0);
  std::vector<int32_t> near_ties;
  for (uint32_t high = 0; high < 0x10000; ++high) {
    for (uint32_t low : {0, 1, 0x1000, 0x3000, 0x8000, 0xFFFF}) {
      near_ties.push_back(static_cast<int32_t>(high << 16 | low));
    }
  }
  for (DType from : kComputeDTypes) {
    const Tensor src = ElementSize(from) <= 2 ? FromBits(every_half, from)
                       : from == kFloat32     ? FromBits(near_ties, from)
                                              : RandomBits({50'001}, from);
    for (DType to : kComputeDTypes) {
      SCOPED_TRACE(absl::StrCat(from, " to ", to));
      ExpectMatchesReference(
          [&](const Context& context) { return std::vector{Ok(Cast(context, src, to))}; });
    }
  }
}

// Larger than a tile, which the properties seldom are.
TEST(CopyKernels, TransposesAcrossTilesAtEveryAlignment) {
  for (DType dtype : {kUInt8, kInt16, kFloat32, kFloat64}) {
    const Tensor src = Ok(RandomBits({1100, 37}, dtype).Transpose(0, 1));
    const Tensor tall = Ok(RandomBits({330, 1030}, dtype).Transpose(0, 1));
    for (const auto& [pitch, offset] : {std::pair{1152, 0}, {1152, 3}, {1101, 0}}) {
      SCOPED_TRACE(absl::StrCat(dtype, ", pitch ", pitch, ", offset ", offset));
      ExpectMatchesReference([&](const Context& context) {
        std::vector<Tensor> results;
        for (const Tensor& from : {src, Ok(src.Flip({0})), Ok(src.Flip({1})), tall}) {
          const Tensor buffer = Ok(Zeros(context, {from.sizes()[0], pitch}, dtype));
          SW_EXPECT_OK(Copy(context, Ok(buffer.Narrow(1, offset, from.sizes()[1])), from));
          results.push_back(buffer);
        }
        return results;
      });
    }
  }
}

// Each shape takes several tiles or pieces, and the offset moves both sides off their cache lines.
TEST(ArithmeticKernels, AddAndMultiplyLongRowsWhereTheyLie) {
  for (const DType dtype :
       {DType::kFloat32, DType::kBFloat16, DType::kFloat16, DType::kFloat64, DType::kInt64}) {
    const Tensor a = Ok(RandomBits({5, 1102}, dtype).Narrow(1, 1, 1099));
    for (const IntVector& sizes : {IntVector{5, 1099}, {1099}, {5, 1}, {}}) {
      const Tensor b = Ok(Cast(TestContext(), Counting(sizes), dtype));
      ExpectMatchesReference([&](const Context& context) {
        return std::vector{Ok(Add(context, a, b)), Ok(Mul(context, b, a))};
      });
    }
  }
}

TEST(ArithmeticKernels, SumAlongEitherDimension) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16, DType::kFloat16, DType::kInt32}) {
    for (const IntVector& sizes : {IntVector{150, 37}, {19, 2101}}) {
      std::vector<float> values(sizes[0] * sizes[1]);
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 17) - 8;
      const Tensor floats = Ok(FromValues<float>(TestContext(), sizes, values));
      const Tensor x = Ok(Cast(TestContext(), floats, dtype));
      ExpectMatchesReference([&](const Context& context) {
        return std::vector{Ok(Sum(context, x, {0})), Ok(Sum(context, x, {1}))};
      });
    }
  }
}

TEST(CopyKernels, PermutesRunsOfSeveralDimensions) {
  struct Case {
    DType dtype;
    IntVector sizes;
    IntVector dims;
  };
  const Case cases[] = {
      {kFloat64, {9, 11, 7, 10, 13}, {4, 3, 2, 1, 0}},
      {kFloat32, {4, 8, 4, 8, 16, 8}, {5, 3, 1, 4, 0, 2}},
      {kInt16, {2, 24, 33, 35}, {0, 2, 3, 1}},  // Short rows that join in the destination.
      {kUInt8, {8300, 65}, {1, 0}},
      {kUInt8, {70, 1027}, {1, 0}},       // A last tile with less than a line of rows.
      {kInt16, {140, 21, 2}, {1, 0, 2}},  // Pairs move as one element.
      {kUInt8, {21, 140, 503}, {1, 0, 2}},
      {kUInt8, {35, 1030, 17}, {1, 0, 2}},
      {kFloat32, {3, 5, 32, 6, 32}, {1, 3, 0, 2, 4}},
      {kUInt8, {2, 4200, 3}, {0, 2, 1}},
      {kUInt8, {2, 4, 4200}, {0, 2, 1}},
      {kInt16, {320, 4}, {1, 0}},
      {kFloat32, {3, 321}, {1, 0}},
  };
  for (const Case& c : cases) {
    const int64_t count = Ok(Layout::RowMajor(c.sizes)).numel();
    for (int64_t offset : {0, 3}) {
      SCOPED_TRACE(absl::StrCat(c.dtype, FormatInts(c.sizes), ", offset ", offset));
      const Tensor memory = Ok(RandomBits({count + offset}, c.dtype).Narrow(0, offset, count));
      const Tensor src = Ok(Ok(memory.View(c.sizes)).Permute(c.dims));
      ExpectMatchesReference([&](const Context& context) {
        const Tensor buffer = Ok(Zeros(context, {count + 64}, c.dtype));
        SW_EXPECT_OK(Copy(context, Ok(Ok(buffer.Narrow(0, offset, count)).View(src.sizes())), src));
        return std::vector{buffer};
      });
    }
  }
}

}  // namespace
}  // namespace stridewise::testing

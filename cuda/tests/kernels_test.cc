// The kernels on the host executor: what they launch, and the cases that no property draws.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/tests/device_fixture.h"

namespace stridewise::cuda {
namespace {

using namespace stridewise::testing;
using enum DType;
using enum MxDirection;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

bool SameBits(const Tensor& a, const Tensor& b) {
  const ReadPin first = Ok(Ok(Contiguous(TestContext(), a)).PinRead());
  const ReadPin second = Ok(Ok(Contiguous(TestContext(), b)).PinRead());
  return a.sizes() == b.sizes() &&
         std::memcmp(first.data(), second.data(), a.numel() * ElementSize(a.dtype())) == 0;
}

Tensor Waves(IntSpan sizes, DType dtype) {
  std::vector<float> values(Ok(Layout::RowMajor(sizes)).numel());
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i % 1009));
  return Ok(Cast(TestContext(), Ok(FromValues<float>(TestContext(), sizes, values)), dtype));
}

Tensor Ints(const std::vector<int32_t>& values) {
  return Ok(FromValues<int32_t>(TestContext(), {std::ssize(values)}, values));
}

TEST_F(OnDevice, LaunchesNothingForEmptyWork) {
  const Tensor x = Ok(Zeros(device_, {0, 32}, kFloat32));
  SW_EXPECT_OK(Cast(device_, x, kBFloat16));
  SW_EXPECT_OK(FlattenDenseTensors(device_, {x, x}));
  SW_EXPECT_OK(DequantizeMx(device_, Ok(QuantizeMxBothWays(device_, x)).columnwise));
  SW_EXPECT_OK(QuantizeMxRagged(device_, x, Up(Ints({0}))));
  SW_EXPECT_OK(ScaledDotProductAttention(device_, x, x, x));
  EXPECT_THAT(Launches(), IsEmpty());
}

TEST_F(OnDevice, TransposesElementsOfSixteenBytesInTiles) {
  const Tensor x = Ok(Waves({37, 140}, kFloat64).ViewAsDType(kComplex128));
  const Tensor turned = Ok(Contiguous(device_, Ok(Up(x).Transpose(0, 1))));
  EXPECT_THAT(Launches(), ElementsAre("transpose_128"));
  EXPECT_TRUE(SameBits(Down(turned), Ok(x.Transpose(0, 1))));
}

TEST_F(OnDevice, PicksOneKernelForEachOperationAndNeverWaits) {
  const Tensor x = Up(Waves({128, 128}, kBFloat16));
  const Tensor odd = Ok(x.Narrow(1, 1, 13));
  SW_EXPECT_OK(Clone(device_, odd));
  SW_EXPECT_OK(Contiguous(device_, Ok(x.Transpose(0, 1))));
  SW_EXPECT_OK(Contiguous(device_, Ok(odd.Transpose(0, 1))));
  SW_EXPECT_OK(Cast(device_, x, kFloat32));
  SW_EXPECT_OK(RepairAttentionOperand(device_, odd, AttentionRole::kMask));
  EXPECT_THAT(Launches(), ElementsAre("move", "transpose_16", "transpose_misaligned_16",
                                      "cast_floats_32", "pad"));

  SW_EXPECT_OK(DequantizeMx(device_, Ok(QuantizeMx(device_, x))));
  SW_EXPECT_OK(QuantizeMxBothWays(device_, x, {}, MxScaleLayout::kSwizzled));
  SW_EXPECT_OK(QuantizeMxRagged(device_, x, Up(Ints({5, 5, 100}))));
  EXPECT_THAT(Launches(), ElementsAre("quantize_rows_16", "dequantize_rows_32", "quantize_tiles",
                                      "fill", "plan_ragged", "quantize_tiles"));

  const EmbeddingTables tables = Ok(
      EmbeddingTables::Zeros(device_, Ok(EmbeddingLayout::Make({{4, 8, EmbeddingFormat::kInt4}}))));
  Launches();
  SW_EXPECT_OK(LookupEmbeddings(device_, tables, Up(Ints({1, 9})), Up(Ints({0, 2})),
                                {.bounds_check = BoundsCheck::kRepair}));
  SW_EXPECT_OK(ScaledDotProductAttention(device_, Ok(x.Narrow(0, 0, 1)), x, x));
  EXPECT_THAT(Launches(),
              ElementsAre("cast_any", "check_offsets", "repair_offsets", "lookup", "attention"));
  EXPECT_EQ(waits_, 0);

  EXPECT_THAT(LookupEmbeddings(device_, tables, Up(Ints({1, 9})), Up(Ints({0, 2}))),
              Fails(kOutOfRange, "index 9 at position 1"));
}

TEST_F(OnDevice, FlattensAndUnflattensManyTensorsInOneLaunch) {
  std::vector<int64_t> lengths(1100);  // Three rounds of the search for a job.
  for (size_t i = 0; i < lengths.size(); ++i)
    lengths[i] = i == 700 ? 5000 : static_cast<int64_t>(i % 7);
  const Tensor all = Counting({std::reduce(lengths.begin(), lengths.end())});
  const Tensor there = Up(all);
  const std::vector<Tensor> members = Ok(there.SplitWithSizes(lengths));
  const Tensor flat = Ok(FlattenDenseTensors(device_, members));
  SW_ASSERT_OK(Fill(device_, there, 0.0));
  SW_ASSERT_OK(
      Ok(Buckets::Wrap(device_, Ok(BucketPlan::Make(members)), {flat})).Unpack(device_, members));
  EXPECT_THAT(Launches(), ElementsAre("move_many", "fill", "move_many"));
  EXPECT_EQ(waits_, 0);
  EXPECT_TRUE(SameBits(Down(flat), all));
  EXPECT_TRUE(SameBits(Down(there), all));
}

TEST_F(OnDevice, QuantizesAGroupWithItsPaddingInTwoLaunches) {
  const GroupLayout layout = Ok(GroupLayout::VaryingFirst({3, 0, 40, 1, 7}, 64));
  const GroupedTensor group = Ok(GroupedTensor::Wrap(layout, Up(Waves({51, 64}, kBFloat16))));
  SW_EXPECT_OK(QuantizeMx(device_, group, {}, kRowwise, MxScaleLayout::kSwizzled));
  EXPECT_THAT(Launches(), ElementsAre("fill", "quantize_tiles"));
}

TEST_F(OnDevice, ReachesPastFourGiB) {
  constexpr int64_t kFar = (int64_t{1} << 32) + 64;
  const Tensor far = Ok(EmptyStrided(device_, {2, 32}, {kFar / 2, 1}, kBFloat16));
  const Tensor x = Waves({2, 32}, kBFloat16);
  SW_ASSERT_OK(Copy(device_, far, Up(x)));
  EXPECT_TRUE(SameBits(Down(Ok(far.Select(0, 1))), Ok(x.Select(0, 1))));
  EXPECT_TRUE(SameBits(Down(Ok(far.Flip({0}))), Ok(x.Flip({0}))));
  for (const MxDirection direction : {kRowwise, kColumnwise}) {
    EXPECT_TRUE(SameBits(Down(Ok(QuantizeMx(device_, far, {}, direction)).data),
                         Ok(QuantizeMx(TestContext(), x, {}, direction)).data));
  }
}

TEST_F(OnDevice, CastsEveryNarrowFloatAsTheReferenceDoes) {
  const Context reference({.threads = 1, .backend = ReferenceBackend()});
  const Tensor codes = Ok(Cast(reference, Counting({1 << 16}, kInt32), kInt16));
  for (const DType from : {kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
    const Tensor x = Ok(Ok(codes.Narrow(0, 0, 1 << 8 * ElementSize(from))).ViewAsDType(from));
    for (const DType to : {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
      EXPECT_TRUE(SameBits(Down(Ok(Cast(device_, Up(x), to))), Ok(Cast(reference, x, to))))
          << DTypeName(from) << " to " << DTypeName(to);
    }
  }
}

TEST_F(OnDevice, CopiesBetweenAnyTwoAlignments) {
  const Tensor bytes = Ok(Waves({40}, kFloat32).ViewAsDType(kUInt8));
  const Tensor src = Up(bytes);
  for (int64_t from = 0; from < 16; ++from) {
    for (int64_t to = 0; to < 16; ++to) {
      const int64_t length = 128 + (from + 3 * to) % 17;
      const Tensor got = Ok(Zeros(device_, {160}, kUInt8));
      const Tensor wanted = Ok(Zeros(TestContext(), {160}, kUInt8));
      SW_ASSERT_OK(Copy(device_, Ok(got.Narrow(0, to, length)), Ok(src.Narrow(0, from, length))));
      SW_ASSERT_OK(
          Copy(TestContext(), Ok(wanted.Narrow(0, to, length)), Ok(bytes.Narrow(0, from, length))));
      ASSERT_TRUE(SameBits(Down(got), wanted)) << "from " << from << " to " << to;
    }
  }
}

TEST_F(OnDevice, TransposesOddSizes) {
  for (const DType dtype : {kFloat8E4M3, kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = Waves({131, 67}, dtype);
    EXPECT_TRUE(
        SameBits(Down(Ok(Contiguous(device_, Ok(Up(x).Transpose(0, 1))))), Ok(x.Transpose(0, 1))))
        << DTypeName(dtype);
  }
  EXPECT_THAT(Launches(), ElementsAre("transpose_misaligned_8", "transpose_misaligned_16",
                                      "transpose_any", "transpose_any"));
}

TEST_F(OnDevice, QuantizesTransposedValuesByTiles) {
  for (const DType dtype : {kBFloat16, kFloat16, kFloat32}) {
    const Tensor x = Waves({2, 96, 164}, dtype);  // Six bands of tiles, of which the last is short.
    const MxTensor got = Ok(QuantizeMx(device_, Ok(Up(x).Transpose(1, 2))));
    EXPECT_THAT(Launches(), ElementsAre("quantize_tiles"));
    const MxTensor wanted = Ok(QuantizeMx(TestContext(), Ok(x.Transpose(1, 2))));
    EXPECT_TRUE(SameBits(Down(got.data), wanted.data)) << DTypeName(dtype);
    EXPECT_TRUE(SameBits(Down(got.scales), wanted.scales)) << DTypeName(dtype);
  }
}

TEST_F(OnDevice, RoundsEveryBFloat16ToMxFp4AsTheReferenceDoes) {
  const Context reference({.threads = 1, .backend = ReferenceBackend()});
  const Tensor codes = Ok(Cast(reference, Counting({1 << 16}, kInt32), kInt16));
  // Each block has the scale of 1 unless it holds something larger than this 6.
  const Tensor x = Ok(Zeros(reference, {1 << 12, 32}, kBFloat16));
  SW_ASSERT_OK(Fill(reference, x, 6.0));
  SW_ASSERT_OK(
      Copy(reference, Ok(x.Narrow(1, 0, 16)), Ok(Ok(codes.ViewAsDType(kBFloat16)).View({-1, 16}))));
  const MxOptions options{MxElement::kE2M1, MxRounding::kFloor};
  const MxTensor got = Ok(QuantizeMx(device_, Up(x), options));
  const MxTensor wanted = Ok(QuantizeMx(reference, x, options));
  EXPECT_TRUE(SameBits(Down(got.data), wanted.data));
  EXPECT_TRUE(SameBits(Down(Ok(DequantizeMx(device_, got))), Ok(DequantizeMx(reference, wanted))));
}

TEST_F(OnDevice, AddsFloatsByVectors) {
  const Tensor x = Waves({5, 43}, kBFloat16);
  for (const Tensor& other :
       {x, Waves({43}, kFloat16), Waves({5, 1}, kFloat32), Waves({}, kBFloat16)}) {
    EXPECT_TRUE(
        SameBits(Down(Ok(Add(device_, Up(x), Up(other)))), Ok(Add(TestContext(), x, other))));
  }
  EXPECT_THAT(Launches(), ElementsAre("binary_floats_16", "binary_floats_32", "binary_floats_32",
                                      "binary_floats_16"));
}

TEST_F(OnDevice, SumsFloatsByVectorsInParts) {
  // These sums are exact in float64, so their order does not matter.
  for (const DType dtype : {kFloat16, kFloat32}) {
    const Tensor x = Ok(Cast(TestContext(), Waves({203, 45}, kFloat16), dtype));
    for (const IntVector& dims : {IntVector{0}, IntVector{1}, IntVector{}}) {
      EXPECT_TRUE(SameBits(Down(Ok(Sum(device_, Up(x), dims))), Ok(Sum(TestContext(), x, dims))));
    }
    const char* const by_vectors = dtype == kFloat16 ? "sum_floats_16" : "sum_floats_32";
    EXPECT_THAT(Launches(), ElementsAre(by_vectors, "sum", by_vectors, by_vectors, "sum"));
  }
}

TEST_F(OnDevice, SumsInParts) {
  const Tensor x = Counting({3, 5000}, kInt32);
  for (const Tensor& terms : {x, Ok(x.View({150, 100}))}) {
    for (const int64_t dim : {0, 1}) {
      EXPECT_TRUE(
          SameBits(Down(Ok(Sum(device_, Up(terms), {dim}))), Ok(Sum(TestContext(), terms, {dim}))));
    }
  }
  EXPECT_EQ(Launches().size(), 6);
}

TEST_F(OnDevice, ReportsBadEndsAtTheNextSynchronize) {
  const Tensor x = Waves({40, 32}, kFloat32);
  const RaggedMx clamped =
      Ok(QuantizeMxRagged(TestContext(), x, Ints({0, 30, 30, 40}), {}, {kColumnwise}));
  const Tensor ends = Ints({-3, 30, 7, 1 << 30});
  EXPECT_THAT(QuantizeMxRagged(TestContext(), x, ends),
              Fails(kInvalidArgument, "quantize_mx_ragged"));
  const RaggedMx got = Ok(QuantizeMxRagged(device_, Up(x), Up(ends), {}, {kColumnwise}));
  EXPECT_THAT(device_.Synchronize(), Fails(kInvalidArgument, "member 0 ends at -3"));
  EXPECT_TRUE(SameBits(Down(got.columnwise->data), clamped.columnwise->data));
  EXPECT_TRUE(SameBits(Down(got.columnwise->scales), clamped.columnwise->scales));

  EXPECT_THAT(QuantizeMxRagged(device_, Up(x), Up(Counting({2}))),
              Fails(kInvalidArgument, "ends are int32"));
  EXPECT_THAT(DequantizeMxRagged(device_, got, kFloat32, kRowwise),
              Fails(kInvalidArgument, "lacks"));
  RaggedMx taller = got;
  taller.rows = 41;
  EXPECT_THAT(DequantizeMxRagged(device_, taller),
              Fails(kInvalidArgument, "need 1312 bytes of data"));
  EXPECT_THAT(CopyPadded(device_, Up(Counting({2, 3})), Up(Counting({2, 4}))),
              Fails(kInvalidArgument, "do not fit"));
}

TEST_F(OnDevice, AttendsAcrossTiles) {
  const Tensor query = Waves({2, 70, 40}, kFloat32);
  const Tensor key = Waves({1, 131, 40}, kFloat32);
  const Tensor value = Waves({1, 131, 133}, kFloat32);
  const Tensor mask = Waves({70, 131}, kFloat32);
  for (const Causal causal : {Causal::kNo, Causal::kLowerRight}) {
    const bool masked = causal == Causal::kNo;
    const std::vector<double> got = Values(Down(Ok(ScaledDotProductAttention(
        device_, Up(query), Up(key), Up(value), masked ? std::optional(Up(mask)) : std::nullopt,
        {.causal = causal}))));
    const std::vector<double> wanted = Values(Ok(ScaledDotProductAttention(
        TestContext(), query, key, value, masked ? std::optional(mask) : std::nullopt,
        {.causal = causal})));
    EXPECT_TRUE(
        std::ranges::equal(got, wanted, [](double a, double b) { return std::abs(a - b) < 1e-5; }));
  }
}

// One float32 sum over all terms would drop every small one.
TEST_F(OnDevice, AttentionKeepsTheSmallTermsOfLongSums) {
  constexpr int64_t kLength = 9000;
  const auto ramp = [](IntSpan sizes, double first, double rest) {
    const Tensor x = Ok(Empty(TestContext(), sizes, kFloat32));
    SW_EXPECT_OK(Fill(TestContext(), x, rest));
    SW_EXPECT_OK(Fill(TestContext(), Ok(Ok(x.View({-1})).Select(0, 0)), first));
    return x;
  };
  const auto attend = [&](const Tensor& query, const Tensor& key, const Tensor& value) {
    return Values(Down(Ok(ScaledDotProductAttention(device_, Up(query), Up(key), Up(value),
                                                    std::nullopt, {.scale = 1}))))[0];
  };
  // Equal weights give the mean of the values. A tile of 64 of them is still below half a last
  // place.
  const double mean =
      attend(ramp({1, 1}, 0, 0), ramp({kLength, 1}, 0, 0), ramp({kLength, 1}, 1, 0x1p-31));
  EXPECT_GT(mean * kLength, 1 + (kLength - 4096) * 0x1p-31 - 0x1p-22);
  EXPECT_LT(mean * kLength, 1 + kLength * 0x1p-31 + 0x1p-22);

  // The first key's score is ahead by the sum of the small terms, which decides its weight.
  const Tensor key = ramp({2, kLength}, 1024, 0x1p-15);
  SW_ASSERT_OK(Fill(TestContext(), Ok(key.Select(0, 1)), 0));
  SW_ASSERT_OK(Fill(TestContext(), Ok(Ok(key.Select(0, 1)).Select(0, 0)), 1024));
  EXPECT_NEAR(attend(ramp({1, kLength}, 1, 1), key, ramp({2, 1}, 1, 0)),
              1 / (1 + std::exp(-kLength * 0x1p-15)), 2e-3);
}

TEST_F(OnDevice, AttentionRescalesWhatItHasCarried) {
  constexpr int64_t kKeys = 2 * 4096 + 70;
  const Tensor query = Waves({2, 5, 4}, kFloat32);
  const Tensor key = Waves({2, kKeys, 4}, kFloat32);
  const Tensor value = Waves({2, kKeys, 35}, kFloat32);
  // The largest score keeps rising, after more masked keys than one carry takes.
  const Tensor mask = Ok(
      Mul(TestContext(), Counting({1, kKeys}), Ok(FromValues<float>(TestContext(), {}, {1e-3F}))));
  SW_ASSERT_OK(Fill(TestContext(), Ok(mask.Narrow(1, 0, 4100)), -INFINITY));
  const Context reference({.threads = 1, .backend = ReferenceBackend()});
  EXPECT_THAT(
      Values(Down(Ok(ScaledDotProductAttention(device_, Up(query), Up(key), Up(value), Up(mask))))),
      ::testing::Pointwise(::testing::DoubleNear(1e-6), Values(Ok(ScaledDotProductAttention(
                                                            reference, query, key, value, mask)))));
}

}  // namespace
}  // namespace stridewise::cuda

#include "stridewise/core/ops/mx.h"

#include <cmath>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;
using enum MxDirection;

TEST(Mx, RoundTripsWithinHalfAStep) {
  const Tensor x = Ok(Counting({64, 2}).Transpose(0, 1));
  const MxTensor mx = Ok(QuantizeMx(TestContext(), x));
  EXPECT_THAT(mx.data.strides(), ElementsAre(64, 1));
  // The maxima are 62, 126, 63 and 127; 448 / 4 covers the first and 448 / 2 the second.
  EXPECT_THAT(Values(mx.scales), ElementsAre(0.25, 0.5, 0.25, 0.5));
  const std::vector<double> want = Values(x);
  const std::vector<double> got = Values(Ok(DequantizeMx(TestContext(), mx, DType::kBFloat16)));
  for (size_t i = 0; i < want.size(); ++i) EXPECT_LE(std::abs(got[i] - want[i]), want[i] / 16);
}

TEST(Mx, QuantizesAndDequantizesOverTheSameMemory) {
  const Tensor x = Counting({4096});
  const std::vector<double> want =
      Values(Ok(DequantizeMx(TestContext(), Ok(QuantizeMx(TestContext(), x)))));
  const Tensor bytes = Ok(x.ViewAsDType(DType::kUInt8));
  const MxTensor inside{Ok(Ok(bytes.Narrow(0, 8192, 4096)).ViewAsDType(DType::kFloat8E4M3)),
                        Ok(bytes.Narrow(0, 5000, 128))};
  SW_ASSERT_OK(QuantizeMxInto(TestContext(), inside, x));
  SW_ASSERT_OK(DequantizeMxInto(TestContext(), x, inside));
  EXPECT_EQ(Values(x), want);
}

// A float32 matrix whose first row starts with `head`, and is zero elsewhere.
Tensor StartingWith(IntSpan sizes, const std::vector<float>& head) {
  std::vector<float> values = head;
  values.resize(sizes[0] * sizes[1]);
  return Ok(FromValues<float>(TestContext(), sizes, values));
}

std::vector<double> Codes(const Tensor& bytes, int64_t count) {
  return Values(Ok(Ok(Ok(bytes.ViewAsDType(DType::kUInt8)).View({-1})).Narrow(0, 0, count)));
}

TEST(Mx, PacksE2M1WithTheEvenIndexLow) {
  const Tensor x = StartingWith({1, 32}, {6, -0.5, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -0.1F});
  const MxTensor mx = Ok(QuantizeMx(TestContext(), x, {MxElement::kE2M1}));
  EXPECT_THAT(mx.data.sizes(), ElementsAre(1, 16));
  EXPECT_THAT(Codes(mx.scales, 1), ElementsAre(127));
  EXPECT_THAT(Codes(mx.data, 5), ElementsAre(0x97, 0x20, 0x42, 0x64, 0x86));
  EXPECT_THAT(QuantizeMx(TestContext(), Counting({2, 3}), {MxElement::kE2M1}, kColumnwise),
              Fails(kInvalidArgument, "even"));
}

TEST(Mx, E2M1KeepsANanInItsScale) {
  const auto scale = [](float value) {
    return Codes(
        Ok(QuantizeMx(TestContext(), StartingWith({1, 32}, {value}), {MxElement::kE2M1})).scales,
        1);
  };
  EXPECT_THAT(scale(NAN), ElementsAre(255));
  EXPECT_THAT(scale(INFINITY), ElementsAre(254));
  EXPECT_THAT(scale(FloatFromBits(0x01400001)), ElementsAre(0));  // As the peers round.
}

TEST(Mx, SwizzlesInTilesOf128By4) {
  const MxScaleMap map = MxScaleMap::Swizzled(8);
  EXPECT_THAT(
      (std::vector{map.Offset(0, 3), map.Offset(1, 0), map.Offset(32, 0), map.Offset(127, 3),
                   map.Offset(0, 4), map.Offset(128, 0), map.Offset(200, 6)}),
      ElementsAre(3, 16, 4, 511, 512, 1024, 1674));
  EXPECT_THAT(Ok(MxScaleSizes({130, 160}, kRowwise, MxScaleLayout::kSwizzled)), ElementsAre(2048));
  EXPECT_THAT(Ok(MxScaleSizes({130, 160}, kColumnwise, MxScaleLayout::kPadded)),
              ElementsAre(8, 256));
  EXPECT_THAT(MxScaleSizes({32}, kRowwise, MxScaleLayout::kPadded),
              Fails(kInvalidArgument, "matrix"));
}

TEST(Mx, RequantizingRoundsTwice) {
  const Context& context = TestContext();
  const Tensor x = StartingWith({32, 32}, {448, 0x1p-11F});
  const MxPair direct = Ok(QuantizeMxBothWays(context, x));
  EXPECT_THAT(Codes(direct.columnwise.scales, 2), ElementsAre(127, 108));
  EXPECT_THAT(Codes(direct.columnwise.data, 2), ElementsAre(0x7E, 0x78));
  const MxTensor indirect = Ok(RequantizeMx(context, direct.rowwise));
  EXPECT_THAT(Codes(indirect.scales, 2), ElementsAre(127, 0));
  EXPECT_THAT(Codes(indirect.data, 2), ElementsAre(0x7E, 0));

  // The same values, in other bytes.
  const MxTensor first = Ok(QuantizeMx(context, StartingWith({1, 32}, {449, 1})));
  const MxTensor second = Ok(RequantizeMx(context, first, {}, kRowwise));
  EXPECT_THAT(Codes(first.data, 2), ElementsAre(0x76, 0x30));
  EXPECT_THAT(Codes(second.data, 2), ElementsAre(0x7E, 0x38));
}

TEST(Mx, DequantizesInFloat32AndRoundsOnce) {
  const MxTensor mx = Ok(QuantizeMx(TestContext(), StartingWith({1, 32}, {0x1p-20F})));
  EXPECT_EQ(Values(Ok(DequantizeMx(TestContext(), mx, DType::kFloat16)))[0], 0x1p-20);
}

TEST(Mx, TakesMoreMatricesThanOneKernelCall) {
  const Tensor x = Ok(Ok(Counting({5, 300, 1, 2}).Transpose(0, 1)).Flip({0}));
  const MxTensor stacked = Ok(QuantizeMx(TestContext(), x, {}, kColumnwise));
  const Tensor row = Ok(Reshape(TestContext(), x, {1, -1}));
  EXPECT_EQ(Values(stacked.data), Values(Ok(QuantizeMx(TestContext(), row, {}, kColumnwise)).data));
}

TEST(Mx, StoresItsFormat) {
  const Context& context = TestContext();
  for (const auto& [name, format] : kBlockFormats) {
    const MxTensor mx = Ok(QuantizeMx(context, Counting({2, 32}), MxOptions::For(format)));
    EXPECT_EQ(mx.format, format) << name;
    EXPECT_EQ(Ok(ConvertMxScales(context, mx, MxScaleLayout::kCompact)).format, format) << name;
    EXPECT_EQ((MxTensor{mx.data, mx.scales}.format), MxFormat(format.element)) << name;
  }
}

TEST(Mx, RefusesAFormatThatIsUnknownOrDoesNotFitTheData) {
  MxTensor mx = Ok(QuantizeMx(TestContext(), Counting({2, 32})));
  mx.format = kMxFp4;
  EXPECT_THAT(DequantizeMx(TestContext(), mx),
              Fails(kInvalidArgument, "mxfp4 data must be uint8, not float8_e4m3fn"));
  mx.format = {MxElement::kE4M3, {1, 0}, DType::kFloat8E8M0};
  EXPECT_THAT(DequantizeMx(TestContext(), mx), Fails(kInvalidArgument, "in blocks of 1 x 0"));
  EXPECT_THAT(MxScaleSizes({2, 32}, kRowwise, MxScaleLayout::kCompact, mx.format),
              Fails(kInvalidArgument, "there is no block format"));
}

TEST(Mx, RefusesMismatchedOperandsBeforeWriting) {
  const Context& context = TestContext();
  const Tensor x = Counting({2, 32});
  const MxTensor mx = Ok(QuantizeMx(context, x));
  const uint64_t version = mx.data.storage().version();
  EXPECT_THAT(QuantizeMx(context, Counting({2, 33})), Fails(kInvalidArgument, "multiple of 32"));
  EXPECT_THAT(QuantizeMx(context, Counting({})), Fails(kInvalidArgument, "multiple of 32"));
  EXPECT_THAT(QuantizeMx(context, Counting({32}, DType::kFloat64)),
              Fails(kInvalidArgument, "not float64"));
  EXPECT_THAT(QuantizeMxInto(context, mx, x, {MxElement::kE5M2}),
              Fails(kInvalidArgument, "must be float8_e5m2"));
  EXPECT_THAT(QuantizeMxInto(context, mx, Counting({1, 64})),
              Fails(kInvalidArgument, "scales of (1, 2)"));
  EXPECT_THAT(DequantizeMx(context, {x, mx.scales}),
              Fails(kInvalidArgument, "dequantize_mx: data"));
  EXPECT_THAT(DequantizeMx(context, {mx.data, x}), Fails(kInvalidArgument, "scales must be"));

  const Tensor within_data = Ok(Ok(mx.data.Narrow(1, 0, 1)).ViewAsDType(DType::kUInt8));
  EXPECT_THAT(QuantizeMxInto(context, {mx.data, within_data}, x),
              Fails(kInvalidArgument, "overlap"));
  SW_ASSERT_OK(mx.scales.storage().Release());
  EXPECT_THAT(QuantizeMxInto(context, mx, x), Fails(kFailedPrecondition, "scales: the storage"));
  EXPECT_EQ(mx.data.storage().version(), version);
}

}  // namespace
}  // namespace stridewise::testing

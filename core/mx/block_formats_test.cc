// NVFP4 and FP8: worked examples of each recipe, refusals, and views.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;
using enum MxRecipe;
using ::testing::ElementsAre;
using ::testing::StartsWith;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

std::string Hex(const Tensor& tensor) {
  const auto bytes = Ok(ToVector<uint8_t>(Ok(tensor.ViewAsDType(kUInt8))));
  return absl::BytesToHexString(std::string(bytes.begin(), bytes.end()));
}

// A row of zeros in which each run of values starts a block of `length`.
Tensor Blocks(int64_t length, const std::vector<std::vector<float>>& runs) {
  std::vector<float> values;
  for (const std::vector<float>& run : runs) {
    values.insert(values.end(), run.begin(), run.end());
    values.resize(values.size() + length - run.size());
  }
  return Ok(FromValues<float>(TestContext(), {1, std::ssize(values)}, values));
}

MxOptions Options(const BlockFormat& format, MxRecipe recipe = kDefault,
                  MxRounding rounding = MxRounding::kRceil) {
  return MxOptions{.rounding = rounding, .recipe = recipe}.With(format);
}

MxTensor Quantized(const Tensor& values, const MxOptions& options) {
  return Ok(QuantizeMx(TestContext(), values, options));
}

std::vector<double> Back(const MxTensor& mx) { return Values(Ok(DequantizeMx(TestContext(), mx))); }

TEST(NvFp4, EveryRecipeRoundsTiesToEven) {
  const Tensor x =
      Blocks(16, {{0, 1.75, 3.5, 5.25, 7, 8.75, 10.5, 12.25, 14, 17.5, 21, 24.5, 28, 35, 42, -42},
                  {1, -1, 0.5, 0.25, 0.1, -0.1, -0.01, 0.75, 0.3, 0.6, 0.9}});
  for (const MxRecipe recipe : {kTorchao, kCompressedTensors, kTransformerEngine}) {
    const MxTensor mx = Quantized(x, Options(kNvFp4, recipe));
    EXPECT_EQ(Hex(mx.scales), "7e53");
    EXPECT_EQ(Hex(mx.data), "00212243446566f7f735916853070000");
    EXPECT_THAT(Values(*mx.tensor_scale), ElementsAre(1.0 / 64));
    EXPECT_EQ(Back(mx)[16], 1.03125);
  }
  EXPECT_THAT(Values(*Quantized(x, Options(kNvFp4Divided)).tensor_scale), ElementsAre(64));
}

TEST(NvFp4, RecipesDifferInTinyBlocks) {
  const Tensor x = Blocks(16, {{100, -50, 33, 10, 4, -4.2, 70, 85}, {3e-4, -2e-4, 1e-4, 5e-5}, {}});
  const auto tiny = [](const MxTensor& mx) { return Hex(mx.scales) + Hex(mx.data).substr(16, 4); };
  EXPECT_EQ(tiny(Quantized(x, Options(kNvFp4))), "7e08089100");
  EXPECT_EQ(tiny(Quantized(x, Options(kNvFp4Divided))), "7e0120d613");
  EXPECT_EQ(tiny(Quantized(x, Options(kNvFp4, kTransformerEngine))), "7e0100d613");
}

TEST(NvFp4, WhatIsNotFiniteSpoilsOnlyItsBlock) {
  const std::vector<double> back =
      Back(Quantized(Blocks(16, {{1, INFINITY}, {42}, {NAN}}), Options(kNvFp4)));
  EXPECT_TRUE(std::isnan(back[0]) && std::isnan(back[1]) && std::isnan(back[47]));
  EXPECT_EQ(back[16], 42);
}

TEST(BlockFormats, FiniteValuesOfAnySizeComeBackFinite) {
  for (const auto& [name, format] : kBlockFormats) {
    for (const float value : {0.0F, 1e-45F, 1e-38F, 1e-33F, 1e37F}) {
      const std::vector<double> back = Back(Quantized(Blocks(32, {{value}}), Options(format)));
      EXPECT_NEAR(back[0], value, value / 4 + 1e-35) << name;
      EXPECT_EQ(back[1], 0) << name;
    }
  }
}

TEST(Fp8, ScalesAreFloatsOrPowersOfTwo) {
  const Tensor x = Blocks(128, {{7, -1, 0.3}, {0.1, 0.03}});
  const MxTensor floats = Quantized(x, Options(Fp8Format(kBlock128x128), kTransformers));
  EXPECT_THAT(Values(floats.scales), ElementsAre(0.015625, 0.00022321429F));
  EXPECT_THAT(Hex(floats.data), StartsWith("7ee85a00"));
  EXPECT_EQ(Hex(floats.data).substr(256, 4), "7e70");
  const MxTensor powers =
      Quantized(x, Options(Fp8Format(kBlock128x128, kFloat8E8M0), kTransformers));
  EXPECT_THAT(Values(powers.scales), ElementsAre(0x1p-6, 0x1p-12));
  EXPECT_EQ(Hex(powers.data).substr(256, 4), "7d6f");
}

TEST(Fp8, AStackSharesItsScaleUnlessAsked) {
  const Tensor x = Ok(Blocks(2, {{448}, {-896}}).View({2, 1, 2}));
  MxOptions options = Options(Fp8Format(kBlockMatrix));
  EXPECT_THAT(Values(Quantized(x, options).scales), ElementsAre(2, 2));
  options.per_matrix = true;
  EXPECT_THAT(Values(Quantized(x, options).scales), ElementsAre(1, 2));
  options.amax = 112;
  EXPECT_THAT(Back(Quantized(x, options)), ElementsAre(112, 0, -112, 0));
  EXPECT_THAT(Values(Ok(LargestMagnitudes(TestContext(), x))), ElementsAre(448, 896));
}

TEST(LargestMagnitudes, RefusesMoreElementsThanItCouldRead) {
  const Tensor endless = Ok(Counting({1, 1}).Expand({1, int64_t{1} << 60}));
  EXPECT_THAT(LargestMagnitudes(TestContext(), endless), Fails(kInvalid, "more than 2^40"));
}

TEST(ScaleSearch, TradesSaturationForFinerSteps) {
  // Under the default scale of 2, each 0.5 is a tie that rounds to zero.
  const Tensor x = Blocks(32, {{6.25, 0.5, 0.5, 1.5}});
  EXPECT_EQ(Back(Quantized(x, Options(kMxFp4)))[1], 0);
  const std::vector<double> back =
      Back(Quantized(x, Options(kMxFp4, kDefault, MxRounding::kSearch)));
  EXPECT_THAT(std::vector(back.begin(), back.begin() + 4), ElementsAre(6, 0.5, 0.5, 1.5));
}

TEST(BlockFormats, RefuseOptionsThatDoNotApply) {
  const Tensor x = Counting({2, 32});
  const auto quantize = [&](const MxOptions& options, MxScaleLayout layout = {}) {
    return QuantizeMx(TestContext(), x, options, MxDirection::kRowwise, layout);
  };
  const BlockFormat rows = Fp8Format(kBlockRow);
  EXPECT_THAT(quantize(Options(kMxFp8, kTorchao)), Fails(kInvalid, "no torchao recipe for mxfp8"));
  EXPECT_THAT(quantize(Options(kNvFp4, kDeepSeek)),
              Fails(kInvalid, "no deepseek recipe for nvfp4"));
  EXPECT_THAT(quantize(Options(rows, kCompressedTensors)), Fails(kInvalid, "recipe for fp8_row"));
  EXPECT_THAT(quantize(Options(rows, kDefault, MxRounding::kSearch)), Fails(kInvalid, "4-bit"));
  EXPECT_THAT(quantize(Options(kNvFp4, kDefault, MxRounding::kFloor)), Fails(kInvalid, "for MX"));
  EXPECT_THAT(quantize(Options(rows), MxScaleLayout::kSwizzled), Fails(kInvalid, "only compact"));
  EXPECT_THAT(quantize(MxOptions{.amax = 1}), Fails(kInvalid, "takes no amax"));
  EXPECT_THAT(quantize(MxOptions{.amax = NAN}.With(kNvFp4)), Fails(kInvalid, "must be finite"));
  MxTensor mx = Quantized(x, Options(kNvFp4));
  mx.tensor_scale = Counting({2});
  EXPECT_THAT(mx.Check(), Fails(kInvalid, "must be float32 of sizes ()"));
  mx.tensor_scale.reset();
  EXPECT_THAT(mx.Check(), Fails(kInvalid, "nvfp4 needs a tensor scale"));
}

TEST(QuantizedViews, CutWholeBlocksAndWriteThrough) {
  const MxOptions options = Options(Fp8Format(kBlock128x128));
  const MxTensor mx = Quantized(Counting({2, 200, 130}), options);
  const std::vector<MxTensor> parts = Ok(Ok(mx.Select(0, -1)).Split(128));
  ASSERT_EQ(parts.size(), 2);
  EXPECT_THAT(parts[1].sizes(), ElementsAre(72, 130));
  EXPECT_THAT(parts[1].scales.sizes(), ElementsAre(1, 2));
  ASSERT_TRUE(QuantizeMxInto(TestContext(), parts[1], Ok(Zeros(TestContext(), {72, 130}, kFloat32)),
                             options)
                  .ok());
  EXPECT_EQ(Back(mx).back(), 0);
  EXPECT_THAT(mx.Narrow(1, 64, 64), Fails(kInvalid, "only at multiples of 128, not at [64, 128)"));
  EXPECT_THAT(mx.Select(2, 0), Fails(kInvalid, "no view of a column"));
}

TEST(QuantizedViews, ThatShareAScaleCannotBeQuantizedInto) {
  const MxTensor mx = Quantized(Counting({4, 16}), Options(kNvFp4));
  const MxTensor row = Ok(mx.Select(0, 3));
  EXPECT_EQ(Back(row).back(), Back(mx).back());
  EXPECT_THAT(QuantizeMxInto(TestContext(), row, Counting({16}), Options(kNvFp4)),
              Fails(kInvalid, "shares a scale with elements outside it"));
}

}  // namespace
}  // namespace stridewise::testing

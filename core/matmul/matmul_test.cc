#include "stridewise/core/matmul/matmul.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/matmul/gpu_rules.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;
using enum MxDirection;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

Tensor Full(IntSpan sizes, double value, DType dtype = kFloat32) {
  const Tensor tensor = Ok(Empty(TestContext(), sizes, dtype));
  SW_EXPECT_OK(Fill(TestContext(), tensor, value));
  return tensor;
}

Tensor Floats(IntSpan sizes, const std::vector<float>& values) {
  return Ok(FromValues<float>(TestContext(), sizes, values));
}

Tensor Offs(const std::vector<int32_t>& ends) {
  return Ok(FromValues<int32_t>(TestContext(), {std::ssize(ends)}, ends));
}

MxTensor Mx(const Tensor& values, MxDirection direction = kRowwise,
            MxScaleLayout layout = MxScaleLayout::kCompact, MxElement element = MxElement::kE4M3) {
  return Ok(QuantizeMx(TestContext(), values, {element}, direction, layout));
}

GroupedTensor Group(IntSpan rows, const Tensor& matrix) {
  return Ok(GroupedTensor::Wrap(
      Ok(GroupLayout::VaryingFirst(rows, matrix.sizes()[1], matrix.sizes()[0])), matrix));
}

absl::StatusOr<Tensor> Times(const MatmulOperand& a, const MatmulOperand& b) {
  return Matmul(TestContext(), a, b);
}

TEST(Matmul, MultipliesMatrices) {
  EXPECT_THAT(Values(Ok(Times(Counting({2, 3}), Counting({3, 2})))), ElementsAre(10, 13, 28, 40));
  EXPECT_THAT(Values(Ok(Times(Counting({2, 3}), Transposed(Counting({2, 3}))))),
              ElementsAre(5, 14, 14, 50));
}

TEST(Matmul, DropsTheDimensionOfAVector) {
  const Tensor dot = Ok(Times(Counting({3}), Counting({3})));
  EXPECT_EQ(dot.rank(), 0);
  EXPECT_THAT(Values(dot), ElementsAre(5));
  EXPECT_THAT(Values(Ok(Times(Counting({3}), Counting({3, 2})))), ElementsAre(10, 13));
  EXPECT_THAT(Ok(Times(Counting({4, 2, 3}), Counting({3}))).sizes(), ElementsAre(4, 2));
}

TEST(Matmul, BroadcastsStacks) {
  const Tensor result = Ok(Times(Counting({2, 1, 1, 2}), Counting({3, 2, 1})));
  EXPECT_THAT(result.sizes(), ElementsAre(2, 3, 1, 1));
  EXPECT_THAT(Values(result), ElementsAre(1, 3, 5, 3, 13, 23));
  EXPECT_THAT(Values(Ok(Times(Full({5000, 1, 2}, 3), Full({5000, 2, 1}, 2)))), Each(12));
}

TEST(Matmul, ChoosesTheResultType) {
  const auto type = [](const MatmulOperand& a, DType b) {
    return Ok(Times(a, Full({32, 1}, 1, b))).dtype();
  };
  EXPECT_EQ(type(Full({1, 32}, 1, kFloat16), kFloat16), kFloat16);
  EXPECT_EQ(type(Full({1, 32}, 1, kFloat16), kBFloat16), kFloat32);
  EXPECT_EQ(type(Mx(Full({1, 32}, 1)), kFloat32), kFloat32);
  EXPECT_EQ(type(Mx(Full({1, 32}, 1)), kFloat8E5M2), kBFloat16);
}

TEST(Matmul, SumsNothingToZero) {
  const Tensor out = Full({2, 3}, 7);
  SW_ASSERT_OK(MatmulInto(TestContext(), out, Counting({2, 0}), Counting({0, 3})));
  EXPECT_THAT(Values(out), Each(0));
  EXPECT_THAT(Ok(Times(Counting({0, 2}), Counting({2, 3}))).sizes(), ElementsAre(0, 3));
}

TEST(Matmul, IgnoresTheStrideOfASingleRow) {
  for (int64_t stride : {int64_t{0}, std::numeric_limits<int64_t>::max()}) {
    const Tensor row = Ok(Counting({16}).AsStrided({1, 16}, {stride, 1}));
    EXPECT_THAT(Values(Ok(Times(row, Full({16, 2}, 1)))), ElementsAre(120, 120));
  }
}

TEST(Matmul, MayOverwriteAnOperand) {
  const Tensor x = Counting({2, 2});
  SW_ASSERT_OK(MatmulInto(TestContext(), x, x, x));
  EXPECT_THAT(Values(x), ElementsAre(2, 3, 6, 11));
}

TEST(Matmul, SpreadsANanScaleOverItsRowAlone) {
  const MxTensor a = Mx(Full({2, 32}, 1));
  SW_ASSERT_OK(Fill(TestContext(), Ok(Ok(a.scales.ViewAsDType(kUInt8)).Select(0, 0)), 255.0));
  EXPECT_THAT(Values(Ok(Times(a, Full({32, 1}, 1)))), ElementsAre(IsNan(), 32));
}

TEST(Matmul, NamesWhatIsWrong) {
  EXPECT_THAT(Times(Counting({2, 3}), Counting({2, 3})),
              Fails(kInvalidArgument, "matmul: cannot multiply (2, 3) by (2, 3)"));
  EXPECT_THAT(Times(Counting({2, 1, 1}), Counting({3, 1, 1})),
              Fails(kInvalidArgument, "do not broadcast"));
  EXPECT_THAT(Times(Counting({1}), Counting({1}, kInt32)), Fails(kInvalidArgument, "not int32"));
  EXPECT_THAT(Times(Counting({}), Counting({1})), Fails(kInvalidArgument, "a: needs rank 1"));
  EXPECT_THAT(Times(Mx(Counting({32})), Counting({32})), Fails(kInvalidArgument, "rank 2"));
  EXPECT_THAT(Matmul(TestContext(), Counting({1}), Counting({1}), kFloat64),
              Fails(kInvalidArgument, "not float64"));
}

TEST(Matmul, WritesNothingWhenItFails) {
  const Tensor out = Full({2, 2}, 7);
  const Tensor released = Counting({2, 2});
  SW_ASSERT_OK(released.storage().Release());
  const auto version = out.storage().version();
  EXPECT_THAT(MatmulInto(TestContext(), out, Counting({2, 2}), released),
              Fails(kFailedPrecondition, "matmul: b:"));
  EXPECT_THAT(MatmulInto(TestContext(), out, Counting({2, 2}), Counting({2, 3})),
              Fails(kInvalidArgument, "out must have sizes (2, 3)"));
  EXPECT_THAT(MatmulInto(TestContext(), Ok(out.Expand({3, 2, 2})), Counting({3, 2, 2}), out),
              Fails(kInvalidArgument, "out:"));
  EXPECT_EQ(out.storage().version(), version);
  EXPECT_THAT(Values(out), Each(7));
}

TEST(ScaledMm, WritesIntoAResultThatIsItsOwnScale) {
  const Tensor out = Floats({2, 1}, {1, 2});
  const Tensor a = Full({2, 16}, 2, kFloat8E4M3);
  const Tensor b = Full({16, 1}, 3, kFloat8E4M3);
  SW_ASSERT_OK(ScaledMmInto(TestContext(), out, a, b, out, Full({}, 1)));
  EXPECT_THAT(Values(out), ElementsAre(96, 192));
  EXPECT_FALSE(ScaledMmInto(TestContext(), Full({1, 2}, 0), a, b, out, Full({}, 1)).ok());
}

TEST(ScaledMm, ScalesTheSumsThenAddsTheBias) {
  const Tensor a = Full({2, 16}, 2, kFloat8E4M3);
  const Tensor b = Full({16, 1}, 3, kFloat8E5M2);
  const ScaledMmOptions bias{.bias = Full({1}, 1, kBFloat16)};
  EXPECT_THAT(Values(Ok(ScaledMm(TestContext(), a, b, Full({}, 0.5), Full({1}, 0.25), bias))),
              ElementsAre(13, 13));
  EXPECT_THAT(Values(Ok(ScaledMm(TestContext(), a, b, Floats({2, 1}, {1, 2}), Full({}, 1), bias))),
              ElementsAre(97, 193));
  EXPECT_THAT(Values(Ok(ScaledMm(TestContext(), Ok(a.Select(0, 0)).Unsqueeze(0).value(),
                                 Ok(b.Expand({16, 2})), Full({}, 1), Floats({1, 2}, {1, 2})))),
              ElementsAre(96, 192));
}

TEST(ScaledMm, TakesBlockScales) {
  for (MxElement element : {MxElement::kE4M3, MxElement::kE2M1}) {
    for (MxScaleLayout layout : {MxScaleLayout::kCompact, MxScaleLayout::kSwizzled}) {
      const MxTensor a = Mx(Counting({3, 64}), kRowwise, layout, element);
      const MxTensor w = Mx(Counting({5, 64}), kRowwise, layout, element);
      const Tensor scale_b = w.scales.rank() == 2 ? Ok(w.scales.Transpose(0, 1)) : w.scales;
      EXPECT_EQ(Values(Ok(ScaledMm(TestContext(), a.data, Ok(w.data.Transpose(0, 1)), a.scales,
                                   scale_b))),
                Values(Ok(Times(a, Transposed(w)))));
    }
  }
}

TEST(ScaledMm, NamesWhatIsWrong) {
  const Tensor x = Full({2, 2}, 1, kFloat8E4M3);
  const Tensor one = Full({}, 1);
  EXPECT_THAT(ScaledMm(TestContext(), Counting({2, 2}), x, one, one),
              Fails(kInvalidArgument, "scaled_mm: a: must be float8"));
  EXPECT_THAT(ScaledMm(TestContext(), x, x, one, Full({2, 1}, 1)),
              Fails(kInvalidArgument, "b: its scale needs one element or sizes (1, 2)"));
  EXPECT_THAT(ScaledMm(TestContext(), x, x, one, Full({1}, 1, kUInt8)),
              Fails(kInvalidArgument, "both scales must be float32, both MX"));
  EXPECT_THAT(ScaledMm(TestContext(), x, x, one, one, {.bias = Counting({3})}),
              Fails(kInvalidArgument, "bias:"));
}

TEST(GroupedMm, RunsAllThreePasses) {
  const Tensor x = Ok(Ok(Counting({13}).Narrow(0, 1, 12)).View({3, 4}));
  const Tensor w = Full({3, 4, 4}, 0);
  SW_ASSERT_OK(Copy(TestContext(), Ok(w.Diagonal(0, 1, 2)), Floats({3, 1}, {1, 2, 3})));
  const Tensor dy = Full({3, 4}, 1);
  const Tensor offs = Offs({1, 1, 3});

  const auto y = ElementsAre(1, 2, 3, 4, 15, 18, 21, 24, 27, 30, 33, 36);
  EXPECT_THAT(Values(Ok(GroupedMm(TestContext(), x, Transposed(w), offs))), y);
  EXPECT_THAT(Values(*Ok(GroupedMm(TestContext(), Group({1, 0, 2}, x), Transposed(w))).values()),
              y);
  EXPECT_THAT(Values(*Ok(GroupedMm(TestContext(), Group({1, 0, 2}, dy), w)).values()),
              ElementsAre(1, 1, 1, 1, 3, 3, 3, 3, 3, 3, 3, 3));
  for (const Tensor& dw :
       {Ok(GroupedMm(TestContext(), Transposed(dy), x, offs)),
        Ok(GroupedMmWeightGrad(TestContext(), Group({1, 0, 2}, dy), Group({1, 0, 2}, x)))}) {
    EXPECT_THAT(Values(Ok(dw.Select(1, 3))), ElementsAre(1, 2, 3, 4, 0, 0, 0, 0, 14, 16, 18, 20));
  }
}

TEST(GroupedMm, ZeroesAnIdleExpertInADirtyBuffer) {
  const GroupedTensor ones = Group({8, 0, 8}, Full({16, 1}, 1));
  const Tensor out = Full({3, 1, 1}, NAN);
  SW_ASSERT_OK(GroupedMmWeightGradInto(TestContext(), out, ones, ones));
  EXPECT_THAT(Values(out), ElementsAre(8, 0, 8));
}

TEST(GroupedMm, MayOverwriteAnOperand) {
  const GroupedTensor x = Group({1, 1}, Counting({3, 2}));
  SW_ASSERT_OK(GroupedMmInto(TestContext(), x, x, Full({2, 2, 2}, 1)));
  EXPECT_THAT(Values(*x.values()), ElementsAre(1, 1, 5, 5, 4, 5));
  const Tensor dw = Counting({2, 1, 1});
  const GroupedTensor flipped = Group({1, 1}, Ok(Ok(dw.View({2, 1})).Flip({0})));
  SW_ASSERT_OK(GroupedMmWeightGradInto(TestContext(), dw, flipped, flipped));
  EXPECT_THAT(Values(dw), ElementsAre(1, 0));
}

TEST(GroupedMm, CutsColumnsAndZeroesWhatFollows) {
  EXPECT_THAT(Values(Ok(GroupedMm(TestContext(), Floats({2, 1, 1}, {2, 3}), Full({1, 4}, 1),
                                  Offs({1, 3})))),
              ElementsAre(2, 3, 3, 0));
}

TEST(GroupedMm, CutsMxOperandsBetweenBlocks) {
  const MxTensor x = Mx(Full({70, 2}, 1), kColumnwise, MxScaleLayout::kSwizzled);
  const Tensor dw = Ok(GroupedMm(TestContext(), Transposed(x), x, Offs({64, 64, 70})));
  EXPECT_THAT(Values(Ok(dw.Diagonal(0, 1, 2))), ElementsAre(64, 64, 0, 0, 6, 6));
  EXPECT_THAT(GroupedMm(TestContext(), Transposed(x), x, Offs({5, 70})),
              Fails(kInvalidArgument, "multiples of 32"));
}

TEST(GroupedMm, NamesWhatIsWrong) {
  const Tensor x = Counting({3, 4});
  const Tensor w = Counting({2, 4, 5});
  for (const Tensor& offs : {Offs({2, 1}), Offs({1}), Offs({1, 4}), Counting({2}, kInt64)}) {
    EXPECT_THAT(GroupedMm(TestContext(), x, w, offs), Fails(kInvalidArgument, "grouped_mm: offs:"));
  }
  EXPECT_THAT(GroupedMm(TestContext(), x, w, std::nullopt), Fails(kInvalidArgument, "needs offs"));
  EXPECT_THAT(GroupedMm(TestContext(), Group({1, 2}, x), Transposed(w)),
              Fails(kInvalidArgument, "b must have sizes (2, 4, N), not (2, 5, 4)"));
  EXPECT_THAT(GroupedMmWeightGrad(TestContext(), Group({1, 2}, x), Group({2, 1}, x)),
              Fails(kInvalidArgument, "the same rows"));
  const GroupedTensor released = Group({1, 2}, x);
  SW_ASSERT_OK(released.Release());
  EXPECT_THAT(GroupedMm(TestContext(), released, w), Fails(kFailedPrecondition, "grouped_mm: a:"));
}

TEST(GpuRules, AcceptRowMajorTimesColumnMajor) {
  const Tensor w = Full({48, 32}, 1, kFloat8E4M3);
  SW_EXPECT_OK(CheckGpuScaledMm(Full({5, 32}, 1, kFloat8E5M2), Transposed(w)));
  SW_EXPECT_OK(CheckGpuScaledMm(Ok(w.AsStrided({1, 32}, {1, 1})), Ok(w.Transpose(0, 1))));
  SW_EXPECT_OK(CheckGpuScaledMm(Ok(w.AsStrided({0, 32}, {1, 3})), Transposed(w)));
  const MxTensor mx = Mx(Counting({2, 16, 32}), kRowwise, MxScaleLayout::kSwizzled);
  SW_EXPECT_OK(CheckGpuScaledMm(mx, Transposed(mx)));
}

TEST(GpuRules, NameEveryBrokenRule) {
  const auto refused = [](const char* why) { return Fails(kInvalidArgument, why); };
  const Tensor x = Full({32, 32}, 1, kFloat8E4M3);
  const Tensor e5m2 = Full({24, 24}, 1, kFloat8E5M2);
  EXPECT_THAT(CheckGpuScaledMm(Transposed(e5m2), e5m2),
              AllOf(refused("only one may be E5M2"), refused("K = 24"), refused("N = 24"),
                    refused("a must be row-major, but has strides (1, 24)"),
                    refused("b must be column-major, but has strides (24, 1)")));
  EXPECT_THAT(CheckGpuScaledMm(x, Ok(x.AsStrided({32, 16}, {1, 16}))),
              refused("b needs a leading stride of at least 32, not 16"));
  EXPECT_THAT(CheckGpuScaledMm(Ok(x.AsStrided({2, 32}, {35, 1})), Transposed(x)),
              refused("a needs each row on a multiple of 16 bytes"));
  EXPECT_THAT(CheckGpuScaledMm(Ok(x.AsStrided({2, 32}, {32, 1}, 8)), Transposed(x)),
              refused("16 bytes, not 8"));
  EXPECT_THAT(CheckGpuScaledMm(Counting({32, 32}), Transposed(x)), refused("not float32"));
  EXPECT_THAT(CheckGpuScaledMm(Mx(Counting({32, 32}), kColumnwise), Transposed(x)),
              AllOf(refused("neither must be MX"), refused("blocks along K"), refused("swizzled")));
  EXPECT_THAT(CheckGpuScaledMm(x, e5m2), refused("are not (M, K) and (K, N)"));
}

}  // namespace
}  // namespace stridewise::testing

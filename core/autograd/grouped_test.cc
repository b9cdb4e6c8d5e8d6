#include "stridewise/core/autograd/grouped.h"

#include <cstdint>
#include <optional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/matmul.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using autograd::Variable;
using ::testing::Each;
using ::testing::ElementsAre;

class GroupedAutograd : public ::testing::Test {
 protected:
  static Variable Leaf(const autograd::Value& value) { return Ok(Variable::Leaf(value)); }
  static std::vector<double> Grad(const Variable& leaf) { return Values(leaf.grad().value()); }

  static GroupedTensor CountingGroup(const GroupLayout& layout) {
    return Ok(GroupedTensor::Wrap(layout, Counting(layout.sizes())));
  }

  Tensor Full(IntSpan sizes, float value) const {
    return Ok(Ok(FromValues<float>(context_, {}, {value})).Expand(sizes));
  }

  const Context& context_ = TestContext();
};

TEST_F(GroupedAutograd, AMemberHasTheGradientThatSplitGivesIt) {
  for (const GroupLayout& layout : {Ok(GroupLayout::VaryingFirst({2, 0, 1}, 32, 4)),
                                    Ok(GroupLayout::VaryingLast(2, {32, 0, 64})),
                                    Ok(GroupLayout::VaryingBoth({0, 2, 0}, {32, 64, 32}))}) {
    const GroupedTensor plain = CountingGroup(layout);
    for (const GroupedTensor& group : {plain, Ok(QuantizeMx(context_, plain))}) {
      for (int64_t i = 0; i < 3; ++i) {
        const Tensor gradient = Counting({layout.rows()[i], layout.cols()[i]});
        const Variable whole = Leaf(group);
        const Variable expected = Leaf(group);
        const Variable member = Ok(Member(whole, i - 3));
        EXPECT_EQ(member.base(), whole);
        SW_ASSERT_OK(Backward(context_, member, {.gradient = gradient}));
        SW_ASSERT_OK(Backward(context_, Ok(Split(expected))[i], {.gradient = gradient}));
        EXPECT_EQ(Grad(whole), Grad(expected));
      }
      EXPECT_THAT(Member(Leaf(group), 3), Fails(kOutOfRange, "index 3"));
    }
  }
}

TEST_F(GroupedAutograd, IdentityIsADistinctViewThatDeliversTheGradient) {
  for (const GroupLayout& layout :
       {Ok(GroupLayout::Uniform(2, 1, 32)), Ok(GroupLayout::VaryingFirst({2, 0, 1}, 32, 4)),
        Ok(GroupLayout::VaryingLast(2, {32, 64})),
        Ok(GroupLayout::VaryingBoth({1, 2}, {64, 32}))}) {
    const GroupedTensor plain = CountingGroup(layout);
    for (const GroupedTensor& group : {plain, Ok(QuantizeMx(context_, plain))}) {
      const Variable x = Leaf(group);
      const Variable y = Identity(x);
      EXPECT_NE(y.group(), x.group());
      EXPECT_EQ(y.group().storages(), group.storages());
      EXPECT_EQ(y.base(), x);
      EXPECT_EQ(y.grad_fn().value().name(), "identity");
      SW_ASSERT_OK(group.Release());
      SW_ASSERT_OK(Backward(context_, y, {.gradient = CountingGroup(layout)}));
      EXPECT_EQ(Grad(x), Values(Counting(layout.sizes())));
    }
  }
}

TEST_F(GroupedAutograd, RefusesAGradientThatIsSplitOtherwise) {
  const Variable x = Leaf(CountingGroup(Ok(GroupLayout::VaryingFirst({2, 1}, 2))));
  const GroupedTensor gradient = CountingGroup(Ok(GroupLayout::VaryingFirst({1, 2}, 2)));
  EXPECT_THAT(Backward(context_, x, {.gradient = gradient}),
              Fails(kInvalidArgument, "but the root has"));
}

TEST_F(GroupedAutograd, MembersGetTheirOwnGradients) {
  const std::vector<Variable> members = {Leaf(Counting({1, 2})), Leaf(Counting({0, 2})),
                                         Leaf(Counting({2, 1}))};
  const std::vector<Variable> views = Ok(Split(Ok(FromTensors(context_, members))));
  SW_ASSERT_OK(Backward(context_, views[2], {.gradient = Ok(Counting({2, 1}).Flip({0}))}));
  EXPECT_THAT(Grad(members[0]), Each(0));
  EXPECT_THAT(Grad(members[2]), ElementsAre(1, 0));
  EXPECT_THAT(Copy(context_, views[0], members[0]), Fails(kFailedPrecondition, "is a group"));
}

TEST_F(GroupedAutograd, QuantizingPassesTheGradientStraightThrough) {
  const Variable x = Leaf(Counting({3, 32}, DType::kBFloat16));
  const Variable group = Ok(Wrap(Ok(GroupLayout::VaryingFirst({0, 2}, 32, 3)), x));
  const Variable rounded = Ok(DequantizeMx(context_, Ok(QuantizeMx(context_, group))));
  SW_ASSERT_OK(Backward(context_, Ok(Sum(context_, Ok(autograd::Values(rounded))))));
  const Tensor grad = x.grad().value();
  EXPECT_EQ(grad.dtype(), DType::kBFloat16);
  EXPECT_THAT(Values(Ok(grad.Narrow(0, 0, 2))), Each(1));
  EXPECT_THAT(Values(Ok(grad.Select(0, 2))), Each(0));
  EXPECT_THAT(StraightThrough(x, Counting({32, 3})), Fails(kInvalidArgument, "cannot stand for"));
}

TEST_F(GroupedAutograd, AColumnwiseCopyLetsTheInputBeReleased) {
  const GroupLayout layout = Ok(GroupLayout::VaryingFirst({8, 0, 5}, 32));
  const Tensor ones = Full({layout.capacity()}, 1);
  const GroupedTensor received = Ok(QuantizeMx(context_, Ok(GroupedTensor::Wrap(layout, ones))));
  const Variable x = Leaf(received.Detach());
  const Variable w = Leaf(Full({3, 2, 32}, 0.5));
  const Variable kept = Ok(StraightThrough(x, Ok(RequantizeMxColumnwise(context_, x.group()))));
  const Variable from_kept = Ok(GroupedMm(context_, kept, autograd::Transposed(w)));
  const Variable from_rowwise = Ok(GroupedMm(context_, x, autograd::Transposed(w)));
  SW_ASSERT_OK(received.Release());

  EXPECT_THAT(Backward(context_, from_rowwise, {.gradient = Full({13, 2}, 1)}),
              Fails(kFailedPrecondition,
                    "grouped_mm: the saved tensor 'a' of sizes (13, 32) was released"));
  SW_ASSERT_OK(Backward(context_, from_kept, {.gradient = Full({13, 2}, 1)}));
  EXPECT_THAT(Grad(x), Each(1));
  const Tensor dw = w.grad().value();
  EXPECT_THAT(Values(Ok(dw.Select(0, 0))), Each(8));
  EXPECT_THAT(Values(Ok(dw.Select(0, 1))), Each(0));
  EXPECT_THAT(Values(Ok(dw.Select(0, 2))), Each(5));
}

TEST_F(GroupedAutograd, ScaledMmReachesOperandsScalesAndBias) {
  const Variable a = Leaf(Counting({2, 2}, DType::kFloat8E4M3));
  const Variable b(Counting({2, 1}, DType::kFloat8E4M3));
  const Variable scale_a = Leaf(Full({2, 1}, 2));
  const Variable scale_b = Leaf(Full({1, 1}, 4));
  const Variable bias = Leaf(Counting({1}));
  const Variable y = Ok(ScaledMm(context_, a, b, scale_a, scale_b, bias));
  SW_ASSERT_OK(Backward(context_, Ok(Sum(context_, y))));
  EXPECT_THAT(Grad(a), ElementsAre(0, 8, 0, 8));
  EXPECT_THAT(Grad(scale_a), ElementsAre(4, 12));
  EXPECT_THAT(Grad(scale_b), ElementsAre(8));
  EXPECT_THAT(Grad(bias), ElementsAre(2));
}

}  // namespace
}  // namespace stridewise::testing

#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using autograd::BackwardCall;
using autograd::Gradients;
using autograd::Variable;
using ::testing::Each;
using ::testing::ElementsAre;

class Autograd : public ::testing::Test {
 protected:
  static Variable Leaf(IntSpan sizes) { return Ok(Variable::Leaf(Counting(sizes))); }
  static std::vector<double> Grad(const Variable& leaf) { return Values(leaf.grad().value()); }

  absl::Status BackwardSum(const Variable& x) const {
    return Backward(context_, Ok(Sum(context_, x)));
  }

  const Context& context_ = TestContext();
};

TEST_F(Autograd, SumsOverEveryPathAndBroadcast) {
  const Variable x = Leaf({2, 3});
  const Variable row = Leaf({3});
  SW_ASSERT_OK(BackwardSum(Ok(Mul(context_, Ok(Add(context_, x, row)), x))));
  EXPECT_THAT(Grad(x), ElementsAre(0, 3, 6, 6, 9, 12));
  EXPECT_THAT(Grad(row), ElementsAre(3, 5, 7));
}

TEST_F(Autograd, ConstantsRecordNothing) {
  const Variable constant(Counting({2}));
  const Variable y = Ok(Add(context_, constant, Leaf({2}).Detach()));
  EXPECT_FALSE(y.requires_grad());
  EXPECT_EQ(y.grad_fn(), std::nullopt);
  EXPECT_THAT(BackwardSum(y), Fails(kFailedPrecondition, "does not require a gradient"));
}

TEST_F(Autograd, RowsThatAreReadAndWrittenLeaveASharedGradientAlone) {
  const Variable x = Leaf({3, 2});
  const Variable other = Leaf({3, 2});
  const Variable y = Ok(Clone(context_, x));
  for (const int64_t i : {1, 2}) {
    SW_ASSERT_OK(Copy(context_, Ok(y.Select(0, i)), Ok(y.Select(0, i - 1))));
  }
  const Variable sum = Ok(Add(context_, Ok(Add(context_, other, y)), Ok(other.Select(0, 1))));
  const Tensor gradient = Counting({3, 2});
  SW_ASSERT_OK(Backward(context_, sum, {.gradient = gradient}));
  EXPECT_THAT(Grad(x), ElementsAre(6, 9, 0, 0, 0, 0));
  EXPECT_THAT(Grad(other), ElementsAre(0, 1, 8, 12, 4, 5));
  EXPECT_THAT(Values(gradient), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_F(Autograd, AViewKnowsItsBase) {
  const Variable x = Leaf({4});
  const Variable windows = Ok(Ok(x.Flip({0})).Unfold(0, 2, 1));
  EXPECT_EQ(windows.base(), x);
  EXPECT_EQ(windows.grad_fn().value().name(), "unfold");
  SW_ASSERT_OK(Backward(context_, windows, {.gradient = Counting({3, 2})}));
  EXPECT_THAT(Grad(x), ElementsAre(5, 7, 3, 0));
}

TEST_F(Autograd, IndicesOfAnExpandedLeafStayApart) {
  const Variable x = Ok(Variable::Leaf(Ok(Counting({1}).Expand({3}))));
  SW_ASSERT_OK(Backward(context_, Ok(x.Select(0, 1))));
  EXPECT_THAT(Grad(x), ElementsAre(0, 1, 0));
  EXPECT_THAT(BackwardSum(Ok(x.AsStrided({2}, {0}))), Fails(kFailedPrecondition, "as_strided"));
}

TEST_F(Autograd, AsStridedReachesPastItsInput) {
  const Variable x = Leaf({4});
  SW_ASSERT_OK(BackwardSum(Ok(Ok(x.Select(0, 1)).AsStrided({2, 2}, {1, 1}))));
  EXPECT_THAT(Grad(x), ElementsAre(0, 1, 2, 1));
}

TEST_F(Autograd, AGradKeepsTheLeafsOrderAndOwnsItsMemory) {
  const Variable x = Ok(Variable::Leaf(Ok(Counting({2, 3}).Transpose(0, 1))));
  const Tensor repeated = Ok(Counting({2}).Expand({3, 2}));
  SW_ASSERT_OK(Backward(context_, x, {.gradient = repeated}));
  const Tensor first = x.grad().value();
  EXPECT_THAT(first.strides(), ElementsAre(1, 3));
  SW_ASSERT_OK(Backward(context_, x, {.gradient = first}));
  EXPECT_THAT(Values(first), ElementsAre(0, 2, 0, 2, 0, 2));
  EXPECT_THAT(Values(repeated), ElementsAre(0, 1, 0, 1, 0, 1));
}

TEST_F(Autograd, AccumulatesIntoABucket) {
  const Variable x = Leaf({2});
  const Tensor bucket = Counting({4});
  EXPECT_THAT(x.SetGrad(bucket), Fails(kInvalidArgument, "of sizes (2)"));
  SW_ASSERT_OK(x.SetGrad(Ok(bucket.Narrow(0, 1, 2))));
  SW_ASSERT_OK(BackwardSum(x));
  EXPECT_THAT(Values(bucket), ElementsAre(0, 2, 3, 3));
}

TEST_F(Autograd, ChecksTheRootsGradient) {
  const Variable x = Leaf({2});
  EXPECT_THAT(Backward(context_, x), Fails(kInvalidArgument, "sizes (2) needs a gradient"));
  EXPECT_THAT(Backward(context_, x, {.gradient = Counting({3, 2})}),
              Fails(kInvalidArgument, "the gradient has sizes (3, 2)"));
}

TEST_F(Autograd, NeverDropsAGradient) {
  const Variable x = Leaf({2});
  const Variable integers(Counting({2}, DType::kInt32));
  EXPECT_THAT(Cast(context_, x, DType::kInt32), Fails(kInvalidArgument, "cannot carry"));
  EXPECT_THAT(Copy(context_, integers, x), Fails(kInvalidArgument, "cannot carry"));
  EXPECT_THAT(integers.SetRequiresGrad(true), Fails(kInvalidArgument, "cannot carry"));
  EXPECT_THAT(Ok(x.Flip({0})).SetRequiresGrad(false), Fails(kFailedPrecondition, "no leaf"));
}

TEST_F(Autograd, AWriteThroughOneViewReachesTheOthers) {
  const Variable old_values = Leaf({4});
  const Variable source = Leaf({});
  const Variable buffer = Ok(Clone(context_, old_values));
  const Variable earlier_view = Ok(buffer.Slice(0, 1, 4));
  SW_ASSERT_OK(Copy(context_, Ok(buffer.Slice(0, 0, 4, 2)), source));
  SW_ASSERT_OK(Backward(context_, earlier_view, {.gradient = Ok(Counting({3}).Flip({0}))}));
  EXPECT_THAT(Grad(old_values), ElementsAre(0, 2, 0, 0));
  EXPECT_THAT(Grad(source), ElementsAre(1));
}

TEST_F(Autograd, RefusesWritesItCannotRecord) {
  const Variable x = Leaf({2});
  EXPECT_THAT(Fill(context_, Ok(x.Select(0, 0)), 7.0), Fails(kFailedPrecondition, "a leaf"));
  EXPECT_THAT(Copy(context_, Identity(Ok(Clone(context_, x))), x),
              Fails(kFailedPrecondition, "cannot record"));
  EXPECT_THAT(Values(x.tensor()), ElementsAre(0, 1));
}

TEST_F(Autograd, FlattensAndUnflattens) {
  const std::vector<Variable> leaves = {Leaf({2, 2}), Leaf({0, 3}), Leaf({})};
  const Variable flat = Ok(FlattenDenseTensors(context_, leaves));
  const std::vector<Variable> parts =
      Ok(UnflattenDenseTensors(context_, flat, {Counting({2}), Counting({0}), Counting({3, 1})}));
  SW_ASSERT_OK(Backward(context_, parts[2], {.gradient = Counting({3, 1})}));
  EXPECT_THAT(Grad(leaves[0]), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(leaves[1].grad().value().sizes(), ElementsAre(0, 3));
  EXPECT_THAT(Grad(leaves[2]), ElementsAre(2));
}

TEST_F(Autograd, NamesAnOverwrittenSavedTensor) {
  const Variable x = Leaf({2});
  const Variable factor(Counting({2}));
  const Variable y = Ok(Mul(context_, x, factor));
  SW_ASSERT_OK(Fill(context_, factor, 3.0));
  EXPECT_THAT(BackwardSum(y),
              Fails(kFailedPrecondition, "mul: the saved tensor 'b' of sizes (2) was overwritten"));
}

TEST_F(Autograd, SucceedsOnceAReleasedTensorIsRestored) {
  const Variable x = Leaf({2});
  const Variable other = Leaf({2});
  const Tensor factor = Counting({2}, DType::kUInt8);
  const Variable y = Ok(Add(context_, Ok(Mul(context_, Variable(factor), x)), other));
  SW_ASSERT_OK(x.tensor().storage().Release());  // Nothing saved this one.
  SW_ASSERT_OK(factor.storage().Release());
  EXPECT_THAT(BackwardSum(y), Fails(kFailedPrecondition, "'a' of sizes (2) was released"));
  EXPECT_FALSE(other.grad().has_value());

  SW_ASSERT_OK(factor.storage().Restore([](absl::Span<std::byte> bytes) {
    bytes[0] = std::byte{0};
    bytes[1] = std::byte{1};
    return absl::OkStatus();
  }));
  SW_ASSERT_OK(BackwardSum(y));
  EXPECT_THAT(Grad(x), ElementsAre(0, 1));
  EXPECT_THAT(Grad(other), Each(1));
}

TEST_F(Autograd, FreesSavedTensorsUnlessAskedToRetain) {
  const Variable x = Leaf({});
  const Storage storage = Counting({}).storage();
  const Variable y =
      Ok(Mul(context_, x, Variable(Ok(Tensor::Make(storage, Layout(), DType::kFloat32)))));
  SW_ASSERT_OK(Backward(context_, y, {.retain_graph = true}));
  EXPECT_EQ(storage.alias_count(), 1);
  SW_ASSERT_OK(Backward(context_, y));
  EXPECT_EQ(storage.alias_count(), 0);
  EXPECT_THAT(Backward(context_, y), Fails(kFailedPrecondition, "retain_graph"));
}

TEST_F(Autograd, AFailedAllocationChangesNoGradient) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Context counted({.allocator = allocator});
  const Variable x = Leaf({3});
  const Variable y = Leaf({2, 1});
  SW_ASSERT_OK(BackwardSum(x));
  const Variable loss = Ok(Sum(context_, Ok(Mul(context_, Ok(x.Slice(0, 1, 3)), y))));
  int64_t successes = 0;
  for (; allocator->FailAfter(successes), !Backward(counted, loss).ok(); ++successes) {
    EXPECT_THAT(Grad(x), Each(1));
    EXPECT_FALSE(y.grad().has_value());
    ASSERT_LT(successes, 100);
  }
  EXPECT_GT(successes, 3);
  EXPECT_THAT(Grad(x), ElementsAre(1, 2, 2));
  EXPECT_THAT(Grad(y), Each(3));
}

TEST_F(Autograd, UsersAddFunctions) {
  const Variable x = Leaf({2});
  const auto backward = [](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    EXPECT_THAT(Values(call.gradients()[0]), Each(0));
    SW_ASSIGN_OR_RETURN(const Tensor saved, call.Saved<Tensor>("x"));
    return Gradients{Ok(Mul(call.context(), call.gradients()[1], saved))};
  };
  const std::vector<Variable> results =
      autograd::RecordAll({"mine", {x}, backward, {{"x", x.value()}}},
                          {Counting({3}), Counting({2}), Counting({1}, DType::kInt64)});
  EXPECT_FALSE(results[2].requires_grad());
  SW_ASSERT_OK(BackwardSum(results[1]));
  EXPECT_THAT(Grad(x), ElementsAre(0, 1));
}

TEST_F(Autograd, ChecksWhatAFunctionReturns) {
  const auto returning = [&](const Gradients& gradients) {
    const auto backward = [=](const BackwardCall&) { return gradients; };
    return Backward(context_, autograd::Record({"mine", {Leaf({2})}, backward}, Counting({})));
  };
  EXPECT_THAT(returning({}), Fails(kInvalidArgument, "mine: it returned 0 gradients for 1"));
  EXPECT_THAT(returning({Counting({3})}), Fails(kInvalidArgument, "mine: input 0: a gradient"));
  SW_EXPECT_OK(returning({std::nullopt}));
}

TEST_F(Autograd, ThreadsShareALeaf) {
  const Variable x = Leaf({3});
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 50; ++i) SW_EXPECT_OK(BackwardSum(Ok(x.Flip({0}))));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(Grad(x), Each(200));
}

TEST_F(Autograd, WalksAndFreesAChainOfAMillionNodes) {
  const Variable x = Leaf({});
  Variable y = x;
  for (int i = 0; i < 1'000'000; ++i) y = Identity(y);
  SW_ASSERT_OK(Backward(context_, y));
  EXPECT_THAT(Grad(x), ElementsAre(1));
  y = x;
  EXPECT_EQ(x.tensor().storage().alias_count(), 1);
}

TEST_F(Autograd, FreesAChainThatRunsThroughCaptures) {
  const Variable x = Leaf({});
  const Tensor result = Counting({});
  Variable y = x;
  for (int i = 0; i < 100'000; ++i) {
    y = autograd::Record({"keep", {x}, [y](const BackwardCall&) { return Gradients(1); }},
                         result.Detach());
  }
  y = x;
  EXPECT_EQ(result.storage().alias_count(), 1);
}

}  // namespace
}  // namespace stridewise::testing

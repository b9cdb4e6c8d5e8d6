// Ten times the job costs about ten times as much, and a small one starts no thread. These count,
// and tools/bench/scaling.cc times.

#include <pthread.h>

#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/counting_new.h"
#include "stridewise/core/testing/testing.h"

// Every look at a storage takes its lock. The linker's --wrap brings each here.
static thread_local int64_t locks = 0;
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  ++locks;
  return __real_pthread_mutex_lock(mutex);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

namespace stridewise::testing {
namespace {

using autograd::Variable;

class Scaling : public ::testing::Test {
 protected:
  struct Cost {
    int64_t locks;
    int64_t allocations;
    int64_t tensor_bytes;
  };

  template <typename Job>
  Cost CostOf(const Job& job, int64_t n) const {
    const Cost before = {locks, Allocations(), allocator_->total_bytes()};
    job(n);
    return {locks - before.locks, Allocations() - before.allocations,
            allocator_->total_bytes() - before.tensor_bytes};
  }

  template <typename Job>
  void ExpectLinear(const Job& job) const {
    const Cost small = CostOf(job, 100);
    const Cost large = CostOf(job, 1000);
    EXPECT_LT(large.locks, 11 * small.locks);
    EXPECT_LT(large.allocations, 11 * small.allocations);
    EXPECT_LT(large.tensor_bytes, 11 * small.tensor_bytes);
  }

  Tensor Matrix(int64_t rows) const { return Ok(Zeros(context_, {rows, 32}, DType::kFloat32)); }

  std::vector<Tensor> Matrices(int64_t count) const {
    std::vector<Tensor> matrices;
    while (std::ssize(matrices) < count) matrices.push_back(Matrix(2));
    return matrices;
  }

  absl::Status BackwardAll(const std::vector<Variable>& results) const {
    return Backward(context_, Ok(Sum(context_, Ok(Cat(context_, results)))));
  }

  const std::shared_ptr<CountingAllocator> allocator_ = std::make_shared<CountingAllocator>();
  const Context context_{{.threads = 1, .allocator = allocator_}};
};

TEST_F(Scaling, AliasesThatComeAndGoAmongResizes) {
  ExpectLinear([&](int64_t n) {
    const Tensor base = Matrix(1);
    std::vector<Tensor> aliases;
    for (int64_t i = 0; i < n; ++i) {
      aliases.push_back(base.Detach());
      aliases[i / 2] = base.Detach();
      SW_ASSERT_OK(base.storage().Release());
      SW_ASSERT_OK(base.storage().Resize(256));
    }
  });
}

TEST_F(Scaling, MembersOfAGroup) {
  ExpectLinear([&](int64_t n) {
    const GroupedTensor group = Ok(GroupedTensor::FromTensors(context_, Matrices(n)));
    const GroupedTensor packed = Ok(QuantizeMxBothWays(context_, group));
    SW_ASSERT_OK(packed.SplitMx());
    SW_ASSERT_OK(GroupedMm(context_, packed, Ok(Matrix(32).Expand({n, 32, 32}))));
    SW_ASSERT_OK(packed.Release());
  });
}

TEST_F(Scaling, JoiningTensors) {
  ExpectLinear([&](int64_t n) {
    const std::vector<Tensor> tensors = Matrices(n);
    SW_ASSERT_OK(
        UnflattenDenseTensors(context_, Ok(FlattenDenseTensors(context_, tensors)), tensors));
    SW_ASSERT_OK(Cat(context_, tensors));
  });
}

TEST_F(Scaling, PackingBucketByBucket) {
  ExpectLinear([&](int64_t n) {
    const std::vector<Tensor> tensors = Matrices(n);
    const Buckets buckets =
        Ok(Buckets::Zeros(context_, Ok(BucketPlan::Make(tensors, {.size_limits = {0}}))));
    for (int64_t b = 0; b < n; ++b) SW_ASSERT_OK(buckets.Pack(context_, tensors, b));
  });
}

TEST_F(Scaling, LoadingPrunedTables) {
  ExpectLinear([&](int64_t n) {
    const std::vector<Tensor> maps(n, Ok(Zeros(context_, {4}, DType::kInt32)));
    const auto pruned = [&] {
      return Ok(Ok(QuantizeEmbeddings(context_, Matrices(n), {EmbeddingFormat::kInt8}))
                    .WithIndexRemapping(context_, maps));
    };
    SW_ASSERT_OK(pruned().LoadStateDict(context_, Ok(pruned().StateDict())));
  });
}

TEST_F(Scaling, BackwardThroughEachRow) {
  ExpectLinear([&](int64_t n) {
    const Variable x = Ok(Variable::Leaf(Matrix(n)));
    std::vector<Variable> rows;
    rows.reserve(n);
    for (int64_t i = 0; i < n; ++i) rows.push_back(Ok(x.Select(0, i)));
    SW_ASSERT_OK(BackwardAll(rows));
  });
}

TEST_F(Scaling, BackwardThroughEachMember) {
  ExpectLinear([&](int64_t n) {
    const Variable group =
        Ok(Variable::Leaf(Ok(GroupedTensor::FromTensors(context_, Matrices(n)))));
    std::vector<Variable> members;
    members.reserve(n);
    for (int64_t i = 0; i < n; ++i) members.push_back(Ok(Member(group, i)));
    SW_ASSERT_OK(BackwardAll(members));
  });
}

TEST_F(Scaling, BackwardThroughARecurrenceInPlace) {
  ExpectLinear([&](int64_t n) {
    const Variable y = Ok(Clone(context_, Ok(Variable::Leaf(Matrix(n)))));
    for (int64_t i = 1; i < n; ++i) {
      SW_ASSERT_OK(Copy(context_, Ok(y.Select(0, i)), Ok(y.Select(0, i - 1))));
    }
    SW_ASSERT_OK(BackwardAll({y}));
  });
}

TEST_F(Scaling, AFunctionOfManyInputsAndResults) {
  ExpectLinear([&](int64_t n) {
    const auto backward = [](const autograd::BackwardCall& call) {
      return autograd::Gradients(call.gradients().begin(), call.gradients().end());
    };
    autograd::Function function{"wide", {}, backward};
    for (const Tensor& input : Matrices(n)) function.inputs.push_back(Ok(Variable::Leaf(input)));
    const std::vector<Tensor> results = Matrices(n);
    SW_ASSERT_OK(BackwardAll(RecordAll(std::move(function), {results.begin(), results.end()})));
  });
}

int64_t Threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// A pool starts its workers when it is first handed more than one task.
TEST(SmallInputs, WakeNoThread) {
  const int64_t threads = Threads();
  const Context context({.threads = 8});
  const Tensor x = Ok(Zeros(context, {64, 32}, DType::kFloat32));
  const Tensor transposed = Ok(x.Transpose(0, 1));
  SW_ASSERT_OK(Contiguous(context, transposed));
  SW_ASSERT_OK(Cast(context, x, DType::kBFloat16));
  SW_ASSERT_OK(Add(context, x, x));
  for (const int64_t dim : {0, 1}) SW_ASSERT_OK(Sum(context, x, {dim}));
  SW_ASSERT_OK(DequantizeMx(context, Ok(QuantizeMx(context, x))));
  SW_ASSERT_OK(DequantizeMx(context, Ok(QuantizeMxBothWays(context, x)).columnwise));
  SW_ASSERT_OK(FlattenDenseTensors(context, Ok(x.Split(1))));
  SW_ASSERT_OK(Matmul(context, x, transposed));

  const Tensor heads = Ok(x.View({8, 16, 16}));
  SW_ASSERT_OK(Matmul(context, heads, heads));
  const AttentionResult forward = Ok(AttentionForward(context, heads, heads, heads));
  SW_ASSERT_OK(AttentionBackward(context, heads, heads, heads, {}, {}, forward, heads));

  const EmbeddingTables tables = Ok(QuantizeEmbeddings(context, {x, x}, {EmbeddingFormat::kInt8}));
  SW_ASSERT_OK(LookupEmbeddings(context, tables, Ok(Zeros(context, {4}, DType::kInt32)),
                                Counting({5}, DType::kInt32)));
  EXPECT_EQ(Threads(), threads);

  SW_ASSERT_OK(Zeros(context, {1 << 22}, DType::kFloat32));
  EXPECT_GT(Threads(), threads);
}

}  // namespace
}  // namespace stridewise::testing

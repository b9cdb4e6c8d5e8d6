// The blocked attention kernels on every SIMD target, at sizes that take several blocks and tasks.

#include "stridewise/core/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;

Tensor Normal(IntSpan sizes, DType dtype) {
  static std::mt19937 random(1);
  std::vector<float> values(Ok(Layout::RowMajor(sizes)).numel());
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return Ok(Cast(TestContext(), Ok(FromValues<float>(TestContext(), sizes, values)), dtype));
}

struct Case {
  Case(IntSpan query_sizes, IntSpan key_sizes, DType dtype, Causal causal, IntSpan mask_sizes = {})
      : query(Normal(query_sizes, dtype)),
        key(Normal(key_sizes, dtype)),
        value(Normal(key_sizes, dtype)),
        upstream(Normal(query_sizes, dtype)),
        mask(mask_sizes.empty() ? std::nullopt : std::optional(Normal(mask_sizes, dtype))),
        options{.causal = causal, .enable_gqa = true} {}

  // The output, then each gradient.
  std::vector<std::vector<double>> Run(const Context& context) const {
    const AttentionResult result = Ok(AttentionForward(context, query, key, value, mask, options));
    const AttentionGradients of = Ok(AttentionBackward(
        context, query, key, value, mask, options, result, upstream, {.mask = mask.has_value()}));
    return {Values(result.output), Values(*of.query), Values(*of.key), Values(*of.value),
            mask ? Values(*of.mask) : std::vector<double>{0}};
  }

  Tensor query;
  Tensor key;
  Tensor value;
  Tensor upstream;
  std::optional<Tensor> mask;
  AttentionOptions options;
};

const std::vector<Case>& Cases() {
  static const std::vector<Case> cases = {
      {{600, 8}, {530, 8}, kFloat32, Causal::kUpperLeft},
      {{3, 50, 65}, {1, 270, 65}, kBFloat16, Causal::kLowerRight},
      {{330, 4}, {70, 4}, kFloat16, Causal::kLowerRight},
      {{2, 4, 35, 4}, {2, 2, 261, 4}, kFloat32, Causal::kNo, {35, 261}},
      {{2, 4, 9, 4}, {2, 2, 261, 4}, kBFloat16, Causal::kNo, {2, 1, 1, 261}},
      {{2, 4, 9, 4}, {2, 2, 261, 4}, kFloat16, Causal::kNo, {4, 9, 261}},
  };
  return cases;
}

void ExpectClose(const std::vector<double>& got, const std::vector<double>& wanted, DType dtype) {
  const double largest =
      std::abs(std::ranges::max(wanted, {}, [](double x) { return std::abs(x); }));
  const double tolerance = dtype == kFloat32 ? 1e-5 : dtype == kFloat16 ? 0x1p-9 : 0x1p-6;
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], tolerance * largest) << i;
}

TEST(BlockedAttention, AgreesWithTheReferenceAcrossBlocks) {
  for (const Case& each : Cases()) {
    const auto wanted = each.Run(Context({.backend = ReferenceBackend()}));
    std::vector<int64_t> targets = CpuTargets();
    targets.push_back(0);  // The processor's own choice, which alone has real dot instructions.
    for (int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      for (bool dot : {false, true}) {
        const auto got =
            each.Run(Context({.threads = 1, .backend = CpuBackend({.bf16_dot = dot})}));
        for (size_t i = 0; i < got.size(); ++i) {
          SCOPED_TRACE(::testing::Message() << FormatInts(each.query.sizes()) << ", result " << i
                                            << ", target " << target << ", paired " << dot);
          ExpectClose(got[i], wanted[i], each.query.dtype());
        }
      }
    }
  }
}

TEST(BlockedAttention, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Case& each : Cases()) {
    const auto serial = each.Run(Context({.threads = 1}));
    for (int threads : {2, 7}) {
      const Context context({.threads = threads, .backend = CpuBackend({.task_bytes = 1})});
      EXPECT_TRUE(each.Run(context) == serial) << FormatInts(each.query.sizes());
    }
  }
}

// The first call leaves NaN in the scratch memory that the heap then gives to the second.
TEST(BlockedAttention, KeysThatNoQuerySeesHaveNoGradient) {
  const Context context({.threads = 1});
  const Case with_nan({8, 2}, {64, 2}, kFloat32, Causal::kNo);
  SW_EXPECT_OK(Fill(context, with_nan.value, NAN));
  const Case causal({8, 2}, {64, 2}, kFloat32, Causal::kUpperLeft);
  for (int64_t target : CpuTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    with_nan.Run(context);
    const std::vector<double> of_keys = causal.Run(context)[2];
    EXPECT_EQ(std::vector(of_keys.begin() + 16, of_keys.end()), std::vector<double>(112));
  }
}

// A query with scores 0 and x, and values 0 and 1, gives exp(x) / (1 + exp(x)).
TEST(BlockedAttention, ItsExponentialIsAccurateDownToItsCutOff) {
  std::vector<float> scores(8000);
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = -0.01F * static_cast<float>(i);
  const Tensor query = Ok(FromValues<float>(TestContext(), {std::ssize(scores), 1}, scores));
  for (int64_t target : CpuTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const std::vector<double> got = Values(
        Ok(ScaledDotProductAttention(TestContext(), query, Counting({2, 1}), Counting({2, 1}))));
    for (size_t i = 0; i < got.size(); ++i) {
      const double x = scores[i];
      const double wanted = 1 / (1 + std::exp(-x));
      if (got[i] == 0 && wanted < 0x1p-100) continue;
      ASSERT_NEAR(got[i], wanted, wanted * (8 - 2 * x) * 0x1p-24) << x;
    }
  }
}

}  // namespace
}  // namespace stridewise::testing

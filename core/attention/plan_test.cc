#include "stridewise/core/attention/plan.h"

#include <cstdint>
#include <optional>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum AttentionAction;
using enum AttentionPass;
using enum AttentionRole;
using enum AttentionRules;

constexpr DType kHalf = DType::kFloat16;

AttentionOperand Strided(IntSpan strides, IntSpan sizes = {2, 4, 5, 13}, int64_t offset = 0) {
  return AttentionOperand::Realized(Ok(Layout::Make(sizes, strides, offset)), kHalf);
}

AttentionOperand Unrealized(IntSpan sizes) {
  return Ok(AttentionOperand::Unrealized(sizes, kHalf));
}

struct Row {
  AttentionOperand operand;
  IntVector strides;
  IntVector stored;  // The buffer's sizes without padding, or none if it is kept.
  AttentionRole role = kMask;
  AttentionPass pass = kForward;
  bool aligned = true;
};

void ExpectPlan(const Row& row, AttentionRules rules) {
  SCOPED_TRACE(row.operand.traced().ToString());
  const AttentionOperandPlan plan =
      Ok(PlanAttentionOperand(row.operand, row.role, row.pass, rules));
  EXPECT_EQ(plan.layout.sizes(), row.operand.sizes());
  EXPECT_EQ(FormatInts(plan.layout.strides()), FormatInts(row.strides));
  EXPECT_EQ(plan.aligned, row.aligned);
  EXPECT_EQ(plan.action == kKeep, row.stored.empty());
  if (!plan.buffer) return;
  IntVector stored(plan.buffer->sizes().begin(), plan.buffer->sizes().end());
  stored.back() -= plan.padding;
  EXPECT_EQ(FormatInts(stored), FormatInts(row.stored));
}

TEST(AttentionPlan, InductorAndTheKernelOftenAgree) {
  const Row rows[] = {
      {Strided({320, 80, 16, 1}), {320, 80, 16, 1}, {}},
      {Strided({0, 0, 16, 1}), {0, 0, 16, 1}, {}},
      {Strided({0, 0, 16, 1}), {0, 0, 16, 1}, {}, kMask, kBackward},
      {Strided({260, 65, 13, 1}), {320, 80, 16, 1}, {2, 4, 5, 13}},
      {Strided({0, 0, 13, 1}), {0, 0, 16, 1}, {1, 1, 5, 13}},
      {Strided({65, 0, 13, 1}), {80, 0, 16, 1}, {2, 1, 5, 13}},
      {Strided({0, 65, 13, 1}), {0, 80, 16, 1}, {1, 4, 5, 13}},
      {Unrealized({2, 4, 5, 13}), {320, 80, 16, 1}, {2, 4, 5, 13}},
      {Ok(Unrealized({2, 1, 5, 13}).Expand({2, 4, 5, 13})), {80, 0, 16, 1}, {2, 1, 5, 13}},
      {Ok(Unrealized({2, 4, 5, 16}).Slice(3, 0, 13)), {320, 80, 16, 1}, {2, 4, 5, 16}, kQuery},
      {Strided({320, 16, 64, 1}, {2, 4, 5, 16}), {320, 16, 64, 1}, {}, kQuery},
      {Strided({320, 80, 16, 1}, {2, 4, 5, 16}), {320, 80, 16, 1}, {}, kOutput, kBackward},
  };
  for (const Row& row : rows) {
    for (AttentionRules rules : {kKernel, kInductor}) ExpectPlan(row, rules);
  }
}

TEST(AttentionPlan, WhereTheyDifferTheKernelsPlanIsAlignedAndKeepsBroadcasts) {
  struct Difference {
    Row inductor;
    IntVector strides;
    IntVector stored;
  };
  const Difference differences[] = {
      {{Strided({320, 80, 16, 1}, {2, 4, 5, 13}, 1), {320, 80, 16, 1}, {}, kMask, kForward, false},
       {320, 80, 16, 1},
       {2, 4, 5, 13}},
      {{Strided({13, 0, 0, 1}), {80, 0, 16, 1}, {2, 1, 5, 13}}, {16, 0, 0, 1}, {2, 1, 1, 13}},
      {{Strided({20, 5, 1, 0}, {2, 4, 5, 16}), {320, 80, 16, 1}, {2, 4, 5, 16}},
       {160, 40, 8, 0},
       {2, 4, 5, 1}},
      {{Strided({64, 16, 13, 1}, {2, 4, 1, 13}), {64, 16, 16, 1}, {}}, {64, 16, 13, 1}, {}},
      {{Strided({260, 65, 13, 1}), {260, 65, 13, 1}, {}, kQuery, kForward, false},
       {320, 80, 16, 1},
       {2, 4, 5, 13}},
      {{Strided({260, 65, 13, 1}), {260, 65, 13, 1}, {}, kMask, kBackward, false},
       {320, 80, 16, 1},
       {2, 4, 5, 13}},
      {{Strided({240, 60, 12, 1}, {2, 4, 5, 12}),
        {240, 12, 48, 1},
        {2, 4, 5, 12},
        kOutput,
        kBackward,
        false},
       {320, 80, 16, 1},
       {2, 4, 5, 12}},
  };
  for (const auto& [inductor, strides, stored] : differences) {
    ExpectPlan(inductor, kInductor);
    ExpectPlan({inductor.operand, strides, stored, inductor.role, inductor.pass}, kKernel);
  }
}

TEST(AttentionPlan, InductorOnACpuWritesOutAFrozenMask) {
  ExpectPlan({Strided({0, 0, 16, 1}), {260, 65, 13, 1}, {2, 4, 5, 13}, kMask, kForward, false},
             kInductorCpu);
}

TEST(AttentionPlan, SaysWhyAndCountsBytes) {
  const AttentionOperandPlan padded = Ok(PlanAttentionOperand(Strided({0, 0, 13, 1}), kMask));
  EXPECT_EQ(padded.action, kPadAndSlice);
  EXPECT_EQ(padded.reason, "dimension 2 has stride 13, which is no multiple of 16 bytes");
  EXPECT_EQ(padded.copied_bytes, 5 * 13 * 2);
  EXPECT_EQ(padded.buffer_bytes, 5 * 16 * 2);

  const AttentionOperandPlan transposed = Ok(PlanAttentionOperand(Strided({1, 8}, {8, 16}), kKey));
  EXPECT_EQ(transposed.action, kStore);
  EXPECT_EQ(transposed.reason, "the last stride is 8, not 1");

  const AttentionOperandPlan computed = Ok(PlanAttentionOperand(Unrealized({5, 13}), kMask));
  EXPECT_EQ(computed.copied_bytes, 0);
  EXPECT_EQ(computed.buffer_bytes, 5 * 16 * 2);
}

TEST(AttentionPlan, JudgesAddressAndOffsetTogether) {
  const Layout layout = Ok(Layout::Make({5, 13}, {16, 1}, 3));
  const auto plan_at = [&](uintptr_t address) {
    return Ok(PlanAttentionOperand(AttentionOperand::Realized(layout, kHalf, address), kMask));
  };
  EXPECT_EQ(plan_at(4096 + 10).action, kKeep);
  EXPECT_THAT(plan_at(4096).reason, HasSubstr("at offset 3, the address is 6 past"));
}

TEST(AttentionPlan, AReshapeWithoutStridesIsStored) {
  const AttentionOperand heads = Ok(Strided({80, 80, 16, 1}, {2, 1, 5, 16}).Expand({2, 3, 5, 16}));
  EXPECT_EQ(Ok(PlanAttentionOperand(Ok(heads.Reshape({2, 15, 16})), kKey)).copied_bytes, 960);
  EXPECT_EQ(Ok(PlanAttentionOperand(Ok(heads.Reshape({2, 3, -1})), kKey)).action, kKeep);
}

TEST(AttentionPlan, ATraceStandsForTheViewsThatLedToIt) {
  const AttentionOperand base = Strided({80, 80, 16, 1}, {2, 1, 5, 16});
  const AttentionOperand merged = Ok(Ok(base.Expand({2, 3, 5, 16})).Reshape({2, 15, 16}));
  const AttentionOperand again = Ok(base.WithTrace(merged.traced(), merged.addresses_base()));
  EXPECT_TRUE(again.is_view());
  EXPECT_EQ(Ok(PlanAttentionOperand(again, kKey)).copied_bytes, 960);
  EXPECT_THAT(base.WithTrace(merged.traced(), true), Fails(kInvalidArgument, "outside its base"));
}

TEST(AttentionPlan, CoversAWholeCall) {
  const AttentionOperand query = Strided({320, 16, 64, 1}, {2, 4, 5, 16});
  const AttentionOperand key = Unrealized({2, 13, 16});
  const AttentionPlan plan =
      Ok(PlanAttention({query, key, key, Strided({13, 1}, {5, 13})}, {.enable_gqa = true}));
  const auto [batch, heads, key_heads, queries, keys, head_dim, value_dim] = plan.sizes;
  EXPECT_THAT((IntVector{batch, heads, key_heads, queries, keys, head_dim, value_dim}),
              ElementsAre(2, 4, 2, 5, 13, 16, 16));
  EXPECT_EQ(plan.output, query.traced());
  EXPECT_THAT(plan.operands.at(1).layout.strides(), ElementsAre(0, 208, 16, 1));
  EXPECT_THAT(plan.operands.at(3).layout.strides(), ElementsAre(0, 0, 16, 1));
  EXPECT_EQ(plan.copied_bytes, 130);
  EXPECT_EQ(plan.buffer_bytes, 2 * 832 + 160);
  EXPECT_THAT(PlanAttention({query, query, query, std::nullopt, query}),
              Fails(kInvalidArgument, "both the output and its gradient"));
}

TEST(AttentionPlan, RefusesSizesThatOverflow) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  EXPECT_THAT(PlanAttentionOperand(Unrealized({kHuge}), kKey),
              Fails(kInvalidArgument, "overflows"));
  EXPECT_THAT(PlanAttentionOperand(Unrealized({kHuge, 1}), kKey),
              Fails(kInvalidArgument, "overflows"));
  EXPECT_THAT(PlanAttentionOperand(Strided({0}, {INT64_MAX}), kKey),
              Fails(kInvalidArgument, "too long"));
  const AttentionOperand tall = Strided({0, 1}, {int64_t{1} << 40, 8});
  EXPECT_THAT(PlanAttention({tall, tall, tall}), Fails(kInvalidArgument, "the scores"));
}

}  // namespace
}  // namespace stridewise::testing

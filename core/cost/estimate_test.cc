#include "stridewise/core/cost/estimate.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/test_specs.h"

namespace stridewise::cost {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<Estimate> OnH100(const Operation& operation, IntSpan mesh = {}) {
  return EstimateOperation(operation, H100(), MeshOf(mesh));
}

DeviceProfile WithCpuRules() {
  DeviceProfile profile = B200();
  profile.rules = LayoutRules::kCpu;
  return profile;
}

TEST(Roofline, TakesTheLongestOfComputeMemoryAndLaunch) {
  const auto product = [](int64_t m, int64_t side) {
    return Ok(OnH100(MatmulOp{RowMajor({m, side}, kBf16), RowMajor({side, side}, kBf16)}));
  };
  const Estimate square = product(4096, 4096);
  EXPECT_EQ(square.flops, 137'438'953'472);
  EXPECT_EQ(square.bytes, 3 << 25);
  EXPECT_NEAR(square.memory_us, 42.93, 0.01);
  EXPECT_NEAR(square.time_us, 198.44, 0.01);
  EXPECT_NEAR(product(16, 4096).time_us, 14.42, 0.01);
  EXPECT_EQ(product(64, 64).time_us, 7);
}

TEST(Roofline, AddsThemWithoutOverlapAndPrefersAKernelsOwnEfficiency) {
  DeviceProfile slow{.name = "slow", .memory_gb_per_s = 1, .launch_us = 3, .overlaps = false};
  slow.tflops[Precision::kFloat32] = 0.001;
  slow.efficiency = {0.5, 0.5};
  slow.kernels[Kernel::kMatmul].memory = 0.25;
  const TensorSpec x = RowMajor({10, 10}, DType::kFloat32);
  EXPECT_DOUBLE_EQ(Ok(EstimateOperation(MatmulOp{x, x}, slow)).time_us, 3 + 4 + 4.8);
  slow.memory_gb_per_s = 0;
  EXPECT_THAT(EstimateOperation(MatmulOp{x, x}, slow), Fails(kInvalidArgument, "memory_gb_per_s"));
}

TEST(ScaledMm, AcceptsAShardedColumnMajorWeight) {
  const Estimate column = Ok(OnH100(
      ScaledMmOp{RowMajor({8192, 4096}, kE4M3), ColumnMajor(4096, 14336, kE4M3, {Shard(1)})}, {8}));
  EXPECT_EQ(column.shards[1], Ok(Layout::Make({4096, 1792}, {1, 4096})));
  EXPECT_EQ(column.flops, 2.0 * 8192 * 4096 * 1792);
  EXPECT_EQ(column.bytes, 8192 * 4096 + 4096 * 1792 + 2 * 8192 * 1792 + 8);
  EXPECT_THAT(column.result.placements, ElementsAre(Shard(1)));

  const Estimate row = Ok(OnH100(ScaledMmOp{RowMajor({8192, 4096}, kE4M3, {Shard(1)}),
                                            ColumnMajor(4096, 14336, kE4M3, {Shard(0)})},
                                 {8}));
  EXPECT_EQ(row.shards[1], Ok(Layout::Make({512, 14336}, {1, 512})));
  EXPECT_THAT(row.result.placements, ElementsAre(Partial()));
}

TEST(ScaledMm, RefusesARowMajorWeightOnAGpuAlone) {
  const ScaledMmOp op{RowMajor({64, 32}, kE4M3), RowMajor({32, 64}, kE4M3, {Shard(1)})};
  EXPECT_EQ(OnH100(op, {2}).status().message(),
            "scaled_mm on a GPU: b must be column-major, but has strides (32, 1)");
  SW_EXPECT_OK(EstimateOperation(op, WithCpuRules(), MeshOf({2})));
}

TEST(ScaledMm, ChecksTheShardsOfEveryDevice) {
  // The first three get 16 columns, and the last 13.
  EXPECT_THAT(
      OnH100(ScaledMmOp{RowMajor({4, 32}, kE4M3), ColumnMajor(32, 61, kE4M3, {Shard(1)})}, {4}),
      Fails(kInvalidArgument, "at coordinate (3): scaled_mm on a GPU: N = 13"));
}

TEST(ScaledMm, CountsBlockScalesAndNeedsTheirRate) {
  const ScaledMmOp fp4{RowMajor({128, 64}, DType::kUInt8), ColumnMajor(64, 256, DType::kUInt8),
                       Scaling::kMx};
  const Estimate estimate = Ok(EstimateOperation(fp4, B200()));
  EXPECT_EQ(estimate.flops, 2 * 128 * 128 * 256);
  EXPECT_EQ(estimate.bytes, (128 + 256) * (64 + 4) + 2 * 128 * 256);
  EXPECT_DOUBLE_EQ(estimate.compute_us, estimate.flops / 9000e6 / 0.7);
  EXPECT_THAT(OnH100(fp4), Fails(kInvalidArgument, "scaled_mm: H100 has no rate for mxfp4"));

  const ScaledMmOp cut{RowMajor({16, 96}, kE4M3, {Shard(1)}),
                       ColumnMajor(96, 16, kE4M3, {Shard(0)}), Scaling::kMx};
  SW_EXPECT_OK(EstimateOperation(cut, B200(), MeshOf({3})));
  EXPECT_THAT(EstimateOperation(cut, B200(), MeshOf({2})),
              Fails(kInvalidArgument, "multiples of 32, not at 48"));
}

TEST(Matmul, PropagatesPlacements) {
  const Estimate batched =
      Ok(OnH100(MatmulOp{RowMajor({6, 8, 16}, kBf16, {Shard(0), Shard(-1), Partial()}),
                         RowMajor({16, 4}, kBf16, {Replicate(), Shard(0), Replicate()})},
                {4, 2, 2}));
  EXPECT_THAT(batched.result.placements, ElementsAre(Shard(0), Partial(), Partial()));
  EXPECT_EQ(batched.flops, 2 * 2 * 8 * 8 * 4);

  const auto on_two = [](Placement a, Placement b) {
    return OnH100(MatmulOp{RowMajor({1, 8, 8}, kBf16, {a}), RowMajor({4, 8, 8}, kBf16, {b})}, {2});
  };
  EXPECT_THAT(on_two(Shard(2), Replicate()),
              Fails(kInvalidArgument, "on mesh dimension 0: a is S(2), so b must be S(1), not R"));
  EXPECT_THAT(on_two(Shard(1), Shard(2)), Fails(kInvalidArgument, "b must be R, not S(2)"));
  EXPECT_THAT(on_two(Shard(0), Shard(0)), Fails(kInvalidArgument, "broadcast"));
  EXPECT_THAT(on_two(Partial(), Partial()), Fails(kInvalidArgument, "b must be R"));
  EXPECT_THAT(on_two(Partial(Placement::Reduction::kMax), Replicate()),
              Fails(kInvalidArgument, "must be reduced first"));
  EXPECT_THAT(on_two(Shard(3), Replicate()), Fails(kOutOfRange, "a: S(3) names no"));
}

TEST(Matmul, ChargesAGpuForAnOperandThatBlasCannotRead) {
  const MatmulOp stepped{Strided({64, 64}, {128, 2}, kBf16), ColumnMajor(64, 64, kBf16)};
  const Estimate estimate = Ok(OnH100(stepped));
  EXPECT_THAT(estimate.copies, ElementsAre(HasSubstr("a: strides (128, 2)")));
  EXPECT_EQ(estimate.time_us, 14);
  EXPECT_THAT(Ok(EstimateOperation(stepped, WithCpuRules())).copies, IsEmpty());
  EXPECT_THAT(OnH100(MatmulOp{RowMajor({16, 16}, kE4M3), ColumnMajor(16, 16, kE4M3)}),
              Fails(kInvalidArgument, "scaled_mm takes 8-bit floats"));
}

TEST(GroupedMm, CutsTokensWithExpertsAndSkipsIdleOnes) {
  const auto experts = [](int64_t tokens, int64_t count, Placement a, Placement b) {
    return OnH100(GroupedMmOp{RowMajor({tokens, 32}, kBf16, {a}),
                              Strided({count, 32, 16}, {512, 1, 32}, kBf16, {b})},
                  {4});
  };
  const Estimate parallel = Ok(experts(64, 8, Shard(0), Shard(0)));
  EXPECT_EQ(parallel.flops, 2 * 16 * 32 * 16);
  EXPECT_EQ(parallel.bytes, 2 * (16 * 32 + 2 * 512 + 16 * 16) + 2 * 4);
  EXPECT_EQ(Ok(experts(12, 8, Shard(0), Replicate())).bytes,
            2 * (3 * 32 + 3 * 512 + 3 * 16) + 8 * 4);
  EXPECT_THAT(experts(64, 8, Replicate(), Shard(0)), Fails(kInvalidArgument, "a must be S(0)"));
  EXPECT_THAT(experts(64, 5, Shard(0), Shard(0)),
              Fails(kInvalidArgument, "(3): 16 tokens have no"));
  // Device 4 gets the odd expert and device 7 no token, so only those between them are wrong.
  EXPECT_THAT(OnH100(GroupedMmOp{RowMajor({7, 8}, kBf16, {Shard(0)}),
                                 RowMajor({9, 8, 8}, kBf16, {Shard(0)})},
                     {8}),
              Fails(kInvalidArgument, "at coordinate (5)"));
  EXPECT_THAT(OnH100(GroupedMmOp{RowMajor({4, 12}, kBf16), RowMajor({2, 12, 16}, kBf16)}),
              Fails(kInvalidArgument, "16 bytes, but a has"));
  EXPECT_THAT(OnH100(GroupedMmOp{RowMajor({4, 16}, kE4M3), RowMajor({2, 16, 16}, kE4M3)}),
              Fails(kInvalidArgument, "b must be column-major"));
}

TEST(Attention, CountsOnlyVisibleScores) {
  const auto flops = [](int64_t queries, int64_t keys, Causal causal) {
    const TensorSpec key = RowMajor({keys, 8}, kBf16);
    const AttentionOp op{RowMajor({queries, 8}, kBf16), key, key, {}, {.causal = causal}};
    return Ok(OnH100(op)).flops / (2 * 16);
  };
  EXPECT_EQ(flops(2, 4, Causal::kNo), 8);
  EXPECT_EQ(flops(2, 4, Causal::kUpperLeft), 1 + 2);
  EXPECT_EQ(flops(2, 4, Causal::kLowerRight), 3 + 4);
  EXPECT_EQ(flops(3, 2, Causal::kUpperLeft), 1 + 2 + 2);
  EXPECT_EQ(flops(3, 2, Causal::kLowerRight), 0 + 1 + 2);
}

TEST(Attention, KeepsGroupsOfHeadsTogether) {
  const auto heads = [](int64_t devices, Placement query, Placement key,
                        Causal causal = Causal::kNo) {
    const TensorSpec cache = RowMajor({2, 8, 128, 64}, kBf16, {key});
    return OnH100(AttentionOp{RowMajor({2, 32, 128, 64}, kBf16, {query}),
                              cache,
                              cache,
                              {},
                              {.causal = causal, .enable_gqa = true}},
                  {devices});
  };
  EXPECT_EQ(Ok(heads(8, Shard(1), Shard(1))).flops, 2 * 2 * 4 * 128 * 128 * 128);
  EXPECT_THAT(Ok(heads(2, Shard(2), Replicate())).result.placements, ElementsAre(Shard(2)));
  EXPECT_THAT(heads(16, Shard(1), Shard(1)), Fails(kInvalidArgument, "multiples of 4, not at 2"));
  EXPECT_THAT(heads(2, Replicate(), Shard(2)), Fails(kInvalidArgument, "needs every key"));
  EXPECT_THAT(heads(2, Shard(2), Replicate(), Causal::kUpperLeft),
              Fails(kInvalidArgument, "causal"));
}

TEST(Attention, ChargesForAMaskOnlyIfItIsUnaligned) {
  const auto with_pitch = [](int64_t pitch) {
    const TensorSpec key = RowMajor({2, 4, 13, 16}, kBf16);
    return Ok(OnH100(AttentionOp{RowMajor({2, 4, 5, 16}, kBf16), key, key,
                                 Strided({2, 4, 5, 13}, {0, 0, pitch, 1}, kBf16)}));
  };
  EXPECT_THAT(with_pitch(16).copies, IsEmpty());
  EXPECT_EQ(with_pitch(16).bytes, 2 * (2 * 8 * (5 + 13) * 16 + 5 * 13));
  EXPECT_THAT(with_pitch(13).copies, ElementsAre(HasSubstr("mask: ")));
}

TEST(EmbeddingLookup, ReadsItsShareOfTheRows) {
  const auto lookup = [](int64_t dim, Placement table) {
    return OnH100(
        EmbeddingLookupOp{
            {1000, dim, EmbeddingFormat::kInt4}, RowMajor({10, 8}, DType::kInt32), {table}},
        {4});
  };
  const Estimate by_rows = Ok(lookup(128, Shard(0)));
  EXPECT_EQ(by_rows.bytes, 20 * (4 + 64 + 4) + 11 * 8 + 10 * 128 * 4);
  EXPECT_THAT(by_rows.result.placements, ElementsAre(Partial()));
  EXPECT_EQ(Ok(lookup(128, Shard(1))).bytes, 80 * (4 + 16 + 4) + 11 * 8 + 10 * 32 * 4);
  EXPECT_THAT(lookup(12, Shard(1)), Fails(kInvalidArgument, "multiples of 2, not at 3"));
}

TEST(Quantize, RefusesACutInsideABlock) {
  const Estimate rows = Ok(OnH100(QuantizeOp{RowMajor({10, 64}, kBf16, {Shard(0)})}, {4}));
  EXPECT_EQ(rows.bytes, 3 * (128 + 64 + 2));
  EXPECT_EQ(rows.result.dtype, kE4M3);
  // The first device gets a whole block, but the second ends at 63.
  EXPECT_THAT(
      OnH100(QuantizeOp{RowMajor({126, 8}, kBf16, {Shard(0), Shard(0)}), MxElement::kE4M3,
                        MxDirection::kColumnwise},
             {2, 2}),
      Fails(kInvalidArgument, "dimension 0 of values must be cut at multiples of 32, not at 63"));
}

TEST(Estimate, AStridedShardPassesThroughAndMustMatch) {
  const Placement strided = StridedShard(0, 2);
  const TensorSpec square = RowMajor({64, 64}, kBf16);
  const Estimate rows = Ok(OnH100(MatmulOp{RowMajor({64, 64}, kBf16, {strided}), square}, {4}));
  EXPECT_EQ(rows.result.placements, Placements{strided});
  EXPECT_EQ(rows.flops, 2 * 16 * 64 * 64);
  EXPECT_THAT(
      OnH100(MatmulOp{RowMajor({64, 64}, kBf16, {Shard(1)}), RowMajor({64, 64}, kBf16, {strided})},
             {4}),
      Fails(kInvalidArgument, "must be S(0), not _S(0, 2)"));
  // Each device has 32 columns, but in two runs.
  EXPECT_THAT(OnH100(QuantizeOp{RowMajor({8, 64}, kBf16, {StridedShard(1, 2)})}, {2}),
              Fails(kInvalidArgument, "multiples of 32, not at 16"));
  // The origin has two of the seven rows, and device (1, 0) has three.
  const TensorSpec uneven = RowMajor({7, 64}, kBf16, {Shard(0), StridedShard(0, 3)});
  EXPECT_EQ(Ok(OnH100(MatmulOp{uneven, square}, {2, 2})).flops, 2 * 3 * 64 * 64);
}

TEST(Estimate, ACopyConvertsOnlyWhatTheKernelDoes) {
  const TensorSpec pairs = RowMajor({8}, DType::kComplex128);
  EXPECT_EQ(Ok(OnH100(CopyOp{pairs})).bytes, 256);
  EXPECT_THAT(OnH100(CopyOp{pairs, kBf16}), Fails(kInvalidArgument, "complex128 does not convert"));
}

TEST(Copy, SeesTranspositionAndBroadcasts) {
  const TensorSpec weights = ColumnMajor(32, 64, kBf16, {Shard(0)});
  EXPECT_EQ(Ok(OnH100(CopyOp{weights}, {2})).kernel, Kernel::kCopy);
  EXPECT_EQ(Ok(OnH100(CopyOp{weights, {}, Ok(Layout::RowMajor({32, 64}))}, {2})).kernel,
            Kernel::kTranspose);
  EXPECT_EQ(Ok(OnH100(CopyOp{Strided({32, 64}, {0, 1}, kBf16), DType::kFloat32})).bytes,
            64 * 2 + 32 * 64 * 4);
  EXPECT_THAT(OnH100(CopyOp{weights, {}, Ok(Layout::Make({32, 64}, {0, 1}))}, {2}),
              Fails(kInvalidArgument, "overlap"));
}

TEST(Estimate, NeedsNoMemoryOrTimeForAHugeProblem) {
  const TensorSpec x = RowMajor({(1 << 30) + 1, 1 << 30}, kBf16, {Shard(0), Shard(0)});
  EXPECT_THAT(Ok(OnH100(CopyOp{x}, {1024, 1024})).shards[0].sizes(), ElementsAre(1025, 1 << 30));
  EXPECT_THAT(OnH100(CopyOp{RowMajor({int64_t{1} << 62}, kBf16)}),
              Fails(kInvalidArgument, "overflows"));
}

TEST(Linear, FindsMegatronsShardingOfAnMlp) {
  const auto best = [](int64_t in, int64_t out, Placement input, Placement output) {
    const LinearLayer layer{8192, in, out, Precision::kFp8, true, {input}, {output}};
    return Ok(RankLinearStrategies(layer, H100(), MeshOf({8}))).front();
  };
  const LinearStrategy up = best(4096, 14336, Replicate(), Shard(1));
  EXPECT_EQ(up.Name(), "column");
  EXPECT_EQ(up.time_us, up.quantize_us + up.product_us);
  EXPECT_EQ(up.weight_bytes, 4096 * 1792);
  const LinearStrategy down = best(14336, 4096, Shard(1), Replicate());
  EXPECT_EQ(down.Name(), "row");
  EXPECT_EQ(down.output.steps.at(0).collective, Collective::kAllReduce);
  // Each device sends less in an all-to-all of the input than in a reduce-scatter of the output.
  EXPECT_EQ(best(14336, 4096, Shard(1), Shard(0)).Name(), "data");
  EXPECT_EQ(best(4096, 14336, Shard(0), Shard(0)).Name(), "data");
}

TEST(Linear, TriesEveryCombinationAndPutsRefusalsLast) {
  const LinearLayer layer{256, 256, 32, Precision::kMxFp4};
  const auto ranking = Ok(RankLinearStrategies(layer, B200(), MeshOf({2, 1, 4})));
  ASSERT_EQ(ranking.size(), 25);
  EXPECT_TRUE(std::ranges::is_sorted(ranking, {}, [](const LinearStrategy& strategy) {
    return std::pair(!strategy.refusal.ok(), strategy.time_us);
  }));
  EXPECT_THAT(ranking.back().refusal, Fails(kInvalidArgument, "N = 8 must be"));
  const auto both = std::ranges::find(ranking, "fsdp x replicate x row", &LinearStrategy::Name);
  ASSERT_NE(both, ranking.end());
  EXPECT_EQ(both->weight_shard, Ok(Layout::Make({32, 32}, {1, 32})));
  EXPECT_EQ(both->weight_bytes, 32 * 16);
  EXPECT_THAT(RankLinearStrategies(layer, B200(), MeshOf({2, 2, 2, 2, 2, 2})),
              Fails(kInvalidArgument, "limit of 5"));
  EXPECT_THAT(RankLinearStrategies({0, 8, 8}, B200(), Mesh()), Fails(kInvalidArgument, "positive"));
}

}  // namespace
}  // namespace stridewise::cost

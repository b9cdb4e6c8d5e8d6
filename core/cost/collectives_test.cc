#include "stridewise/core/cost/collectives.h"

#include <cstdint>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/cost/test_specs.h"

namespace stridewise::cost {
namespace {

using ::testing::IsEmpty;

StepEstimate OnlyStep(const TensorSpec& tensor, PlacementSpan to, IntSpan mesh) {
  const auto steps = Ok(EstimateRedistribution(tensor, to, H100(), MeshOf(mesh))).steps;
  EXPECT_EQ(steps.size(), 1);
  return steps.at(0);
}

// The latencies and rates are autoparallel's fit to nccl-tests on a node of H100s.
TEST(Collectives, AreWithinAFifthOfPublishedTimes) {
  const struct {
    Placement from, to;
    int64_t devices;
    double latency_us, gb_per_s;
  } rows[] = {
      {Shard(0), Replicate(), 2, 8, 537},   {Shard(0), Replicate(), 4, 17, 434},
      {Shard(0), Replicate(), 8, 30, 394},  {Partial(), Shard(0), 2, 8, 537},
      {Partial(), Shard(0), 4, 17, 434},    {Partial(), Shard(0), 8, 30, 394},
      {Partial(), Replicate(), 2, 10, 324}, {Partial(), Replicate(), 4, 15, 236},
      {Partial(), Replicate(), 8, 31, 267}, {Shard(0), Shard(1), 8, 50, 380},
  };
  for (const auto& row : rows) {
    for (int64_t mebibytes : {32, 64, 1024}) {
      const int64_t lines =
          mebibytes * (row.from.is_shard() && row.to.is_shard() ? row.devices : 1);
      const StepEstimate step =
          OnlyStep(RowMajor({lines, 1 << 20}, kE4M3, {row.from}), {row.to}, {row.devices});
      ASSERT_EQ(step.bytes, mebibytes << 20);
      const double published_us = row.latency_us + step.bytes / (1e3 * row.gb_per_s);
      EXPECT_NEAR(step.collective_us / published_us, 1, 0.2)
          << CollectiveName(step.collective) << " among " << row.devices;
    }
  }
}

TEST(Collectives, AStridedShardInterleavesUnlessItsBlocksAreCutApart) {
  const TensorSpec alone = RowMajor({64, 64}, kBf16, {StridedShard(0, 2)});
  EXPECT_GT(OnlyStep(alone, {Replicate()}, {4}).copy_us, 0);
  EXPECT_EQ(OnlyStep(alone, {Shard(0)}, {4}).bytes, 16 * 64 * 2);
  const StepEstimate fsdp = OnlyStep(RowMajor({64, 64}, kBf16, {StridedShard(0, 2), Shard(0)}),
                                     {Replicate(), Shard(0)}, {4, 2});
  EXPECT_EQ(fsdp.bytes, 32 * 64 * 2);
  EXPECT_EQ(fsdp.copy_us, 0);
}

TEST(Collectives, CopyUnlessTheCutIsTheSlowestInMemoryAndEven) {
  const auto copy_us = [](const TensorSpec& tensor, Placement to) {
    return OnlyStep(tensor, {to}, {4}).copy_us;
  };
  EXPECT_EQ(copy_us(RowMajor({8, 8}, kBf16, {Shard(0)}), Replicate()), 0);
  EXPECT_EQ(copy_us(RowMajor({8, 8}, kBf16, {Shard(1)}), Replicate()), 7);
  EXPECT_EQ(copy_us(RowMajor({1, 8}, kBf16, {Shard(1)}), Replicate()), 0);
  EXPECT_EQ(copy_us(RowMajor({9, 8}, kBf16, {Shard(0)}), Replicate()), 7);
  EXPECT_EQ(copy_us(ColumnMajor(8, 8, kBf16, {Shard(0)}), Replicate()), 7);
  EXPECT_EQ(copy_us(ColumnMajor(8, 8, kBf16, {Shard(1)}), Replicate()), 0);
  EXPECT_EQ(copy_us(ColumnMajor(8, 8, kBf16, {Partial()}), Shard(1)), 0);
  EXPECT_EQ(copy_us(RowMajor({8, 8, 8}, kBf16, {Shard(1)}), Shard(2)), 14);
  EXPECT_EQ(copy_us(RowMajor({8, 8}, kBf16), Shard(0)), 0);
  EXPECT_EQ(copy_us(RowMajor({8, 8}, kBf16), Shard(1)), 7);
  EXPECT_EQ(copy_us(Strided({8, 8}, {16, 1}, kBf16, {Partial()}), Replicate()), 7);
}

TEST(Collectives, PadPiecesAndSendABroadcastOnce) {
  EXPECT_EQ(OnlyStep(RowMajor({9, 5}, kE4M3, {Shard(0)}), {Replicate()}, {4}).bytes, 12 * 5);
  EXPECT_EQ(OnlyStep(RowMajor({9, 5}, kE4M3, {Partial()}), {Shard(0)}, {4}).bytes, 12 * 5);
  EXPECT_EQ(OnlyStep(RowMajor({9, 5}, kE4M3, {Shard(0)}), {Shard(1)}, {4}).bytes, 3 * 8);
  EXPECT_EQ(OnlyStep(Strided({9, 8}, {0, 1}, kE4M3, {Shard(1)}), {}, {4}).bytes, 8);
  EXPECT_THAT(Ok(EstimateRedistribution(Strided({9, 8}, {0, 1}, kE4M3, {Shard(0)}), {}, H100(),
                                        MeshOf({4})))
                  .steps,
              IsEmpty());
}

TEST(Collectives, UseTheNetworkWhereAGroupLeavesItsNode) {
  const auto gather_us = [](IntSpan mesh, Placements placements) {
    return OnlyStep(RowMajor({48, 1'000'000}, kE4M3, std::move(placements)), {}, mesh)
        .collective_us;
  };
  const Placements outer = {Shard(0), Replicate()};
  const Placements inner = {Replicate(), Shard(0)};
  EXPECT_DOUBLE_EQ(gather_us({2, 4}, outer), 4.5 + 3.6 + 24e3 / 320);
  EXPECT_DOUBLE_EQ(gather_us({2, 8}, outer), 4.5 + 14 + 24e3 / 40);
  EXPECT_DOUBLE_EQ(gather_us({2, 8}, inner), 4.5 + 7 * 3.6 + 42e3 / 320);
  // Eight ports share what crosses between two nodes.
  EXPECT_DOUBLE_EQ(gather_us({16}, {Shard(0)}), 4.5 + 7 * 3.6 + 14 + 42e3 / 320);
  // Devices 6 to 11 straddle two nodes.
  EXPECT_GT(gather_us({2, 6}, inner), gather_us({1, 6}, inner));

  DeviceProfile isolated = H100();
  isolated.network_link = {};
  EXPECT_THAT(
      EstimateRedistribution(RowMajor({16}, kBf16, {Partial()}), {}, isolated, MeshOf({16})),
      Fails(kInvalidArgument, "H100 has no network_link for the all_reduce"));
}

}  // namespace
}  // namespace stridewise::cost

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/sharding/cut.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/core/sharding/redistribute.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise {
namespace {

using namespace stridewise::testing;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;

// What each device holds of a vector, such as "0-2 5-6".
std::vector<std::string> Holdings(int64_t size, IntSpan mesh_sizes, PlacementSpan placements) {
  const Mesh mesh = Ok(Mesh::Make(mesh_sizes));
  std::vector<std::string> holdings(mesh.devices());
  for (int64_t device = 0; device < mesh.devices(); ++device) {
    const auto ranges = Ok(LocalRanges({size}, mesh, placements, mesh.CoordinateOf(device)));
    for (const auto [start, length] : ranges[0]) {
      std::string& text = holdings[device];
      absl::StrAppend(&text, text.empty() ? "" : " ", start, "-", start + length);
    }
  }
  return holdings;
}

std::vector<std::string> Steps(int64_t size, IntSpan mesh, const char* from, const char* to) {
  std::vector<std::string> steps;
  for (const RedistributionStep& step :
       Ok(PlanRedistribution(Ok(Layout::RowMajor({size})), Ok(Mesh::Make(mesh)),
                             Ok(ParsePlacements(from)), Ok(ParsePlacements(to))))) {
    steps.push_back(absl::StrCat(CollectiveName(step.collective), " ", step.mesh_dim));
  }
  return steps;
}

TEST(StridedShard, TakesAPieceOfEveryBlock) {
  EXPECT_THAT(Holdings(9, {4}, {StridedShard(0, 2)}),
              ElementsAre("0-2 5-6", "2-4 6-7", "4-5 7-8", "8-9"));
  EXPECT_THAT(Holdings(8, {2, 2}, {StridedShard(0, 2), Shard(0)}),
              ElementsAre("0-2", "4-6", "2-4", "6-8"));
}

TEST(StridedShard, TakesNoTimeForManyBlocks) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  const Mesh mesh = Ok(Mesh::Make({2}));
  const Placements placements = {StridedShard(0, kHuge / 4)};
  const LocalShard shard = Ok(LocalLayout(Ok(Layout::RowMajor({kHuge})), mesh, placements, {1}));
  EXPECT_THAT(shard.layout.sizes(), ElementsAre(kHuge / 2));
  EXPECT_THAT(shard.global_offset, ElementsAre(2));
  EXPECT_THAT(LocalRanges({kHuge}, mesh, placements, {1}), Fails(kResourceExhausted, "limit"));
  EXPECT_THAT(Holdings(kHuge, {2}, {StridedShard(0, INT64_MAX)}),
              ElementsAre(absl::StrCat("0-", kHuge), ""));
}

TEST(StridedShard, MayLeaveMoreOfAShorterPiece) {
  const Placements placements = {Shard(0), StridedShard(0, 3)};
  EXPECT_THAT(Holdings(7, {2, 2}, placements), ElementsAre("0-1 2-3", "1-2 3-4", "4-7", ""));
  EXPECT_THAT(internal::LargestShardAt({7}, Ok(Mesh::Make({2, 2})), placements), ElementsAre(1, 0));
}

TEST(StridedShard, ReadsAndPrintsAsDTensorsDoes) {
  EXPECT_EQ(StridedShard(1, 4).ToString(), "_S(1, 4)");
  EXPECT_EQ(StridedShard(1, 1), Shard(1));
  EXPECT_THAT(Ok(ParsePlacements("_S(0, 2),S0, StridedShard(-1,3)")),
              ElementsAre(StridedShard(0, 2), Shard(0), StridedShard(-1, 3)));
  for (const char* text : {"_S(0)", "_S(0, 2", "_S(0, 2, 3)", "S(0, 2)", "_S0"}) {
    EXPECT_THAT(ParsePlacements(text), Fails(kInvalidArgument, "_S(dim, split_factor)")) << text;
  }
  EXPECT_THAT(WrapPlacements({StridedShard(0, 0)}, Ok(Mesh::Make({2})), 1),
              Fails(kInvalidArgument, "must be positive"));
}

TEST(StridedShard, FsdpOverTensorParallelismTakesOneStepEachWay) {
  for (const int64_t size : {4096, 4098, 50263}) {
    EXPECT_THAT(Steps(size, {4, 2}, "_S(0,2),S0", "R,S0"), ElementsAre("all_gather 0")) << size;
    EXPECT_THAT(Steps(size, {4, 2}, "P,S0", "_S(0,2),S0"), ElementsAre("reduce_scatter 0"));
  }
  EXPECT_THAT(Steps(64, {2, 2, 4}, "_S(0,8),S0,S0", "R,S0,S0"), ElementsAre("all_gather 0"));
  // Index 8 lies in the second block, but on the first device of the inner cut.
  EXPECT_THAT(Steps(9, {4, 2}, "_S(0,2),S0", "R,S0"),
              ElementsAre("all_gather 1", "all_gather 0", "none 1"));
}

}  // namespace
}  // namespace stridewise

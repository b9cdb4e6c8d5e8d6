#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/core/sharding/placement.h"
#include "stridewise/core/sharding/redistribute.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise {
namespace {

using namespace stridewise::testing;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum Placement::Reduction;

using Ints = std::vector<int64_t>;
using Pieces = std::vector<std::pair<int64_t, int64_t>>;

Layout FirstShard(IntSpan sizes, IntSpan strides, IntSpan mesh_sizes, PlacementSpan placements) {
  const Mesh mesh = Ok(Mesh::Make(mesh_sizes));
  return Ok(LocalLayout(Ok(Layout::Lowest(sizes, strides)), mesh, placements, mesh.CoordinateOf(0)))
      .layout;
}

// The length and offset of each device's piece of a vector that every mesh dimension shards.
Pieces PiecesOf(int64_t size, IntSpan mesh_sizes) {
  const Mesh mesh = Ok(Mesh::Make(mesh_sizes));
  Pieces pieces;
  for (int64_t device = 0; device < mesh.devices(); ++device) {
    const LocalShard shard =
        Ok(LocalLayout(Ok(Layout::RowMajor({size})), mesh, Placements(mesh.rank(), Shard(0)),
                       mesh.CoordinateOf(device)));
    pieces.emplace_back(shard.layout.size(0), shard.global_offset[0]);
  }
  return pieces;
}

std::vector<std::string> Plan(IntSpan mesh_sizes, PlacementSpan from, PlacementSpan to) {
  std::vector<std::string> lines;
  for (const auto& step : Ok(PlanRedistribution(3, Ok(Mesh::Make(mesh_sizes)), from, to))) {
    lines.push_back(
        absl::StrCat(CollectiveName(step.collective), " ", step.mesh_dim, " ", step.to));
  }
  return lines;
}

// Dividing one global stride by the mesh size, as autoparallel has done in two ways, leaves gaps or
// overlap in every row here under at least one of them.
TEST(LocalLayout, PacksInTheGlobalStrideOrder) {
  const struct {
    const char* name;
    Ints sizes, strides, mesh, dims, local_sizes, local_strides;
  } rows[] = {
      {"row-major", {8, 6}, {6, 1}, {2}, {0}, {4, 6}, {6, 1}},
      {"row-major", {8, 6}, {6, 1}, {2}, {1}, {8, 3}, {3, 1}},
      {"row-major", {4, 6, 8}, {48, 8, 1}, {2}, {1}, {4, 3, 8}, {24, 8, 1}},
      {"row-major", {4, 6, 8}, {48, 8, 1}, {2}, {2}, {4, 6, 4}, {24, 4, 1}},
      {"column-major", {32, 64}, {1, 32}, {2}, {0}, {16, 64}, {1, 16}},
      {"column-major", {32, 64}, {1, 32}, {2}, {1}, {32, 32}, {1, 32}},
      {"permuted", {4, 6, 8}, {8, 32, 1}, {2}, {2}, {4, 6, 4}, {4, 16, 1}},
      {"reversed", {2, 4, 6}, {1, 2, 8}, {2}, {2}, {2, 4, 3}, {1, 2, 8}},
      {"padded", {2, 4, 6}, {32, 8, 1}, {2}, {2}, {2, 4, 3}, {12, 3, 1}},
      {"expanded", {4, 6, 8}, {0, 8, 1}, {2}, {2}, {4, 6, 4}, {0, 4, 1}},
      {"size 1", {2, 4, 1, 8}, {32, 8, 8, 1}, {2}, {2}, {2, 4, 1, 8}, {32, 8, 8, 1}},
      {"uneven", {2, 3, 5, 4}, {60, 20, 4, 1}, {2}, {2}, {2, 3, 3, 4}, {36, 12, 4, 1}},
      {"two mesh dims", {4, 6, 8}, {48, 8, 1}, {2, 2}, {1, 2}, {4, 3, 4}, {12, 4, 1}},
      {"same dim twice", {2, 3, 10}, {30, 10, 1}, {2, 4}, {2, 2}, {2, 3, 2}, {6, 2, 1}},
  };
  for (const auto& row : rows) {
    Placements placements;
    for (int64_t dim : row.dims) placements.push_back(Shard(dim));
    EXPECT_EQ(FirstShard(row.sizes, row.strides, row.mesh, placements),
              Ok(Layout::Make(row.local_sizes, row.local_strides)))
        << row.name;
  }
}

TEST(LocalLayout, KeepsTheBroadcastThatItCuts) {
  EXPECT_EQ(FirstShard({4, 6, 8}, {8, 0, 1}, {2}, {Shard(1)}),
            Ok(Layout::Make({4, 3, 8}, {8, 0, 1})));
}

TEST(LocalLayout, OrdersByMagnitudeAndUndoesOverlap) {
  EXPECT_THAT(FirstShard({4, 6}, {-1, -4}, {2}, {Shard(-2)}).strides(), ElementsAre(1, 2));
  EXPECT_THAT(FirstShard({4, 3}, {1, 1}, {2}, {Partial()}).strides(), ElementsAre(3, 1));
  EXPECT_THAT(FirstShard({4, 1}, {1, std::numeric_limits<int64_t>::min()}, {}, {}).strides(),
              ElementsAre(1, 4));
}

TEST(LocalLayout, AnEmptyShardGainsNoBroadcast) {
  const LocalShard shard =
      Ok(LocalLayout(Ok(Layout::RowMajor({3, 2, 5})), Ok(Mesh::Make({4})), {Shard(1)}, {3}));
  EXPECT_EQ(shard.layout, Ok(Layout::Make({3, 0, 5}, {5, 5, 1})));
  EXPECT_THAT(shard.global_offset, ElementsAre(0, 2, 0));
}

TEST(LocalLayout, CutsAsChunkDoes) {
  EXPECT_EQ(PiecesOf(10, {4}), (Pieces{{3, 0}, {3, 3}, {3, 6}, {1, 9}}));
  EXPECT_EQ(PiecesOf(9, {4}), (Pieces{{3, 0}, {3, 3}, {3, 6}, {0, 9}}));
  EXPECT_EQ(PiecesOf(2, {4}), (Pieces{{1, 0}, {1, 1}, {0, 2}, {0, 2}}));
  EXPECT_EQ(PiecesOf(10, {2, 4}),
            (Pieces{{2, 0}, {2, 2}, {1, 4}, {0, 10}, {2, 5}, {2, 7}, {1, 9}, {0, 10}}));
  EXPECT_EQ(PiecesOf(10, {8}),
            (Pieces{{2, 0}, {2, 2}, {2, 4}, {2, 6}, {2, 8}, {0, 10}, {0, 10}, {0, 10}}));
  constexpr int64_t kHalf = int64_t{1} << 62;
  EXPECT_EQ(PiecesOf(kHalf + (kHalf - 1), {2}), (Pieces{{kHalf, 0}, {kHalf - 1, kHalf}}));
}

TEST(LocalLayout, TakesAMeshOfMoreDimensionsThanATensorHas) {
  EXPECT_THAT(FirstShard({1 << 20}, {1}, Ints(18, 2), Placements(18, Shard(0))).sizes(),
              ElementsAre(4));
}

TEST(LocalLayout, NamesWhatDoesNotFit) {
  const Layout matrix = Ok(Layout::RowMajor({4, 6}));
  const Mesh mesh = Ok(Mesh::Make({2}));
  EXPECT_THAT(LocalLayout(matrix, mesh, {}, {0}), Fails(kInvalidArgument, "one placement"));
  EXPECT_THAT(LocalLayout(matrix, mesh, {Shard(2)}, {0}), Fails(kOutOfRange, "S(2) names no"));
  EXPECT_THAT(LocalLayout(Layout(), mesh, {Shard(0)}, {0}), Fails(kOutOfRange, "rank 0"));
  for (const Ints& coordinate : {Ints{2}, Ints{-1}, Ints{}, Ints{0, 0}}) {
    EXPECT_THAT(LocalLayout(matrix, mesh, {Shard(0)}, coordinate), Fails(kOutOfRange, "not on"));
  }
  EXPECT_THAT(Mesh::Make({2, 0}), Fails(kInvalidArgument, "positive"));
  EXPECT_THAT(Mesh::Make({1024, 1025}), Fails(kInvalidArgument, "limit of 1048576"));
}

TEST(Placement, ParsesWhatItPrintsAndWhatPeopleType) {
  for (Placement placement : {Replicate(), Shard(3), Shard(-1), Partial(), Partial(kProduct)}) {
    EXPECT_EQ(Ok(ParsePlacement(placement.ToString())), placement);
  }
  EXPECT_EQ(Ok(ParsePlacement(" s1 ")), Shard(1));
  EXPECT_EQ(Ok(ParsePlacement("Replicate()")), Replicate());
  EXPECT_EQ(Ok(ParsePlacement("Partial(max)")), Partial(kMax));
  EXPECT_THAT(Ok(ParsePlacements("P, S0")), ElementsAre(Partial(), Shard(0)));
  EXPECT_THAT(ParsePlacements("R,"), Fails(kInvalidArgument, "placement ''"));
  for (const char* text : {"", "S", "S(1", "S1)", "R1", "P(mean)", "_S(0)", "S(1e30)"}) {
    EXPECT_THAT(ParsePlacement(text), Fails(kInvalidArgument, "is not R, S(dim)")) << text;
  }
}

TEST(PlanRedistribution, HasOneCollectiveForEachChange) {
  EXPECT_THAT(Plan({4}, {Shard(0)}, {Replicate()}), ElementsAre("all_gather 0 R"));
  EXPECT_THAT(Plan({4}, {Shard(0)}, {Shard(1)}), ElementsAre("all_to_all 0 S(1)"));
  EXPECT_THAT(Plan({4}, {Partial()}, {Replicate()}), ElementsAre("all_reduce 0 R"));
  EXPECT_THAT(Plan({4}, {Partial()}, {Shard(-1)}), ElementsAre("reduce_scatter 0 S(2)"));
  EXPECT_THAT(Plan({4}, {Replicate()}, {Partial(kMin)}), ElementsAre("none 0 P(min)"));
  EXPECT_THAT(Plan({4}, {Shard(2)}, {Shard(-1)}), IsEmpty());
  EXPECT_THAT(Plan({1, 4}, {Shard(0), Shard(0)}, {Replicate(), Shard(0)}), IsEmpty());
}

TEST(PlanRedistribution, ShrinksBeforeItGrows) {
  EXPECT_THAT(
      Plan({2, 2, 2}, {Shard(0), Partial(), Replicate()}, {Replicate(), Replicate(), Shard(1)}),
      ElementsAre("none 2 S(1)", "all_reduce 1 R", "all_gather 0 R"));
  EXPECT_THAT(Plan({2, 4}, {Partial(), Partial()}, {Shard(0), Shard(1)}),
              ElementsAre("reduce_scatter 1 S(1)", "reduce_scatter 0 S(0)"));
  EXPECT_THAT(Plan({2, 4}, {Shard(0), Shard(1)}, {Replicate(), Replicate()}),
              ElementsAre("all_gather 0 R", "all_gather 1 R"));
}

TEST(PlanRedistribution, TakesNestedShardsApartFromTheInside) {
  EXPECT_THAT(Plan({2, 4}, {Shard(0), Shard(0)}, {Replicate(), Shard(0)}),
              ElementsAre("all_gather 1 R", "all_gather 0 R", "none 1 S(0)"));
  EXPECT_THAT(Plan({2, 4}, {Partial(), Partial()}, {Shard(0), Shard(0)}),
              ElementsAre("reduce_scatter 0 S(0)", "reduce_scatter 1 S(0)"));
  EXPECT_THAT(Plan({2, 4}, {Shard(0), Shard(1)}, {Shard(1), Shard(0)}),
              ElementsAre("all_gather 1 R", "all_to_all 0 S(1)", "none 1 S(0)"));
}

TEST(PlanRedistribution, RefusesPartialsThatHaveNoMeaning) {
  const Mesh mesh = Ok(Mesh::Make({2, 2}));
  const Placements whole = {Replicate(), Replicate()};
  EXPECT_THAT(PlanRedistribution(1, mesh, {Replicate(), Shard(0)}, {Replicate(), Partial()}),
              Fails(kInvalidArgument, "S(0) cannot become P(sum) on mesh dimension 1"));
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();  // Its negation overflows.
  EXPECT_THAT(WrapDim("x", 0, kLowest), Fails(kOutOfRange, "rank"));
  EXPECT_THAT(PlanRedistribution(kLowest, mesh, {Replicate(), Shard(0)}, whole),
              Fails(kOutOfRange, "names no dimension"));
  EXPECT_THAT(PlanRedistribution(1, mesh, whole, {Partial(kProduct), Replicate()}),
              Fails(kInvalidArgument, "R cannot become P(product)"));
  EXPECT_THAT(PlanRedistribution(1, mesh, {Partial(), Partial(kMax)}, whole),
              Fails(kInvalidArgument, "P(sum) and P(max) do not commute"));
  SW_EXPECT_OK(PlanRedistribution(1, mesh, {Partial(), Partial(kAvg)}, whole));
}

}  // namespace
}  // namespace stridewise

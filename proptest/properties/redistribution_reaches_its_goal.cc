// Played out on a mesh of index lists, the collectives of a plan are each given pieces that fit,
// and leave every device with what the new placements say.

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "stridewise/core/sharding/redistribute.h"
#include "stridewise/proptest/models/sharding.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using World = std::map<IntVector, model::Holding>;

World WorldUnder(IntSpan sizes, const Mesh& mesh, PlacementSpan placements) {
  World world;
  for (int64_t device = 0; device < mesh.devices(); ++device) {
    const IntVector coordinate = mesh.CoordinateOf(device);
    world[coordinate] = model::HoldingOf(sizes, mesh, placements, coordinate);
  }
  return world;
}

// Each collective joins what its group holds, by merging or by reducing, and may then cut it.
// If `nested`, other mesh dimensions have cut inside the new shard, and it is dealt as a plain one.
absl::StatusOr<World> Play(const World& world, const RedistributionStep& step, int64_t count,
                           bool nested) {
  const bool joins =
      step.collective == Collective::kAllGather || step.collective == Collective::kAllToAll;
  const bool reduces =
      step.collective == Collective::kAllReduce || step.collective == Collective::kReduceScatter;
  const bool cuts =
      step.collective == Collective::kAllToAll || step.collective == Collective::kReduceScatter;
  SW_CLAIM(joins == step.from.is_shard() && reduces == step.from.is_partial());
  SW_CLAIM(step.collective == Collective::kNone ||
           (cuts ? step.to.is_shard() : step.to.is_replicate()));
  World next;
  for (const auto& [coordinate, own] : world) {
    model::Holding holding = own;
    if (joins) holding[step.from.dim].clear();
    IntVector peer = coordinate;
    for (peer[step.mesh_dim] = 0; peer[step.mesh_dim] < count; ++peer[step.mesh_dim]) {
      const model::Holding& theirs = world.at(peer);
      for (int64_t d = 0; d < std::ssize(own); ++d) {
        if (joins && d == step.from.dim) {
          holding[d].insert(holding[d].end(), theirs[d].begin(), theirs[d].end());
        } else {
          SW_CLAIM(theirs[d] == own[d], "in dimension ", d, " at ", FormatInts(coordinate));
        }
      }
    }
    if (joins && step.from.is_strided_shard()) std::ranges::sort(holding[step.from.dim]);
    if (step.to.is_shard()) {
      holding[step.to.dim] =
          model::DealBlocks(holding[step.to.dim], nested ? 1 : step.to.split_factor, count,
                            coordinate[step.mesh_dim]);
    }
    next[coordinate] = holding;
  }
  return next;
}

bool HasMeaning(const Mesh& mesh, PlacementSpan from, PlacementSpan to) {
  using enum Placement::Reduction;
  std::set<Placement::Reduction> reductions;
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (mesh.size(m) == 1) continue;
    for (Placement placement : {from[m], to[m]}) {
      if (placement.is_partial())
        reductions.insert(placement.reduction == kAvg ? kSum : placement.reduction);
    }
    const bool becomes_partial = to[m].is_partial() && to[m] != from[m];
    if (becomes_partial && (from[m] != Replicate() || to[m].reduction == kProduct)) return false;
  }
  return reductions.size() <= 1;
}

absl::Status RedistributionReachesItsGoal(Source& source) {
  const Mesh mesh = DrawMesh(source);
  IntVector sizes(source.Int(1, 3));
  for (int64_t& size : sizes) size = source.Int(0, 24);
  const int64_t rank = std::ssize(sizes);
  Placements from = DrawPlacements(source, mesh, rank);
  Placements to = DrawPlacements(source, mesh, rank);
  DrawSplitFactors(source, mesh, rank, from);
  DrawSplitFactors(source, mesh, rank, to);
  const bool any_sizes = source.OneIn(4);
  SW_LOG(source, "redistribute(", FormatInts(sizes), ", [", FormatPlacements(from), "], [",
         FormatPlacements(to), "])", any_sizes ? " by the rank alone" : "");
  const auto steps = any_sizes ? PlanRedistribution(rank, mesh, from, to)
                               : PlanRedistribution(*Layout::RowMajor(sizes), mesh, from, to);
  SW_CLAIM(steps.ok() == HasMeaning(mesh, from, to), steps.status().message());
  source.Reached("refused", !steps.ok());
  if (!steps.ok()) return absl::OkStatus();

  World world = WorldUnder(sizes, mesh, from);
  SW_ASSIGN_OR_RETURN(Placements now, WrapPlacements(from, mesh, rank));
  std::vector<int> moves(mesh.rank());
  for (const RedistributionStep& step : *steps) {
    SW_LOG(source, CollectiveName(step.collective), " on ", step.mesh_dim, " to ", step.to);
    SW_CLAIM(step.from == now[step.mesh_dim] && step.from != step.to);
    SW_CLAIM(mesh.size(step.mesh_dim) > 1 && ++moves[step.mesh_dim] <= 2);
    now[step.mesh_dim] = step.to;
    bool nested = false;
    for (int64_t m = step.mesh_dim + 1; m < mesh.rank(); ++m) {
      nested |=
          mesh.size(m) > 1 && step.to.is_shard() && now[m].is_shard() && now[m].dim == step.to.dim;
    }
    source.Reached("cut outside another", nested);
    SW_ASSIGN_OR_RETURN(world, Play(world, step, mesh.size(step.mesh_dim), nested));
    // A real collective could not trim the padding of pieces that lay in any other order.
    SW_CLAIM(world == WorldUnder(sizes, mesh, now));
    source.Reached(CollectiveName(step.collective));
    source.Reached("cut again", moves[step.mesh_dim] == 2);
  }
  SW_CLAIM(world == WorldUnder(sizes, mesh, to));
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (mesh.size(m) > 1 && (now[m].is_partial() || to[m].is_partial())) SW_CLAIM(now[m] == to[m]);
  }
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(RedistributionReachesItsGoal, "none", "reduce_scatter", "all_reduce", "all_to_all",
            "all_gather", "cut again", "cut outside another", "refused");

}  // namespace stridewise::proptest

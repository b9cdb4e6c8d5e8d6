#include "stridewise/core/sharding/redistribute.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/sharding/cut.h"

namespace stridewise {
namespace {

constexpr char kName[] = "redistribute";

// A mesh dimension of more than one device.
struct Axis {
  int64_t mesh_dim;
  int64_t devices;
  Placement now;
  Placement goal;
};

using Axes = absl::Span<const Axis>;

struct Problem {
  const Mesh& mesh;
  const Layout* global;  // Null if the plan must hold for any sizes.
};

absl::Status CheckPartials(Axes axes) {
  std::optional<Placement> seen;
  for (const Axis& axis : axes) {
    if (axis.goal.is_partial() && axis.now != axis.goal &&
        (!axis.now.is_replicate() || axis.goal == Partial(Placement::Reduction::kProduct))) {
      return InvalidArgument(axis.now, " cannot become ", axis.goal, " on mesh dimension ",
                             axis.mesh_dim);
    }
    const Placement& partial = axis.now.is_partial() ? axis.now : axis.goal;
    if (!partial.is_partial()) continue;
    if (seen && *seen != partial && !(seen->is_linear_partial() && partial.is_linear_partial())) {
      return InvalidArgument(*seen, " and ", partial, " do not commute");
    }
    seen = partial;
  }
  return absl::OkStatus();
}

Collective CollectiveFor(Placement from, Placement to) {
  if (from.is_replicate()) return Collective::kNone;
  if (from.is_partial()) return to.is_shard() ? Collective::kReduceScatter : Collective::kAllReduce;
  return to.is_shard() ? Collective::kAllToAll : Collective::kAllGather;
}

// Whether the piece that axis `i` is to cut is the right one already.
bool OuterCutsAreFinal(Axes axes, size_t i) {
  const Placement goal = axes[i].goal;
  return !goal.is_shard() || std::ranges::all_of(axes.first(i), [&](const Axis& outer) {
    return outer.now == outer.goal || (!outer.now.cuts(goal.dim) && !outer.goal.cuts(goal.dim));
  });
}

// The number of equal blocks into which `axes` cut `dim` if they can, one for each of their
// devices. Empty if a device would hold several runs: each cut, from the innermost on, must be
// plain, or strided by as many blocks as some of the cuts inside it make first.
std::optional<int64_t> BlocksMadeBy(Axes axes, int64_t dim) {
  std::vector<int64_t> counts;  // In the order in which plain cuts would give the same pieces.
  int64_t blocks = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    if (!axes[i].now.cuts(dim)) continue;
    auto place = counts.begin();
    for (int64_t before = 1; before != axes[i].now.split_factor; before *= *place++) {
      if (place == counts.end()) return std::nullopt;
    }
    counts.insert(place, axes[i].devices);
    blocks *= axes[i].devices;
  }
  return blocks;
}

// Whether one plain cut of each piece into `blocks` gives back the runs that make up the piece.
bool RunsAreChunks(const internal::Cut& cut, int64_t blocks) {
  return std::ranges::all_of(cut.DistinctIndices(), [&](int64_t index) {
    const internal::Piece piece = cut.PieceAt(index);
    return CeilDiv(piece.length(), blocks) == piece.run.length &&
           piece.last.length <= piece.run.length;
  });
}

// Whether `placement` on axis `i` gives the same pieces if it cuts after all the other axes. Only
// then can it come or go by itself.
bool CutsLast(const Problem& problem, Axes axes, size_t i, Placement placement) {
  if (!placement.is_shard()) return true;
  const Axes inner = axes.subspan(i + 1);
  const auto nested =
      std::ranges::count_if(inner, [&](const Axis& axis) { return axis.now.cuts(placement.dim); });
  if (nested == 0) return true;
  const int64_t blocks = placement.split_factor;
  if (problem.global == nullptr || BlocksMadeBy(inner, placement.dim) != blocks) return false;
  Placements outer(problem.mesh.rank());
  for (const Axis& axis : axes.first(i)) outer[axis.mesh_dim] = axis.now;
  const internal::ShardedDim dim{placement.dim, problem.global->size(placement.dim), problem.mesh,
                                 outer};
  return std::ranges::all_of(dim.DistinctHolders(), [&](const auto& holder) {
    const internal::Cut cut(holder.length, blocks, axes[i].devices);
    // Several inner cuts make the same blocks as one only if those are equal.
    return nested == 1 ? RunsAreChunks(cut, blocks) : holder.length % blocks == 0;
  });
}

bool IsSettled(Axes axes, size_t i) {
  return axes[i].now == axes[i].goal && OuterCutsAreFinal(axes, i);
}

// Lower goes first: steps that shrink a device's tensor come before those that grow it.
int PriorityOf(Collective collective) {
  switch (collective) {
    case Collective::kNone:
      return 0;
    case Collective::kReduceScatter:
      return 1;
    case Collective::kAllReduce:
      return 2;
    case Collective::kAllToAll:
      return 3;
    case Collective::kAllGather:
      break;
  }
  return 4;
}

// The axis that can go straight to its goal with the most preferred collective. Inner axes have the
// faster links, so they get the larger tensor: they scatter first and gather last.
std::optional<size_t> BestDirectMove(const Problem& problem, Axes axes) {
  std::optional<size_t> best;
  Collective best_collective = Collective::kAllGather;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = axes[i];
    if (axis.now == axis.goal || !CutsLast(problem, axes, i, axis.now) ||
        !CutsLast(problem, axes, i, axis.goal) || !OuterCutsAreFinal(axes, i)) {
      continue;
    }
    const Collective collective = CollectiveFor(axis.now, axis.goal);
    if (!best || PriorityOf(collective) < PriorityOf(best_collective) ||
        (collective == best_collective && collective == Collective::kReduceScatter)) {
      best = i;
      best_collective = collective;
    }
  }
  return best;
}

// Nothing nests inside this cut: a settled one there would make it settled too.
std::optional<size_t> InnermostWrongCut(Axes axes) {
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].now.is_shard() && !IsSettled(axes, i)) return i;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<RedistributionStep>> Plan(const Problem& problem, int64_t rank,
                                                     PlacementSpan from, PlacementSpan to) {
  const Mesh& mesh = problem.mesh;
  SW_ASSIGN_OR_RETURN(const Placements now, WrapPlacements(from, mesh, rank), kName);
  SW_ASSIGN_OR_RETURN(const Placements goal, WrapPlacements(to, mesh, rank), kName);
  std::vector<Axis> axes;
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (mesh.size(m) > 1) axes.push_back({m, mesh.size(m), now[m], goal[m]});
  }
  SW_RETURN_IF_ERROR(CheckPartials(axes), kName);

  std::vector<RedistributionStep> steps;
  const auto move = [&steps](Axis& axis, Placement next) {
    steps.push_back({CollectiveFor(axis.now, next), axis.mesh_dim, axis.now, next});
    axis.now = next;
  };
  // Without a wrong cut the outermost unsettled axis can move, so this ends only when all have.
  while (true) {
    if (const std::optional<size_t> direct = BestDirectMove(problem, axes)) {
      move(axes[*direct], axes[*direct].goal);
    } else if (const std::optional<size_t> wrong = InnermostWrongCut(axes)) {
      move(axes[*wrong], Replicate());
    } else {
      return steps;
    }
  }
}

}  // namespace

absl::string_view CollectiveName(Collective collective) {
  switch (collective) {
    case Collective::kNone:
      return "none";
    case Collective::kReduceScatter:
      return "reduce_scatter";
    case Collective::kAllReduce:
      return "all_reduce";
    case Collective::kAllToAll:
      return "all_to_all";
    case Collective::kAllGather:
      return "all_gather";
  }
  return "";
}

absl::StatusOr<std::vector<RedistributionStep>> PlanRedistribution(int64_t rank, const Mesh& mesh,
                                                                   PlacementSpan from,
                                                                   PlacementSpan to) {
  return Plan({mesh, nullptr}, rank, from, to);
}

absl::StatusOr<std::vector<RedistributionStep>> PlanRedistribution(const Layout& global,
                                                                   const Mesh& mesh,
                                                                   PlacementSpan from,
                                                                   PlacementSpan to) {
  return Plan({mesh, &global}, global.rank(), from, to);
}

}  // namespace stridewise

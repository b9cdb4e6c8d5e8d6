// The collectives that take a tensor from one placement to another.
//
//   PlanRedistribution(/*rank=*/2, mesh, {Partial(), Shard(0)}, {Shard(1), Replicate()});
//   // A reduce-scatter on mesh dimension 0, then an all-gather on dimension 1.

#ifndef STRIDEWISE_CORE_SHARDING_REDISTRIBUTE_H_
#define STRIDEWISE_CORE_SHARDING_REDISTRIBUTE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise {

// The communication that changes one placement into another.
enum class Collective : uint8_t {
  kNone,           // From Replicate. Each device keeps its piece, or its share of a reduction.
  kReduceScatter,  // Partial to Shard.
  kAllReduce,      // Partial to Replicate.
  kAllToAll,       // Shard to another Shard.
  kAllGather,      // Shard to Replicate.
};

// "none", "reduce_scatter", "all_reduce", "all_to_all" or "all_gather".
absl::string_view CollectiveName(Collective collective);

// A change on one mesh dimension, among the devices that differ in it alone.
struct RedistributionStep {
  Collective collective;
  int64_t mesh_dim;
  Placement from;
  Placement to;

  friend bool operator==(const RedistributionStep&, const RedistributionStep&) = default;
};

// Steps that leave every device with its LocalLayout under `to`, for any sizes of that `rank`. A
// mesh dimension of size 1 takes none, and the others at most two: nested shards come apart from
// the inside, so one may be gathered and cut again.
//
// Errors are those of WrapPlacements, and InvalidArgument for
//  - a Partial that comes from neither Replicate nor itself, or a new Partial of products;
//  - reductions that do not commute, such as a sum and a maximum.
absl::StatusOr<std::vector<RedistributionStep>> PlanRedistribution(int64_t rank, const Mesh& mesh,
                                                                   PlacementSpan from,
                                                                   PlacementSpan to);

// The same for the sizes of `global`, which may need fewer steps. A strided shard moves without the
// shards inside it if those cut exactly between its blocks, as under FSDP over tensor parallelism.
// For that step it is a plain shard of what they leave.
absl::StatusOr<std::vector<RedistributionStep>> PlanRedistribution(const Layout& global,
                                                                   const Mesh& mesh,
                                                                   PlacementSpan from,
                                                                   PlacementSpan to);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SHARDING_REDISTRIBUTE_H_

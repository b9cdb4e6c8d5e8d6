#include "stridewise/core/cost/signature.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/sharding/cut.h"
#include "stridewise/core/sharding/local_layout.h"

namespace stridewise::cost::internal {
namespace {

using stridewise::internal::Cut;
using stridewise::internal::ShardedDim;

absl::Status CheckLeader(const ShardedOperand& leader, Placement placement, Partials partials) {
  if (placement.is_shard()) {
    const char* because = leader.dims[placement.dim].whole_because;
    if (because == nullptr) return absl::OkStatus();
    return InvalidArgument(leader.name, " cannot be ", placement, ": ", because);
  }
  if (partials == Partials::kAny ||
      (partials == Partials::kLinear && placement.is_linear_partial())) {
    return absl::OkStatus();
  }
  return InvalidArgument(leader.name, " is ", placement, ", and must be reduced first");
}

// The first input that is not replicated decides for the others.
absl::StatusOr<Placement> PropagateAlong(const Signature& signature, int64_t mesh_dim) {
  const auto leader = std::ranges::find_if(signature.inputs, [&](const ShardedOperand& input) {
    return !input.spec.placements[mesh_dim].is_replicate();
  });
  if (leader == signature.inputs.end()) return Replicate();
  const Placement led = leader->spec.placements[mesh_dim];
  SW_RETURN_IF_ERROR(CheckLeader(*leader, led, signature.partials));

  for (const ShardedOperand& other : signature.inputs) {
    if (&other == &*leader) continue;
    const Placement actual = other.spec.placements[mesh_dim];
    Placement wanted = Replicate();
    for (int64_t d = 0; led.is_shard() && d < std::ssize(other.dims); ++d) {
      const Dim& dim = other.dims[d];
      if (dim.label == leader->dims[led.dim].label &&
          !(dim.may_stay_whole && actual.is_replicate())) {
        wanted = StridedShard(d, led.split_factor);
      }
    }
    if (actual != wanted) {
      return InvalidArgument(leader->name, " is ", led, ", so ", other.name, " must be ", wanted,
                             ", not ", actual);
    }
  }
  if (led.is_partial()) return led;
  const int64_t label = leader->dims[led.dim].label;
  return label < kSummed ? StridedShard(label, led.split_factor) : Partial();
}

// A device's coordinate in the mesh dimensions visited so far, and the sizes of all its inputs,
// concatenated.
struct Device {
  IntVector coordinate;
  std::vector<int64_t> sizes;
};

// Splits each device along `mesh_dim` into those whose sizes differ. `cuts` are the positions,
// among the concatenated sizes, that `mesh_dim` shards.
std::vector<Device> Refine(const std::vector<Device>& devices, const std::vector<size_t>& cuts,
                           int64_t mesh_dim, int64_t split_factor, int64_t count) {
  std::vector<Device> refined;
  std::set<std::vector<int64_t>> seen;
  for (const Device& device : devices) {
    const auto cut_of = [&](size_t cut) { return Cut(device.sizes[cut], split_factor, count); };
    std::set<int64_t> indices;
    for (size_t cut : cuts) indices.merge(cut_of(cut).DistinctIndices());
    for (int64_t index : indices) {
      Device next = device;
      next.coordinate[mesh_dim] = index;
      for (size_t cut : cuts) next.sizes[cut] = cut_of(cut).PieceAt(index).length();
      if (seen.insert(next.sizes).second) refined.push_back(std::move(next));
    }
  }
  return refined;
}

absl::Status CheckGranules(const ShardedOperand& input, const Mesh& mesh) {
  for (int64_t d = 0; d < input.spec.layout.rank(); ++d) {
    const ShardedDim dim{d, input.spec.layout.size(d), mesh, input.spec.placements};
    if (const std::optional<int64_t> boundary = dim.BoundaryOff(input.dims[d].granule)) {
      return InvalidArgument("dimension ", d, " of ", input.name, " must be cut at multiples of ",
                             input.dims[d].granule, ", not at ", *boundary);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<LocalShard> ShardOf(const TensorSpec& spec, const Mesh& mesh, IntSpan coordinate) {
  SW_ASSIGN_OR_RETURN(LocalShard shard,
                      LocalLayout(spec.layout, mesh, spec.placements, coordinate));
  if (std::ranges::none_of(spec.placements, &Placement::is_shard)) shard.layout = spec.layout;
  return shard;
}

}  // namespace

std::vector<Dim> DimsOfResult(IntSpan sizes, IntSpan result) {
  std::vector<Dim> dims;
  int64_t label = std::ssize(result) - std::ssize(sizes);
  for (int64_t size : sizes) {
    const bool broadcast = label < 0 || (size == 1 && result[label] != 1);
    dims.push_back(broadcast ? Dim::Whole("that dimension is broadcast") : Dim{label});
    ++label;
  }
  return dims;
}

absl::Status Propagate(Signature& signature, const Mesh& mesh) {
  for (ShardedOperand& input : signature.inputs) {
    Placements& placements = input.spec.placements;
    if (placements.empty()) placements.resize(mesh.rank());
    SW_ASSIGN_OR_RETURN(placements, WrapPlacements(placements, mesh, input.spec.layout.rank()),
                        input.name);
    for (int64_t m = 0; m < mesh.rank(); ++m) {
      if (mesh.size(m) == 1) placements[m] = Replicate();
    }
  }
  signature.result.placements.resize(mesh.rank());
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    SW_ASSIGN_OR_RETURN(signature.result.placements[m], PropagateAlong(signature, m),
                        absl::StrCat("on mesh dimension ", m));
  }
  for (const ShardedOperand& input : signature.inputs)
    SW_RETURN_IF_ERROR(CheckGranules(input, mesh));
  return absl::OkStatus();
}

std::vector<IntVector> DistinctDevices(const Signature& signature, const Mesh& mesh) {
  std::vector<Device> devices = {{IntVector(mesh.rank(), 0), {}}};
  for (const ShardedOperand& input : signature.inputs) {
    const IntSpan sizes = input.spec.layout.sizes();
    devices[0].sizes.insert(devices[0].sizes.end(), sizes.begin(), sizes.end());
  }
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    std::vector<size_t> cuts;
    size_t first = 0;
    int64_t split_factor = 1;  // Propagate has found it equal in all the shards.
    for (const ShardedOperand& input : signature.inputs) {
      const Placement placement = input.spec.placements[m];
      if (placement.is_shard()) {
        cuts.push_back(first + placement.dim);
        split_factor = placement.split_factor;
      }
      first += input.dims.size();
    }
    if (!cuts.empty()) devices = Refine(devices, cuts, m, split_factor, mesh.size(m));
  }
  std::vector<IntVector> coordinates;
  coordinates.reserve(devices.size());
  for (Device& device : devices) coordinates.push_back(std::move(device.coordinate));
  return coordinates;
}

absl::StatusOr<Shards> ShardsAt(const Signature& signature, const Mesh& mesh, IntSpan coordinate) {
  SW_ASSIGN_OR_RETURN(const LocalShard result, ShardOf(signature.result, mesh, coordinate));
  Shards shards{{}, result.layout, signature.result.dtype};
  for (const ShardedOperand& input : signature.inputs) {
    SW_ASSIGN_OR_RETURN(const LocalShard shard, ShardOf(input.spec, mesh, coordinate));
    shards.inputs.push_back(shard.layout);
  }
  return shards;
}

}  // namespace stridewise::cost::internal

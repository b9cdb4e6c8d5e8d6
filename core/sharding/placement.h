// A mesh of devices, and how a tensor lies on each of its dimensions. The terms are DTensor's.
//
//   SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Make({2, 4}));
//   const Placements weights = {Replicate(), Shard(1)};  // Two copies, each in four pieces.

#ifndef STRIDEWISE_CORE_SHARDING_PLACEMENT_H_
#define STRIDEWISE_CORE_SHARDING_PLACEMENT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/layout/layout.h"

namespace stridewise {

inline constexpr int64_t kMaxMeshDevices = int64_t{1} << 20;

// A grid of devices, numbered in row-major order. An immutable value.
class Mesh {
 public:
  // Rank 0: one device.
  Mesh() = default;

  // Any rank. InvalidArgument for a size below 1, or more than kMaxMeshDevices in all.
  static absl::StatusOr<Mesh> Make(IntSpan sizes);

  int64_t rank() const { return std::ssize(sizes_); }
  IntSpan sizes() const { return sizes_; }
  // Unchecked: `dim` must be in [0, rank).
  int64_t size(int64_t dim) const { return sizes_[dim]; }
  int64_t devices() const { return devices_; }

  // Unchecked: `device` must be in [0, devices).
  IntVector CoordinateOf(int64_t device) const;

 private:
  IntVector sizes_;
  int64_t devices_ = 1;
};

// What the devices along one mesh dimension hold. The functions below make one.
struct Placement {
  enum class Kind : uint8_t { kReplicate, kShard, kPartial };
  enum class Reduction : uint8_t { kSum, kAvg, kMin, kMax, kProduct };

  constexpr bool is_replicate() const { return kind == Kind::kReplicate; }
  // Strided or not.
  constexpr bool is_shard() const { return kind == Kind::kShard; }
  constexpr bool is_strided_shard() const { return is_shard() && split_factor != 1; }
  // Whether it is a shard whose `dim` is that.
  constexpr bool cuts(int64_t tensor_dim) const { return is_shard() && dim == tensor_dim; }
  constexpr bool is_partial() const { return kind == Kind::kPartial; }
  // A partial sum or average, which a linear map leaves one.
  constexpr bool is_linear_partial() const {
    return is_partial() && (reduction == Reduction::kSum || reduction == Reduction::kAvg);
  }

  // "R", "S(1)", "_S(1, 4)" or "P(sum)", as DTensor prints it.
  std::string ToString() const;

  friend bool operator==(const Placement&, const Placement&) = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Placement& placement) {
    sink.Append(placement.ToString());
  }

  Kind kind = Kind::kReplicate;
  Reduction reduction = Reduction::kSum;  // Of a Partial.
  int64_t dim = 0;                        // Of a Shard.
  int64_t split_factor = 1;               // Of a Shard.
};

// Each holds all of the tensor.
constexpr Placement Replicate() { return {}; }

// Each holds a piece of dimension `dim`, which counts from the end if negative.
constexpr Placement Shard(int64_t dim) { return {.kind = Placement::Kind::kShard, .dim = dim}; }

// DTensor's _StridedShard. The dimension is first cut into `split_factor` blocks, and each device
// holds its piece of every block. With 1 it is a Shard. FSDP over tensor parallelism of degree T
// stores a weight as {StridedShard(0, T), Shard(0)}.
constexpr Placement StridedShard(int64_t dim, int64_t split_factor) {
  return {.kind = Placement::Kind::kShard, .dim = dim, .split_factor = split_factor};
}

// Each holds a tensor of the full sizes, and the true one is their reduction.
constexpr Placement Partial(Placement::Reduction reduction = Placement::Reduction::kSum) {
  return {.kind = Placement::Kind::kPartial, .reduction = reduction};
}

// One for each mesh dimension.
using Placements = std::vector<Placement>;
using PlacementSpan = absl::Span<const Placement>;

// "R, S(1)"
std::string FormatPlacements(PlacementSpan placements);

// The inverse of ToString. Also takes "S1", "P", "Shard(1)", "StridedShard(1, 4)", "Replicate" and
// "Partial(max)", in either case. InvalidArgument for anything else.
absl::StatusOr<Placement> ParsePlacement(absl::string_view text);

// The inverse of FormatPlacements: any number of those, between commas.
absl::StatusOr<Placements> ParsePlacements(absl::string_view text);

// `placements` with every Shard's dimension in [0, rank). InvalidArgument unless there is one for
// each mesh dimension, and every split factor is positive; OutOfRange for a dimension that a tensor
// of `rank` lacks.
absl::StatusOr<Placements> WrapPlacements(PlacementSpan placements, const Mesh& mesh, int64_t rank);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SHARDING_PLACEMENT_H_

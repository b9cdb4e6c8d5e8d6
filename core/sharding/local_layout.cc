#include "stridewise/core/sharding/local_layout.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/sharding/cut.h"

namespace stridewise {
namespace {

constexpr char kName[] = "local_layout";

absl::Status CheckCoordinate(const Mesh& mesh, IntSpan coordinate) {
  const auto on_mesh = [](int64_t index, int64_t size) { return index >= 0 && index < size; };
  if (std::ranges::equal(coordinate, mesh.sizes(), on_mesh)) return absl::OkStatus();
  return OutOfRange("coordinate ", FormatInts(coordinate), " is not on a mesh of sizes ",
                    FormatInts(mesh.sizes()));
}

// Not DimOrder, whose rules for ties read the sizes: this order must be DTensor's.
IntVector PackedStrides(IntSpan sizes, IntSpan global_strides) {
  // Negated, because a stride that reaches nothing may be INT64_MIN.
  const auto minus_magnitude = [&](int64_t d) {
    return global_strides[d] > 0 ? -global_strides[d] : global_strides[d];
  };
  IntVector fastest_first;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (global_strides[d] != 0) fastest_first.push_back(d);
  }
  std::ranges::sort(fastest_first, [&](int64_t a, int64_t b) {
    return std::pair(minus_magnitude(a), a) > std::pair(minus_magnitude(b), b);
  });
  IntVector strides(sizes.size(), 0);
  int64_t extent = 1;
  for (int64_t d : fastest_first) {
    strides[d] = extent;
    extent *= std::max<int64_t>(sizes[d], 1);  // An empty shard must not look broadcast.
  }
  return strides;
}

// Where `ranges` of a piece lie in the sequence from which it was cut.
absl::StatusOr<std::vector<ShardRange>> RangesBeforeCut(const std::vector<ShardRange>& ranges,
                                                        const internal::Piece& piece) {
  std::vector<ShardRange> result;
  for (ShardRange left : ranges) {
    while (left.length > 0) {
      ShardRange run = piece.RunAt(left.start);
      run.length = std::min(run.length, left.length);
      left = {left.start + run.length, left.length - run.length};
      if (!result.empty() && result.back().start + result.back().length == run.start) {
        result.back().length += run.length;
      } else if (std::ssize(result) < kMaxShardRanges) {
        result.push_back(run);
      } else {
        return ResourceExhausted("the shard has more than the limit of ", kMaxShardRanges,
                                 " ranges in one dimension");
      }
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<LocalShard> LocalLayout(const Layout& global, const Mesh& mesh,
                                       PlacementSpan placements, IntSpan coordinate) {
  SW_ASSIGN_OR_RETURN(const Placements wrapped, WrapPlacements(placements, mesh, global.rank()),
                      kName);
  SW_RETURN_IF_ERROR(CheckCoordinate(mesh, coordinate), kName);
  IntVector sizes(global.sizes().begin(), global.sizes().end());
  IntVector offset(sizes.size(), 0);
  for (int64_t d = 0; d < global.rank(); ++d) {
    const auto pieces = internal::ShardedDim{d, sizes[d], mesh, wrapped}.PiecesAt(coordinate);
    if (pieces.empty()) continue;
    sizes[d] = pieces.back().length();
    offset[d] = sizes[d] == 0 ? global.size(d) : internal::GlobalIndex(pieces, 0);
  }
  SW_ASSIGN_OR_RETURN(const Layout layout,
                      Layout::Make(sizes, PackedStrides(sizes, global.strides())), kName);
  return LocalShard{layout, std::move(offset)};
}

absl::StatusOr<std::vector<std::vector<ShardRange>>> LocalRanges(IntSpan sizes, const Mesh& mesh,
                                                                 PlacementSpan placements,
                                                                 IntSpan coordinate) {
  constexpr char kRanges[] = "local_ranges";
  SW_RETURN_IF_ERROR(Layout::RowMajor(sizes).status(), kRanges);
  SW_ASSIGN_OR_RETURN(const Placements wrapped, WrapPlacements(placements, mesh, std::ssize(sizes)),
                      kRanges);
  SW_RETURN_IF_ERROR(CheckCoordinate(mesh, coordinate), kRanges);
  std::vector<std::vector<ShardRange>> ranges(sizes.size());
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    const auto pieces = internal::ShardedDim{d, sizes[d], mesh, wrapped}.PiecesAt(coordinate);
    const int64_t length = pieces.empty() ? sizes[d] : pieces.back().length();
    if (length > 0) ranges[d] = {{0, length}};
    for (size_t i = pieces.size(); i-- > 0;) {
      SW_ASSIGN_OR_RETURN(ranges[d], RangesBeforeCut(ranges[d], pieces[i]), kRanges);
    }
  }
  return ranges;
}

}  // namespace stridewise

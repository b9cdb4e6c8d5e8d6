// The part of a sharded tensor that one device holds.
//
//   SW_ASSIGN_OR_RETURN(Layout weights, Layout::Make({32, 64}, {1, 32}));  // Column-major.
//   SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Make({2}));
//   SW_ASSIGN_OR_RETURN(LocalShard shard, LocalLayout(weights, mesh, {Shard(0)}, {1}));
//   shard.layout;         // sizes (16, 64), strides (1, 16): still column-major
//   shard.global_offset;  // (16, 0)
//
// Sizes and offsets are DTensor's. Strides follow one rule: a stride of 0 stays 0, and the other
// dimensions are packed in the order of their global strides.

#ifndef STRIDEWISE_CORE_SHARDING_LOCAL_LAYOUT_H_
#define STRIDEWISE_CORE_SHARDING_LOCAL_LAYOUT_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise {

struct ShardRange {
  int64_t start;
  int64_t length;

  friend bool operator==(const ShardRange&, const ShardRange&) = default;
};

// Piece `index` of `count`, as torch.chunk cuts `size`: full pieces of ceil(size / count), then
// what is left, then empty ones. So the first is the longest. `count` is the size of a mesh
// dimension.
constexpr ShardRange ChunkOf(int64_t size, int64_t count, int64_t index) {
  const int64_t full = CeilDiv(size, count);
  const int64_t start = std::min(size, index * full);
  return {start, std::min(full, size - start)};
}

struct LocalShard {
  // At offset 0, without gaps or negative strides. Indices share an element only along a stride of
  // 0. Of two dimensions with equal global strides, the earlier is the slower.
  Layout layout;
  // The global index of local index (0, ..., 0). Where a shard's size is 0, the global size. Under
  // a strided shard the later indices need not follow it: LocalRanges has them all.
  IntVector global_offset;
};

// Mesh dimensions that shard the same tensor dimension nest: each cuts the piece that those before
// it left. Errors are those of WrapPlacements, and OutOfRange if `coordinate` is not on the mesh.
absl::StatusOr<LocalShard> LocalLayout(const Layout& global, const Mesh& mesh,
                                       PlacementSpan placements, IntSpan coordinate);

inline constexpr int64_t kMaxShardRanges = int64_t{1} << 20;

// For each dimension, the global indices that the device holds, as the fewest ranges. They ascend,
// which is also their local order. Only a strided shard leaves more than one. Errors are those of
// LocalLayout, and ResourceExhausted for more than kMaxShardRanges in a dimension.
absl::StatusOr<std::vector<std::vector<ShardRange>>> LocalRanges(IntSpan sizes, const Mesh& mesh,
                                                                 PlacementSpan placements,
                                                                 IntSpan coordinate);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SHARDING_LOCAL_LAYOUT_H_

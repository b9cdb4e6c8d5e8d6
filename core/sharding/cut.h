// The arithmetic of cutting one dimension of a tensor. Not part of the public API.
//
// Nothing here loops over devices or blocks, of which there may be very many.

#ifndef STRIDEWISE_CORE_SHARDING_CUT_H_
#define STRIDEWISE_CORE_SHARDING_CUT_H_

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise::internal {

// What one device keeps of a sequence: `repeats` runs like `run`, `period` apart, and then `last`.
struct Piece {
  int64_t length() const { return repeats * run.length + last.length; }

  // Where `position` of the piece lies in the sequence, and how much of its run is left from there.
  ShardRange RunAt(int64_t position) const;

  ShardRange run;
  int64_t period;
  int64_t repeats;
  ShardRange last;
};

// A sequence of `size` cut by a shard with that `split_factor`, for `count` devices.
class Cut {
 public:
  Cut(int64_t size, int64_t split_factor, int64_t count);

  Piece PieceAt(int64_t index) const;

  // The first device of each distinct length, and perhaps a few more.
  std::set<int64_t> DistinctIndices() const;

  // A position at which two devices meet, and which is no multiple of `granule`.
  std::optional<int64_t> BoundaryOff(int64_t granule) const;

 private:
  int64_t count_;
  int64_t block_;  // The length of a whole block.
  int64_t blocks_;
  int64_t rest_;  // The length of the short block that follows those.
};

// One dimension of a tensor, under the wrapped placements of the first few mesh dimensions.
struct ShardedDim {
  // What the device keeps of each of the nested cuts, from the outermost on.
  absl::InlinedVector<Piece, 4> PiecesAt(IntSpan coordinate) const;

  struct Holder {
    int64_t length;
    IntVector coordinate;
  };
  // The first device of each distinct length, starting with the origin.
  std::vector<Holder> DistinctHolders() const;

  // A global index at which two devices meet, and which is no multiple of `granule`.
  std::optional<int64_t> BoundaryOff(int64_t granule) const;

  int64_t dim;
  int64_t size;
  const Mesh& mesh;
  PlacementSpan placements;
};

// The global index of `position` in the innermost of those pieces.
int64_t GlobalIndex(absl::Span<const Piece> pieces, int64_t position);

// A device whose shard is the longest in every dimension. It is the origin, unless a strided shard
// cuts pieces of unequal lengths: it may leave more of the shorter.
IntVector LargestShardAt(IntSpan sizes, const Mesh& mesh, PlacementSpan wrapped);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_SHARDING_CUT_H_

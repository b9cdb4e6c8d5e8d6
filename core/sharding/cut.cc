#include "stridewise/core/sharding/cut.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"

namespace stridewise::internal {

ShardRange Piece::RunAt(int64_t position) const {
  if (const int64_t past = position - repeats * run.length; past >= 0) {
    return {last.start + past, last.length - past};
  }
  const int64_t within = position % run.length;
  // Runs that fill their blocks are one run.
  return {position / run.length * period + run.start + within,
          run.length == period ? repeats * period - position : run.length - within};
}

Cut::Cut(int64_t size, int64_t split_factor, int64_t count)
    : count_(count),
      block_(CeilDiv(size, split_factor)),
      blocks_(size == 0 ? 0 : size / block_),
      rest_(size - blocks_ * block_) {}

Piece Cut::PieceAt(int64_t index) const {
  const ShardRange last = ChunkOf(rest_, count_, index);
  return {ChunkOf(block_, count_, index),
          block_,
          blocks_,
          {blocks_ * block_ + last.start, last.length}};
}

std::set<int64_t> Cut::DistinctIndices() const {
  std::set<int64_t> indices = {0};
  // A length changes only at the piece that takes the remainder, and at the first empty one.
  for (const int64_t size : {block_, rest_}) {
    if (size == 0) continue;
    const int64_t full_pieces = size / CeilDiv(size, count_);
    indices.insert({std::min(full_pieces, count_ - 1), std::min(full_pieces + 1, count_ - 1)});
  }
  return indices;
}

std::optional<int64_t> Cut::BoundaryOff(int64_t granule) const {
  if (count_ == 1 || block_ <= 1) return std::nullopt;  // The first device has everything.
  if (const int64_t run = CeilDiv(block_, count_); run % granule != 0) return run;
  if ((blocks_ > 1 || rest_ > 0) && block_ % granule != 0) return block_;
  if (const int64_t run = CeilDiv(rest_, count_); run < rest_ && run % granule != 0) {
    return blocks_ * block_ + run;
  }
  return std::nullopt;
}

absl::InlinedVector<Piece, 4> ShardedDim::PiecesAt(IntSpan coordinate) const {
  absl::InlinedVector<Piece, 4> pieces;
  int64_t length = size;
  for (int64_t m = 0; m < std::ssize(placements); ++m) {
    if (!placements[m].cuts(dim)) continue;
    pieces.push_back(Cut(length, placements[m].split_factor, mesh.size(m)).PieceAt(coordinate[m]));
    length = pieces.back().length();
  }
  return pieces;
}

std::vector<ShardedDim::Holder> ShardedDim::DistinctHolders() const {
  std::vector<Holder> holders = {{size, IntVector(mesh.rank(), 0)}};
  for (int64_t m = 0; m < std::ssize(placements); ++m) {
    if (!placements[m].cuts(dim)) continue;
    std::set<int64_t> seen;
    for (Holder& holder : std::exchange(holders, {})) {
      const Cut cut(holder.length, placements[m].split_factor, mesh.size(m));
      for (const int64_t index : cut.DistinctIndices()) {
        holder.length = cut.PieceAt(index).length();
        holder.coordinate[m] = index;
        if (seen.insert(holder.length).second) holders.push_back(holder);
      }
    }
  }
  return holders;
}

// If the outer cuts leave whole granules, a position in a piece is on one just if its index is.
std::optional<int64_t> ShardedDim::BoundaryOff(int64_t granule) const {
  for (int64_t m = 0; m < std::ssize(placements) && granule > 1; ++m) {
    if (!placements[m].cuts(dim)) continue;
    const ShardedDim outer{dim, size, mesh, placements.first(m)};
    for (const Holder& holder : outer.DistinctHolders()) {
      const Cut cut(holder.length, placements[m].split_factor, mesh.size(m));
      if (const std::optional<int64_t> position = cut.BoundaryOff(granule)) {
        return GlobalIndex(outer.PiecesAt(holder.coordinate), *position);
      }
    }
  }
  return std::nullopt;
}

int64_t GlobalIndex(absl::Span<const Piece> pieces, int64_t position) {
  for (size_t i = pieces.size(); i-- > 0;) position = pieces[i].RunAt(position).start;
  return position;
}

IntVector LargestShardAt(IntSpan sizes, const Mesh& mesh, PlacementSpan wrapped) {
  IntVector coordinate(mesh.rank(), 0);
  if (std::ranges::none_of(wrapped, &Placement::is_strided_shard)) return coordinate;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    const auto holders = ShardedDim{d, sizes[d], mesh, wrapped}.DistinctHolders();
    const auto longest = std::ranges::max_element(holders, {}, &ShardedDim::Holder::length);
    for (int64_t m = 0; m < mesh.rank(); ++m) coordinate[m] += longest->coordinate[m];
  }
  return coordinate;
}

}  // namespace stridewise::internal

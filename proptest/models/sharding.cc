#include "stridewise/proptest/models/sharding.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

namespace stridewise::proptest {

Mesh DrawMesh(Source& source) {
  constexpr int64_t kMaxDevices = 48;
  IntVector sizes;
  int64_t devices = 1;
  for (int64_t rank = source.Pick({1, 2, 2, 3, 4, 0}); rank > 0; --rank) {
    const int64_t size = source.Pick({2, 3, 4, 2, 1, 5, 8});
    sizes.push_back(devices * size <= kMaxDevices ? size : 1);
    devices *= sizes.back();
  }
  SW_LOG(source, "mesh = ", FormatInts(sizes));
  return *Mesh::Make(sizes);
}

Placement::Reduction DrawReduction(Source& source) {
  using enum Placement::Reduction;
  return source.Pick({kSum, kAvg, kMin, kMax, kProduct});
}

Placements DrawPlacements(Source& source, const Mesh& mesh, int64_t rank) {
  Placements placements(mesh.rank());
  for (Placement& placement : placements) {
    const int64_t kind = source.Int(0, 5);
    if (kind == 5) {
      placement = Partial(source.OneIn(4) ? DrawReduction(source) : Placement::Reduction::kSum);
    } else if (kind > 0 && rank > 0) {
      placement = Shard(source.Int(-rank, rank - 1));
    }
  }
  return placements;
}

void DrawSplitFactors(Source& source, const Mesh& mesh, int64_t rank, Placements& placements) {
  if (!source.Bool()) return;
  IntVector inner_blocks(rank, 1);
  for (int64_t m = mesh.rank() - 1; m >= 0; --m) {
    if (!placements[m].is_shard()) continue;
    int64_t& blocks = inner_blocks[(placements[m].dim + rank) % rank];
    placements[m].split_factor = source.Pick<int64_t>({blocks, blocks, blocks, 1, 2, 3, 4, 7});
    blocks *= mesh.size(m);
  }
}

namespace model {

namespace {

IntSpan Deal(IntSpan indices, int64_t count, int64_t index) {
  int64_t each = 0;
  while (each * count < std::ssize(indices)) ++each;
  return indices.subspan(std::min<size_t>(index * each, indices.size()), each);
}

}  // namespace

Indices DealBlocks(const Indices& indices, int64_t split_factor, int64_t count, int64_t index) {
  Indices joined;
  for (int64_t block = 0; block < split_factor; ++block) {
    const IntSpan piece = Deal(Deal(indices, split_factor, block), count, index);
    joined.insert(joined.end(), piece.begin(), piece.end());
  }
  return joined;
}

Holding HoldingOf(IntSpan sizes, const Mesh& mesh, PlacementSpan placements, IntSpan coordinate) {
  Holding holding;
  for (int64_t size : sizes) {
    Indices& all = holding.emplace_back(size);
    std::iota(all.begin(), all.end(), 0);
  }
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (!placements[m].is_shard()) continue;
    Indices& cut = holding[(placements[m].dim + std::ssize(sizes)) % std::ssize(sizes)];
    cut = DealBlocks(cut, placements[m].split_factor, mesh.size(m), coordinate[m]);
  }
  return holding;
}

}  // namespace model
}  // namespace stridewise::proptest

// Promise 1, for shards. Together they hold each element once for every copy; and each keeps the
// tensor's stride order and broadcasts, and has no gap and no other overlap.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/model.h"
#include "stridewise/proptest/models/sharding.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

std::vector<ShardRange> RangesOf(const model::Indices& indices) {
  std::vector<ShardRange> ranges;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (i == 0 || indices[i] != indices[i - 1] + 1) ranges.push_back({indices[i], 0});
    ++ranges.back().length;
  }
  return ranges;
}

absl::Status CheckStrides(const Layout& global, const Layout& local) {
  IntVector stored(local.sizes().begin(), local.sizes().end());
  for (int64_t a = 0; a < global.rank(); ++a) {
    SW_CLAIM((local.stride(a) == 0) == (global.stride(a) == 0), local);
    if (global.stride(a) == 0) stored[a] = std::min<int64_t>(stored[a], 1);
    for (int64_t b = 0; b < global.rank() && !local.empty(); ++b) {
      if (local.size(a) == 1 || local.size(b) == 1) continue;
      if (std::abs(global.stride(a)) >= std::abs(global.stride(b))) continue;
      SW_CLAIM(local.stride(a) < local.stride(b), local);
    }
  }
  model::Ints offsets = model::View::Strided(stored, local.strides(), local.offset()).offsets;
  std::ranges::sort(offsets);
  for (int64_t i = 0; i < std::ssize(offsets); ++i)
    SW_CLAIM(offsets[i] == i, local, " has gaps or overlap");
  return absl::OkStatus();
}

// Adds one to each element that a device holds, from dimension `d` inwards. `outer` is the
// row-major number of the index before `d`.
void Count(IntSpan sizes, const model::Holding& holding, size_t d, int64_t outer,
           std::vector<int64_t>& holders) {
  if (d == sizes.size()) return void(++holders[outer]);
  for (const int64_t index : holding[d])
    Count(sizes, holding, d + 1, outer * sizes[d] + index, holders);
}

absl::Status ShardsTileTheTensor(Source& source) {
  const Mesh mesh = DrawMesh(source);
  const Layout global = DrawLayout(source, DrawSizes(source, {.max_elements = 256}));
  Placements placements = DrawPlacements(source, mesh, global.rank());
  DrawSplitFactors(source, mesh, global.rank(), placements);
  const bool strided = std::ranges::any_of(placements, &Placement::is_strided_shard);
  SW_LOG(source, "local_layout(", global, ", [", FormatPlacements(placements), "])");

  int64_t copies = 1;
  std::vector<int64_t> cuts(global.rank());
  for (int64_t m = 0; m < mesh.rank(); ++m) {
    if (!placements[m].is_shard()) {
      copies *= mesh.size(m);
    } else if (mesh.size(m) > 1) {
      source.Reached("nested", ++cuts[(placements[m].dim + global.rank()) % global.rank()] > 1);
    }
  }

  std::vector<int64_t> holders(global.numel());
  int64_t first_numel = 0;
  for (int64_t device = 0; device < mesh.devices(); ++device) {
    const IntVector coordinate = mesh.CoordinateOf(device);
    SW_ASSIGN_OR_RETURN(const LocalShard shard, LocalLayout(global, mesh, placements, coordinate));
    const model::Holding holding = model::HoldingOf(global.sizes(), mesh, placements, coordinate);
    SW_ASSIGN_OR_RETURN(const auto ranges,
                        LocalRanges(global.sizes(), mesh, placements, coordinate));
    for (int64_t d = 0; d < global.rank(); ++d) {
      SW_CLAIM(shard.layout.size(d) == std::ssize(holding[d]), "at ", FormatInts(coordinate));
      SW_CLAIM(shard.global_offset[d] == (holding[d].empty() ? global.size(d) : holding[d][0]),
               "at ", FormatInts(coordinate));
      SW_CLAIM(ranges[d] == RangesOf(holding[d]), "at ", FormatInts(coordinate));
      source.Reached("several ranges", ranges[d].size() > 1);
    }
    Count(global.sizes(), holding, 0, 0, holders);
    SW_RETURN_IF_ERROR(CheckStrides(global, shard.layout));

    if (device == 0) first_numel = shard.layout.numel();
    SW_CLAIM(strided || shard.layout.numel() <= first_numel);
    source.Reached("uneven", !shard.layout.empty() && shard.layout.numel() < first_numel);
    source.Reached("empty shard", shard.layout.empty() && !global.empty());
  }
  SW_CLAIM(std::ranges::count(holders, copies) == global.numel());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ShardsTileTheTensor, "nested", "uneven", "empty shard", "empty", "permuted", "gaps",
            "negative stride", "stride 0", "several ranges");

}  // namespace stridewise::proptest

// Draws meshes and placements, and is the oracle for sharding, which it does by dealing out lists
// of indices.

#ifndef STRIDEWISE_PROPTEST_MODELS_SHARDING_H_
#define STRIDEWISE_PROPTEST_MODELS_SHARDING_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "stridewise/core/sharding/placement.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// Draws and logs a mesh of up to four dimensions and 48 devices.
Mesh DrawMesh(Source& source);

Placement::Reduction DrawReduction(Source& source);

// Draws placements for a tensor of `rank`. Most are shards, some with a negative dimension.
Placements DrawPlacements(Source& source, const Mesh& mesh, int64_t rank);

// Makes some of the shards strided, often by as many blocks as the cuts inside them make.
void DrawSplitFactors(Source& source, const Mesh& mesh, int64_t rank, Placements& placements);

namespace model {

// What a device holds: for each dimension, the global indices in their local order.
using Indices = absl::InlinedVector<int64_t, 24>;
using Holding = absl::InlinedVector<Indices, 3>;

// Deals `indices` into `split_factor` blocks, deals each into `count` pieces, and joins piece
// `index` of each. To deal is to cut into parts of ceil(size / parts), the last of which may be
// short or empty.
Indices DealBlocks(const Indices& indices, int64_t split_factor, int64_t count, int64_t index);

Holding HoldingOf(IntSpan sizes, const Mesh& mesh, PlacementSpan placements, IntSpan coordinate);

}  // namespace model
}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_MODELS_SHARDING_H_

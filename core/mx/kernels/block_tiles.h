// The vector steps of quantizing to any block format, on tiles with packed rows: find each block's
// largest magnitude, choose its scale, and encode. The bits are those of numeric/scale_rules.h.

#ifndef STRIDEWISE_CORE_MX_KERNELS_BLOCK_TILES_H_
#define STRIDEWISE_CORE_MX_KERNELS_BLOCK_TILES_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_options.h"

namespace stridewise::cpu {

// An array with an entry for each block may be read this far past its last one, to no effect.
inline constexpr int64_t kBlockSlack = 32;

// The elements of a tile, and their blocks. The tile starts on a block, or lies within one. If each
// column has a block of its own, it is only one block high.
struct BlockTile {
  // Where a row's entries start in an array that has one for each block.
  int64_t RowStart(int64_t row) const { return (row >> row_shift) * stride; }

  TileShape shape;
  DType dtype;    // Of the values.
  int row_shift;  // The logarithms of a block's extents. That of its columns is 0, or at least 4.
  int col_shift;
  int64_t stride;
};

// Raises each block's entry, the bits of a float, to its largest magnitude. NaN is the largest.
void RaiseMaxima(uint32_t* maxima, InputTile values, const BlockTile& tile);

// What makes a matrix's rule: see VisitScaleRule.
struct RuleInputs {
  MxOptions options;
  DType value_dtype;
  float amax;
};

struct Factors {
  const float* each;
  bool divide;
  bool in_range;  // Whether they leave no NaN, and no 8-bit element beyond its last binade.
};

// Writes the packed scales and the factors of `count` blocks.
Factors ChooseScales(const RuleInputs& rule, const uint32_t* maxima, int64_t count,
                     std::byte* scales, float* factors);

// Replaces the chosen scales of a 4-bit format with the best nearby ones. Each column of `values`,
// which may have any strides, is a block.
void SearchScales(const RuleInputs& rule, InputTile values, TileShape shape, std::byte* scales,
                  float* factors);

// Meanwhile it prefetches the values that lie `ahead` bytes on.
void EncodeBlocks(OutputTile codes, MxElement element, InputTile values, const BlockTile& tile,
                  Factors factors, Stores stores, int64_t ahead);

// Meanwhile it prefetches the codes that lie `ahead` bytes on.
void DecodeBlocks(OutputTile values, InputTile codes, MxElement element, const BlockTile& tile,
                  const float* multipliers, Stores stores, int64_t ahead);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_BLOCK_TILES_H_

// Which way the blocks of a quantized matrix run, and where the scale of each lies.
//
//   const MxScaleMap map = MxScaleMap::Swizzled(/*blocks=*/8);
//   map.Offset(/*line=*/200, /*block=*/6);  // 1674
//
// A line is a row of blocks in a rowwise matrix, and a column of blocks in a columnwise one. In
// most formats it is one element wide. Usable in device code.

#ifndef STRIDEWISE_CORE_NUMERIC_MX_SCALES_H_
#define STRIDEWISE_CORE_NUMERIC_MX_SCALES_H_

#include <cstdint>

#include "stridewise/core/numeric/bits.h"

namespace stridewise {

enum class MxDirection : uint8_t {
  kRowwise,     // Blocks such as 1 x 32.
  kColumnwise,  // Blocks such as 32 x 1. The elements are not transposed.
};

enum class MxScaleLayout : uint8_t {
  kCompact,   // A matrix with one entry for each block.
  kPadded,    // The same, with lines padded to a multiple of 128 and blocks to one of 4.
  kSwizzled,  // Padded too, but flat, in the tiles of 128 lines x 4 blocks that tensor cores read.
};

// The sizes of one tile of swizzled scales.
inline constexpr int64_t kMxTileLines = 128;
inline constexpr int64_t kMxTileBlocks = 4;

// The distance in bytes from a matrix's first scale to that of any block. It is a sum of one term
// for the line and one for the block, so a loop can hoist either.
struct MxScaleMap {
  // Compact or padded scales.
  SW_HOST_DEVICE static constexpr MxScaleMap Strided(int64_t line_stride, int64_t block_stride) {
    return {line_stride, block_stride, 0};
  }

  // Swizzled scales with `blocks` blocks to a line, whose bytes lie `stride` apart.
  SW_HOST_DEVICE static constexpr MxScaleMap Swizzled(int64_t blocks, int64_t stride = 1) {
    return {stride, stride, (blocks + kMxTileBlocks - 1) / kMxTileBlocks};
  }

  SW_HOST_DEVICE constexpr bool swizzled() const { return tiles_across != 0; }

  SW_HOST_DEVICE constexpr int64_t LineOffset(int64_t line) const {
    if (!swizzled()) return line * line_stride;
    return (line / 128 * tiles_across * 512 + line % 32 * 16 + line % 128 / 32 * 4) * line_stride;
  }
  SW_HOST_DEVICE constexpr int64_t BlockOffset(int64_t block) const {
    return (swizzled() ? block / 4 * 512 + block % 4 : block) * block_stride;
  }
  SW_HOST_DEVICE constexpr int64_t Offset(int64_t line, int64_t block) const {
    return LineOffset(line) + BlockOffset(block);
  }

  int64_t line_stride;
  int64_t block_stride;
  int64_t tiles_across;  // 0 unless the scales are swizzled.
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_MX_SCALES_H_

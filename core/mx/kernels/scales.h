// Moves the scales of a rectangle of blocks between their tensor, in any scale layout, and a packed
// buffer that holds them row by row.

#ifndef STRIDEWISE_CORE_MX_KERNELS_SCALES_H_
#define STRIDEWISE_CORE_MX_KERNELS_SCALES_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/mx/kernels/args.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_scales.h"

namespace stridewise::cpu {

// Part of a matrix, or of its grid of blocks.
struct Rectangle {
  int64_t size() const { return shape.rows * shape.cols; }

  int64_t row;
  int64_t col;
  TileShape shape;
};

// The blocks that hold any of `elements`, which is not empty.
Rectangle BlocksCovering(const Rectangle& elements, BlockShape block);

// The form's constness gives the direction of the copy. A scale has `size` bytes. If the scales are
// swizzled, `blocks` starts on a multiple of 4 blocks or of 32 lines, whichever its columns count.
void TransferScales(const MxMatrixBytes<std::byte>& form, MxDirection direction,
                    const Rectangle& blocks, int64_t size, std::byte* packed);
void TransferScales(const MxMatrixBytes<const std::byte>& form, MxDirection direction,
                    const Rectangle& blocks, int64_t size, std::byte* packed);

inline constexpr int64_t kMaxBlocksAtOnce = 2048;

// BlockFormat::Multiplier for at most kMaxBlocksAtOnce blocks. It reads no codes.
void LoadMultipliers(const MxMatrixBytes<const std::byte>& form, const BlockFormat& format,
                     MxDirection direction, const Rectangle& blocks, float* multipliers);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_SCALES_H_

// The bytes that the scales of a matrix span, for a list of operands.

#ifndef STRIDEWISE_CORE_MX_KERNELS_REACH_H_
#define STRIDEWISE_CORE_MX_KERNELS_REACH_H_

#include <cstdint>
#include <cstdlib>

#include "stridewise/core/kernel/operands.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_scales.h"

namespace stridewise {

// `rows` and `cols` are those of a rowwise matrix, or of a columnwise one's transpose.
inline Reach ReachOfScales(const MxScaleMap& map, int64_t rows, int64_t cols,
                           const BlockFormat& format) {
  int64_t farthest = 0;  // Swizzled lines are not in order.
  for (int64_t line = 0; line < BlockCount(rows, format.block.rows); ++line) {
    if (std::abs(map.LineOffset(line)) > std::abs(farthest)) farthest = map.LineOffset(line);
  }
  return Reach(format.scale_type)
      .Along(2, farthest)
      .Along(2, map.BlockOffset(BlockCount(cols, format.block.cols) - 1));
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MX_KERNELS_REACH_H_

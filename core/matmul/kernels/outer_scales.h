// Scales that are the same all along a sum: NVFP4's tensor scale, and FP8's for a row or a matrix.
//
// They are applied to the sum, and not to its terms. That leaves operands that bfloat16 holds
// exactly, so the dot instructions and the short path for weights still apply.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_OUTER_SCALES_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_OUTER_SCALES_H_

#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/args.h"

namespace stridewise::cpu {

class OuterScales {
 public:
  // Takes them out of the product's operands.
  explicit OuterScales(MatmulProduct& product);

  // `sums` is a panel of the result, from (row, col) on.
  void Apply(float* sums, int64_t row, int64_t col, TileShape shape) const;

 private:
  // In both, a row runs along the sum.
  MatmulInput left_;
  MatmulInput right_;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_OUTER_SCALES_H_

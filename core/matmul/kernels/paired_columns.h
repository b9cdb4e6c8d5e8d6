// MultiplyPairedPanel on a right operand whose columns are packed, for x86 processors that have
// bfloat16 dot instructions. All of those can also look up bytes in a table of 128, which decodes
// weights in registers. With few rows no panel is made.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_PAIRED_COLUMNS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_PAIRED_COLUMNS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {

inline constexpr int64_t kMaxPairedDepth = 256;

// Whether this is such a processor, and the data is bfloat16, E4M3 or E2M1.
bool TakesPairedColumns(DType dtype);

// Turns the multipliers of blocks into the form that the product reads, in place. They are aligned
// whole vectors. Returns false unless all are positive and within 2^±110.
bool PreparePairedFactors(const MatmulInput& input, float* factors, int64_t count);

struct PairedColumns {
  const MatmulInput& input;
  const std::byte* first;
  const float* factors;  // Prepared, and laid out as for a Float16Panel. bfloat16 has none.
  int block_shift;
};

// `b` takes the place of product.b, and is read only within the product's depth and columns. The
// depth is at most kMaxPairedDepth, and a multiple of 8 unless `b` is bfloat16. `panel` has room
// for so many paired rows.
void MultiplyPairedColumns(const PanelProduct& product, const PairedColumns& b, float* panel,
                           Lookahead& ahead);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_PAIRED_COLUMNS_H_

// Decodes 8-bit and 4-bit weights only as far as float16, which takes half the stores of floats.
// MultiplyFloat16Panel then widens and scales them. These need HasFloat16Panels().

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_SQUARE_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_SQUARE_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/numeric/block_format.h"

namespace stridewise::cpu {

// Decodes a square whose columns are packed, `stride` apart. Returns false if a code is a NaN that
// float16 would lose.
bool WidenToFloat16(const std::byte* codes, int64_t stride, MxElement element, uint16_t* panel,
                    Lookahead& ahead);

// Turns the multipliers of blocks into the factors of such a square, in place. They are aligned
// whole vectors. Returns false if one would overflow.
bool PrepareFloat16Factors(MxElement element, float* factors, int64_t count);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_FLOAT16_SQUARE_H_

// The parameters of the kernel in attention.cu.

#ifndef STRIDEWISE_CUDA_KERNELS_ATTENTION_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_ATTENTION_PARAMS_H_

#include <cstdint>

#include "stridewise/core/attention/kernels/args.h"

namespace stridewise::cuda {

// A block computes this many rows and columns of one head's output.
inline constexpr int kAttentionQueries = 64;
inline constexpr int kAttentionValueCols = 128;
// After this many keys, the float32 sums of an output are carried into float64.
inline constexpr int kAttentionCarryKeys = 4096;

struct AttentionParams {
  AttentionArgs args;
  double* carried;  // Scratch for the output, row-major. Null if there are too few keys to need it.
  uint32_t query_tiles;
  uint32_t value_tiles;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ATTENTION_PARAMS_H_

// simd_targets.h for kernels that use bfloat16 dot instructions. It adds the two x86 targets that
// have them.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_DOT_TARGETS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_DOT_TARGETS_H_

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_AVX10_2 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_ALL_SVE | HWY_RVV)
#endif
#include "stridewise/core/cpu/simd_targets.h"

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_DOT_TARGETS_H_

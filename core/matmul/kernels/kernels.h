// The kernels of matrix products. args.h says what each computes.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_KERNELS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_KERNELS_H_

#include "stridewise/core/kernel/kernel.h"
#include "stridewise/core/matmul/kernels/args.h"

namespace stridewise {

extern const Kernel<MatmulArgs> kMatmulKernel;
extern const Kernel<RaggedMatmulArgs> kRaggedMatmulKernel;

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_KERNELS_H_

// The reference kernels of matrix products, which define the results.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_REFERENCE_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_REFERENCE_H_

#include "stridewise/core/matmul/kernels/args.h"

namespace stridewise::reference {

void Matmul(const MatmulArgs& args);

}  // namespace stridewise::reference

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_REFERENCE_H_

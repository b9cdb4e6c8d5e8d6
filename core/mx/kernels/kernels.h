// The kernels of the block formats. args.h says what each computes.

#ifndef STRIDEWISE_CORE_MX_KERNELS_KERNELS_H_
#define STRIDEWISE_CORE_MX_KERNELS_KERNELS_H_

#include "stridewise/core/kernel/kernel.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise {

extern const Kernel<QuantizeMxArgs> kQuantizeMxKernel;
extern const Kernel<DequantizeMxArgs> kDequantizeMxKernel;
extern const Kernel<QuantizeMxMatricesArgs> kQuantizeMxMatricesKernel;
extern const Kernel<DequantizeMxMatricesArgs> kDequantizeMxMatricesKernel;
extern const Kernel<LargestMagnitudesArgs> kLargestMagnitudesKernel;
extern const Kernel<RequantizeMxMatricesArgs> kRequantizeMxMatricesKernel;
extern const Kernel<RaggedMxArgs> kRaggedMxKernel;

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MX_KERNELS_KERNELS_H_

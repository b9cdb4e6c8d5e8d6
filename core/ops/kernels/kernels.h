// The kernels of copies and arithmetic. args.h says what each computes.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_KERNELS_H_
#define STRIDEWISE_CORE_OPS_KERNELS_KERNELS_H_

#include "stridewise/core/kernel/kernel.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise {

extern const Kernel<CopyArgs> kCopyKernel;
extern const Kernel<FillArgs> kFillKernel;
extern const Kernel<CopyManyArgs> kCopyManyKernel;
extern const Kernel<PadRowsArgs> kPadRowsKernel;
extern const Kernel<BinaryArgs> kBinaryKernel;
extern const Kernel<SumArgs> kSumKernel;

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_OPS_KERNELS_KERNELS_H_

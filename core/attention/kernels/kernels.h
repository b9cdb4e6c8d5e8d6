// The kernels of attention. args.h says what each computes.

#ifndef STRIDEWISE_CORE_ATTENTION_KERNELS_KERNELS_H_
#define STRIDEWISE_CORE_ATTENTION_KERNELS_KERNELS_H_

#include "stridewise/core/attention/kernels/args.h"
#include "stridewise/core/kernel/kernel.h"

namespace stridewise {

extern const Kernel<AttentionArgs> kAttentionKernel;
extern const Kernel<AttentionBackwardArgs> kAttentionBackwardKernel;

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_ATTENTION_KERNELS_KERNELS_H_

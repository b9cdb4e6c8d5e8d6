// The kernels of embedding tables. args.h says what each computes.

#ifndef STRIDEWISE_CORE_EMBEDDING_KERNELS_KERNELS_H_
#define STRIDEWISE_CORE_EMBEDDING_KERNELS_KERNELS_H_

#include "stridewise/core/embedding/kernels/args.h"
#include "stridewise/core/kernel/kernel.h"

namespace stridewise {

extern const Kernel<QuantizeEmbeddingsArgs> kQuantizeEmbeddingsKernel;
extern const Kernel<LookupEmbeddingsArgs> kLookupEmbeddingsKernel;

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_EMBEDDING_KERNELS_KERNELS_H_

// The reference kernels of embedding tables, which define the results.

#ifndef STRIDEWISE_CORE_EMBEDDING_KERNELS_REFERENCE_H_
#define STRIDEWISE_CORE_EMBEDDING_KERNELS_REFERENCE_H_

#include "stridewise/core/embedding/kernels/args.h"

namespace stridewise::reference {

void QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args);
void LookupEmbeddings(const LookupEmbeddingsArgs& args);

}  // namespace stridewise::reference

#endif  // STRIDEWISE_CORE_EMBEDDING_KERNELS_REFERENCE_H_

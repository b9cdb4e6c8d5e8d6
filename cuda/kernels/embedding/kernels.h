// The CUDA kernels of embedding lookups.

#ifndef STRIDEWISE_CUDA_KERNELS_EMBEDDING_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_EMBEDDING_KERNELS_H_

#include "stridewise/cuda/kernels/embedding/params.h"
#include "stridewise/cuda/kernels/function.h"

namespace stridewise::cuda {

struct EmbeddingFunctions {
  Function<LookupParams> lookup;
  Function<OffsetsParams> check_offsets;
  Function<OffsetsParams> repair_offsets;
};

void SetEmbeddingFunctions(ForGpu, EmbeddingFunctions& functions);
void SetEmbeddingFunctions(ForHost, EmbeddingFunctions& functions);

void AddLaunchers(const EmbeddingFunctions& functions, KernelTable& table);

template <typename Build>
void AddEmbeddingKernels(Build build, KernelTable& table) {
  EmbeddingFunctions functions;
  SetEmbeddingFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_EMBEDDING_KERNELS_H_

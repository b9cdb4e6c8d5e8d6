// The CUDA kernels of attention.

#ifndef STRIDEWISE_CUDA_KERNELS_ATTENTION_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_ATTENTION_KERNELS_H_

#include "stridewise/cuda/kernels/attention/params.h"
#include "stridewise/cuda/kernels/function.h"

namespace stridewise::cuda {

struct AttentionFunctions {
  Function<AttentionParams> attention;
};

void SetAttentionFunctions(ForGpu, AttentionFunctions& functions);
void SetAttentionFunctions(ForHost, AttentionFunctions& functions);

void AddLaunchers(const AttentionFunctions& functions, KernelTable& table);

template <typename Build>
void AddAttentionKernels(Build build, KernelTable& table) {
  AttentionFunctions functions;
  SetAttentionFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ATTENTION_KERNELS_H_

// Every kernel that CUDA has.

#ifndef STRIDEWISE_CUDA_KERNELS_ALL_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_ALL_KERNELS_H_

#include "stridewise/cuda/kernels/arithmetic/kernels.h"
#include "stridewise/cuda/kernels/attention/kernels.h"
#include "stridewise/cuda/kernels/copy/kernels.h"
#include "stridewise/cuda/kernels/embedding/kernels.h"
#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/runtime/kernel_table.h"

namespace stridewise::cuda {

// `Build` is ForGpu or ForHost.
template <typename Build>
KernelTable AllKernels(Build build) {
  KernelTable table;
  AddArithmeticKernels(build, table);
  AddAttentionKernels(build, table);
  AddCopyKernels(build, table);
  AddEmbeddingKernels(build, table);
  AddMatmulKernels(build, table);
  AddMxKernels(build, table);
  return table;
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ALL_KERNELS_H_

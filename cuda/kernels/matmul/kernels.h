// The CUDA kernels of matrix products.

#ifndef STRIDEWISE_CUDA_KERNELS_MATMUL_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_MATMUL_KERNELS_H_

#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/kernels/matmul/params.h"

namespace stridewise::cuda {

struct MatmulFunctions {
  Function<MatmulParams> wide;
  Function<MatmulParams> any;
  Function<MatmulParams> few_rows[2];  // The second takes float16 parts and partial sums too.
  Function<MatmulParams> floats;
  Function<MatmulPlanParams> plan;
};

void SetTileFunctions(ForGpu, MatmulFunctions& functions);
void SetTileFunctions(ForHost, MatmulFunctions& functions);
void SetFewRowsFunctions(ForGpu, MatmulFunctions& functions);
void SetFewRowsFunctions(ForHost, MatmulFunctions& functions);
void SetFloatFunctions(ForGpu, MatmulFunctions& functions);
void SetFloatFunctions(ForHost, MatmulFunctions& functions);
void SetPlanFunctions(ForGpu, MatmulFunctions& functions);
void SetPlanFunctions(ForHost, MatmulFunctions& functions);

void AddLaunchers(const MatmulFunctions& functions, KernelTable& table);

template <typename Build>
void AddMatmulKernels(Build build, KernelTable& table) {
  MatmulFunctions functions;
  SetTileFunctions(build, functions);
  SetFewRowsFunctions(build, functions);
  SetFloatFunctions(build, functions);
  SetPlanFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MATMUL_KERNELS_H_

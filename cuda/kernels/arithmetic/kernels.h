// The CUDA kernels of add, multiply and sum.

#ifndef STRIDEWISE_CUDA_KERNELS_ARITHMETIC_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_ARITHMETIC_KERNELS_H_

#include "stridewise/cuda/kernels/arithmetic/params.h"
#include "stridewise/cuda/kernels/function.h"

namespace stridewise::cuda {

// Where there are several, the index is log2 of an element's size, less that of the smallest.
struct ArithmeticFunctions {
  Function<BinaryParams> binary_floats[2];
  Function<BinaryParams> binary;
  Function<SumParams> sum_floats[2];
  Function<SumParams> sum;
};

void SetArithmeticFunctions(ForGpu, ArithmeticFunctions& functions);
void SetArithmeticFunctions(ForHost, ArithmeticFunctions& functions);

void AddLaunchers(const ArithmeticFunctions& functions, KernelTable& table);

template <typename Build>
void AddArithmeticKernels(Build build, KernelTable& table) {
  ArithmeticFunctions functions;
  SetArithmeticFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ARITHMETIC_KERNELS_H_

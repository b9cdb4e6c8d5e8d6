// The CUDA kernels of copies, casts, fills and padding.

#ifndef STRIDEWISE_CUDA_KERNELS_COPY_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_COPY_KERNELS_H_

#include "stridewise/cuda/kernels/copy/params.h"
#include "stridewise/cuda/kernels/function.h"

namespace stridewise::cuda {

// Where there are several, the index is log2 of an element's size, less that of the smallest.
struct CopyFunctions {
  Function<MoveParams> move;
  Function<MoveParams> fill;
  Function<MoveManyParams> move_many;
  Function<StoreParams> store;
  Function<RunParams> pad;
  Function<TransposeParams> transpose[5];
  Function<TransposeParams> transpose_misaligned[2];

  Function<RunParams> cast_floats[2];
  Function<RunParams> cast_any;
  Function<TransposeParams> transpose_any;
};

void SetCopyFunctions(ForGpu, CopyFunctions& functions);
void SetCopyFunctions(ForHost, CopyFunctions& functions);
void SetCastFunctions(ForGpu, CopyFunctions& functions);
void SetCastFunctions(ForHost, CopyFunctions& functions);

void AddLaunchers(const CopyFunctions& functions, KernelTable& table);

template <typename Build>
void AddCopyKernels(Build build, KernelTable& table) {
  CopyFunctions functions;
  SetCopyFunctions(build, functions);
  SetCastFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_COPY_KERNELS_H_

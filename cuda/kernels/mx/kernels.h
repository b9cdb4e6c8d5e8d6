// The CUDA kernels of the block formats.

#ifndef STRIDEWISE_CUDA_KERNELS_MX_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_MX_KERNELS_H_

#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/kernels/mx/params.h"

namespace stridewise::cuda {

// Where there are several, the index is log2 of an element's size, less that of the smallest.
struct MxFunctions {
  Function<MxRowsParams> quantize_rows[2];
  Function<MxTilesParams> quantize_tiles;
  Function<MxTilesParams> requantize_tiles;
  Function<MxRowsParams> dequantize_rows[2];
  Function<MxTilesParams> dequantize_tiles[2];
  Function<RaggedPlanParams> plan_ragged;
  Function<SquaresParams> measure_squares;
  Function<SquaresParams> quantize_squares;
  Function<SquaresParams> dequantize_squares[2];
};

void SetQuantizeFunctions(ForGpu, MxFunctions& functions);
void SetQuantizeFunctions(ForHost, MxFunctions& functions);
void SetDequantizeFunctions(ForGpu, MxFunctions& functions);
void SetDequantizeFunctions(ForHost, MxFunctions& functions);
void SetRaggedFunctions(ForGpu, MxFunctions& functions);
void SetRaggedFunctions(ForHost, MxFunctions& functions);
void SetSquareFunctions(ForGpu, MxFunctions& functions);
void SetSquareFunctions(ForHost, MxFunctions& functions);

void AddLaunchers(const MxFunctions& functions, KernelTable& table);

template <typename Build>
void AddMxKernels(Build build, KernelTable& table) {
  MxFunctions functions;
  SetQuantizeFunctions(build, functions);
  SetDequantizeFunctions(build, functions);
  SetRaggedFunctions(build, functions);
  SetSquareFunctions(build, functions);
  AddLaunchers(functions, table);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MX_KERNELS_H_

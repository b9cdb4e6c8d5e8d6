// The table of Stridewise's kernels. Each .cu file is built twice, by nvcc and for the host
// executor, and adds its own to the table of its build.

#ifndef STRIDEWISE_CUDA_KERNELS_KERNELS_H_
#define STRIDEWISE_CUDA_KERNELS_KERNELS_H_

namespace stridewise::cuda {

// The size of every block. Where __launch_bounds__ also gives a count of blocks, ptxas would
// otherwise spill a few registers to fit one more.
inline constexpr int kWarpLanes = 32;
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpLanes;

struct AttentionParams;
struct BinaryParams;
struct LookupParams;
struct MoveManyParams;
struct MoveParams;
struct MxRowsParams;
struct MxTilesParams;
struct OffsetsParams;
struct RaggedPlanParams;
struct RunParams;
struct SumParams;
struct TransposeParams;

template <typename Params>
struct Kernel {
  const char* name = "";
  void (*function)(Params) = nullptr;
};

// Where there are several, the index is log2 of an element's size, less that of the smallest.
struct Kernels {
  Kernel<MoveParams> move;
  Kernel<MoveParams> fill;
  Kernel<MoveManyParams> move_many;
  Kernel<RunParams> pad;
  Kernel<TransposeParams> transpose[4];
  Kernel<TransposeParams> transpose_misaligned[4];

  Kernel<RunParams> cast_floats[2];
  Kernel<RunParams> cast_any;
  Kernel<TransposeParams> transpose_any;
  Kernel<BinaryParams> binary_floats[2];
  Kernel<BinaryParams> binary;
  Kernel<SumParams> sum_floats[2];
  Kernel<SumParams> sum;

  Kernel<MxRowsParams> quantize_rows;
  Kernel<MxTilesParams> quantize_tiles;
  Kernel<MxRowsParams> dequantize_rows[2];
  Kernel<MxTilesParams> dequantize_tiles[2];
  Kernel<RaggedPlanParams> plan_ragged;

  Kernel<LookupParams> lookup;
  Kernel<OffsetsParams> check_offsets;
  Kernel<OffsetsParams> repair_offsets;
  Kernel<AttentionParams> attention;
};

struct ForGpu {};
struct ForHost {};
#ifdef __CUDACC__
using ThisBuild = ForGpu;
#else
using ThisBuild = ForHost;
#endif

#define SW_FOR_EACH_KERNEL_FILE(F) \
  F(AddArithmeticKernels)          \
  F(AddAttentionKernels)           \
  F(AddCastKernels)                \
  F(AddCopyKernels)                \
  F(AddDequantizeKernels) F(AddEmbeddingKernels) F(AddQuantizeKernels) F(AddRaggedKernels)

#define SW_DECLARE(function)       \
  void function(ForGpu, Kernels&); \
  void function(ForHost, Kernels&);
SW_FOR_EACH_KERNEL_FILE(SW_DECLARE)
#undef SW_DECLARE

template <typename Build>
Kernels AllKernels(Build build) {
  Kernels kernels;
#define SW_CALL(function) function(build, kernels);
  SW_FOR_EACH_KERNEL_FILE(SW_CALL)
#undef SW_CALL
  return kernels;
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_KERNELS_H_

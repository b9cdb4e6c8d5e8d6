// What the host needs to know of a __global__ function.
//
// Each .cu file is built twice, by nvcc and for the host executor. Either build has a function that
// fills in its kernels' entries, and the two are overloads on the tags below.

#ifndef STRIDEWISE_CUDA_KERNELS_FUNCTION_H_
#define STRIDEWISE_CUDA_KERNELS_FUNCTION_H_

#include "stridewise/core/base/dtype.h"

namespace stridewise::cuda {

// The size of every block. Where __launch_bounds__ also gives a count of blocks, ptxas would
// otherwise spill a few registers to fit one more.
inline constexpr int kWarpLanes = 32;
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpLanes;

// A DType with its size, which device code cannot look up.
struct ElementType {
  DType dtype;
  int size;
};

template <typename Params>
struct Function {
  const char* name = "";
  void (*address)(Params) = nullptr;
};

struct ForGpu {};
struct ForHost {};
#ifdef __CUDACC__
using ThisBuild = ForGpu;
#else
using ThisBuild = ForHost;
#endif

class KernelTable;

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_FUNCTION_H_

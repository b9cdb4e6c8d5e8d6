// What the host needs to know of a __global__ function.
//
// nvcc builds each .cu file twice: for a GPU, and as PTX alone for the host executor. One program
// may have both, so the function that fills in its kernels' entries is an overload on the tags
// below.

#ifndef STRIDEWISE_CUDA_KERNELS_FUNCTION_H_
#define STRIDEWISE_CUDA_KERNELS_FUNCTION_H_

#include <cstddef>
#include <cstdint>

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

// A piece of an upload that travels in a kernel's parameters, which a CUDA graph keeps.
struct StoreParams {
  std::byte* dst;
  int64_t nbytes;
  std::byte bytes[4080];
};

struct ForGpu {};
struct ForHost {};
#ifdef STRIDEWISE_FOR_EXECUTOR
using ThisBuild = ForHost;
#else
using ThisBuild = ForGpu;
#endif

class KernelTable;

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_FUNCTION_H_

// Gives GpuContext the executor's build of the kernels, for a program whose CUDA runtime is
// //cuda/cudart.

#include "stridewise/cuda/kernels/all_kernels.h"
#include "stridewise/cuda/runtime/kernel_table.h"

namespace stridewise::cuda {

KernelTable GpuKernels() { return AllKernels(ForHost()); }

}  // namespace stridewise::cuda

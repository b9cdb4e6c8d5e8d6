#include "stridewise/cuda/kernels/all_kernels.h"
#include "stridewise/cuda/runtime/kernel_table.h"

namespace stridewise::cuda {

KernelTable GpuKernels() { return AllKernels(ForGpu()); }

}  // namespace stridewise::cuda

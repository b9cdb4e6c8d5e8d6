// Launching kernels, and their attributes.

#ifndef STRIDEWISE_CUDA_CUDART_KERNELS_H_
#define STRIDEWISE_CUDA_CUDART_KERNELS_H_

#include <driver_types.h>
#include <vector_types.h>

#include <cstddef>
#include <vector>

#include "stridewise/cuda/cudart/runtime.h"
#include "stridewise/cuda/interpreter/launch.h"

namespace stridewise::cuda::cudart {

// What a block may have without opting in to more, and what CUDA takes for itself besides.
inline constexpr size_t kDefaultSharedBytes = 48 << 10;
inline constexpr size_t kReservedSharedBytes = 1 << 10;

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
  bool cooperative = false;
};

// All of these are for inside a Call.

// Fails if it is past a GPU's limits.
interpreter::Launch CheckedLaunch(const interpreter::Kernel& kernel,
                                  const Configuration& configuration,
                                  std::vector<std::byte> parameters);

cudaFuncAttributes AttributesOf(const interpreter::Kernel& kernel);

// How many blocks a multiprocessor holds at once.
int ResidentBlocks(const interpreter::Kernel& kernel, int threads, size_t dynamic_bytes);

// Checks the launch and copies its arguments now, and takes no notice of its stream.
Step LaunchStep(Runtime& runtime, const void* function, const Configuration& configuration,
                void** arguments);

// Undoes every cudaFuncSetAttribute.
void ForgetKernelAttributes();

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_KERNELS_H_

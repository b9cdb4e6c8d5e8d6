// What the program has set for the one device. Both are for inside a Call.

#ifndef STRIDEWISE_CUDA_CUDART_DEVICES_H_
#define STRIDEWISE_CUDA_CUDART_DEVICES_H_

#include <driver_types.h>

#include <cstddef>

namespace stridewise::cuda::cudart {

// Fails for a limit that the device does not have.
size_t& LimitOf(cudaLimit limit);

cudaFuncCache PreferredCache();

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_DEVICES_H_

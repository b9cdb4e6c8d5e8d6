// Copies and fills that a kernel asks for. As on a GPU, each is a grid of its own, so its accesses
// are checked as any kernel's are.

#ifndef STRIDEWISE_CUDA_CUDART_DEVICE_TRANSFERS_H_
#define STRIDEWISE_CUDA_CUDART_DEVICE_TRANSFERS_H_

#include <driver_types.h>

#include <cstdint>

#include "stridewise/cuda/interpreter/device_call.h"

namespace stridewise::cuda::cudart {

// The width counts bytes. Both are for inside a Call, and fail for what CUDA would refuse.
interpreter::DeviceTask CopyTask(const cudaPitchedPtr& to, const cudaPitchedPtr& from,
                                 cudaExtent extent, cudaMemcpyKind kind);
interpreter::DeviceTask FillTask(const cudaPitchedPtr& to, uint8_t value, cudaExtent extent);

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_DEVICE_TRANSFERS_H_

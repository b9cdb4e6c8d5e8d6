// CUDA's device runtime: the calls that a kernel may make. It takes the place of libcudadevrt.

#ifndef STRIDEWISE_CUDA_CUDART_DEVICE_CALLS_H_
#define STRIDEWISE_CUDA_CUDART_DEVICE_CALLS_H_

#include <memory>

#include "stridewise/cuda/interpreter/device_call.h"

namespace stridewise::cuda::cudart {

// For a grid that runs as the work of a Call.
std::unique_ptr<interpreter::DeviceRuntime> NewDeviceRuntime();

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_DEVICE_CALLS_H_

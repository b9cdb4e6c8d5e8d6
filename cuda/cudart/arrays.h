// CUDA arrays, plain and mipmapped. All of these are for inside a Call.

#ifndef STRIDEWISE_CUDA_CUDART_ARRAYS_H_
#define STRIDEWISE_CUDA_CUDART_ARRAYS_H_

#include <driver_types.h>

#include <vector>

#include "stridewise/cuda/interpreter/texture.h"

namespace stridewise::cuda::cudart {

// An array is device memory whose rows have no gaps.
struct Array {
  interpreter::Image image;
  interpreter::TexelFormat format;
  cudaChannelFormatDesc channels;
  cudaExtent extent;
  unsigned flags;
  bool is_level;  // Of a mipmapped array, which owns it.
};

// These two fail for a handle that is not live.
const Array& ArrayOf(cudaArray_const_t array);
const std::vector<cudaArray_t>& LevelsOf(cudaMipmappedArray_const_t array);

// Fails for one that CUDA would refuse.
interpreter::TexelFormat FormatOf(const cudaChannelFormatDesc& channels);

// This leaves their memory allocated.
void DestroyArrays();

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_ARRAYS_H_

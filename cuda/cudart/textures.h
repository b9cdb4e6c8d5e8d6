// Texture and surface objects.

#ifndef STRIDEWISE_CUDA_CUDART_TEXTURES_H_
#define STRIDEWISE_CUDA_CUDART_TEXTURES_H_

#include <cstddef>

namespace stridewise::cuda::cudart {

// The most texels of a texture over linear memory.
inline constexpr size_t kMaxLinearTexels = 1 << 28;

// Inside a Call.
void DestroyTextures();

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_TEXTURES_H_

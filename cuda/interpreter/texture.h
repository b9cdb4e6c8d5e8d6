// Texture and surface objects: how kernels see a range of device memory as an image.

#ifndef STRIDEWISE_CUDA_INTERPRETER_TEXTURE_H_
#define STRIDEWISE_CUDA_INTERPRETER_TEXTURE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/cuda/interpreter/finding.h"

namespace stridewise::cuda::interpreter {

// How a texel lies in memory: as 1, 2 or 4 channels, of 1, 2 or 4 bytes each.
struct TexelFormat {
  enum class Channel : uint8_t { kSigned, kUnsigned, kFloat };
  // Or else those channels are only its storage. The block-compressed formats, BC1 to BC5, store
  // four rows of four texels together.
  enum class Packing : uint8_t { kNone, k1010102, kBc1, kBc2, kBc3, kBc4, kBc5 };

  uint32_t nbytes() const { return channels * channel_bytes; }
  bool compressed() const { return packing >= Packing::kBc1; }
  bool gives_floats() const { return channel == Channel::kFloat || normalized; }

  Channel channel = Channel::kFloat;
  uint32_t channels = 1;
  uint32_t channel_bytes = 4;
  bool normalized = false;  // Integers stand for floats from -1 or 0 to 1. Any packed one is.
  Packing packing = Packing::kNone;
  bool srgb = false;  // Then the first three channels are made linear as they are read.
};

// Slices of rows of texels.
struct Image {
  void* first = nullptr;
  Dim3 size = {1, 1, 1};  // None is 0. Each cube is six slices.
  size_t pitch = 0;
  size_t slice_pitch = 0;
};

// What the slices of an image are.
enum class Slices : uint8_t { kDepth, kLayers, kCubeFaces };

// How coordinates choose texels.
struct Sampling {
  // What a coordinate outside the image reads, in the order of PTX's own list. kHalfBorder is its
  // clamp_ogl, which clamps the coordinate and may then filter with the border.
  enum class Edge : uint8_t { kWrap, kMirror, kHalfBorder, kClamp, kBorder };

  std::array<Edge, 3> edges = {Edge::kClamp, Edge::kClamp, Edge::kClamp};
  std::array<uint32_t, 4> border = {};  // The bits of each channel.
  bool normalized_coordinates = false;  // Each axis runs from 0 to 1.
  bool filters = false;                 // Linearly. What is read must then be floats.
  bool seamless = false;                // A filter reads on into the next face of a cube.

  bool filters_levels = false;
  float level_bias = 0;
  float least_level = 0;
  float most_level = 0;
  uint32_t anisotropy = 1;  // The most places that one fetch with gradients may average.
};

struct Texture {
  // Only PTX can declare a sampler. It has no image, and its `normalized_coordinates` says whether
  // it leaves a texture's as they are.
  enum class Kind : uint8_t { kTexture, kSurface, kSampler };

  Kind kind = Kind::kTexture;
  // The largest first. There is none in a reference that PTX declares, since nothing can bind one.
  std::vector<Image> levels = {};
  TexelFormat format = {};
  Slices slices = Slices::kDepth;
  bool layered = false;  // It may be of cubes.
  bool mipmapped = false;
  Sampling sampling = {};
};

// Both are thread-safe, and wait while a kernel runs.

// Returns the handle that kernels take, which is not used again. The memory is checked at each
// access, as any other is.
uint64_t CreateTexture(const Texture& texture);
void DestroyTexture(uint64_t handle);

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_TEXTURE_H_

#include "stridewise/cuda/cudart/arrays.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "stridewise/cuda/cudart/allocations.h"
#include "stridewise/cuda/cudart/properties.h"
#include "stridewise/cuda/cudart/runtime.h"

namespace stridewise::cuda::cudart {
namespace {

using interpreter::TexelFormat;

using Arrays = std::map<cudaArray_const_t, Array>;
using MipmappedArrays = std::map<cudaMipmappedArray_const_t, std::vector<cudaArray_t>>;

constexpr unsigned kHasLayers = cudaArrayLayered | cudaArrayCubemap;

size_t Attribute(cudaDeviceAttr attribute) { return AttributeOf(80, attribute); }

void CheckShape(cudaExtent extent, unsigned flags, bool mipmapped) {
  constexpr unsigned kKnown = kHasLayers | cudaArraySurfaceLoadStore | cudaArrayTextureGather;
  if ((flags & ~kKnown) != 0) Unsupported("an array with the flags ", flags);
  const bool layered = (flags & cudaArrayLayered) != 0;
  const bool cube = (flags & cudaArrayCubemap) != 0;
  cudaExtent most = {Attribute(cudaDevAttrMaxTexture2DWidth),
                     Attribute(cudaDevAttrMaxTexture2DHeight), 0};
  if (layered || cube) {
    const size_t side = Attribute(cudaDevAttrMaxTexture2DLayeredWidth);
    most = {side, side, Attribute(cudaDevAttrMaxTexture2DLayeredLayers)};
  } else if (extent.depth > 0) {
    const size_t side = Attribute(cudaDevAttrMaxTexture3DWidth);
    most = {side, side, side};
  } else if (mipmapped) {
    const size_t side = Attribute(cudaDevAttrMaxTexture2DMipmappedWidth);
    most = {side, side, 0};
  }
  Require(extent.width > 0 && extent.width <= most.width && extent.height <= most.height &&
          extent.depth <= most.depth);
  Require(layered || cube ? extent.depth > 0 : extent.depth == 0 || extent.height > 0);
  Require(!cube ||
          (extent.width == extent.height && (layered ? extent.depth % 6 == 0 : extent.depth == 6)));
}

cudaArray_t NewArray(Runtime& runtime, const cudaChannelFormatDesc& channels, cudaExtent extent,
                     unsigned flags, bool is_level) {
  Array array = {{}, FormatOf(channels), channels, extent, flags, is_level};
  interpreter::Image& image = array.image;
  const auto size = [](size_t texels) { return std::max(static_cast<uint32_t>(texels), 1U); };
  image.size = {size(extent.width), size(extent.height), size(extent.depth)};
  image.pitch = extent.width * array.format.nbytes();
  image.slice_pitch = image.pitch * image.size[1];
  image.first = AllocateNow(runtime, image.slice_pitch * image.size[2]);
  const auto handle = runtime.NewHandle<cudaArray_t>();
  Global<Arrays>()[handle] = array;
  return handle;
}

void FreeArrays(Runtime& runtime, const std::vector<cudaArray_t>& arrays) {
  for (const cudaArray_t array : arrays) {
    FreeNow(runtime, ArrayOf(array).image.first);
    Global<Arrays>().erase(array);
  }
}

}  // namespace

const Array& ArrayOf(cudaArray_const_t array) { return Live<Arrays>(array, "array"); }

const std::vector<cudaArray_t>& LevelsOf(cudaMipmappedArray_const_t array) {
  return Live<MipmappedArrays>(array, "mipmapped array");
}

TexelFormat FormatOf(const cudaChannelFormatDesc& channels) {
  const auto [x, y, z, w, kind] = channels;
  const auto require = [](bool holds, const char* rule) {
    if (!holds) Fail(cudaErrorInvalidChannelDescriptor, Check::kRuntimeMisuse, rule);
  };
  constexpr const char* kOfItsKind =
      "the widths of the channels are not those that their kind says";
  using enum TexelFormat::Channel;
  // The toolkits before 12.8 have no name for it.
  if (constexpr int k1010102 = 31; kind == k1010102) {
    require(x == 10 && y == 10 && z == 10 && w == 2, kOfItsKind);
    return {kUnsigned, 1, 4, /*normalized=*/true, TexelFormat::Packing::k1010102};
  }
  const bool normalized = kind >= cudaChannelFormatKindUnsignedNormalized8X1 &&
                          kind <= cudaChannelFormatKindSignedNormalized16X4;
  if (kind > cudaChannelFormatKindFloat && !normalized) Unsupported("the kind of channel ", kind);
  const bool is_float = kind == cudaChannelFormatKindFloat;
  const int count = z != 0 ? 4 : y != 0 ? 2 : 1;
  require((x == 32 || x == 16 || (x == 8 && !is_float)) && y == (count > 1 ? x : 0) &&
              z == (count > 2 ? x : 0) && w == z,
          "a texel has 1, 2 or 4 equal channels of 16 or 32 bits, or of integers of 8");
  // They go by the number of channels, then by width, and then by sign.
  const int place = static_cast<int>(kind) - cudaChannelFormatKindUnsignedNormalized8X1;
  require(!normalized || (count == 1 << place % 3 && x == 8 << place / 3 % 2), kOfItsKind);
  const bool is_signed = normalized ? place >= 6 : kind == cudaChannelFormatKindSigned;
  return {is_float    ? kFloat
          : is_signed ? kSigned
                      : kUnsigned,
          static_cast<uint32_t>(count), static_cast<uint32_t>(x / 8), normalized};
}

void DestroyArrays() {
  Global<Arrays>().clear();
  Global<MipmappedArrays>().clear();
}

}  // namespace stridewise::cuda::cudart

using namespace stridewise::cuda::cudart;

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                            cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels,
                              cudaExtent extent, unsigned flags) {
  return Call([&](Runtime& runtime) {
    Given(array) = nullptr;
    CheckShape(extent, flags, /*mipmapped=*/false);
    *array = NewArray(runtime, Given(channels), extent, flags, /*is_level=*/false);
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width,
                            size_t height, unsigned flags) {
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return Release([&](Runtime& runtime) {
    if (array == nullptr) return;
    if (ArrayOf(array).is_level) {
      Fail(cudaErrorInvalidValue, Check::kInvalidFree,
           "the array is a level of a mipmapped array, which cudaFreeMipmappedArray releases");
    }
    FreeArrays(runtime, {array});
  });
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array,
                                     const cudaChannelFormatDesc* channels, cudaExtent extent,
                                     unsigned count, unsigned flags) {
  return Call([&](Runtime& runtime) {
    Given(array) = nullptr;
    CheckShape(extent, flags, /*mipmapped=*/true);
    count = std::clamp<unsigned>(
        count, 1, std::bit_width(std::max({extent.width, extent.height, extent.depth})));
    const auto halve = [](size_t& size) { size = size > 1 ? size / 2 : size; };
    std::vector<cudaArray_t> levels;
    try {
      while (levels.size() < count) {
        levels.push_back(NewArray(runtime, Given(channels), extent, flags, /*is_level=*/true));
        halve(extent.width);
        halve(extent.height);
        if ((flags & kHasLayers) == 0) halve(extent.depth);
      }
    } catch (const Failure&) {
      FreeArrays(runtime, levels);
      throw;
    }
    *array = runtime.NewHandle<cudaMipmappedArray_t>();
    Global<MipmappedArrays>()[*array] = levels;
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* level, cudaMipmappedArray_const_t array,
                                       unsigned index) {
  return Call([&](Runtime&) {
    Require(index < LevelsOf(array).size());
    Given(level) = LevelsOf(array)[index];
  });
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  return Release([&](Runtime& runtime) {
    if (array == nullptr) return;
    FreeArrays(runtime, LevelsOf(array));
    Global<MipmappedArrays>().erase(array);
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags,
                             cudaArray_t handle) {
  return Call([&](Runtime&) {
    const Array& array = ArrayOf(handle);
    if (channels != nullptr) *channels = array.channels;
    if (extent != nullptr) *extent = array.extent;
    if (flags != nullptr) *flags = array.flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  return Call([&](Runtime&) { Given(channels) = ArrayOf(array).channels; });
}

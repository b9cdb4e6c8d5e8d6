#include "stridewise/cuda/cudart/textures.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "stridewise/cuda/cudart/allocations.h"
#include "stridewise/cuda/cudart/arrays.h"
#include "stridewise/cuda/cudart/properties.h"
#include "stridewise/cuda/cudart/runtime.h"

namespace stridewise::cuda::cudart {
namespace {

using interpreter::Image;
using interpreter::Sampling;
using interpreter::Slices;
using interpreter::TexelFormat;
using interpreter::Texture;
using Channel = TexelFormat::Channel;
using Packing = TexelFormat::Packing;

// CUDA 13 has added to the ends of two structs, so only this much of each is the program's for
// sure.
constexpr size_t kResourceBytes =
    offsetof(cudaResourceDesc, res) + sizeof(cudaResourceDesc::res.pitch2D);
constexpr size_t kViewBytes = offsetof(cudaResourceViewDesc, lastLayer) + sizeof(unsigned);

// What an object was made from.
struct Object {
  Texture::Kind kind;
  cudaResourceDesc resource = {};
  cudaTextureDesc options = {};
  std::optional<cudaResourceViewDesc> view = {};
};
using Objects = std::map<unsigned long long, Object>;

template <typename... Pieces>
[[noreturn]] void Misuse(cudaError_t error, const Pieces&... why) {
  Fail(error, Check::kRuntimeMisuse, why...);
}

size_t Attribute(cudaDeviceAttr attribute) { return AttributeOf(80, attribute); }

Texture OverMemory(void* first, const TexelFormat& format, size_t width, size_t height,
                   size_t pitch) {
  if (SpaceOf(first) == Space::kPageable)
    Misuse(cudaErrorInvalidValue, "the resource is memory of the host");
  if (const size_t alignment = Attribute(cudaDevAttrTextureAlignment);
      reinterpret_cast<uintptr_t>(first) % alignment != 0) {
    Fail(cudaErrorInvalidValue, Check::kMisaligned, "the resource must start on a multiple of ",
         alignment, " bytes");
  }
  Require(width > 0 && width <= kMaxLinearTexels && height > 0 && pitch <= INT32_MAX &&
          height <= Attribute(cudaDevAttrMaxTexture2DLinearHeight));
  CheckRange(first, (height - 1) * pitch + width * format.nbytes(), "the resource");
  const Image image = {
      first, {static_cast<uint32_t>(width), static_cast<uint32_t>(height), 1}, pitch};
  return {.levels = {image}, .format = format};
}

Texture OverArrays(const std::vector<cudaArray_t>& levels, bool mipmapped) {
  const Array& largest = ArrayOf(levels[0]);
  const bool layered = (largest.flags & cudaArrayLayered) != 0;
  Texture texture = {.format = largest.format,
                     .slices = (largest.flags & cudaArrayCubemap) != 0 ? Slices::kCubeFaces
                               : layered                               ? Slices::kLayers
                                                                       : Slices::kDepth,
                     .layered = layered,
                     .mipmapped = mipmapped};
  for (const cudaArray_t level : levels) texture.levels.push_back(ArrayOf(level).image);
  return texture;
}

Texture Over(const cudaResourceDesc& resource) {
  switch (resource.resType) {
    case cudaResourceTypeArray:
      return OverArrays({resource.res.array.array}, /*mipmapped=*/false);
    case cudaResourceTypeMipmappedArray:
      return OverArrays(LevelsOf(resource.res.mipmap.mipmap), /*mipmapped=*/true);
    case cudaResourceTypeLinear: {
      const auto& [first, channels, nbytes] = resource.res.linear;
      const TexelFormat format = FormatOf(channels);
      return OverMemory(first, format, nbytes / format.nbytes(), 1, 0);
    }
    case cudaResourceTypePitch2D: {
      const auto& [first, channels, width, height, pitch] = resource.res.pitch2D;
      const TexelFormat format = FormatOf(channels);
      const size_t alignment = Attribute(cudaDevAttrTexturePitchAlignment);
      if (pitch % alignment != 0 || pitch / format.nbytes() < width) {
        Misuse(cudaErrorInvalidValue, "the pitch must hold a row, and be a multiple of ", alignment,
               " bytes");
      }
      return OverMemory(first, format, width, height, pitch);
    }
  }
  Misuse(cudaErrorInvalidValue, "there is no such type of resource");
}

TexelFormat ViewedFormat(cudaResourceViewFormat view, const TexelFormat& stored) {
  if (view == cudaResViewFormatNone) return stored;
  if (view > cudaResViewFormatSignedBlockCompressed5) Unsupported("a view as BC6H or BC7");
  if (view <= cudaResViewFormatFloat4) {
    // They go by the number of channels, and then by the type of a channel.
    using enum Channel;
    constexpr std::pair<Channel, uint32_t> kTypes[] = {
        {kUnsigned, 1}, {kSigned, 1}, {kUnsigned, 2}, {kSigned, 2},
        {kUnsigned, 4}, {kSigned, 4}, {kFloat, 2},    {kFloat, 4}};
    const int place = view - cudaResViewFormatUnsignedChar1;
    const TexelFormat format = {kTypes[place / 3].first, 1U << place % 3, kTypes[place / 3].second};
    if (format.nbytes() != stored.nbytes()) {
      Misuse(cudaErrorInvalidValue, "the view has texels of ", format.nbytes(),
             " bytes, and the array of ", stored.nbytes());
    }
    return format;
  }
  using enum Packing;
  constexpr Packing kPackings[] = {kBc1, kBc2, kBc3, kBc4, kBc4, kBc5, kBc5};
  const Packing packing = kPackings[view - cudaResViewFormatUnsignedBlockCompressed1];
  const uint32_t words = packing == kBc1 || packing == kBc4 ? 2 : 4;
  if (stored.channel != Channel::kUnsigned || stored.channel_bytes != 4 ||
      stored.channels != words) {
    Misuse(cudaErrorInvalidValue, "this compressed view needs an array of ", words,
           " unsigned channels of 32 bits");
  }
  const bool is_signed = view == cudaResViewFormatSignedBlockCompressed4 ||
                         view == cudaResViewFormatSignedBlockCompressed5;
  return {is_signed ? Channel::kSigned : Channel::kUnsigned, words, 4, /*normalized=*/true,
          packing};
}

void ApplyView(const cudaResourceViewDesc& view, Texture& texture) {
  texture.format = ViewedFormat(view.format, texture.format);
  const uint32_t scale = texture.format.compressed() ? 4 : 1;
  std::vector<Image>& levels = texture.levels;
  const auto [width, height, depth] = levels[0].size;
  if (view.width != size_t{scale} * width ||
      std::max<size_t>(view.height, 1) != size_t{scale} * height ||
      std::max<size_t>(view.depth, 1) != depth) {
    Misuse(cudaErrorInvalidValue, "the view must have ", scale * width, " by ", scale * height,
           " by ", depth, " texels");
  }
  const auto check = [](unsigned first, unsigned last, size_t count, const char* what) {
    if (first <= last && last < count) return;
    Misuse(cudaErrorInvalidValue, "the view has the ", what, " from ", first, " to ", last,
           ", and the array has ", count);
  };
  check(view.firstMipmapLevel, view.lastMipmapLevel, levels.size(), "levels");
  check(view.firstLayer, view.lastLayer, texture.layered ? depth : 1, "layers");
  const uint32_t layers = view.lastLayer - view.firstLayer + 1;
  if (texture.layered && texture.slices == Slices::kCubeFaces && layers % 6 != 0)
    Misuse(cudaErrorInvalidValue, "the view must have six layers for each cube");
  for (int shift = 0; Image& level : levels) {
    level.size[0] = std::clamp(scale * width >> shift, 1U, scale * level.size[0]);
    level.size[1] = std::clamp(scale * height >> shift++, 1U, scale * level.size[1]);
    level.first = static_cast<std::byte*>(level.first) + view.firstLayer * level.slice_pitch;
    if (texture.layered) level.size[2] = layers;
  }
  levels.resize(view.lastMipmapLevel + 1);
  levels.erase(levels.begin(), levels.begin() + view.firstMipmapLevel);
}

void ApplyReadMode(const cudaTextureDesc& options, TexelFormat& format) {
  if (!format.gives_floats() && options.readMode == cudaReadModeNormalizedFloat) {
    if (format.channel_bytes == 4)
      Misuse(cudaErrorInvalidNormSetting, "integers of 32 bits cannot be read as floats");
    format.normalized = true;
  }
  format.srgb = options.sRGB != 0;
  const bool of_colours = format.compressed()
                              ? format.packing <= Packing::kBc3
                              : format.channel_bytes == 1 && format.channel == Channel::kUnsigned;
  if (format.srgb && !(of_colours && format.normalized))
    Unsupported("sRGB for anything but BC1 to BC3, and unsigned bytes that are read as floats,");
}

Sampling SamplingOf(const cudaTextureDesc& options, const Texture& texture) {
  Sampling sampling = {
      .border = std::bit_cast<std::array<uint32_t, 4>>(options.borderColor),
      .normalized_coordinates = options.normalizedCoords != 0,
      .filters = options.filterMode == cudaFilterModeLinear,
      .seamless = options.seamlessCubemap != 0,
      .filters_levels = texture.mipmapped && options.mipmapFilterMode == cudaFilterModeLinear,
      .level_bias = options.mipmapLevelBias,
      .least_level = options.minMipmapLevelClamp,
      .most_level = options.maxMipmapLevelClamp,
      .anisotropy = std::clamp(options.maxAnisotropy, 1U, 16U)};
  if ((sampling.filters || sampling.filters_levels) && !texture.format.gives_floats())
    Misuse(cudaErrorInvalidFilterSetting, "a texture that is read as integers cannot be filtered");
  if (texture.mipmapped && !sampling.normalized_coordinates)
    Misuse(cudaErrorInvalidValue, "a mipmapped texture needs normalizedCoords");
  if (sampling.seamless && texture.slices != Slices::kCubeFaces)
    Misuse(cudaErrorInvalidValue, "only a cubemap can be seamless");
  for (int axis = 0; axis < 3; ++axis) {
    const cudaTextureAddressMode mode = options.addressMode[axis];
    using enum Sampling::Edge;
    // Only normalized coordinates wrap or mirror.
    sampling.edges[axis] = mode == cudaAddressModeBorder      ? kBorder
                           : !sampling.normalized_coordinates ? kClamp
                           : mode == cudaAddressModeWrap      ? kWrap
                           : mode == cudaAddressModeMirror    ? kMirror
                                                              : kClamp;
  }
  return sampling;
}

Texture TextureOf(const Object& object) {
  Texture texture = Over(object.resource);
  const cudaResourceType type = object.resource.resType;
  if (object.view) {
    if (type != cudaResourceTypeArray && type != cudaResourceTypeMipmappedArray)
      Misuse(cudaErrorInvalidValue, "only an array can have a view");
    ApplyView(*object.view, texture);
  }
  ApplyReadMode(object.options, texture.format);
  if (type == cudaResourceTypeLinear) {
    texture.sampling.edges.fill(Sampling::Edge::kBorder);  // Past its end, it reads as zeros.
  } else {
    texture.sampling = SamplingOf(object.options, texture);
  }
  return texture;
}

unsigned long long Create(const Object& object, Texture texture) {
  texture.kind = object.kind;
  return Global<Objects>().emplace(CreateTexture(texture), object).first->first;
}

const Object& ObjectOf(unsigned long long handle, Texture::Kind kind) {
  const Object& object = Live<Objects>(handle, "object");
  Require(object.kind == kind);
  return object;
}

void Destroy(Runtime& runtime, unsigned long long handle, Texture::Kind kind) {
  if (handle == 0) return;
  ObjectOf(handle, kind);
  runtime.queue().FinishAll();  // Programs count on the kernels that they have launched keeping it.
  interpreter::DestroyTexture(handle);
  Global<Objects>().erase(handle);
}

}  // namespace

void DestroyTextures() {
  for (const auto& [handle, object] : Global<Objects>()) interpreter::DestroyTexture(handle);
  Global<Objects>().clear();
}

}  // namespace stridewise::cuda::cudart

using namespace stridewise::cuda::cudart;
using enum stridewise::cuda::interpreter::Texture::Kind;

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* options,
                                    const cudaResourceViewDesc* view) {
  return Call([&](Runtime&) {
    Object object = {.kind = kTexture, .options = Given(options)};
    std::memcpy(&object.resource, &Given(resource), kResourceBytes);
    if (view != nullptr)
      std::memcpy(&object.view.emplace(cudaResourceViewDesc{}), view, kViewBytes);
    Require(texture != nullptr);
    *texture = Create(object, TextureOf(object));
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* surface,
                                    const cudaResourceDesc* resource) {
  return Call([&](Runtime&) {
    Require(surface != nullptr && Given(resource).resType == cudaResourceTypeArray);
    Object object = {kSurface};
    std::memcpy(&object.resource, resource, kResourceBytes);
    *surface = Create(object, Over(object.resource));
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t texture) {
  return Release([&](Runtime& runtime) { Destroy(runtime, texture, kTexture); });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
  return Release([&](Runtime& runtime) { Destroy(runtime, surface, kSurface); });
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource,
                                             cudaTextureObject_t texture) {
  return Call([&](Runtime&) {
    std::memcpy(&Given(resource), &ObjectOf(texture, kTexture).resource, kResourceBytes);
  });
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource,
                                             cudaSurfaceObject_t surface) {
  return Call([&](Runtime&) {
    std::memcpy(&Given(resource), &ObjectOf(surface, kSurface).resource, kResourceBytes);
  });
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* options, cudaTextureObject_t texture) {
  return Call([&](Runtime&) { Given(options) = ObjectOf(texture, kTexture).options; });
}

cudaError_t cudaGetTextureObjectResourceViewDesc(cudaResourceViewDesc* view,
                                                 cudaTextureObject_t texture) {
  return Call([&](Runtime&) {
    const std::optional<cudaResourceViewDesc>& kept = ObjectOf(texture, kTexture).view;
    if (!kept) throw Failure{cudaErrorInvalidValue};
    std::memcpy(&Given(view), &*kept, kViewBytes);
  });
}

cudaError_t cudaDeviceGetTexture1DLinearMaxWidth(size_t* texels, const cudaChannelFormatDesc*,
                                                 int device) {
  return Query([&](Runtime&) {
    RequireDevice(device);
    Given(texels) = kMaxLinearTexels;
  });
}

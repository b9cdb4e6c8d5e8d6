// What the instructions for textures and for surfaces share.

#ifndef STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_IMAGES_H_
#define STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_IMAGES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "stridewise/cuda/interpreter/checks/access.h"
#include "stridewise/cuda/interpreter/decode/decoder.h"
#include "stridewise/cuda/interpreter/texture.h"

namespace stridewise::cuda::interpreter {

// A modifier such as .2d, .a1d or .cube.
struct Geometry {
  Slices slices;
  uint8_t axes;
  bool multisampled;
};

// An operand such as [object, {layer, x, y}] or [object, sampler, {x}].
struct ImageOperand {
  // Its words are these. Each handle has two, and what the geometry lacks is 0.
  enum : uint8_t { kHandle = 0, kLayer = 2, kX = 3, kWords = 6 };

  // Takes one of the modifiers that `geometries` lists.
  static ImageOperand Take(Decoder& decoder, size_t index, std::string_view geometries);

  Geometry geometry;
  Words words;
  Words sampler;  // Empty if there is none.
};

// Exactly `count` words of a vector, which ptxas lets be longer or shorter than it need be.
Words TakeVector(Decoder& decoder, const ptx::Operand& vector, Type type, size_t count);

// Null if the handle is not that of anything live.
const Texture* FindObject(uint64_t handle);

// Takes out of `lanes` those that name the same object as the first, whose handle is at input
// `first`. It is a finding if that is no live object of the right kind.
struct ObjectLanes {
  const Texture& texture;
  Mask lanes;
};
ObjectLanes TakeObject(const Warp& warp, const Instruction& instruction, int first,
                       Texture::Kind kind, Mask& lanes);

// The same, for an object that must suit the geometry.
ObjectLanes TakeObject(const Warp& warp, const Instruction& instruction, int first,
                       Texture::Kind kind, Geometry geometry, Mask& lanes);

// The object does not suit the instruction, for the first of `lanes`.
[[noreturn]] void ReportMismatch(const Warp& warp, const Instruction& instruction, Mask lanes,
                                 std::string_view why);

// Emits an access of a whole texel, whose size only the object knows.
void EmitTexelAccess(Decoder& decoder, Handler handler, Site site, const Words& outputs,
                     const Words& inputs, const Traits& traits);
const Site& SiteFor(const Warp& warp, const Instruction& instruction, const TexelFormat& format);

inline void SetAddress(Addresses& addresses, int lane, const Image& image, uint64_t x_bytes,
                       uint64_t row, uint64_t slice) {
  const uint64_t address = reinterpret_cast<uint64_t>(image.first) + slice * image.slice_pitch +
                           row * image.pitch + x_bytes;
  addresses.low[lane] = static_cast<uint32_t>(address);
  addresses.high[lane] = static_cast<uint32_t>(address >> 32);
}

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_IMAGES_H_

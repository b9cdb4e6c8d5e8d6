// Between a texel as it lies in memory and its four channels as registers hold them.

#ifndef STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_TEXELS_H_
#define STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_TEXELS_H_

#include <array>
#include <cstdint>

#include "stridewise/cuda/interpreter/machine/row.h"
#include "stridewise/cuda/interpreter/texture.h"

namespace stridewise::cuda::interpreter {

// Either up to 16 bytes of memory, or a word for each channel.
using Texel = std::array<uint32_t, 4>;

// How many channels a texel has once it is unpacked. The others read as 0.
uint32_t ChannelsOf(const TexelFormat& format);

// These two go from the rows of a load to a row for each channel.

// Each channel's bits as they are, or for a packed format any bit of the whole. It suits shadows.
void Separate(const TexelFormat& format, const Row* stored, Row* channels);

// A place counts row by row within a compressed block. The other lanes get any values.
void Unpack(const TexelFormat& format, const Row* stored, const Row& places, Mask lanes,
            Row* channels);

// Rounds to nearest, and clamps an integer to its range. The format is not compressed.
Texel Pack(const TexelFormat& format, const Texel& channels);

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_TEXELS_H_

// Loading strips, decoding them into pairs of 16-bit floats, and multiplying those on tensor cores.
//
// The fields of a narrow float are shifted into those of a bfloat16, where subnormals stay
// subnormal, and one multiplication corrects the bias. A second applies the block's scale. Both are
// exact, so tensor cores without FP8 or FP4 multiply the very values that the format stands for.

#ifndef STRIDEWISE_CUDA_KERNELS_MATMUL_STRIPS_CUH_
#define STRIDEWISE_CUDA_KERNELS_MATMUL_STRIPS_CUH_

#include <cstddef>
#include <cstdint>

#include "cute/arch/mma_sm80.hpp"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/kernels/matmul/results.cuh"

namespace stridewise::cuda {

inline constexpr int kStripPairs = kStripLength / 2;
using Pairs = uint32_t[kStripPairs];

// A strip as it is stored. Zeros stand for zeros in every encoding.
struct RawStrip {
  uint4 first;
  uint4 second;  // The rest of 16-bit elements, or else the scales.
};

// `count` things of `size` bytes, `stride` apart, that fill `bytes` if they are all there. Unless
// kAny, they are all there, packed and aligned.
template <bool kAny>
__device__ uint4 LoadPart(const std::byte* first, int64_t stride, int size, int count, int bytes) {
  if (kAny && !RunShape{stride, size, bytes}.IsVector(first, count)) {
    return Gather(first, stride, size, count);
  }
  return LoadAligned(first, bytes);
}

// The first `count` elements, at least 1, whose bytes are `stride` apart. `map` is that of `scale`.
template <bool kAny>
__device__ RawStrip LoadStrip(const Reading& reading, const std::byte* data, int64_t stride,
                              int count, const std::byte* scale, const MxScaleMap& map) {
  if (reading.strip_bytes() == 32) {
    const std::byte* const rest = data + (kAny ? 8 * stride : 16);
    return {LoadPart<kAny>(data, stride, 2, min(count, 8), 16),
            LoadPart<kAny>(rest, stride, 2, max(count - 8, 0), 16)};
  }
  RawStrip raw = {reading.encoding == Encoding::kBytes
                      ? LoadPart<kAny>(data, stride, 1, count, 16)
                      : LoadPart<kAny>(data, stride, 1, count / 2, 8)};
  if (reading.scaling == Scaling::kStrips) {
    raw.second.x = Load<uint8_t>(scale);
  } else if (reading.scaling == Scaling::kElements) {
    const int64_t gap = map.LineOffset(1);
    if (kAny || (gap == 1 && IsAligned(scale, 16))) {
      raw.second = LoadPart<kAny>(scale, gap, 1, count, 16);
    } else {
      uint32_t words[4] = {};
#pragma unroll
      for (int i = 0; i < kStripLength; ++i)
        words[i / 4] |= Load<uint8_t>(scale + i * gap) << i % 4 * 8;
      raw.second = {words[0], words[1], words[2], words[3]};
    }
  }
  return raw;
}

// Each digit of `selector` picks a byte of `low` (0 to 3) or of `high` (4 to 7). With 8 added, it
// gives eight copies of that byte's top bit, which __byte_perm cannot.
__device__ inline uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// On pairs of bfloat16.
__device__ inline uint32_t MultiplyAdd(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}
__device__ inline uint32_t Multiply(uint32_t a, uint32_t b) {
  return MultiplyAdd(a, b, 0x80008000);
}

// The top bit of each byte whose code is not finite.
__device__ inline uint32_t NotFinite(uint32_t bytes, const CodeFields& fields) {
  return ((bytes & 0x7F7F7F7F) + fields.headroom) & 0x80808080;
}

// Bytes `i` and `j` of a word, shifted into place.
__device__ inline uint32_t Spread(uint32_t bytes, int i, int j, const CodeFields& fields) {
  return Permute(bytes, 0, 0x8080 + i * 0x11 + j * 0x1100) << fields.shift & fields.mask;
}

// What makes those two infinite or NaN, where `not_finite` says so: their mantissas tell which.
__device__ inline uint32_t FullExponents(uint32_t not_finite, int i, int j) {
  return Permute(not_finite, 0, 0x8888 + i * 0x11 + j * 0x1100) & 0x7F807F80;
}

// Scales `i` and `j` of a word.
__device__ inline uint32_t DecodeScales(uint32_t bytes, int i, int j, bool e4m3) {
  if (e4m3) {
    constexpr CodeFields kFields = CodeFields::Of<Float8E4M3>();
    return Multiply(Spread(bytes, i, j, kFields) | FullExponents(NotFinite(bytes, kFields), i, j),
                    kFields.unbias);
  }
  // As an exponent, code 0 would be zero and not 2^-127, and 255 would be infinite and not NaN.
  uint32_t pair = Permute(bytes, 0, 0x4040 + i + j * 0x100) << 7;
  asm("max.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x00400040));
  return MultiplyAdd(pair, 0, pair);
}

__device__ inline void SpreadBytes(const uint4& codes, const CodeFields& fields, Pairs& pairs) {
  uint32_t any = 0;
#pragma unroll
  for (int i = 0; i < kStripPairs; ++i) {
    pairs[i] = Spread(WordOf(codes, i / 2), i % 2 * 2, i % 2 * 2 + 1, fields);
    any |= NotFinite(WordOf(codes, i / 2), fields);
  }
  if (any == 0) [[likely]]
    return;
#pragma unroll
  for (int i = 0; i < kStripPairs; ++i) {
    pairs[i] |= FullExponents(NotFinite(WordOf(codes, i / 2), fields), i % 2 * 2, i % 2 * 2 + 1);
  }
}

__device__ inline void SpreadNibbles(const uint4& codes, Pairs& pairs) {
  constexpr CodeFields kFields = CodeFields::Of<Float4E2M1>();
#pragma unroll
  for (int i = 0; i < kStripPairs; ++i) {
    const uint32_t word = WordOf(codes, i / 4);
    const uint32_t both =
        Permute(word & 0x0F0F0F0F, word >> 4 & 0x0F0F0F0F, 0x8480 + i % 4 * 0x101);
    // One copy of a code has its sign in place, and the other its magnitude.
    pairs[i] = both * (1 << 12 | 1 << kFields.shift) & kFields.mask;
  }
}

// A float16 is the sum of two bfloat16. Unless it is zero, neither part is, so that its product
// with an infinity is infinite and not NaN.
__device__ inline uint32_t PartOfFloat16(uint32_t pair, int part) {
  const auto of = [part](float value) {
    const float high = value == 0 ? 0 : __uint_as_float((__float_as_uint(value) - 1) & 0xFFFF0000);
    return __float_as_uint(part == 0 ? high : value - high);
  };
  const FloatPair values = DecodePair<Float16>(pair);
  return Permute(of(values.low), of(values.high), 0x7632);
}

// `part` is for kFloat16Parts, which needs kParts. Scaling::kElements needs kEachScaled.
template <bool kParts, bool kEachScaled>
__device__ void DecodeStrip(const Reading& reading, const RawStrip& raw, int part, Pairs& pairs) {
  if (reading.strip_bytes() == 32) {
#pragma unroll
    for (int i = 0; i < kStripPairs; ++i) pairs[i] = WordOf(i < 4 ? raw.first : raw.second, i % 4);
    if (kParts && reading.encoding == Encoding::kFloat16Parts) {
#pragma unroll
      for (int i = 0; i < kStripPairs; ++i) pairs[i] = PartOfFloat16(pairs[i], part);
    }
    return;
  }
  if (reading.encoding == Encoding::kBytes) {
    SpreadBytes(raw.first, reading.fields, pairs);
  } else {
    SpreadNibbles(raw.first, pairs);
  }
#pragma unroll
  for (uint32_t& pair : pairs) pair = Multiply(pair, reading.fields.unbias);
  if (reading.scaling == Scaling::kStrips) {
    const uint32_t scale = DecodeScales(raw.second.x, 0, 0, reading.e4m3_scales);
#pragma unroll
    for (uint32_t& pair : pairs) pair = Multiply(pair, scale);
  } else if (kEachScaled && reading.scaling == Scaling::kElements) {
    const auto scale_each = [&](bool e4m3) {
#pragma unroll
      for (int i = 0; i < kStripPairs; ++i) {
        pairs[i] = Multiply(
            pairs[i], DecodeScales(WordOf(raw.second, i / 2), i % 2 * 2, i % 2 * 2 + 1, e4m3));
      }
    };
    reading.e4m3_scales ? scale_each(true) : scale_each(false);
  }
}

// sums (16 x 8) += a (16 x 16) * b (16 x 8), in the fragments of PTX's mma.m16n8k16.
template <typename Atom>
__device__ void AddProduct(Atom, float (&sums)[4], const uint4& a, uint32_t b0, uint32_t b1) {
  Atom::fma(sums[0], sums[1], sums[2], sums[3], a.x, a.y, a.z, a.w, b0, b1, sums[0], sums[1],
            sums[2], sums[3]);
}

// Calls `body(atom)` with the instruction for the type that is multiplied.
template <typename Body>
__device__ void WithAtom(bool float16, const Body& body) {
  float16 ? body(cute::SM80_16x8x16_F32F16F16F32_TN())
          : body(cute::SM80_16x8x16_F32BF16BF16F32_TN());
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MATMUL_STRIPS_CUH_

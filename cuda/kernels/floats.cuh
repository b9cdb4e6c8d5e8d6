// Converting between float and packed narrow floats, in hardware where there is an instruction.
//
// For a GPU without the instruction, plain code gives the same bits, NaN included.

#ifndef STRIDEWISE_CUDA_KERNELS_FLOATS_CUH_
#define STRIDEWISE_CUDA_KERNELS_FLOATS_CUH_

#include <cstdint>
#include <type_traits>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/small_float.h"
#include "stridewise/cuda/kernels/access.cuh"

#ifdef __CUDA_ARCH__
#define SW_ARCH __CUDA_ARCH__
#else
#define SW_ARCH 0
#endif

namespace stridewise::cuda {

struct FloatPair {
  float low;
  float high;
};

// Any NaN becomes the positive kNanCode, and whatever is too large the largest finite code.
template <typename Narrow>
__device__ uint32_t EncodeSaturating(float value) {
  constexpr uint32_t kSmallestNormal = Narrow::kRebias + (1U << 23);
  constexpr uint32_t kLargest = (Narrow::kMaxCode << Narrow::kDroppedBits) + Narrow::kRebias;
  const uint32_t magnitude = min(__float_as_uint(value) & ~kFloatSignBit, kLargest);
  const uint32_t exponent = max(magnitude & kFloatInfinityBits, kSmallestNormal);
  // The last place of this power of two is the code's, so adding it rounds to even.
  const uint32_t magic = exponent + (Narrow::kDroppedBits << 23);
  const uint32_t steps =
      __float_as_uint(__uint_as_float(magnitude) + __uint_as_float(magic)) - magic;
  const uint32_t code = steps + ((exponent - kSmallestNormal) >> Narrow::kDroppedBits);
  return value == value ? code | (__float_as_uint(value) >> 31 << Narrow::kSignShift)
                        : Narrow::kNanCode;
}

// The codes of eight values, of which none is NaN, as FromFloatSaturating gives them.
//
// E2M1's magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6 lie on three lines, so a code is the least of
// those, rounded. That leaves most of the work to the float units, of which a GPU has more.
__device__ inline uint32_t EncodeEightE2M1(const float* values) {
  constexpr float kRounder = 0x1p23F;  // Its last place is 1.
  uint32_t magnitudes = 0;
  uint32_t signs = 0;
#pragma unroll
  for (int i = 7; i >= 0; --i) {
    const auto line = [magnitude = fabsf(values[i])](float slope, float start) {
      return __float_as_uint(fmaf(magnitude, slope, kRounder + start));
    };
    const uint32_t rounded =
        min(min(min(line(2, 0), line(1, 2)), line(0.5F, 4)), __float_as_uint(kRounder + 7));
    magnitudes = magnitudes * 16 + (rounded - __float_as_uint(kRounder));
    signs = signs << 4 | __float_as_uint(values[i]) >> 28;
  }
  return magnitudes | (signs & 0x88888888);
}

// The same, two at a time, for values that a float16 holds exactly wherever their code depends on
// it.
__device__ inline uint32_t EncodeEightShortE2M1(const float* values) {
#if SW_ARCH >= 800
  constexpr uint32_t kRounder = 0x64006400;  // Two of 1024, whose last place is 1.
  uint32_t codes = 0;
#pragma unroll
  for (int i = 3; i >= 0; --i) {
    uint32_t pair;
    uint32_t magnitudes;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values[i + 4]), "f"(values[i]));
    asm("abs.f16x2 %0, %1;" : "=r"(magnitudes) : "r"(pair));
    uint32_t least = kRounder + 7 * 0x10001;
    const auto line = [&](uint32_t slope, uint32_t start) {
      uint32_t rounded;
      asm("fma.rn.f16x2 %0, %1, %2, %3;"
          : "=r"(rounded)
          : "r"(magnitudes), "r"(slope * 0x10001), "r"(kRounder + start * 0x10001));
      asm("min.f16x2 %0, %0, %1;" : "+r"(least) : "r"(rounded));
    };
    line(0x4000, 0);  // The slopes are 2, 1 and 0.5.
    line(0x3C00, 2);
    line(0x3800, 4);
    codes = codes * 16 + (least | (pair >> 12 & 0x80008));
  }
  return codes - kRounder * 0x1111;
#else
  return EncodeEightE2M1(values);
#endif
}

// Two codes of 8 bits, as EncodeSaturating gives them.
template <typename Narrow>
__device__ uint32_t EncodePairSaturating(float low, float high) {
#if SW_ARCH >= 890
  uint16_t pair;
  if constexpr (std::is_same_v<Narrow, Float8E4M3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  } else if constexpr (std::is_same_v<Narrow, Float8E5M2>) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  } else
#endif
  {
    return EncodeSaturating<Narrow>(low) | EncodeSaturating<Narrow>(high)
                                               << (Narrow::kSignShift + 1);
  }
}

// Two codes of 16 bits. Any NaN becomes 0x7FFF.
template <typename Half>
__device__ uint32_t EncodePair(float low, float high) {
#if SW_ARCH >= 800
  uint32_t pair;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  const auto encode = [](float x) -> uint32_t { return x == x ? Half::FromFloat(x).bits : 0x7FFF; };
  return encode(low) | encode(high) << 16;
#endif
}

// EncodePair, but any NaN becomes the positive kNanCode.
template <typename Half>
__device__ uint32_t EncodePairWithPlainNan(float low, float high) {
  // As a signed number, only the code 0x7FFF is larger than that one.
  uint32_t pair = EncodePair<Half>(low, high);
#if SW_ARCH >= 900
  asm("min.s16x2 %0, %0, %1;" : "+r"(pair) : "r"(Half::kNanCode * 0x10001));
  return pair;
#else
  const auto limit = [](uint32_t code) { return code == 0x7FFF ? Half::kNanCode : code; };
  return limit(pair & 0xFFFF) | limit(pair >> 16) << 16;
#endif
}

// Of the low 16 bits. A NaN loses its sign.
__device__ inline float DecodeFloat16(uint32_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(bits)));
  return value;
}

// Of the two lowest codes. A NaN may lose its sign.
template <typename Narrow>
__device__ FloatPair DecodePair(uint32_t bits) {
  if constexpr (std::is_same_v<Narrow, BFloat16>) {
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xFFFF0000)};
  } else if constexpr (std::is_same_v<Narrow, Float16>) {
    return {DecodeFloat16(bits), DecodeFloat16(bits >> 16)};
  } else if constexpr (std::is_same_v<Narrow, Float8E5M2>) {
    return {DecodeFloat16(bits << 8), DecodeFloat16(bits & 0xFF00)};
  } else if constexpr (std::is_same_v<Narrow, Float4E2M1>) {
    // In a float's fields, where subnormals stay subnormal, and then rebiased.
    const auto decode = [](uint32_t at_top) {
      return __uint_as_float(static_cast<int32_t>(at_top) >> 6 & 0x81C00000) * 0x1p126F;
    };
    return {decode(bits << 28), decode(bits << 24)};
#if SW_ARCH >= 890
  } else if constexpr (std::is_same_v<Narrow, Float8E4M3>) {
    uint32_t halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<uint16_t>(bits)));
    return DecodePair<Float16>(halves);
#endif
  } else {
    // In a float16's fields, where subnormals stay subnormal, and then rebiased.
    const auto decode = [](uint32_t code) {
      const uint32_t magnitude = code & ((1U << Narrow::kSignShift) - 1);
      if (magnitude > Narrow::kMaxCode) return __uint_as_float(~kFloatSignBit);
      return DecodeFloat16(code >> Narrow::kSignShift << 15 | magnitude
                                                                  << (10 - Narrow::kMantissaBits)) *
             static_cast<float>(1 << (Float16::kBias - Narrow::kBias));
    };
    return {decode(bits), decode(bits >> (Narrow::kSignShift + 1))};
  }
}

// The first kCount codes of `packed`. With kExactNan, exactly what ToFloat gives.
template <typename Narrow, int kCount, bool kExactNan = false>
__device__ void Decode(const uint4& packed, float* out) {
  constexpr int kBits = Narrow::kSignShift + 1;
#pragma unroll
  for (int i = 0; i < kCount; i += 2) {
    const uint32_t bits = WordOf(packed, i * kBits / 32) >> (i * kBits % 32);
    const FloatPair pair = DecodePair<Narrow>(bits);
    out[i] = pair.low;
    out[i + 1] = pair.high;
    if constexpr (kExactNan) {
      if (pair.low != pair.low) out[i] = __uint_as_float(bits >> (kBits - 1) << 31 | kFloatNanBits);
      if (pair.high != pair.high)
        out[i + 1] = __uint_as_float(bits >> (2 * kBits - 1) << 31 | kFloatNanBits);
    }
  }
}

// Packs what `encode(low, high)` gives for each pair of kCount values.
template <int kBits, int kCount, typename Encode>
__device__ uint4 PackPairs(const float* values, Encode encode) {
  uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kCount; i += 2)
    words[i * kBits / 32] |= encode(values[i], values[i + 1]) << (i * kBits % 32);
  return {words[0], words[1], words[2], words[3]};
}

// Exactly what FromFloat gives.
template <typename Narrow, int kCount>
__device__ uint4 Encode(const float* values) {
  constexpr int kBits = Narrow::kSignShift + 1;
  return PackPairs<kBits, kCount>(values, [](float low, float high) {
    uint32_t pair;
    if constexpr (kBits == 16) {
      pair = EncodePair<Narrow>(low, high);
    } else {
      pair = EncodePairSaturating<Narrow>(low, high);
    }
    const auto fix_special = [&pair](float value, int shift) {
      // Halfway from E5M2's largest value to the next power of two.
      const bool overflows = std::is_same_v<Narrow, Float8E5M2> && fabsf(value) >= 61440;
      if (value == value && !overflows) return;
      const uint32_t code = __float_as_uint(value) >> 31 << Narrow::kSignShift |
                            (overflows ? Narrow::kOverflowCode : Narrow::kNanCode);
      pair = (pair & ~(((1U << kBits) - 1) << shift)) | code << shift;
    };
    fix_special(low, 0);
    fix_special(high, kBits);
    return pair;
  });
}

// The same by DType: float32 (only if kCount is 4), bfloat16 or float16.
template <int kCount, bool kExactNan = false>
__device__ void DecodeValues(const uint4& packed, DType dtype, float* out) {
  if (kCount == 4 && dtype == DType::kFloat32) {
#pragma unroll
    for (int i = 0; i < 4; ++i) out[i] = __uint_as_float(WordOf(packed, i));
  } else if (dtype == DType::kBFloat16) {
    Decode<BFloat16, kCount, kExactNan>(packed, out);
  } else {
    Decode<Float16, kCount, kExactNan>(packed, out);
  }
}

__device__ inline uint4 PackFloats(const float* values) {
  return {__float_as_uint(values[0]), __float_as_uint(values[1]), __float_as_uint(values[2]),
          __float_as_uint(values[3])};
}

template <int kCount>
__device__ uint4 EncodeValues(const float* values, DType dtype) {
  if (kCount == 4 && dtype == DType::kFloat32) return PackFloats(values);
  return dtype == DType::kBFloat16 ? Encode<BFloat16, kCount>(values)
                                   : Encode<Float16, kCount>(values);
}

__device__ inline int ValueSize(DType dtype) { return dtype == DType::kFloat32 ? 4 : 2; }

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_FLOATS_CUH_

// Between a run of values and their codes, in any block format.

#ifndef STRIDEWISE_CUDA_KERNELS_MX_CODES_CUH_
#define STRIDEWISE_CUDA_KERNELS_MX_CODES_CUH_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/small_float.h"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"

namespace stridewise::cuda {

template <typename Element>
inline constexpr int kCodeBits = Element::kSignShift + 1;

// Calls `visit` with a value of the element's type.
template <typename Visit>
__device__ void VisitElement(MxElement element, const Visit& visit) {
  switch (element) {
    case MxElement::kE4M3:
      return visit(Float8E4M3{});
    case MxElement::kE5M2:
      return visit(Float8E5M2{});
    case MxElement::kE2M1:
      return visit(Float4E2M1{});
  }
}

// Stores EncodeScaled of the first `count` values. An E2M1 one is NaN only if `nan_scale`.
// `short_values` says that each is a 16-bit float times a power of two.
template <typename Element, int kLength>
__device__ void StoreScaled(std::byte* codes, int64_t stride, int count, float (&scaled)[kLength],
                            bool nan_scale, bool short_values = false) {
  constexpr int kBits = kCodeBits<Element>;
  uint4 packed;
  if constexpr (kBits == 4) {
    if (nan_scale) {
#pragma unroll
      for (float& value : scaled) value = value == value ? value : 0;
    }
    packed = short_values ? uint4{EncodeEightShortE2M1(scaled), EncodeEightShortE2M1(scaled + 8)}
                          : uint4{EncodeEightE2M1(scaled), EncodeEightE2M1(scaled + 8)};
  } else {
    packed = PackPairs<kBits, kLength>(
        scaled, [](float low, float high) { return EncodePairSaturating<Element>(low, high); });
  }
  StoreRun(codes, count * kBits / 8, {stride, 1, kLength * kBits / 8}, packed);
}

// `scale(i)` is that of element i. Every NaN has the same bits.
template <typename Element, int kCount, typename Scale>
__device__ uint4 Dequantize(const uint4& codes, Scale scale, DType dtype) {
  float values[kCount];
  Decode<Element, kCount>(codes, values);
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] *= scale(i);
  if constexpr (kCount == 4) {
#pragma unroll
    for (float& value : values) value = value == value ? value : __uint_as_float(kFloatNanBits);
    return PackFloats(values);
  } else if (dtype == DType::kBFloat16) {
    return PackPairs<16, kCount>(
        values, [](float low, float high) { return EncodePairWithPlainNan<BFloat16>(low, high); });
  } else {
    return PackPairs<16, kCount>(
        values, [](float low, float high) { return EncodePairWithPlainNan<Float16>(low, high); });
  }
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MX_CODES_CUH_

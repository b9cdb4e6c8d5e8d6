// The microscaling (MX) format: blocks of 32 narrow floats that share one power-of-two scale.
//
//   Float8E4M3 codes[kMxBlockSize];
//   const Float8E8M0 scale = QuantizeMxBlock(values, MxOptions{}, codes);
//   DequantizeMxElement(codes[0], scale);  // About values[0].
//
// A code is the bit pattern of one element. This header defines the result for one block.
// Every kernel must give the same bits. Usable in device code.

#ifndef STRIDEWISE_CORE_NUMERIC_MX_BLOCK_H_
#define STRIDEWISE_CORE_NUMERIC_MX_BLOCK_H_

#include <cstdint>

#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {

// The scale for a block whose largest magnitude has the float bits `max_bits`, which is finite.
// kEven gives NaN when that magnitude rounds to infinity.
template <typename Element>
SW_HOST_DEVICE inline Float8E8M0 ChooseMxScale(uint32_t max_bits, MxRounding rounding) {
  switch (rounding) {
    case MxRounding::kSearch:  // It starts from this scale.
    case MxRounding::kRceil: {
      const float reciprocal = 1.0F / Element{Element::kMaxCode}.ToFloat();
      const uint32_t ratio = BitsOf(FloatFromBits(max_bits) * reciprocal);
      return {static_cast<uint8_t>(ratio <= 0x400000 ? 0 : (ratio + 0x7FFFFF) >> 23)};
    }
    case MxRounding::kFloor:
      break;
    case MxRounding::kCeil:
      max_bits += 0x7FFFFF;
      break;
    case MxRounding::kEven:
      max_bits += 1U << (Element::kDroppedBits - 1);
      if (max_bits >= kFloatInfinityBits) return {Float8E8M0::kNanCode};
      break;
  }
  const int code = static_cast<int>(max_bits >> 23) - Element::kMaxExponent;
  return {static_cast<uint8_t>(code < 0 ? 0 : code)};
}

// The same for any magnitude, of which NaN is the largest.
template <typename Element>
SW_HOST_DEVICE inline Float8E8M0 MxScaleOf(uint32_t max_bits, MxRounding rounding,
                                           bool whole_block) {
  if (max_bits < kFloatInfinityBits) return ChooseMxScale<Element>(max_bits, rounding);
  return {static_cast<uint8_t>(whole_block || max_bits > kFloatInfinityBits ? 255 : 254)};
}

// 255 maps to itself, so a NaN scale makes every element NaN.
SW_HOST_DEVICE inline float MxInverse(Float8E8M0 scale) {
  return Float8E8M0{static_cast<uint8_t>(254 - scale.bits)}.ToFloat();
}

// The code of a value that its block's scale has been taken out of.
template <typename Element>
SW_HOST_DEVICE inline Element EncodeScaled(float scaled) {
  return scaled == scaled ? Element::FromFloatSaturating(scaled) : Element{Element::kNanCode};
}

// The value of a code in any block format. Every NaN has the same bits.
template <typename Element>
SW_HOST_DEVICE inline float DecodeScaled(Element code, float multiplier) {
  const float value = code.ToFloat() * multiplier;
  return value == value ? value : FloatFromBits(kFloatNanBits);
}

// Writes the 32 `codes` of 32 `values` and returns their scale. Of the options, it reads
// `rounding`, which is not kSearch, and `non_finite`.
template <typename Element>
SW_HOST_DEVICE inline Float8E8M0 QuantizeMxBlock(const float* values, MxOptions options,
                                                 Element* codes) {
  const bool whole_block = options.non_finite == MxNonFinite::kWholeBlock;
  const bool sees_nan = whole_block || !Element::kHasNan;
  uint32_t max_bits = 0;
  for (int i = 0; i < kMxBlockSize; ++i) {
    const uint32_t magnitude = BitsOf(values[i]) & ~kFloatSignBit;
    if (magnitude > max_bits && (sees_nan || magnitude <= kFloatInfinityBits)) {
      max_bits = magnitude;
    }
  }
  const Float8E8M0 scale = MxScaleOf<Element>(max_bits, options.rounding, whole_block);
  const float inverse = MxInverse(scale);
  for (int i = 0; i < kMxBlockSize; ++i) codes[i] = EncodeScaled<Element>(values[i] * inverse);
  return scale;
}

// Exact unless it overflows to infinity.
template <typename Element>
SW_HOST_DEVICE inline float DequantizeMxElement(Element code, Float8E8M0 scale) {
  return DecodeScaled(code, scale.ToFloat());
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_MX_BLOCK_H_

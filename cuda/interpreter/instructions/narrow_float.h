// Floats of fewer than 32 bits, which are computed as floats and then rounded.
//
// This shares no code with core/numeric, since the kernels that run here are tested against that.

#ifndef STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_NARROW_FLOAT_H_
#define STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_NARROW_FLOAT_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "stridewise/cuda/interpreter/decode/decoder.h"

namespace stridewise::cuda::interpreter {

// What a GPU gives for any NaN.
inline constexpr uint32_t kCanonicalNan = 0x7FFFFFFF;
inline constexpr uint32_t kSignBit = 0x80000000;

inline float Canonical(float x) { return x == x ? x : std::bit_cast<float>(kCanonicalNan); }

inline float FlushSubnormal(float x) {
  return std::abs(x) < 0x1p-126F ? std::bit_cast<float>(std::bit_cast<uint32_t>(x) & kSignBit) : x;
}

// To [0, 1], with 0 for a NaN.
template <typename T>
T Saturated(T x) {
  return x > 0 ? std::min(x, T{1}) : T{0};
}

enum class Rounding : uint8_t { kNearestEven, kTowardZero, kDown, kUp, kNearestAway };

// Four bytes, so that it fits an instruction's mode.
struct NarrowFormat {
  // `type` is a float of fewer than 32 bits or a pair of them, or tf32.
  static NarrowFormat Of(Type type, Rounding rounding = Rounding::kNearestEven,
                         bool saturates = false) {
    if (type.kind == Type::Kind::kTensorFloat) return {8, 10, rounding, saturates};
    if (type.kind == Type::Kind::kBFloat) return {8, 7, rounding, saturates};
    if (type.kind == Type::Kind::kE4M3) return {4, 3, rounding, saturates};
    return {5, static_cast<uint8_t>(type.element_bits() - 6), rounding, saturates};
  }
  static NarrowFormat FromMode(uint32_t mode) { return std::bit_cast<NarrowFormat>(mode); }
  uint32_t mode() const { return std::bit_cast<uint32_t>(*this); }

  uint32_t sign_bit() const { return 1U << (exponent_bits + mantissa_bits); }
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  // E4M3 has no infinity, and one NaN.
  uint32_t largest() const {
    return exponent_bits == 4 ? sign_bit() - 2 : sign_bit() - (1U << mantissa_bits) - 1;
  }

  // Exact. A bfloat16 is only shifted, so its NaN keeps its bits.
  float Widen(uint32_t code) const {
    const uint32_t magnitude = code & (sign_bit() - 1);
    const uint32_t sign = (code & sign_bit()) != 0 ? kSignBit : 0;
    const uint32_t shifted = magnitude << (23 - mantissa_bits);
    if (exponent_bits == 8) return std::bit_cast<float>(sign | shifted);
    const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) *
                            std::bit_cast<float>((128 - bias() - mantissa_bits) << 23);
    const uint32_t finite = magnitude >> mantissa_bits == 0 ? std::bit_cast<uint32_t>(subnormal)
                                                            : shifted + ((127 - bias()) << 23);
    const uint32_t special =
        magnitude == largest() + 1 && exponent_bits != 4 ? sign | 0x7F800000 : kCanonicalNan;
    return std::bit_cast<float>(magnitude > largest() ? special : sign | finite);
  }

  // A NaN becomes all ones but the sign.
  uint32_t Narrow(float value) const {
    const uint32_t bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & ~kSignBit;
    const bool negative = bits != magnitude;
    const int exponent = std::max(static_cast<int>(magnitude >> 23), 1);
    const int above_least = exponent - (128 - bias());
    const uint32_t significand = magnitude - ((exponent - 1) << 23);
    const int dropped = std::min(23 - mantissa_bits + std::max(-above_least, 0), 26);
    const uint32_t half = 1U << (dropped - 1);
    const bool nearest =
        (rounding == Rounding::kNearestEven) | (rounding == Rounding::kNearestAway);
    const bool away = negative ? rounding == Rounding::kDown : rounding == Rounding::kUp;
    const uint32_t tie = rounding == Rounding::kNearestEven ? significand >> dropped & 1 : 1;
    const uint32_t increment = nearest ? half - 1 + tie : away ? 2 * half - 1 : 0;
    // The hidden bit, and a carry out of the mantissa, add themselves to the exponent.
    const uint32_t code =
        (std::max(above_least, 0) << mantissa_bits) + ((significand + increment) >> dropped);
    const bool infinite = (!saturates) & (nearest | away | (magnitude == 0x7F800000));
    const uint32_t limited = std::min(code, largest() + (infinite ? 1 : 0));
    return magnitude > 0x7F800000 ? sign_bit() - 1 : limited | (negative ? sign_bit() : 0);
  }

  uint8_t exponent_bits;
  uint8_t mantissa_bits;
  Rounding rounding;
  bool saturates;  // What is too large, infinity included, becomes the largest finite value.
};

// `nearest` is `exact` rounded to nearest, and `error` has the sign of what that left out. Rounding
// to odd keeps the fact that something was, so that rounding again to fewer bits is still right.
template <typename T, typename Error>
T RoundToOdd(T nearest, Error error) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto bits = std::bit_cast<Bits>(nearest);
  const bool too_far = (error < 0) != std::signbit(nearest);
  return error < 0 || error > 0 ? std::bit_cast<T>((bits - (too_far ? 1 : 0)) | 1) : nearest;
}

template <typename Wide>
float FloatRoundedToOdd(Wide value) {
  const auto nearest = static_cast<float>(value);
  return RoundToOdd(nearest, value - nearest);
}

// Of values with up to 11 bits of precision, rounded to odd.
inline float NarrowFma(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double part = sum - product;
  return FloatRoundedToOdd(RoundToOdd(sum, (product - (sum - part)) + (c - part)));
}

// convert.cc has these.

// Each element of a value of a narrow `type`, as a float.
Words EmitWiden(Decoder& decoder, const Words& value, Type type);
// The other way. The first is the lowest element.
Words EmitNarrow(Decoder& decoder, const Words& floats, Type type, NarrowFormat format);
// For .ftz of float16: makes its subnormals zero, in a float.
Words EmitFlushHalves(Decoder& decoder, const Words& floats);
// For .relu: makes what is negative zero.
Words EmitRelu(Decoder& decoder, const Words& floats);
Words EmitSaturate(Decoder& decoder, const Words& floats);

// One of .rn, .rz, .rm and .rp.
std::optional<Rounding> TakeRounding(Decoder& decoder);

// Emits an instruction that the host rounds in that direction.
void EmitRounded(Decoder& decoder, Rounding rounding, Handler handler, const Words& outputs,
                 const Words& inputs, const Traits& traits = {});

}  // namespace stridewise::cuda::interpreter

#endif  // STRIDEWISE_CUDA_INTERPRETER_INSTRUCTIONS_NARROW_FLOAT_H_

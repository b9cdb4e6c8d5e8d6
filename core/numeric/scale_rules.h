// How NVFP4, FP8 and the scale search choose a block's scale, and what its elements become.
//
//   VisitScaleRule(options, DType::kBFloat16, amax, [&](const auto& rule) {
//     const BlockScale scale = rule.Choose(largest_in_block);
//     code = EncodeScaled<Float4E2M1>(ApplyFactor(value, scale.factor, rule.divides()));
//   });
//
// This header defines the result, and every kernel must give the same bits. Each step is one
// float32 operation, in the order in which the recipe's library makes it. No product feeds a sum,
// so a compiler that fuses the two changes nothing. Usable in device code.

#ifndef STRIDEWISE_CORE_NUMERIC_SCALE_RULES_H_
#define STRIDEWISE_CORE_NUMERIC_SCALE_RULES_H_

#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {

struct BlockScale {
  uint32_t bits;  // As they are stored, in one byte or four.
  float factor;   // What each value is multiplied or divided by. NaN if the scale is.
};

SW_HOST_DEVICE inline float ApplyFactor(float value, float factor, bool divides) {
  return divides ? value / factor : value * factor;
}

// One of the scales that a search tries. It has the error `weight` times the sum of E2M1Error.
struct Candidate {
  BlockScale scale;
  float weight;
};

// The squared distance from a scaled value to the nearest E2M1 value, in units of 2^-20. It is an
// integer, so that a block's sum does not depend on the order of its terms.
SW_HOST_DEVICE inline int32_t E2M1Error(float scaled) {
  constexpr int32_t kOne = 1024;
  const float magnitude = FloatFromBits(BitsOf(scaled) & ~kFloatSignBit);
  const auto fixed = static_cast<int32_t>((magnitude < 12 ? magnitude : 12) * kOne);
  const int32_t step = fixed < 2 * kOne ? kOne / 2 : fixed < 4 * kOne ? kOne : 2 * kOne;
  const int32_t nearest = (fixed + step / 2) & -step;
  const int32_t distance = fixed - (nearest < 6 * kOne ? nearest : 6 * kOne);
  return distance * distance;
}

namespace internal {

SW_HOST_DEVICE inline bool IsFiniteMagnitude(float x) { return BitsOf(x) < kFloatInfinityBits; }
SW_HOST_DEVICE inline float AtLeast(float x, float least) { return x < least ? least : x; }

// Under a smaller maximum the libraries' reciprocals overflow, and their results are NaN.
inline constexpr float kLeastMaximum = 0x1p-100F;

// torchao and compressed-tensors take some steps in the type of the values. That is followed for
// bfloat16. float16 would overflow or flush the scale, so it counts as float32.
SW_HOST_DEVICE inline float RoundIf(bool bfloat16, float magnitude) {
  const uint32_t bits = BitsOf(magnitude) & ~kFloatSignBit;
  return FloatFromBits(bfloat16 ? ShiftRightToEven(bits, 16) << 16 : bits);
}

// Float8E4M3's conversions for a scale, which is not negative and not NaN. They have no branch, so
// that a loop over blocks is a few vector instructions.
inline constexpr uint32_t kLeastNormalE4M3 = 0x3C800000;  // 2^-6.
SW_HOST_DEVICE inline uint32_t ScaleToE4M3(float scale) {
  const float bounded = scale < 448 ? scale : 448;
  const uint32_t exponent =
      BitsOf(AtLeast(bounded, FloatFromBits(kLeastNormalE4M3))) & kFloatInfinityBits;
  // The last place of this power of two is the code's, so adding it rounds to even.
  const uint32_t magic = exponent + (20 << 23);
  return BitsOf(bounded + FloatFromBits(magic)) - magic + ((exponent - kLeastNormalE4M3) >> 20);
}
SW_HOST_DEVICE inline float ScaleFromE4M3(uint32_t code) {
  // A subnormal lies twice as far below the least normal value as this reading of its bits does.
  const float as_normal = FloatFromBits((code << 20) + Float8E4M3::kRebias);
  const float as_subnormal = as_normal + as_normal - FloatFromBits(kLeastNormalE4M3);
  return as_subnormal < as_normal ? as_subnormal : as_normal;
}

}  // namespace internal

// A rule is made for one matrix. Choose takes the largest magnitude of a block, in which NaN counts
// as larger than infinity. A search tries Nth(Choose(...).bits, n) for each n below kCandidates in
// turn, and keeps the first with the least error; the first is the chosen scale itself.

// MXFP4 with a search. A scale above kRceil's is never better, and neither in practice is one that
// is two steps below.
class MxFp4Rule {
 public:
  static constexpr int kCandidates = 2;

  SW_HOST_DEVICE explicit MxFp4Rule(const MxOptions& options)
      : whole_block_(options.non_finite == MxNonFinite::kWholeBlock) {}

  SW_HOST_DEVICE static bool divides() { return false; }

  SW_HOST_DEVICE BlockScale Choose(float largest) const {
    return Of(MxScaleOf<Float4E2M1>(BitsOf(largest), MxRounding::kRceil, whole_block_).bits);
  }

  SW_HOST_DEVICE static Candidate Nth(uint32_t chosen, int n) {
    const bool lower = n == 1 && chosen > 0 && chosen < 254;
    return {Of(lower ? chosen - 1 : chosen), lower ? 0.25F : 1.0F};
  }

 private:
  SW_HOST_DEVICE static BlockScale Of(uint32_t code) {
    return {code, MxInverse(Float8E8M0{static_cast<uint8_t>(code)})};
  }

  bool whole_block_;
};

// The tensor's largest magnitude maps to 448 * 6: the largest block scale times the largest
// element.
template <MxRecipe kRecipe>
class NvFp4Rule {
 public:
  // Two codes down and six up, which reaches the scale that maps the block's maximum to 4.
  static constexpr int kCandidates = 9;

  // `amax` is finite.
  SW_HOST_DEVICE NvFp4Rule(const MxOptions& options, bool bfloat16, float amax)
      : bfloat16_(bfloat16),
        stores_own_(kTorchao == (options.tensor_scale == TensorScaling::kMultiplies)),
        own_(amax == 0 ? 1 : OwnScale(internal::AtLeast(amax, internal::kLeastMaximum))),
        inverse_(1 / own_) {}

  SW_HOST_DEVICE static bool divides() { return kCompressedTensors; }
  SW_HOST_DEVICE float tensor_scale() const { return stores_own_ ? own_ : inverse_; }

  SW_HOST_DEVICE BlockScale Choose(float largest) const {
    const float wanted = kTorchao             ? internal::AtLeast(largest / 6 / own_, 0x1p-6F)
                         : kCompressedTensors ? own_ * internal::RoundIf(bfloat16_, largest / 6)
                                              : largest * (own_ * (1.0F / 6));
    uint32_t code = internal::ScaleToE4M3(wanted);
    if (kCompressedTensors && code == 0) code = 0x20;  // 0.125.
    return Of(internal::IsFiniteMagnitude(largest) ? code : Float8E4M3::kNanCode).scale;
  }

  SW_HOST_DEVICE Candidate Nth(uint32_t chosen, int n) const {
    const uint32_t code = chosen + (n == 0 ? 0 : n <= 2 ? n - 3 : n - 2);
    const bool exists = code - 1 < Float8E4M3::kMaxCode && chosen != Float8E4M3::kNanCode;
    return Of(exists ? code : chosen);
  }

 private:
  static constexpr bool kTorchao = kRecipe == MxRecipe::kTorchao;
  static constexpr bool kCompressedTensors = kRecipe == MxRecipe::kCompressedTensors;

  SW_HOST_DEVICE float OwnScale(float amax) const {
    using internal::RoundIf;
    constexpr float kRange = 448 * 6;
    return kTorchao             ? amax / kRange
           : kCompressedTensors ? RoundIf(bfloat16_, RoundIf(bfloat16_, 1 / amax) * kRange)
                                : kRange / amax;
  }

  SW_HOST_DEVICE Candidate Of(uint32_t code) const {
    constexpr float kLargestFloat = 0x1.FFFFFEp127F;
    const float scale = internal::ScaleFromE4M3(code);
    float factor = kTorchao             ? inverse_ / scale
                   : kCompressedTensors ? scale / own_
                                        : 1 / (scale * inverse_);
    if (kRecipe == MxRecipe::kTransformerEngine && factor > kLargestFloat) factor = kLargestFloat;
    if (code == Float8E4M3::kNanCode) factor = FloatFromBits(kFloatNanBits);
    return {{code, factor}, scale * scale};
  }

  bool bfloat16_;
  bool stores_own_;
  float own_;  // The library's tensor scale: torchao's multiplies, and the others' divide.
  float inverse_;
};

// A block's largest magnitude maps to the largest element. A block of zeros gets the scale 1.
class Fp8Rule {
 public:
  static constexpr int kCandidates = 1;

  SW_HOST_DEVICE Fp8Rule(const MxOptions& options, bool bfloat16)
      : recipe_(options.recipe),
        bfloat16_(bfloat16),
        power_of_two_(options.scale_type == DType::kFloat8E8M0),
        range_(options.element == MxElement::kE5M2 ? 57344 : 448) {}

  SW_HOST_DEVICE bool divides() const {
    return recipe_ == MxRecipe::kTorchao || recipe_ == MxRecipe::kDeepSeek;
  }

  SW_HOST_DEVICE BlockScale Choose(float largest) const {
    const float nan = FloatFromBits(kFloatNanBits);
    if (!internal::IsFiniteMagnitude(largest)) return Stored(nan, nan);
    if (recipe_ == MxRecipe::kDeepSeek) {
      float scale = internal::AtLeast(largest, 1e-4F) / range_;
      if (power_of_two_) scale = CeilByLogarithm(scale);
      return Stored(scale, scale);
    }
    if (largest == 0) return Stored(1, 1);
    largest = internal::AtLeast(largest, internal::kLeastMaximum);
    if (recipe_ == MxRecipe::kTorchao) {
      const float scale = internal::RoundIf(bfloat16_, largest / range_);
      return Stored(scale, scale);
    }
    float factor;
    if (recipe_ == MxRecipe::kTransformers) {
      factor = 1 / largest * range_;
      if (power_of_two_) factor = 1 / CeilByLogarithm(1 / factor);
    } else {
      factor = range_ / largest;
      if (power_of_two_) factor = FloorToPowerOfTwo(factor);
    }
    return Stored(1 / factor, factor);
  }

 private:
  SW_HOST_DEVICE static float FloorToPowerOfTwo(float x) {
    return FloatFromBits(BitsOf(x) & kFloatInfinityBits);
  }

  // exp2(ceil(log2(x))) in float32, where the logarithm of a value that is a few last places above
  // a power of two rounds to a whole number. Only there does the slope, 1 / ln 2, matter.
  SW_HOST_DEVICE static float CeilByLogarithm(float x) {
    const float below = FloorToPowerOfTwo(x);
    const auto whole = static_cast<float>(static_cast<int>(BitsOf(x) >> 23) - 127);
    const float fraction = (x / below - 1) / 0.6931472F;
    return whole + fraction > whole ? 2 * below : below;
  }

  SW_HOST_DEVICE BlockScale Stored(float scale, float factor) const {
    return {power_of_two_ ? BitsOf(scale) >> 23 : BitsOf(scale), factor};
  }

  MxRecipe recipe_;
  bool bfloat16_;
  bool power_of_two_;
  float range_;
};

// Calls `visitor(rule)`. The options are valid and not IsPlainMx. Only NVFP4 reads `amax`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename Visitor>
SW_HOST_DEVICE void VisitScaleRule(const MxOptions& options, DType value_dtype, float amax,
                                   const Visitor& visitor) {
  const bool bfloat16 = value_dtype == DType::kBFloat16;
  if (options.element != MxElement::kE2M1) return visitor(Fp8Rule(options, bfloat16));
  if (options.tensor_scale == TensorScaling::kNone) return visitor(MxFp4Rule(options));
  if (options.recipe == MxRecipe::kTransformerEngine) {
    return visitor(NvFp4Rule<MxRecipe::kTransformerEngine>(options, bfloat16, amax));
  }
  if (options.recipe == MxRecipe::kDefault ? options.tensor_scale == TensorScaling::kDivides
                                           : options.recipe == MxRecipe::kCompressedTensors) {
    return visitor(NvFp4Rule<MxRecipe::kCompressedTensors>(options, bfloat16, amax));
  }
  visitor(NvFp4Rule<MxRecipe::kTorchao>(options, bfloat16, amax));
}

// What to store as the tensor scale, in a format that has one.
SW_HOST_DEVICE inline float TensorScaleFor(const MxOptions& options, DType value_dtype,
                                           float amax) {
  float result = 1;
  VisitScaleRule(options, value_dtype, amax, [&result](const auto& rule) {
    if constexpr (requires { rule.tensor_scale(); }) result = rule.tensor_scale();
  });
  return result;
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_SCALE_RULES_H_

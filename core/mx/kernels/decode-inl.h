// The arithmetic of MX dequantization, in 16-bit integer lanes. It needs no rounding and no
// multiply: an element's fields move into a bfloat16's, and the scale is added to the exponent.

#if defined(STRIDEWISE_CORE_MX_KERNELS_DECODE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MX_KERNELS_DECODE_INL_H_
#undef STRIDEWISE_CORE_MX_KERNELS_DECODE_INL_H_
#else
#define STRIDEWISE_CORE_MX_KERNELS_DECODE_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/numeric/small_float.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// Decodes the 8-bit elements, E4M3 and E5M2.
template <typename Element>
class MxDecoder {
 public:
  // Whether every finite element but zero is a normal bfloat16 under each of these scales. The
  // other methods require that.
  static HWY_INLINE bool StaysNormal(const std::byte* scales, int64_t count) {
    constexpr uint8_t kLeast = Element::kBias + Element::kMantissaBits;
    constexpr uint8_t kRange = 254 - Element::kMaxExponent - kLeast;
    uint8_t furthest = 0;
    for (int64_t i = 0; i < count; ++i) {
      furthest = std::max(furthest, static_cast<uint8_t>(static_cast<uint8_t>(scales[i]) - kLeast));
    }
    return furthest <= kRange;
  }

  // Tracks whether all the codes that it has seen are plain, which means normal or zero. Nearly all
  // codes are.
  class Screen {
   public:
    HWY_INLINE Screen() : least_(Byte(0xFF)), largest_(Byte(0)) {}

    HWY_INLINE void Add(Bytes codes) {
      const Bytes magnitudes = hn::And(codes, Byte(0x7F));
      least_ = hn::Min(least_, hn::Sub(magnitudes, Byte(1)));
      largest_ = hn::Max(largest_, magnitudes);
    }

    HWY_INLINE bool AllPlain() const {
      const Bytes excess = hn::Or(hn::SaturatedSub(Byte(kFirstNormal - 1), least_),
                                  hn::SaturatedSub(largest_, Byte(Element::kMaxCode)));
      return hn::AllTrue(ByteTag(), hn::Eq(excess, Byte(0)));
    }

   private:
    Bytes least_;
    Bytes largest_;
  };

  template <int64_t kCount>
  static HWY_INLINE bool AllPlain(const std::byte* codes) {
    Screen screen;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kCount; i += kVectorBytes) screen.Add(LoadBytes(ByteTag(), codes + i));
    return screen.AllPlain();
  }

  // These two put codes where a bfloat16 has its mantissa, with copies of the sign above them.
  static HWY_INLINE Halves Load(const std::byte* codes) {
    const auto bytes = LoadBytes(hn::Rebind<int8_t, HalfTag>(), codes);
    return hn::ShiftLeft<kShift>(hn::PromoteTo(HalfTag(), bytes));
  }
  static HWY_INLINE Halves Alternate(Bytes codes, int first) {  // Every other byte, from 0 or 1.
    const Bytes factors = hn::BitCast(ByteTag(), Half(1 << (kShift + 8 * first)));
    return hn::SatWidenMulPairwiseAdd(HalfTag(), factors,
                                      hn::BitCast(hn::RebindToSigned<ByteTag>(), codes));
  }

  // What scales add to the bits of a bfloat16.
  static HWY_INLINE Halves Exponents(Halves scales) {
    return hn::ShiftLeft<7>(hn::Sub(scales, Half(Element::kBias)));
  }
  static HWY_INLINE Halves Exponents(int scale) { return Half((scale - Element::kBias) << 7); }

  // Decodes plain codes to bfloat16, in half the instructions of the general method, Any.
  static HWY_INLINE Halves Plain(Halves placed, Halves exponents) {
    const auto zero = hn::Eq(hn::And(placed, Half(0x7F << kShift)), Half(0));
    return hn::Add(hn::And(placed, Half(0x8000 | 0x7F << kShift)),
                   hn::IfThenZeroElse(zero, exponents));
  }

  static HWY_INLINE Halves Any(Halves placed, Halves exponents) {
    // How far a subnormal code lies above the code that its value would have if exponents went on
    // below 1.
    constexpr auto kExcess = [](int code) {
      int normalised = code;
      int steps = 0;
      for (; normalised < kFirstNormal; normalised *= 2) ++steps;
      return static_cast<uint8_t>(code - (normalised - steps * kFirstNormal));
    };
    const Bytes excess =
        hn::Dup128VecFromValues(ByteTag(), 0, kExcess(1), kExcess(2), kExcess(3), kExcess(4),
                                kExcess(5), kExcess(6), kExcess(7), 0, 0, 0, 0, 0, 0, 0, 0);
    const Halves code = hn::And(hn::ShiftRight<kShift>(placed), Half(0x7F));
    const Halves extended =
        hn::Sub(code, hn::TableLookupBytes(hn::BitCast(HalfTag(), excess), hn::Min(code, Half(8))));
    Halves result = hn::IfThenZeroElse(hn::Eq(code, Half(0)),
                                       hn::Add(hn::ShiftLeft<kShift>(extended), exponents));
    if constexpr (Element::kHasInfinity) {
      result = hn::IfThenElse(hn::Eq(code, Half(Element::kOverflowCode)),
                              Half(BFloat16::kOverflowCode), result);
    }
    return hn::IfThenElse(hn::Gt(code, Half(Element::kOverflowCode)), Half(BFloat16::kNanCode),
                          hn::OrAnd(result, placed, Half(0x8000)));
  }

 private:
  static constexpr int kShift = 7 - Element::kMantissaBits;
  static constexpr int kFirstNormal = 1 << Element::kMantissaBits;
};

// An 8-bit float moved into the fields of a float16 converts in hardware, subnormals included. E4M3
// comes out too small by the difference of the biases, which is this exponent.
template <typename Element>
inline constexpr int kShrinkage =
    kConvertsInHardware<Float16> ? Float16::kBias - Element::kBias : 0;

// Decodes two vectors of 8-bit elements, and divides them by 2^kShrinkage.
template <typename Element>
HWY_INLINE void DecodeShrunk(const std::byte* codes, Floats (&values)[2]) {
  const FloatTag d;
  if constexpr (kConvertsInHardware<std::conditional_t<sizeof(Element) == 1, Float16, void>>) {
    const hn::Repartition<int16_t, FloatTag> d16;
    auto halves = hn::ShiftLeft<Float16::kMantissaBits - Element::kMantissaBits>(
        hn::PromoteTo(d16, LoadBytes(hn::Rebind<int8_t, decltype(d16)>(), codes)));
    if constexpr (!Element::kHasInfinity) {
      // The top exponent bit holds a copy of the sign, and must be set for NaN alone: the one code
      // at which adding a unit carries into that bit.
      halves = hn::Xor(halves, hn::And(hn::Add(halves, hn::Set(d16, 0x80)), hn::Set(d16, 0x4000)));
    }
    const hn::Half<decltype(d16)> half;
    values[0] = hn::PromoteTo(d, hn::BitCast(Float16Tag(), hn::LowerHalf(half, halves)));
    values[1] = hn::PromoteTo(d, hn::BitCast(Float16Tag(), hn::UpperHalf(half, halves)));
  } else {
    values[0] = LoadFloats<Element>(codes);
    values[1] = LoadFloats<Element>(codes + kFloatLanes);
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MX_KERNELS_DECODE_INL_H_

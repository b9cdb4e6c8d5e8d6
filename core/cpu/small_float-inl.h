// The conversions of numeric/small_float.h on vectors, bit for bit.

#if defined(STRIDEWISE_CORE_CPU_SMALL_FLOAT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_CPU_SMALL_FLOAT_INL_H_
#undef STRIDEWISE_CORE_CPU_SMALL_FLOAT_INL_H_
#else
#define STRIDEWISE_CORE_CPU_SMALL_FLOAT_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/numeric/small_float.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr int64_t kFloatLanes = hn::MaxLanes(FloatTag());

// Magnitudes fit 31 bits, and signed comparisons are the ones that every target has.
using WordTag = hn::RebindToSigned<FloatTag>;
HWY_INLINE hn::Vec<WordTag> Word(uint32_t bits) {
  return hn::Set(WordTag(), static_cast<int32_t>(bits));
}

using HalfTag = hn::ScalableTag<int16_t>;
using Halves = hn::Vec<HalfTag>;
inline constexpr int64_t kHalfLanes = hn::MaxLanes(HalfTag());
HWY_INLINE Halves Half(int bits) { return hn::Set(HalfTag(), static_cast<int16_t>(bits)); }

// Highway emulates float16 elsewhere, without infinities and NaNs.
template <typename T>
inline constexpr bool kConvertsInHardware =
    std::is_same_v<T, Float16> && HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_AVX2;
using Float16Tag = hn::Rebind<hwy::float16_t, FloatTag>;

// The hardware would keep the payload of a NaN.
HWY_INLINE Floats WithoutPayload(Floats values) {
  const auto payload = hn::BitCast(FloatTag(), Word(0x3FFFFF));
  const auto quiet = hn::BitCast(FloatTag(), Word(kFloatNanBits));
  return hn::IfThenElse(hn::IsNaN(values), hn::Or(hn::AndNot(payload, values), quiet), values);
}

// kFloatLanes elements of type T, which is float or a SmallFloat, as floats.
template <typename T>
HWY_INLINE Floats LoadFloats(const std::byte* from) {
  const FloatTag df;
  const WordTag dw;
  if constexpr (std::is_same_v<T, float>) {
    return LoadBytes(df, from);
  } else if constexpr (kConvertsInHardware<T>) {
    return WithoutPayload(hn::PromoteTo(df, LoadBytes(Float16Tag(), from)));
  } else {
    const auto bits = hn::PromoteTo(dw, LoadBytes(hn::Rebind<typename T::Bits, WordTag>(), from));
    const auto code = hn::And(bits, Word((1U << T::kSignShift) - 1));
    auto result = hn::Add(hn::ShiftLeft<T::kDroppedBits>(code), Word(T::kRebias));
    if constexpr (T::kRebias != 0) {
      const Floats subnormal = hn::Mul(hn::ConvertTo(df, code), hn::Set(df, T{1}.ToFloat()));
      result = hn::IfThenElse(hn::Lt(code, Word(1U << T::kMantissaBits)),
                              hn::BitCast(dw, subnormal), result);
      if constexpr (T::kHasInfinity) {
        result =
            hn::IfThenElse(hn::Eq(code, Word(T::kOverflowCode)), Word(kFloatInfinityBits), result);
      }
    }
    result = hn::IfThenElse(hn::Gt(code, Word(T::kOverflowCode)), Word(kFloatNanBits), result);
    return hn::BitCast(
        df, hn::OrAnd(result, hn::ShiftLeft<31 - T::kSignShift>(bits), Word(kFloatSignBit)));
  }
}

// T::FromFloat of each lane, in the low bits of a word.
template <typename T>
HWY_INLINE hn::Vec<WordTag> EncodeFloats(Floats values) {
  const FloatTag df;
  const WordTag dw;
  const auto bits = hn::BitCast(dw, values);
  const auto magnitude = hn::AndNot(Word(kFloatSignBit), bits);
  const auto odd = hn::And(hn::ShiftRight<T::kDroppedBits>(magnitude), Word(1));
  auto code = hn::ShiftRight<T::kDroppedBits>(
      hn::Add(hn::Add(magnitude, odd), Word((1U << (T::kDroppedBits - 1)) - 1 - T::kRebias)));
  if constexpr (T::kRebias != 0) {
    // Adding a float whose last place is the smallest subnormal rounds to a count of them.
    const auto magic = Word(T::kRebias + ((T::kDroppedBits + 1U) << 23));
    const Floats sum = hn::Add(hn::BitCast(df, magnitude), hn::BitCast(df, magic));
    code =
        hn::IfThenElse(hn::Lt(magnitude, Word(T::kRebias + (1U << 23))),
                       hn::Sub(hn::BitCast(dw, sum), magic), hn::Min(code, Word(T::kOverflowCode)));
  }
  code = hn::IfThenElse(hn::Gt(magnitude, Word(kFloatInfinityBits)), Word(T::kNanCode), code);
  return hn::OrAnd(code, hn::ShiftRight<31 - T::kSignShift>(bits), Word(1U << T::kSignShift));
}

// Stores kFloatLanes elements of type T, which is float or a SmallFloat.
template <typename T>
HWY_INLINE void StoreFloats(Floats values, std::byte* to, bool stream = false) {
  if constexpr (std::is_same_v<T, float>) {
    StoreBytes(values, to, stream);
  } else if constexpr (kConvertsInHardware<T>) {
    StoreBytes(hn::DemoteTo(Float16Tag(), WithoutPayload(values)), to, stream);
  } else {
    const auto codes = hn::BitCast(hn::RebindToUnsigned<WordTag>(), EncodeFloats<T>(values));
    StoreBytes(hn::TruncateTo(hn::Rebind<typename T::Bits, WordTag>(), codes), to, stream);
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_CPU_SMALL_FLOAT_INL_H_

// The values of the storage-only types, and their conversions. Usable in device code, and not part
// of the public API.
//
//   Float8FormatOf(DType::kFloat8E4M3Fnuz).Decode(0x7F);  // 240
//
// Such a type converts to and from a hub, which is int64, float32 or float64, and ConvertElement
// does the rest. So a new one adds a few conversions, and not one for each other type.

#ifndef STRIDEWISE_CORE_NUMERIC_STORAGE_ONLY_H_
#define STRIDEWISE_CORE_NUMERIC_STORAGE_ONLY_H_

#include <cstdint>
#include <type_traits>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/element.h"

namespace stridewise::internal {

SW_HOST_DEVICE constexpr bool IsWideUnsigned(DType dtype) {
  return dtype == DType::kUInt16 || dtype == DType::kUInt32 || dtype == DType::kUInt64;
}

// Whether an element holds two numbers. Such a type converts to no other.
constexpr bool HoldsPairs(DType dtype) { return IsComplex(dtype) || dtype == DType::kFloat4E2M1x2; }

// The type of either part of a complex type.
constexpr DType PartType(DType complex) {
  if (complex == DType::kComplex32) return DType::kFloat16;
  return complex == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

// A storage-only 8-bit float. Its fields are values, so that one loop serves all five.
struct Float8Format {
  // Exact. A NaN loses its payload.
  SW_HOST_DEVICE float Decode(uint8_t bits) const {
    const uint32_t code = bits & 0x7FU;
    const uint32_t sign = uint32_t{bits} >> 7 << 31;
    const float step = FloatFromBits(rebias() - ((mantissa_bits - 1) << 23));
    const uint32_t small = BitsOf(static_cast<float>(static_cast<int32_t>(code)) * step);
    const uint32_t normal = (code << (23 - mantissa_bits)) + rebias();
    uint32_t magnitude = Choose(code >> mantissa_bits == 0, small, normal);
    magnitude = Choose(code > max_code, kFloatInfinityBits, magnitude);
    magnitude = Choose(code > max_code + 1, kFloatNanBits, magnitude);
    return FloatFromBits(Choose(bits == nan_code, kFloatNanBits, sign | magnitude));
  }

  // Rounds to nearest with ties to even. What is too large becomes infinite, or NaN in a format
  // without infinities, as in PyTorch and ml_dtypes.
  SW_HOST_DEVICE uint8_t Encode(float value) const {
    const uint32_t magnitude = BitsOf(value) & ~kFloatSignBit;
    // The last place of this float is the step between subnormals, so adding it rounds to one.
    const uint32_t anchor = rebias() + ((24 - mantissa_bits) << 23);
    const uint32_t small = BitsOf(FloatFromBits(magnitude) + FloatFromBits(anchor)) - anchor;
    const uint32_t normal =
        ShiftRightToEven(magnitude - rebias(), static_cast<int>(23 - mantissa_bits));
    uint32_t code = Choose(magnitude < rebias() + (1U << 23), small, normal);
    code = Choose(code > max_code, max_code + 1, code);
    code = Choose(magnitude > kFloatInfinityBits, nan_code, code);
    // A zero takes a sign only where the result would not be the NaN.
    return static_cast<uint8_t>(code |
                                Choose((code | 0x80) == nan_code, 0, BitsOf(value) >> 31 << 7));
  }

  SW_HOST_DEVICE float largest() const { return Decode(static_cast<uint8_t>(max_code)); }

  uint32_t mantissa_bits;
  uint32_t bias;
  uint32_t max_code;  // Of the largest finite value. The next is infinity, or the one NaN.
  uint32_t nan_code;

 private:
  SW_HOST_DEVICE uint32_t rebias() const { return (127 - bias) << 23; }

  // Without a branch, which would keep the compiler from vectorising a loop.
  SW_HOST_DEVICE static uint32_t Choose(bool condition, uint32_t yes, uint32_t no) {
    return no ^ ((yes ^ no) & (0U - condition));
  }
};

// `dtype` is one of the five.
SW_HOST_DEVICE constexpr Float8Format Float8FormatOf(DType dtype) {
  if (dtype == DType::kFloat8E4M3Fnuz) return {3, 8, 0x7F, 0x80};
  if (dtype == DType::kFloat8E5M2Fnuz) return {2, 16, 0x7F, 0x80};
  if (dtype == DType::kFloat8E4M3B11Fnuz) return {3, 11, 0x7F, 0x80};
  if (dtype == DType::kFloat8E4M3Ieee) return {3, 7, 0x77, 0x7C};
  return {4, 3, 0x6F, 0x78};
}

// The hub of a conversion between two types, of which at least one is storage-only and neither
// holds pairs. Going through it rounds no more often than ConvertElement would.
SW_HOST_DEVICE constexpr DType HubOf(DType a, DType b) {
  if (!IsWideUnsigned(a) && !IsWideUnsigned(b)) return DType::kFloat32;
  const DType other = IsWideUnsigned(a) ? b : a;
  if (other <= DType::kInt64 || IsWideUnsigned(other)) return DType::kInt64;
  return other == DType::kFloat64 ? other : DType::kFloat32;
}

// As for uint8, the low bits of the int64 result. But uint64 takes any float that it can hold, and
// saturates above.
template <typename Unsigned, typename Hub>
SW_HOST_DEVICE inline Unsigned ToUnsigned(Hub value) {
  if constexpr (std::is_floating_point_v<Hub> && sizeof(Unsigned) == 8) {
    if (value >= Hub{0x1p63})
      return value >= Hub{0x1p64} ? ~Unsigned{0} : static_cast<Unsigned>(value);
  }
  return static_cast<Unsigned>(ConvertElement<int64_t>(value));
}

// Converts one element between such types. `bits` has zeros above the element, and the result may
// have anything there. `convert(bits, from, to)` does the same for two compute types.
template <typename Convert>
SW_HOST_DEVICE inline uint64_t ConvertThroughHub(uint64_t bits, DType from, DType to,
                                                 Convert convert) {
  const DType hub = HubOf(from, to);
  if (!IsStorageOnly(from)) {
    bits = convert(bits, from, hub);
  } else if (!IsWideUnsigned(from)) {
    bits = BitsOf(Float8FormatOf(from).Decode(static_cast<uint8_t>(bits)));
  } else if (hub == DType::kFloat32) {
    bits = BitsOf(static_cast<float>(bits));
  } else if (hub == DType::kFloat64) {
    StoreUnaligned(&bits, static_cast<double>(bits));
  }
  if (!IsStorageOnly(to)) return convert(bits, hub, to);
  const float single = FloatFromBits(static_cast<uint32_t>(bits));
  if (!IsWideUnsigned(to)) return Float8FormatOf(to).Encode(single);
  if (hub == DType::kInt64) return bits;
  const double value = hub == DType::kFloat32 ? single : LoadUnaligned<double>(&bits);
  return to == DType::kUInt64 ? ToUnsigned<uint64_t>(value) : ToUnsigned<uint32_t>(value);
}

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_NUMERIC_STORAGE_ONLY_H_

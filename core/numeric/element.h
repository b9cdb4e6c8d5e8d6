// The C++ type of each compute type, and the conversion of one element to another type.
//
//   VisitDType(dtype, []<typename T>() { return sizeof(T); });
//   ConvertElement<int8_t>(BFloat16::FromFloat(-2.7F));  // -2

#ifndef STRIDEWISE_CORE_NUMERIC_ELEMENT_H_
#define STRIDEWISE_CORE_NUMERIC_ELEMENT_H_

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <type_traits>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {
namespace internal {

[[noreturn, gnu::cold]] inline void AbortOnStorageOnly(DType dtype) {
  std::fprintf(stderr, "VisitDType: %.*s is a storage-only type\n",
               static_cast<int>(DTypeName(dtype).size()), DTypeName(dtype).data());
  std::abort();
}

}  // namespace internal

// Returns `visitor.operator()<T>()` for the C++ type T of `dtype`. The caller must have refused the
// storage-only types, which abort.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::kBool: return visitor.template operator()<bool>();
    case DType::kUInt8: return visitor.template operator()<uint8_t>();
    case DType::kInt8: return visitor.template operator()<int8_t>();
    case DType::kInt16: return visitor.template operator()<int16_t>();
    case DType::kInt32: return visitor.template operator()<int32_t>();
    case DType::kInt64: return visitor.template operator()<int64_t>();
    case DType::kFloat16: return visitor.template operator()<Float16>();
    case DType::kBFloat16: return visitor.template operator()<BFloat16>();
    case DType::kFloat32: return visitor.template operator()<float>();
    case DType::kFloat64: return visitor.template operator()<double>();
    case DType::kFloat8E4M3: return visitor.template operator()<Float8E4M3>();
    case DType::kFloat8E5M2: return visitor.template operator()<Float8E5M2>();
    case DType::kFloat8E8M0: return visitor.template operator()<Float8E8M0>();
    case DType::kUInt16: case DType::kUInt32: case DType::kUInt64:
    case DType::kComplex32: case DType::kComplex64: case DType::kComplex128:
    case DType::kFloat8E4M3Fnuz: case DType::kFloat8E5M2Fnuz: case DType::kFloat8E4M3B11Fnuz:
    case DType::kFloat8E4M3Ieee: case DType::kFloat8E3M4: case DType::kFloat4E2M1x2: break;
  }
  // clang-format on
  internal::AbortOnStorageOnly(dtype);
}

// The DType whose elements are T. Does not compile for other types.
template <typename T>
inline constexpr DType kDTypeOf = [] {
  for (DType dtype : kComputeDTypes) {
    if (VisitDType(dtype, []<typename U>() { return std::is_same_v<T, U>; })) return dtype;
  }
  __builtin_unreachable();
}();

// Reads a T at any address. Any byte but 0 is a true bool.
template <typename T>
SW_HOST_DEVICE inline T LoadElement(const void* address) {
  if constexpr (std::is_same_v<T, bool>) {
    return LoadUnaligned<uint8_t>(address) != 0;
  } else {
    return LoadUnaligned<T>(address);
  }
}

// Converts as PyTorch does, and defines what it leaves open:
//  - Integers wrap.
//  - A float becomes an integer by truncation, saturating, with 0 for NaN. uint8 takes the low
//    byte of the int64 result, so -1.0 gives 255.
//  - Types narrower than float convert through float.
template <typename To, typename From>
SW_HOST_DEVICE inline To ConvertElement(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return ConvertElement<To>(value.ToFloat());
  } else if constexpr (std::is_class_v<To>) {
    return To::FromFloat(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_same_v<To, uint8_t>) {
    return static_cast<uint8_t>(ConvertElement<int64_t>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       std::is_signed_v<To>) {
    constexpr To kMin = std::numeric_limits<To>::min();
    constexpr From kLimit = -static_cast<From>(kMin);
    if (value >= kLimit) return static_cast<To>(~kMin);
    if (value > -kLimit) return static_cast<To>(value);
    return value <= -kLimit ? kMin : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_NUMERIC_ELEMENT_H_

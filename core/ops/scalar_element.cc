#include "stridewise/core/ops/scalar_element.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>
#include <variant>

#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/numeric/storage_only.h"

namespace stridewise::internal {
namespace {

template <typename T, typename Value>
bool InRange(Value value) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<Value, bool>) {
    return true;
  } else if constexpr (std::is_integral_v<T> && std::is_integral_v<Value>) {
    return std::in_range<T>(value);
  } else if constexpr (std::is_integral_v<T>) {
    return value >= std::numeric_limits<T>::min() &&
           value < std::ldexp(1.0, std::numeric_limits<T>::digits);
  } else {
    const double magnitude = std::abs(static_cast<double>(value));
    if (!std::isfinite(magnitude)) return true;
    if constexpr (std::is_same_v<T, Float8E8M0>) {
      return magnitude <= T{254}.ToFloat();
    } else if constexpr (std::is_class_v<T>) {
      return magnitude <= T{T::kMaxCode}.ToFloat();
    } else {
      return magnitude <= std::numeric_limits<T>::max();
    }
  }
}

template <typename Unsigned, typename Value>
bool StoreUnsigned(std::byte* element, Value value) {
  StoreUnaligned(element, ToUnsigned<Unsigned>(value));
  return InRange<Unsigned>(value);
}

// Returns whether `value` fits. `element` starts as zeros, which an imaginary part stays.
template <typename Value>
bool Store(std::byte* element, DType dtype, Value value) {
  if (IsComplex(dtype)) dtype = PartType(dtype);
  if (!IsStorageOnly(dtype)) {
    return VisitDType(dtype, [&]<typename T>() {
      StoreUnaligned(element, ConvertElement<T>(value));
      return InRange<T>(value);
    });
  }
  if (dtype == DType::kUInt16) return StoreUnsigned<uint16_t>(element, value);
  if (dtype == DType::kUInt32) return StoreUnsigned<uint32_t>(element, value);
  if (dtype == DType::kUInt64) return StoreUnsigned<uint64_t>(element, value);
  const double magnitude = std::abs(static_cast<double>(value));
  if (dtype == DType::kFloat4E2M1x2) {
    *element = static_cast<std::byte>(ConvertElement<Float4E2M1>(value).bits * 0x11);
    return std::isfinite(magnitude) && InRange<Float4E2M1>(value);
  }
  const Float8Format format = Float8FormatOf(dtype);
  *element = std::byte{format.Encode(static_cast<float>(value))};
  return !std::isfinite(magnitude) || magnitude <= format.largest();
}

}  // namespace

absl::StatusOr<ElementBytes> ScalarElement(Scalar value, DType dtype) {
  const auto convert = [dtype](auto number) -> absl::StatusOr<ElementBytes> {
    ElementBytes element{};
    if (Store(element.data(), dtype, number)) return element;
    return InvalidArgument(number, " is outside the range of ", dtype);
  };
  return std::visit(convert, value);
}

}  // namespace stridewise::internal

// The value of one element of any type, for showing it. Not part of the public API.

#ifndef STRIDEWISE_CORE_NUMERIC_ELEMENT_VALUE_H_
#define STRIDEWISE_CORE_NUMERIC_ELEMENT_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/element.h"
#include "stridewise/core/numeric/storage_only.h"

namespace stridewise::internal {

struct ComplexValue {
  double real;
  double imaginary;
};

// The two values in a byte of packed FP4.
struct PairValue {
  double first;
  double second;
};

// Returns `show(value)`, where the value is exact, and is a bool, an int64_t, a uint64_t, a double
// or one of the above.
template <typename Show>
auto ShowElement(const std::byte* element, DType dtype, const Show& show) {
  if (!IsStorageOnly(dtype)) {
    return VisitDType(dtype, [&]<typename T>() {
      using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
      using Shown = std::conditional_t<std::is_same_v<T, bool>, bool, Number>;
      return show(ConvertElement<Shown>(LoadElement<T>(element)));
    });
  }
  if (IsComplex(dtype)) {
    return VisitDType(PartType(dtype), [&]<typename T>() {
      return show(ComplexValue{ConvertElement<double>(LoadElement<T>(element)),
                               ConvertElement<double>(LoadElement<T>(element + sizeof(T)))});
    });
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element, ElementSize(dtype));
  if (IsWideUnsigned(dtype)) return show(bits);
  if (dtype == DType::kFloat4E2M1x2) {
    return show(PairValue{Float4E2M1{static_cast<uint8_t>(bits & 15)}.ToFloat(),
                          Float4E2M1{static_cast<uint8_t>(bits >> 4)}.ToFloat()});
  }
  return show(double{Float8FormatOf(dtype).Decode(static_cast<uint8_t>(bits))});
}

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_NUMERIC_ELEMENT_VALUE_H_

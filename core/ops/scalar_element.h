// A Scalar as the bytes of one element.

#ifndef STRIDEWISE_CORE_OPS_SCALAR_ELEMENT_H_
#define STRIDEWISE_CORE_OPS_SCALAR_ELEMENT_H_

#include <array>
#include <cstddef>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise::internal {

using ElementBytes = std::array<std::byte, kLargestElementSize>;

// The element that Fill writes, or its error.
absl::StatusOr<ElementBytes> ScalarElement(Scalar value, DType dtype);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_OPS_SCALAR_ELEMENT_H_

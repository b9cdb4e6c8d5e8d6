#include "stridewise/proptest/models/dot.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace stridewise::proptest::model {

Dot::Dot(const double* a, const double* b, int64_t b_stride, int64_t depth) {
  for (int64_t k = 0; k < depth; ++k) {
    const double x = a[k];
    const double y = b[k * b_stride];
    sum += x * y;
    if (std::isfinite(x * y)) magnitude += std::abs(x * y);
    if (x != 0 && y != 0 && std::min(std::abs(x), std::abs(y)) < 0x1p-126)
      flushed += std::abs(x * y);
  }
}

}  // namespace stridewise::proptest::model

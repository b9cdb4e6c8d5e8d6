// How far quantized values lie from the originals.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_DEVIATION_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_DEVIATION_H_

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_block.h"

namespace stridewise::cli {

// In double, where the square of any float neither overflows nor vanishes.
struct Deviation {
  double squared_error = 0;
  double squared_signal = 0;
  double max_error = 0;  // Meaningless unless finite().

  // False if either side held a NaN or an infinity.
  bool finite() const { return std::isfinite(squared_error); }

  // The norm of the error over the norm of the originals.
  double relative() const {
    return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_signal);
  }

  Deviation& operator+=(const Deviation& other) {
    squared_error += other.squared_error;
    squared_signal += other.squared_signal;
    max_error = std::max(max_error, other.max_error);
    return *this;
  }
};

// Compares `blocks` packed MX blocks of E4M3 or E2M1 `codes` under their `scales` with the `values`
// that they were made from, which are bfloat16, float16 or float32. Nothing need be aligned. The
// sums are good to about five digits.
Deviation MeasureDeviation(const std::byte* values, DType value_dtype, const std::byte* codes,
                           MxElement element, const std::byte* scales, int64_t blocks);

// The same for any format, given `count` float32 values that were `decoded` from it.
Deviation CompareValues(const std::byte* values, DType value_dtype, const std::byte* decoded,
                        int64_t count);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_DEVIATION_H_

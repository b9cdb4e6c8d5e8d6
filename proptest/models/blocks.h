// The oracle for one block of any format, written from docs/mx.md. It takes only the names of the
// options from the library.

#ifndef STRIDEWISE_PROPTEST_MODELS_BLOCKS_H_
#define STRIDEWISE_PROPTEST_MODELS_BLOCKS_H_

#include <cstdint>
#include <vector>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_options.h"

namespace stridewise::proptest::model {

struct Block {
  std::vector<uint8_t> codes;
  uint32_t scale;  // Its bits.
  double tensor_scale = 1;
};

// `amax` is the tensor's largest magnitude, where the format uses that.
Block QuantizeBlock(const std::vector<double>& values, const MxOptions& options, DType value_dtype,
                    double amax);

// Rounded to float32.
double DequantizeElement(const BlockFormat& format, uint8_t code, uint32_t scale,
                         double tensor_scale);

}  // namespace stridewise::proptest::model

#endif  // STRIDEWISE_PROPTEST_MODELS_BLOCKS_H_

// The oracle for one MX block, written from docs/mx.md. It takes only the names of the options from
// the library.

#ifndef STRIDEWISE_PROPTEST_MODELS_MX_H_
#define STRIDEWISE_PROPTEST_MODELS_MX_H_

#include <array>
#include <cstdint>

#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/proptest/models/floats.h"

namespace stridewise::proptest::model {

struct MxBlock {
  std::array<uint8_t, 32> codes;
  uint8_t scale;
};

const FloatFormat& FormatOf(MxElement element);

MxBlock Quantize(const std::array<double, 32>& values, MxOptions options);

// Rounded to float32.
double Dequantize(MxElement element, uint8_t code, uint8_t scale);

}  // namespace stridewise::proptest::model

#endif  // STRIDEWISE_PROPTEST_MODELS_MX_H_

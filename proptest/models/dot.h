// The oracle for one element of a matrix product.

#ifndef STRIDEWISE_PROPTEST_MODELS_DOT_H_
#define STRIDEWISE_PROPTEST_MODELS_DOT_H_

#include <cstdint>

namespace stridewise::proptest::model {

// The sum of a[k] * b[k * b_stride] in float64, with what bounds the error of a computed one.
struct Dot {
  Dot(const double* a, const double* b, int64_t b_stride, int64_t depth);

  double sum = 0;
  double magnitude = 0;  // Of the finite terms.
  double flushed = 0;    // Of the terms that dot-product instructions may flush to zero.
};

}  // namespace stridewise::proptest::model

#endif  // STRIDEWISE_PROPTEST_MODELS_DOT_H_

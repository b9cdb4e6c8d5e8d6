// The arguments of each form of matrix product, for the scenarios on tensors and on variables.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_PRODUCTS_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_PRODUCTS_H_

#include <cstdint>
#include <optional>

#include "stridewise/core/matmul/matmul.h"
#include "stridewise/proptest/fault_injection/call_checker.h"

namespace stridewise::proptest {

// Draws one operand of a product: plain or quantized, and perhaps stored transposed.
MatmulOperand AnyFactor(CallChecker& checker, IntVector sizes, bool may_quantize = true);

// Draws the type of a product's result. Null asks for the default.
std::optional<DType> ResultType(CallChecker& checker);

struct MatmulCase {
  static MatmulCase Draw(CallChecker& checker);

  MatmulOperand a;
  MatmulOperand b;
  IntVector result_sizes;
};

struct OffsCase {
  static OffsCase Draw(CallChecker& checker);

  MatmulOperand a;
  MatmulOperand b;
  std::optional<Tensor> offs;
};

struct ScaledCase {
  static ScaledCase Draw(CallChecker& checker);

  bool mx;
  Tensor a;
  Tensor b;
  Tensor scale_a;
  Tensor scale_b;
  ScaledMmOptions options;
};

// Two groups with the same rows, and weights that take the columns of `x` to those of `y`.
struct ExpertCase {
  static std::optional<ExpertCase> Draw(CallChecker& checker);

  GroupedTensor x;
  GroupedTensor y;
  MatmulOperand weights;
};

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_PRODUCTS_H_

// The products of core/matmul, on Variables.
//
//   // `tokens` is a group of (rows, K), and `weights` a Tensor or an MxTensor of (experts, N, K).
//   SW_ASSIGN_OR_RETURN(Variable y, GroupedMm(context, tokens, Transposed(weights)));
//
// Each has the contract of its namesake. It saves "a" if `b` requires a gradient, and "b" if `a`
// does. Backward multiplies the gradient, which it does not quantize, by what was saved.

#ifndef STRIDEWISE_CORE_AUTOGRAD_MATMUL_H_
#define STRIDEWISE_CORE_AUTOGRAD_MATMUL_H_

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::autograd {

// A MatmulOperand's counterpart. A Variable converts implicitly.
struct Factor {
  Factor(Variable stored) : variable(std::move(stored)) {}  // NOLINT(google-explicit-constructor)

  Variable variable;
  bool transposed = false;
};

inline Factor Transposed(Factor factor) {
  factor.transposed = !factor.transposed;
  return factor;
}

absl::StatusOr<Variable> Matmul(const Context& context, const Factor& a, const Factor& b,
                                std::optional<DType> dtype = std::nullopt);

// `a` is a group. If it has a columnwise copy, that alone is saved, so that its rowwise form may be
// released before Backward.
absl::StatusOr<Variable> GroupedMm(const Context& context, const Variable& a, const Factor& b,
                                   std::optional<DType> dtype = std::nullopt);

absl::StatusOr<Variable> GroupedMm(const Context& context, const Factor& a, const Factor& b,
                                   const std::optional<Tensor>& offs,
                                   std::optional<DType> dtype = std::nullopt);

absl::StatusOr<Variable> GroupedMmWeightGrad(const Context& context, const Variable& a,
                                             const Variable& b,
                                             std::optional<DType> dtype = std::nullopt);

// With block scales, `a` and `b` are codes and must not require a gradient: give Matmul the
// MxTensors.
absl::StatusOr<Variable> ScaledMm(const Context& context, const Variable& a, const Variable& b,
                                  const Variable& scale_a, const Variable& scale_b,
                                  const std::optional<Variable>& bias = std::nullopt,
                                  DType dtype = DType::kBFloat16);

}  // namespace stridewise::autograd

#endif  // STRIDEWISE_CORE_AUTOGRAD_MATMUL_H_

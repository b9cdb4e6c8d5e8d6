// One matrix product for each expert, over however many tokens it got.
//
//   // x and dy are groups of (tokens, K) and (tokens, N); w is (experts, N, K).
//   SW_ASSIGN_OR_RETURN(GroupedTensor y, GroupedMm(context, x, Transposed(w)));
//   SW_ASSIGN_OR_RETURN(GroupedTensor dx, GroupedMm(context, dy, w));
//   SW_ASSIGN_OR_RETURN(Tensor dw, GroupedMmWeightGrad(context, dy, x));
//
// Types, layouts, overlap and accuracy are as in matmul.h. A group is plain or quantized, and its
// members have a common number of columns. Of a group that is quantized both ways, a product reads
// the copy whose blocks run along the summed dimension; otherwise it reads the one there is.

#ifndef STRIDEWISE_CORE_MATMUL_GROUPED_MM_H_
#define STRIDEWISE_CORE_MATMUL_GROUPED_MM_H_

#include <optional>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/grouped/ragged_mx.h"
#include "stridewise/core/matmul/operand.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// Member g of `a`, (M_g, K), times matrix g of `b`, (G, K, N): the forward pass and the input
// gradient. The result is a plain group with the rows and spare rows of `a`. Spare rows are zero.
absl::StatusOr<GroupedTensor> GroupedMm(const Context& context, const GroupedTensor& a,
                                        const MatmulOperand& b,
                                        std::optional<DType> dtype = std::nullopt);

// The same into a plain group with members (M_g, N). Its spare rows are left alone.
absl::Status GroupedMmInto(const Context& context, const GroupedTensor& out, const GroupedTensor& a,
                           const MatmulOperand& b);

// Member g of `a`, (M_g, N), transposed, times member g of `b`, (M_g, K), as a row-major (G, N, K).
// The matrix of a member without rows is set to zero, whatever `out` held.
absl::StatusOr<Tensor> GroupedMmWeightGrad(const Context& context, const GroupedTensor& a,
                                           const GroupedTensor& b,
                                           std::optional<DType> dtype = std::nullopt);
absl::Status GroupedMmWeightGradInto(const Context& context, const Tensor& out,
                                     const GroupedTensor& a, const GroupedTensor& b);

// What `offs` cuts or indexes: a MatmulOperand, or a RaggedMx as it is or transposed. Each converts
// implicitly.
struct RaggedOperand {
  // NOLINTBEGIN(google-explicit-constructor)
  RaggedOperand(Tensor values) : stored(MatmulOperand(std::move(values))) {}
  RaggedOperand(MxTensor mx) : stored(MatmulOperand(std::move(mx))) {}
  RaggedOperand(MatmulOperand operand) : stored(std::move(operand)) {}
  RaggedOperand(RaggedMx members) : stored(std::move(members)) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<MatmulOperand, RaggedMx> stored;
  bool members_transposed = false;
};

inline RaggedOperand Transposed(RaggedMx members) {
  RaggedOperand operand = std::move(members);
  operand.members_transposed = true;
  return operand;
}

// PyTorch's _grouped_mm. `offs` holds G int32 positions, at which the groups end:
//
//   a          b          offs cuts   result
//   (M, K)     (G, K, N)  M           (M, N)
//   (M, K)     (K, N)     K           (G, M, N)
//   (G, M, K)  (K, N)     N           (M, N)
//   (G, M, K)  (G, K, N)  (absent)    (G, M, N)
//
// They must not decrease or pass the end. What lies after the last is not read, and gives zeros.
// They cannot cut a block or a byte of E2M1. A RaggedMx has no block across its own ends, which
// must be `offs` and cut its rows.
//
// A device reads `offs` by itself, so nothing waits. It clamps bad ones, and the next
// Context::Synchronize returns InvalidArgument.
absl::StatusOr<Tensor> GroupedMm(const Context& context, const RaggedOperand& a,
                                 const RaggedOperand& b, const std::optional<Tensor>& offs,
                                 std::optional<DType> dtype = std::nullopt);

// The same into a tensor of the result's sizes. It may overlap an operand, as in Copy.
absl::Status GroupedMmInto(const Context& context, const Tensor& out, const RaggedOperand& a,
                           const RaggedOperand& b, const std::optional<Tensor>& offs);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MATMUL_GROUPED_MM_H_

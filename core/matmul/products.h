// What the matrix products share: checking operands, and handing a list of products to a backend.

#ifndef STRIDEWISE_CORE_MATMUL_PRODUCTS_H_
#define STRIDEWISE_CORE_MATMUL_PRODUCTS_H_

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/operand.h"
#include "stridewise/core/memory/pin.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::internal {

// Whether the type is one that products read, and an MxTensor passes its Check.
absl::Status CheckOperand(const MatmulOperand& operand);
absl::Status CheckOperandType(DType dtype);

// The InvalidArgument for operands of these sizes.
absl::Status CannotMultiply(IntSpan a, IntSpan b, const char* cause);

// `wanted` if a result may have that type, or by default the rule in matmul.h.
absl::StatusOr<DType> ResultType(DType a, DType b, std::optional<DType> wanted);

// Whether `out` is writable, and has a result's type and these sizes.
absl::Status CheckOutput(const Context& context, const Tensor& out, IntSpan sizes);

// Entry `index` of the first dimension of a stack.
absl::StatusOr<MatmulOperand> SelectMatrix(const MatmulOperand& stack, int64_t index);

// Whether writing `out` could change `operand`.
bool MayOverlap(const Tensor& out, const MatmulOperand& operand);

// Collects products, so that the backend can share all of them among its threads.
class Products {
 public:
  explicit Products(const Context& context) : context_(context) {}

  // Adds the product out = a * b, of matrices whose sizes fit. Every `out` has the same type, and
  // overlaps no other and no input.
  absl::Status Add(const Tensor& out, const MatmulOperand& a, const MatmulOperand& b);

  // The same for entries [first, first + count) of a stack `out`. An operand that is a matrix, or a
  // stack of one, serves for them all. No entry takes a view or a pin of its own.
  absl::Status AddEach(const Tensor& out, const MatmulOperand& a, const MatmulOperand& b,
                       int64_t first, int64_t count);

  // Describes `matrix` for a kernel, and keeps it pinned until Run returns.
  absl::StatusOr<MatmulInput> Pin(const MatmulOperand& matrix);

  int64_t size() const { return std::ssize(products_); }

  // Computes the products added so far, and forgets them. No output is pinned before this.
  absl::Status Run(const MatmulEpilogue& epilogue = {});

 private:
  const Context& context_;
  // One product of plain matrices allocates nothing.
  absl::InlinedVector<MatmulProduct, 1> products_;
  absl::InlinedVector<Tensor, 1> outputs_;  // Each is one product's matrix, or a stack for several.
  absl::InlinedVector<ReadPin, 2> pins_;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MATMUL_PRODUCTS_H_

// One operand of the GroupedMm that takes `offs`, and each group's part of it.

#ifndef STRIDEWISE_CORE_MATMUL_RAGGED_SIDE_H_
#define STRIDEWISE_CORE_MATMUL_RAGGED_SIDE_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/matmul/products.h"

namespace stridewise::internal {

class RaggedSide {
 public:
  // `depth_dim` is 1 for the left operand and 0 for the right one.
  static absl::StatusOr<RaggedSide> Make(const RaggedOperand& operand, int depth_dim);

  // As the product sees them.
  const IntVector& sizes() const { return sizes_; }
  bool is_stack() const { return sizes_.size() == 3; }
  DType dtype() const;
  bool MayOverlap(const Tensor& out) const;

  // For a stack.
  const MatmulOperand& stack() const { return *dense_; }

  // Gets ready for `offs` to cut dimension `dim` of the matrix. A stack is not cut.
  absl::Status Prepare(const Context& context, const Tensor& offs, int dim);

  // The rest comes after that. An end must be a multiple of this.
  int64_t unit() const;

  // For the host.
  absl::StatusOr<MatmulOperand> Part(int64_t group, int64_t start, int64_t length) const;

  // For a device: pins the whole, and describes its first matrix and the way to the others.
  absl::Status Pin(Products& products, MatmulInput& whole, RaggedInput& parts) const;

 private:
  const MxBuffers& buffers() const { return *members_->form(direction_); }
  int stored_dim() const { return transposed_ ? 1 - dim_ : dim_; }

  std::optional<MatmulOperand> dense_;  // Either this or the next.
  std::optional<RaggedMx> members_;
  std::optional<GroupedTensor> group_;  // The members, on the host.
  MxDirection direction_ = MxDirection::kRowwise;
  bool transposed_ = false;
  int dim_ = 0;
  IntVector sizes_;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MATMUL_RAGGED_SIDE_H_

#include "stridewise/core/matmul/ragged_side.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <variant>

#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/ragged_checks.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::internal {
namespace {

using enum MxDirection;

MatmulOperand Oriented(const MatmulOperand& stored, bool transposed) {
  return transposed ? Transposed(stored) : stored;
}

bool SameElements(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && a.address() == b.address() &&
         (a.empty() || SameSteps(a.layout(), b.layout()));
}

}  // namespace

absl::StatusOr<RaggedSide> RaggedSide::Make(const RaggedOperand& operand, int depth_dim) {
  RaggedSide side;
  if (const auto* dense = std::get_if<MatmulOperand>(&operand.stored)) {
    SW_RETURN_IF_ERROR(CheckOperand(*dense));
    side.dense_ = *dense;
    side.transposed_ = dense->transposed();
    side.sizes_ = dense->sizes();
    return side;
  }
  const RaggedMx& members = side.members_.emplace(std::get<RaggedMx>(operand.stored));
  side.transposed_ = operand.members_transposed;
  // The form whose blocks run along the sum, if there is one.
  const bool sums_rows = (depth_dim == 0) != side.transposed_;
  side.direction_ = (sums_rows && members.columnwise) || !members.rowwise ? kColumnwise : kRowwise;
  SW_RETURN_IF_ERROR(CheckRagged(members, side.direction_));
  side.sizes_ = {members.rows, members.cols};
  if (side.transposed_) std::swap(side.sizes_[0], side.sizes_[1]);
  return side;
}

DType RaggedSide::dtype() const { return (dense_ ? dense_->data() : buffers().data).dtype(); }

bool RaggedSide::MayOverlap(const Tensor& out) const {
  if (dense_) return internal::MayOverlap(out, *dense_);
  return internal::MayOverlap(out, buffers().data) || internal::MayOverlap(out, buffers().scales);
}

absl::Status RaggedSide::Prepare(const Context& context, const Tensor& offs, int dim) {
  dim_ = dim;
  if (members_) {
    if (stored_dim() != 0 || !SameElements(members_->ends, offs)) {
      return InvalidArgument("offs must be the ragged group's own ends, and cut its rows");
    }
    if (context.stream() != nullptr) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(group_, AsGroup(*members_));
    return absl::OkStatus();
  }
  // Only compact scales can be cut anywhere.
  const MxTensor* mx = dense_->mx();
  if (mx == nullptr || is_stack() || mx->scale_layout == MxScaleLayout::kCompact) {
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const MxTensor compact,
                      ConvertMxScales(context, *mx, MxScaleLayout::kCompact));
  dense_ = Oriented(compact, transposed_);
  return absl::OkStatus();
}

int64_t RaggedSide::unit() const {
  const MxTensor* mx = dense_ ? dense_->mx() : nullptr;
  if (mx == nullptr || is_stack()) return 1;
  const BlockShape block = mx->format.BlockIn(mx->direction);
  const int64_t extent = stored_dim() == 0 ? block.rows : block.cols;
  return std::max(extent == kWholeExtent ? 1 : extent,
                  stored_dim() == 0 ? 1 : mx->format.elements_per_byte());
}

absl::StatusOr<MatmulOperand> RaggedSide::Part(int64_t group, int64_t start, int64_t length) const {
  if (is_stack()) return SelectMatrix(*dense_, group);
  if (dense_ && dense_->mx() == nullptr) {
    SW_ASSIGN_OR_RETURN(const Tensor part, dense_->data().Narrow(stored_dim(), start, length));
    return Oriented(part, transposed_);
  }
  SW_ASSIGN_OR_RETURN(const MxTensor part,
                      dense_ ? dense_->mx()->Narrow(stored_dim(), start, length)
                             : group_->MxMember(group, direction_),
                      "offs");
  return Oriented(part, transposed_);
}

absl::Status RaggedSide::Pin(Products& products, MatmulInput& whole, RaggedInput& parts) const {
  if (members_) {
    const MxBuffers& form = buffers();
    const int64_t row_bytes = members_->cols / form.format.elements_per_byte();
    SW_ASSIGN_OR_RETURN(const Tensor data, form.data.View({members_->rows, row_bytes}));
    SW_ASSIGN_OR_RETURN(const Tensor scales, form.scales.View({1, form.scales.numel()}));
    // Each member's own map of its scales takes the place of this tensor's.
    const MxTensor all{data, scales, direction_, MxScaleLayout::kCompact, form.format};
    SW_ASSIGN_OR_RETURN(whole, products.Pin(Oriented(all, transposed_)));
    parts = {.kind = RaggedInput::Kind::kMembers, .scale_layout = form.scale_layout};
    return absl::OkStatus();
  }
  if (!is_stack()) {
    SW_ASSIGN_OR_RETURN(whole, products.Pin(*dense_));
    parts = {RaggedInput::Kind::kRange};
    return absl::OkStatus();
  }
  parts = {RaggedInput::Kind::kStack, ByteStride(dense_->data(), 0)};
  if (sizes_[0] == 0) return absl::OkStatus();
  // A pin keeps the whole storage.
  SW_ASSIGN_OR_RETURN(const MatmulOperand first, SelectMatrix(*dense_, 0));
  SW_ASSIGN_OR_RETURN(whole, products.Pin(first));
  if (const MxTensor* mx = dense_->mx()) {
    parts.scale_stride = ByteStride(mx->scales, 0);
    if (mx->tensor_scale) parts.tensor_scale_stride = ByteStride(*mx->tensor_scale, 0);
  }
  return absl::OkStatus();
}

}  // namespace stridewise::internal

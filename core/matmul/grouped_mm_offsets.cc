// The form of GroupedMm that takes PyTorch's `offs`.

#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/matmul/products.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"

namespace stridewise {
namespace {

struct Range {
  int64_t start;
  int64_t length;
};

// What group `index` takes of an operand: one matrix of a stack, or a range of a matrix.
absl::StatusOr<MatmulOperand> PartOf(const MatmulOperand& operand, int64_t index, int dim,
                                     Range range) {
  if (operand.data().rank() == 3) return internal::SelectMatrix(operand, index);
  if (operand.transposed()) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand part,
                        PartOf(Transposed(operand), index, 1 - dim, range));
    return Transposed(part);
  }
  if (operand.mx() != nullptr) {
    SW_ASSIGN_OR_RETURN(MxTensor part, operand.mx()->Narrow(dim, range.start, range.length),
                        "offs");
    return part;
  }
  return operand.data().Narrow(dim, range.start, range.length);
}

// Only compact scales can be cut anywhere.
absl::StatusOr<MatmulOperand> Cuttable(const Context& context, const MatmulOperand& operand) {
  const MxTensor* mx = operand.mx();
  if (mx == nullptr || mx->data.rank() == 3 || mx->scale_layout == MxScaleLayout::kCompact) {
    return operand;
  }
  SW_ASSIGN_OR_RETURN(const MatmulOperand compact,
                      ConvertMxScales(context, *mx, MxScaleLayout::kCompact));
  return operand.transposed() ? Transposed(compact) : compact;
}

// The length of each group along a dimension of `size`.
absl::StatusOr<GroupLayout> ReadOffsets(const Tensor& offs, std::optional<int64_t> groups,
                                        int64_t size) {
  if (offs.dtype() != DType::kInt32 || offs.rank() != 1 || offs.numel() > kMaxGroupMembers) {
    return InvalidArgument("must be an int32 vector of at most ", kMaxGroupMembers,
                           " elements, not ", offs.dtype(), " of sizes ", FormatInts(offs.sizes()));
  }
  SW_ASSIGN_OR_RETURN(const std::vector<int32_t> ends, ToVector<int32_t>(offs));
  return GroupLayout::FromRowEnds(ends, groups.value_or(offs.numel()), size, /*cols=*/1);
}

absl::StatusOr<Tensor> MultiplyRanges(const Context& context, const MatmulOperand& a,
                                      const MatmulOperand& b, const Tensor& offs, DType dtype) {
  const IntVector left = a.sizes();
  const IntVector right = b.sizes();
  const int64_t rows = left[left.size() - 2];
  const int64_t cols = right.back();
  const bool cuts_rows = right.size() == 3;
  const bool cuts_depth = left.size() == 2 && right.size() == 2;
  const int out_dim = cuts_rows ? 0 : 1;
  SW_ASSIGN_OR_RETURN(const GroupLayout groups,
                      cuts_depth  ? ReadOffsets(offs, std::nullopt, left[1])
                      : cuts_rows ? ReadOffsets(offs, right[0], rows)
                                  : ReadOffsets(offs, left[0], cols),
                      "offs");
  const IntVector sizes =
      cuts_depth ? IntVector{groups.members(), rows, cols} : IntVector{rows, cols};
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, sizes, dtype));
  if (!cuts_depth) {
    SW_ASSIGN_OR_RETURN(const Tensor spare, out.Slice(out_dim, groups.numel(), sizes[out_dim]));
    SW_RETURN_IF_ERROR(Fill(context, spare, 0.0));
  }

  internal::Products products(context);
  for (int64_t g = 0; g < groups.members(); ++g) {
    const Range range{groups.offsets()[g], groups.rows()[g]};
    SW_ASSIGN_OR_RETURN(const Tensor result, cuts_depth
                                                 ? out.Select(0, g)
                                                 : out.Narrow(out_dim, range.start, range.length));
    SW_ASSIGN_OR_RETURN(const MatmulOperand x, PartOf(a, g, cuts_depth ? 1 : 0, range), "a");
    SW_ASSIGN_OR_RETURN(const MatmulOperand y, PartOf(b, g, cuts_depth ? 0 : 1, range), "b");
    SW_RETURN_IF_ERROR(products.Add(result, x, y));
  }
  SW_RETURN_IF_ERROR(products.Run());
  return out;
}

absl::StatusOr<Tensor> Multiply(const Context& context, const MatmulOperand& a,
                                const MatmulOperand& b, const std::optional<Tensor>& offs,
                                std::optional<DType> dtype) {
  SW_RETURN_IF_ERROR(internal::CheckOperand(a), "a");
  SW_RETURN_IF_ERROR(internal::CheckOperand(b), "b");
  const IntVector left = a.sizes();
  const IntVector right = b.sizes();
  const auto mismatch = [&](const char* cause) {
    return internal::CannotMultiply(left, right, cause);
  };
  if (left.size() < 2 || left.size() > 3 || right.size() < 2 || right.size() > 3) {
    return mismatch("each must have rank 2 or 3");
  }
  if (left.back() != right[right.size() - 2]) return mismatch("the summed sizes differ");
  SW_ASSIGN_OR_RETURN(const DType type,
                      internal::ResultType(a.data().dtype(), b.data().dtype(), dtype));
  if (left.size() == 3 && right.size() == 3) {
    if (offs.has_value()) return mismatch("two stacks take no offs");
    if (left[0] != right[0]) return mismatch("the numbers of groups differ");
    return Matmul(context, a, b, type);
  }
  if (!offs.has_value()) return mismatch("an operand of rank 2 needs offs");
  SW_ASSIGN_OR_RETURN(const MatmulOperand x, Cuttable(context, a), "a");
  SW_ASSIGN_OR_RETURN(const MatmulOperand y, Cuttable(context, b), "b");
  return MultiplyRanges(context, x, y, *offs, type);
}

}  // namespace

absl::StatusOr<Tensor> GroupedMm(const Context& context, const MatmulOperand& a,
                                 const MatmulOperand& b, const std::optional<Tensor>& offs,
                                 std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(Tensor out, Multiply(context, a, b, offs, dtype), "grouped_mm");
  return out;
}

}  // namespace stridewise

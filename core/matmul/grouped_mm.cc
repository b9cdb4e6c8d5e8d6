#include "stridewise/core/matmul/grouped_mm.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/products.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using enum MxDirection;
using internal::Products;

int64_t Cols(const GroupedTensor& group) { return group.layout().sizes()[1]; }

absl::Status CheckGroup(const GroupedTensor& group) {
  if (!group.layout().has_common_cols()) {
    return InvalidArgument("members must have a common number of columns, not ", group.layout());
  }
  return group.quantized() ? absl::OkStatus() : internal::CheckOperandType(group.dtype());
}

// The copy of a quantized group that a product reads: `wanted` if the group has it, or else the
// other.
MxDirection DirectionToRead(const GroupedTensor& group, MxDirection wanted) {
  if (group.mx(wanted).has_value()) return wanted;
  return wanted == kRowwise ? kColumnwise : kRowwise;
}

absl::StatusOr<MatmulOperand> MemberOf(const GroupedTensor& group, int64_t index,
                                       MxDirection wanted) {
  if (!group.quantized()) return group.Member(index);
  return group.MxMember(index, DirectionToRead(group, wanted));
}

bool MayOverlap(const Tensor& out, const GroupedTensor& group, MxDirection wanted) {
  if (!group.quantized()) return internal::MayOverlap(out, *group.values());
  return std::ranges::any_of(
      group.mx(DirectionToRead(group, wanted))->buffers(),
      [&](const Tensor& buffer) { return internal::MayOverlap(out, buffer); });
}

absl::StatusOr<GroupLayout> ForwardLayout(const GroupedTensor& a, const MatmulOperand& b) {
  SW_RETURN_IF_ERROR(CheckGroup(a), "a");
  SW_RETURN_IF_ERROR(internal::CheckOperand(b), "b");
  const GroupLayout& layout = a.layout();
  const IntVector sizes = b.sizes();
  if (sizes.size() != 3 || sizes[0] != a.members() || sizes[1] != Cols(a)) {
    return InvalidArgument("for ", layout, ", b must have sizes (", a.members(), ", ", Cols(a),
                           ", N), not ", FormatInts(sizes));
  }
  if (layout.kind() == GroupKind::kUniform) {
    return GroupLayout::Uniform(a.members(), a.members() == 0 ? 0 : layout.rows()[0], sizes[2]);
  }
  return GroupLayout::VaryingFirst(layout.rows(), sizes[2], layout.sizes()[0]);
}

absl::Status Forward(const Context& context, const GroupedTensor& out, const GroupedTensor& a,
                     const MatmulOperand& b) {
  Products products(context);
  for (int64_t g = 0; g < a.members(); ++g) {
    if (a.layout().rows()[g] == 0) continue;
    SW_ASSIGN_OR_RETURN(const Tensor result, out.Member(g));
    SW_ASSIGN_OR_RETURN(const MatmulOperand left, MemberOf(a, g, kRowwise));
    SW_ASSIGN_OR_RETURN(const MatmulOperand right, internal::SelectMatrix(b, g));
    SW_RETURN_IF_ERROR(products.Add(result, left, right));
  }
  return products.Run();
}

absl::StatusOr<IntVector> WeightSizes(const GroupedTensor& a, const GroupedTensor& b) {
  SW_RETURN_IF_ERROR(CheckGroup(a), "a");
  SW_RETURN_IF_ERROR(CheckGroup(b), "b");
  if (a.layout().rows() != b.layout().rows()) {
    return InvalidArgument("members must have the same rows, but a has ", a.layout(), " and b has ",
                           b.layout());
  }
  return IntVector{a.members(), Cols(a), Cols(b)};
}

absl::Status WeightGrad(const Context& context, const Tensor& out, const GroupedTensor& a,
                        const GroupedTensor& b) {
  Products products(context);
  for (int64_t g = 0; g < a.members(); ++g) {
    SW_ASSIGN_OR_RETURN(const Tensor result, out.Select(0, g));
    SW_ASSIGN_OR_RETURN(const MatmulOperand left, MemberOf(a, g, kColumnwise));
    SW_ASSIGN_OR_RETURN(const MatmulOperand right, MemberOf(b, g, kColumnwise));
    SW_RETURN_IF_ERROR(products.Add(result, Transposed(left), right));
  }
  return products.Run();
}

// The elements of a plain group's members, without the spare ones.
absl::StatusOr<Tensor> LiveValues(const GroupedTensor& group) {
  return group.values()->Narrow(0, 0, group.layout().numel());
}

constexpr char kForward[] = "grouped_mm";
constexpr char kWeightGrad[] = "grouped_mm_weight_grad";

}  // namespace

absl::StatusOr<GroupedTensor> GroupedMm(const Context& context, const GroupedTensor& a,
                                        const MatmulOperand& b, std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const GroupLayout layout, ForwardLayout(a, b), kForward);
  SW_ASSIGN_OR_RETURN(const DType type, internal::ResultType(a.dtype(), b.data().dtype(), dtype),
                      kForward);
  SW_ASSIGN_OR_RETURN(GroupedTensor out, GroupedTensor::Empty(context, layout, type), kForward);
  SW_ASSIGN_OR_RETURN(const Tensor spare, out.values()->Slice(0, layout.numel(), layout.capacity()),
                      kForward);
  SW_RETURN_IF_ERROR(Fill(context, spare, 0.0), kForward);
  SW_RETURN_IF_ERROR(Forward(context, out, a, b), kForward);
  return out;
}

absl::Status GroupedMmInto(const Context& context, const GroupedTensor& out, const GroupedTensor& a,
                           const MatmulOperand& b) {
  SW_ASSIGN_OR_RETURN(const GroupLayout layout, ForwardLayout(a, b), kForward);
  if (out.quantized()) return InvalidArgument(kForward, ": out must not be quantized");
  if (out.layout().rows() != layout.rows() || out.layout().cols() != layout.cols()) {
    return InvalidArgument(kForward, ": out must have ", layout, ", not ", out.layout());
  }
  SW_ASSIGN_OR_RETURN(const Tensor live, LiveValues(out), kForward);
  SW_RETURN_IF_ERROR(internal::CheckOutput(context, live, {layout.numel()}), kForward);
  if (MayOverlap(live, a, kRowwise) || internal::MayOverlap(live, b)) {
    SW_ASSIGN_OR_RETURN(const GroupedTensor result, GroupedMm(context, a, b, out.dtype()));
    SW_ASSIGN_OR_RETURN(const Tensor values, LiveValues(result), kForward);
    return Annotate(Copy(context, live, values), kForward);
  }
  return Annotate(Forward(context, out, a, b), kForward);
}

absl::StatusOr<Tensor> GroupedMmWeightGrad(const Context& context, const GroupedTensor& a,
                                           const GroupedTensor& b, std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const IntVector sizes, WeightSizes(a, b), kWeightGrad);
  SW_ASSIGN_OR_RETURN(const DType type, internal::ResultType(a.dtype(), b.dtype(), dtype),
                      kWeightGrad);
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, sizes, type), kWeightGrad);
  SW_RETURN_IF_ERROR(WeightGrad(context, out, a, b), kWeightGrad);
  return out;
}

absl::Status GroupedMmWeightGradInto(const Context& context, const Tensor& out,
                                     const GroupedTensor& a, const GroupedTensor& b) {
  SW_ASSIGN_OR_RETURN(const IntVector sizes, WeightSizes(a, b), kWeightGrad);
  SW_RETURN_IF_ERROR(internal::CheckOutput(context, out, sizes), kWeightGrad);
  if (MayOverlap(out, a, kColumnwise) || MayOverlap(out, b, kColumnwise)) {
    SW_ASSIGN_OR_RETURN(const Tensor result, GroupedMmWeightGrad(context, a, b, out.dtype()));
    return Annotate(Copy(context, out, result), kWeightGrad);
  }
  return Annotate(WeightGrad(context, out, a, b), kWeightGrad);
}

}  // namespace stridewise

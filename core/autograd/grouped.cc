#include "stridewise/core/autograd/grouped.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/autograd/view_gradients.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise::autograd {
namespace {

// For a result that holds the elements of an input of `sizes`, in the same order.
internal::BackwardFunction ReshapeBackward(IntSpan sizes) {
  return [sizes = IntVector(sizes.begin(), sizes.end())](
             const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(Tensor gradient, Reshape(call.context(), call.gradient(), sizes));
    return Gradients{std::move(gradient)};
  };
}

template <typename T>
absl::StatusOr<std::vector<Value>> AsValues(const absl::StatusOr<std::vector<T>>& members) {
  if (!members.ok()) return members.status();
  return std::vector<Value>(members->begin(), members->end());
}

}  // namespace

absl::StatusOr<Variable> FromTensors(const Context& context, absl::Span<const Variable> members) {
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                      internal::TensorsOf("from_tensors", members));
  SW_ASSIGN_OR_RETURN(const GroupedTensor group, GroupedTensor::FromTensors(context, tensors));
  const auto backward =
      [layout = group.layout()](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(const GroupedTensor whole, internal::GradientAsGroup(call, layout));
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> parts, whole.Split());
    return Gradients(parts.begin(), parts.end());
  };
  return Record({"from_tensors", {members.begin(), members.end()}, backward}, group);
}

absl::StatusOr<Variable> Wrap(const GroupLayout& layout, const Variable& values) {
  SW_RETURN_IF_ERROR(internal::CheckIsTensor("wrap", values));
  SW_ASSIGN_OR_RETURN(GroupedTensor group, GroupedTensor::Wrap(layout, values.tensor()));
  return Record({"wrap", {values}, ReshapeBackward(values.tensor().sizes())}, std::move(group));
}

absl::StatusOr<Variable> Values(const Variable& group) {
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("values", group));
  const std::optional<Tensor>& values = group.group().values();
  if (!values) return InvalidArgument("values: the group is quantized; dequantize it first");
  return Record({"values", {group}, ReshapeBackward(group.group().layout().sizes())}, *values);
}

absl::StatusOr<std::vector<Variable>> Split(const Variable& group, MxDirection direction) {
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("split", group));
  const GroupedTensor& whole = group.group();
  SW_ASSIGN_OR_RETURN(std::vector<Value> members, whole.quantized()
                                                      ? AsValues(whole.SplitMx(direction))
                                                      : AsValues(whole.Split()));
  const auto backward =
      [layout = whole.layout()](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    std::vector<Tensor> parts(call.gradients().begin(), call.gradients().end());
    SW_ASSIGN_OR_RETURN(Tensor spare, Zeros(call.context(), {layout.capacity() - layout.numel()},
                                            parts[0].dtype()));
    parts.push_back(std::move(spare));
    SW_ASSIGN_OR_RETURN(const Tensor flat, FlattenDenseTensors(call.context(), parts));
    SW_ASSIGN_OR_RETURN(Tensor matrix, flat.View(layout.sizes()));
    return Gradients{std::move(matrix)};
  };
  return RecordAll({"split", {group}, backward}, std::move(members));
}

absl::StatusOr<Variable> Member(const Variable& group, int64_t index, MxDirection direction) {
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("member", group));
  const GroupedTensor& whole = group.group();
  SW_ASSIGN_OR_RETURN(Value member, whole.quantized()
                                        ? absl::StatusOr<Value>(whole.MxMember(index, direction))
                                        : absl::StatusOr<Value>(whole.Member(index)));
  internal::Edge edge = internal::EdgeOf(group);
  if (edge) {
    const GroupLayout& layout = whole.layout();
    const internal::Slot slot = internal::SlotOf(member);
    const int64_t start = layout.offsets()[index < 0 ? index + layout.members() : index];
    SW_ASSIGN_OR_RETURN(const Layout matrix, Layout::RowMajor(layout.sizes()), "member");
    SW_ASSIGN_OR_RETURN(const Layout part, Layout::RowMajor(slot.sizes, start), "member");
    edge = internal::ViewEdge("split", edge, slot, matrix, part);
  }
  return internal::VariableState::MakeView(group, internal::ViewKind::kOpaqueView,
                                           std::move(member), std::move(edge));
}

}  // namespace stridewise::autograd

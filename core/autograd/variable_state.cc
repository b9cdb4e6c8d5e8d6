#include "stridewise/core/autograd/variable_state.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/view_gradients.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/overlap.h"

namespace stridewise::autograd::internal {
namespace {

// Whether an address in the storage names at most one element of the base.
bool HasDistinctElements(const VariableState::Family& family) {
  return family.layout && SelfOverlap(*family.layout) == Overlap::kNo;
}

}  // namespace

VariableState::Family::Family(const Value& base, Edge base_edge) : edge(std::move(base_edge)) {
  const auto note = [&](const Tensor& buffer) {
    lineages.emplace_back(&buffer.alias()->state(), buffer.alias()->lineage());
  };
  if (const auto* tensor = std::get_if<Tensor>(&base)) {
    layout = tensor->layout();
    note(*tensor);
  } else {
    std::ranges::for_each(BuffersOf(base), note);
  }
}

VariableState::VariableState(Value value, std::shared_ptr<Family> family)
    : value_(std::move(value)), family_(std::move(family)) {
  if (const auto* tensor = std::get_if<Tensor>(&value_)) {
    claim_.emplace(*tensor->alias(), family_->claimant);
    return;
  }
  for (const Tensor& buffer : BuffersOf(value_)) {
    buffer_claims_.emplace_front(*buffer.alias(), family_->claimant);
  }
}

Variable VariableState::MakeBase(Value value, Edge edge) {
  auto family = std::make_shared<Family>(value, std::move(edge));
  return Variable(std::make_shared<VariableState>(std::move(value), std::move(family)));
}

Variable VariableState::MakeDetached(const Value& value) {
  const Lineage own = {static_cast<uint32_t>(stridewise::internal::NewClaimant())};
  Variable detached(NewAlias(value, [&](const Tensor& /*buffer*/) { return own; }));
  // Its buffers are still of the former lineage.
  if (std::holds_alternative<GroupedTensor>(value)) Of(detached).buffer_claims_.clear();
  return detached;
}

Variable VariableState::MakeView(const Variable& parent, ViewKind view_kind, Value value,
                                 Edge edge) {
  VariableState& from = Of(parent);
  const std::lock_guard lock(from.mutex_);
  const std::lock_guard family_lock(from.family_->mutex);
  auto state = std::make_shared<VariableState>(std::move(value), from.family_);
  if (edge) state->base_ = from.base_.value_or(parent);
  state->view_kind_ = from.view_kind_ == ViewKind::kOpaqueView ? from.view_kind_ : view_kind;
  state->view_edge_ = std::move(edge);
  state->view_epoch_ = from.family_->epoch;
  state->constant_ = from.constant_;
  return Variable(std::move(state));
}

Variable VariableState::MakeResultView(const Variable& sharer, const Value& value, Edge edge) {
  // The function may have worked on a detached argument, but its result is back in the family.
  Value alias = NewAlias(value, [&](const Tensor& buffer) {
    const std::lock_guard lock(Of(sharer).mutex_);
    for (const auto& [storage, lineage] : Of(sharer).family_->lineages) {
      if (storage == &buffer.alias()->state()) return lineage;
    }
    return buffer.alias()->lineage();
  });
  const bool of_constant = edge && !sharer.requires_grad();
  Variable view = MakeView(sharer, ViewKind::kOpaqueView, std::move(alias), std::move(edge));
  if (of_constant) Of(view).constant_ = {sharer, VersionOf(sharer.value())};
  return view;
}

Variable VariableState::MakeStridedView(const Variable& parent, Tensor view) {
  const Layout layout = view.layout();
  const Edge parent_edge = EdgeOf(parent);
  Variable result = MakeView(parent, ViewKind::kView, std::move(view), parent_edge);
  VariableState& state = Of(result);
  const std::lock_guard family_lock(state.family_->mutex);
  if (parent_edge) state.view_edge_ = state.EdgeFromLayout();
  // What is written outside the base would have no place in its gradient.
  const std::optional<Layout>& base = state.family_->layout;
  const bool inside = base ? LiesWithin(layout, *base) : layout.empty();
  if (!inside) state.view_kind_ = ViewKind::kOpaqueView;
  return result;
}

Edge VariableState::EdgeFromLayout() const {
  if (view_kind_ == ViewKind::kView && HasDistinctElements(*family_)) {
    return ViewEdge("as_strided", family_->edge, SlotOf(value_), *family_->layout,
                    std::get<Tensor>(value_).layout());
  }
  const auto refuse = [](const BackwardCall&) -> absl::StatusOr<Gradients> {
    return FailedPrecondition(
        "cannot tell which elements of its base a view holds. If the base was written to since, "
        "make the view again; for as_strided, clone its input first");
  };
  // It keeps the former edge, whose destruction could run anyone's code under our locks.
  return {Node::Make("view", {view_edge_}, {SlotOf(value_)}, {refuse})};
}

const Edge& VariableState::CurrentEdge() {
  if (view_kind_ == ViewKind::kBase) return family_->edge;
  const uint64_t version = constant_ ? VersionOf(constant_->variable.value()) : 0;
  if (view_epoch_ != family_->epoch || (constant_ && constant_->version != version)) {
    view_edge_ = EdgeFromLayout();
    view_epoch_ = family_->epoch;
    if (constant_) constant_->version = version;
  }
  return view_edge_;
}

Edge VariableState::edge() {
  const std::lock_guard lock(mutex_);
  const std::lock_guard family_lock(family_->mutex);
  return CurrentEdge();
}

std::shared_ptr<Node> VariableState::leaf() {
  const std::lock_guard lock(mutex_);
  return leaf_;
}

absl::Status VariableState::SetRequiresGrad(bool requires_grad) {
  if (requires_grad) {
    if (const auto* mx = std::get_if<MxTensor>(&value_)) {
      SW_RETURN_IF_ERROR(mx->Check(), "requires_grad");
    }
    SW_RETURN_IF_ERROR(CheckDifferentiable("requires_grad", SlotOf(value_).dtype));
  }
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Family> family = family_;
  const std::lock_guard family_lock(family->mutex);
  const Edge& edge = CurrentEdge();
  if (static_cast<bool>(edge) == requires_grad) return absl::OkStatus();
  if (edge && edge.node != leaf_) {
    return FailedPrecondition("requires_grad: the result of ", edge.node->name(),
                              " is no leaf; detach it instead");
  }
  std::shared_ptr<Node> leaf = leaf_ != nullptr ? leaf_ : Node::MakeLeaf(value_);
  if (view_kind_ != ViewKind::kBase) {
    family_ = std::make_shared<Family>(value_, Edge());
    if (claim_) claim_->PassTo(family_->claimant);
    for (stridewise::internal::Claim& claim : buffer_claims_) claim.PassTo(family_->claimant);
  }
  leaf_ = std::move(leaf);
  view_kind_ = ViewKind::kBase;
  family_->edge = {requires_grad ? leaf_ : nullptr};
  return absl::OkStatus();
}

absl::Status VariableState::CheckNobodyMissesAWrite() const {
  const auto& view = std::get<Tensor>(value_);
  if (!family_->edge && view.storage().exposed()) {
    return FailedPrecondition(
        "cannot record a write to a constant whose memory another library shares, as its other ",
        "holders would have the values without their gradient; write to a clone, or detach the ",
        "source");
  }
  if (stridewise::internal::IsContested(*view.alias(), *family_->layout, family_->claimant)) {
    return FailedPrecondition(
        "cannot record a write to memory that a bucket, a table, a grad, a quantized tensor or ",
        "another variable also holds, as that would have the values without their gradient; write ",
        "to a clone, or detach the source");
  }
  return absl::OkStatus();
}

absl::Status VariableState::RecordWrite(const Context& context, absl::string_view name,
                                        const Edge& source,
                                        absl::FunctionRef<absl::Status()> write) {
  const auto& view = std::get<Tensor>(value_);
  SW_RETURN_IF_ERROR(view.CheckWritable(context.stream()), name);
  const std::lock_guard lock(mutex_);
  const std::lock_guard family_lock(family_->mutex);
  if (family_->edge && family_->edge.node->accumulator() != nullptr) {
    return FailedPrecondition(name,
                              ": cannot overwrite a leaf that requires a gradient, or a view ",
                              "of one; write to its detach()");
  }
  if (view_kind_ == ViewKind::kOpaqueView || !family_->layout || !HasDistinctElements(*family_)) {
    return FailedPrecondition(
        name, ": cannot record a write to this view, as its base is a group, ",
        "is quantized or of another dtype, overlaps itself, or lies behind a ",
        "function or as_strided; detach the source to drop its gradient");
  }
  SW_RETURN_IF_ERROR(CheckDifferentiable(name, view.dtype()));
  if (source) SW_RETURN_IF_ERROR(CheckNobodyMissesAWrite(), name);
  SW_RETURN_IF_ERROR(write());
  const Layout& base = *family_->layout;
  family_->edge = {Node::MakeWindow(std::string(name), {family_->edge, source},
                                    {{base.sizes().begin(), base.sizes().end()}, view.dtype()},
                                    {Window::kWritten, base, view.layout()})};
  ++family_->epoch;
  return absl::OkStatus();
}

void VariableState::NoteOverwrittenBy(const std::string& function) {
  const std::lock_guard lock(mutex_);
  const std::lock_guard family_lock(family_->mutex);
  Edge& edge = family_->edge;
  if (!edge || edge.node->accumulator() != nullptr) return;
  const auto refuse = [](const BackwardCall&) -> absl::StatusOr<Gradients> {
    return FailedPrecondition(
        "it overwrote an argument that was used again; use its result, or give it a clone");
  };
  edge = {Node::Make(function, {edge}, {edge.slot()}, {refuse})};
  ++family_->epoch;
}

absl::Status CheckIsTensor(absl::string_view operation, const Variable& variable) {
  if (std::holds_alternative<Tensor>(variable.value())) return absl::OkStatus();
  return InvalidArgument(
      operation, ": needs a plain tensor, not a ",
      std::holds_alternative<MxTensor>(variable.value()) ? "quantized one" : "group");
}

absl::StatusOr<std::vector<Tensor>> TensorsOf(absl::string_view operation,
                                              absl::Span<const Variable> variables) {
  std::vector<Tensor> tensors;
  tensors.reserve(variables.size());
  for (const Variable& variable : variables) {
    SW_RETURN_IF_ERROR(CheckIsTensor(operation, variable));
    tensors.push_back(variable.tensor());
  }
  return tensors;
}

absl::Status CheckIsGroup(absl::string_view operation, const Variable& variable) {
  if (std::holds_alternative<GroupedTensor>(variable.value())) return absl::OkStatus();
  return InvalidArgument(operation, ": needs a group, not a single tensor");
}

absl::Status CheckDifferentiable(absl::string_view operation, DType dtype) {
  if (IsDifferentiable(dtype)) return absl::OkStatus();
  return InvalidArgument(operation, ": a tensor of ", dtype, " cannot carry a gradient");
}

std::vector<Variable> RecordViews(absl::string_view name, const Variable& parent,
                                  std::vector<Tensor> views, BackwardFunction backward) {
  std::shared_ptr<Node> node;
  if (Edge input = EdgeOf(parent)) {
    std::vector<Slot> slots;
    slots.reserve(views.size());
    for (const Tensor& view : views) slots.push_back(SlotOf(view));
    node =
        Node::Make(std::string(name), {std::move(input)}, std::move(slots), {std::move(backward)});
  }
  std::vector<Variable> results;
  results.reserve(views.size());
  for (size_t i = 0; i < views.size(); ++i) {
    results.push_back(
        VariableState::MakeView(parent, ViewKind::kView, std::move(views[i]), {node, i}));
  }
  return results;
}

}  // namespace stridewise::autograd::internal

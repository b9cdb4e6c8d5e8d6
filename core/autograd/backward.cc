#include "stridewise/core/autograd/backward.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/autograd/view_gradients.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/unbroadcast.h"

namespace stridewise::autograd {
namespace {

using internal::Accumulator;
using internal::Edge;
using internal::GradientSum;
using internal::Node;
using internal::Slot;
using internal::Window;

// Undoes a broadcast, then casts.
absl::StatusOr<Tensor> Conform(const Context& context, const Tensor& gradient, const Slot& slot) {
  if (gradient.sizes() != slot.sizes) {
    SW_ASSIGN_OR_RETURN(const Layout input, Layout::RowMajor(slot.sizes));
    if (!Expand(input, gradient.sizes()).ok()) {
      return InvalidArgument("a gradient of sizes ", FormatInts(gradient.sizes()),
                             " does not fit sizes ", FormatInts(slot.sizes));
    }
  }
  return stridewise::internal::Unbroadcast(context, gradient, slot.sizes, slot.dtype);
}

absl::StatusOr<Tensor> Seed(const Context& context, const Variable& root, const Slot& slot,
                            const std::optional<Value>& gradient) {
  if (!gradient) {
    absl::StatusOr<Tensor> one = FromValues<float>(context, slot.sizes, {1});
    if (!absl::IsInvalidArgument(one.status())) return one;
    return InvalidArgument("a root of sizes ", FormatInts(slot.sizes), " needs a gradient");
  }
  const auto* root_group = std::get_if<GroupedTensor>(&root.value());
  const auto* group = std::get_if<GroupedTensor>(&*gradient);
  if (root_group != nullptr && group != nullptr && root_group->layout() != group->layout()) {
    return InvalidArgument("the gradient has ", group->layout(), ", but the root has ",
                           root_group->layout());
  }
  SW_ASSIGN_OR_RETURN(Tensor seed, AsGradient(context, *gradient));
  if (seed.sizes() != slot.sizes) {
    return InvalidArgument("the gradient has sizes ", FormatInts(seed.sizes()),
                           ", but the root has ", FormatInts(slot.sizes));
  }
  return seed;
}

// One run over the graph. Nothing outside it changes before Commit.
class Pass {
 public:
  Pass(const Context& context, Node& root) : context_(context), ready_{&root} {
    pending_[&root] = {};
    for (std::vector<Node*> unvisited = {&root}; !unvisited.empty();) {
      const Node* node = unvisited.back();
      unvisited.pop_back();
      for (const Edge& edge : node->inputs()) {
        if (edge && pending_[edge.node.get()].consumers++ == 0)
          unvisited.push_back(edge.node.get());
      }
    }
  }

  absl::Status Deliver(const Edge& edge, const Tensor& gradient) {
    SW_ASSIGN_OR_RETURN(Tensor term, Conform(context_, gradient, edge.slot()));
    return SumAt(edge).Add(context_, std::move(term));
  }

  // Visits each node once all that consume its outputs have been visited.
  absl::Status Run() {
    while (!ready_.empty()) {
      Node& node = *ready_.back();
      ready_.pop_back();
      SW_RETURN_IF_ERROR(Visit(node, std::move(pending_[&node].sums)), node.name());
      for (const Edge& edge : node.inputs()) {
        if (edge && --pending_[edge.node.get()].consumers == 0) ready_.push_back(edge.node.get());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Commit(bool retain_graph) {
    for (const auto& [leaf, gradient] : finished_) {
      const std::lock_guard lock(leaf->mutex);
      if (!leaf->grad) continue;
      SW_RETURN_IF_ERROR(leaf->grad->CheckWritable(context_.stream()), "the grad of a leaf");
    }
    // Adding can fail, and storing cannot, so no leaf gets its first gradient before the sums end.
    std::ranges::stable_partition(finished_, [](const auto& entry) {
      const std::lock_guard lock(entry.first->mutex);
      return entry.first->grad.has_value();
    });
    for (const auto& [leaf, gradient] : finished_) {
      const std::lock_guard lock(leaf->mutex);
      if (leaf->grad) {
        SW_RETURN_IF_ERROR(AddInto(context_, *leaf->grad, *leaf->grad, gradient));
      } else {
        leaf->grad = gradient;
      }
    }
    if (!retain_graph) {
      for (Node* node : visited_) node->FreeSaved();
    }
    return absl::OkStatus();
  }

 private:
  struct Pending {
    int64_t consumers = 0;
    std::vector<GradientSum> sums;  // Of each output, or empty while nothing has arrived.
  };

  GradientSum& SumAt(const Edge& edge) {
    std::vector<GradientSum>& sums = pending_[edge.node.get()].sums;
    sums.resize(edge.node->outputs().size());
    return sums[edge.output];
  }

  absl::Status VisitWindow(const Window& window, absl::Span<const Edge> inputs,
                           GradientSum arrived) {
    const Edge& base = inputs[0];
    if (window.use == Window::kRead) {
      return base ? SumAt(base).AddAt(context_, window, *arrived.tensor()) : absl::OkStatus();
    }
    SW_ASSIGN_OR_RETURN(const Tensor taken, arrived.TakeAt(context_, window));
    if (base) SW_RETURN_IF_ERROR(SumAt(base).Add(context_, std::move(arrived)));
    const Edge& source = inputs[1];
    return source ? Deliver(source, taken) : absl::OkStatus();
  }

  absl::Status Visit(Node& node, std::vector<GradientSum> arrived) {
    if (arrived.empty()) return absl::OkStatus();
    if (const Window* window = node.window())
      return VisitWindow(*window, node.inputs(), std::move(arrived[0]));
    std::vector<Tensor> gradients;
    gradients.reserve(arrived.size());
    for (size_t i = 0; i < arrived.size(); ++i) {
      SW_ASSIGN_OR_RETURN(Tensor gradient, OrZeros(arrived[i].tensor(), node.outputs()[i]));
      gradients.push_back(std::move(gradient));
    }
    if (Accumulator* leaf = node.accumulator()) {
      // A copy, so that a grad shares memory with nothing.
      SW_ASSIGN_OR_RETURN(Tensor own,
                          EmptyWithLayout(context_, leaf->layout, gradients[0].dtype()));
      SW_RETURN_IF_ERROR(Copy(context_, own, gradients[0]));
      finished_.emplace_back(leaf, std::move(own));
      return absl::OkStatus();
    }
    SW_ASSIGN_OR_RETURN(const Gradients results, node.Run(context_, gradients));
    if (results.size() != node.inputs().size()) {
      return InvalidArgument("it returned ", results.size(), " gradients for ",
                             node.inputs().size(), " inputs");
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const std::optional<Tensor>& result = results[i];
      if (!result || !node.inputs()[i]) continue;
      SW_RETURN_IF_ERROR(Deliver(node.inputs()[i], *result), absl::StrCat("input ", i));
    }
    visited_.push_back(&node);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> OrZeros(const std::optional<Tensor>& gradient, const Slot& slot) const {
    if (gradient) return *gradient;
    SW_ASSIGN_OR_RETURN(const Tensor zero, Zeros(context_, {}, slot.dtype));
    return zero.Expand(slot.sizes);
  }

  const Context& context_;
  // Not Abseil's, which a std::bad_alloc leaves unfit to destroy.
  std::unordered_map<const Node*, Pending> pending_;
  std::vector<Node*> ready_;
  std::vector<Node*> visited_;
  std::vector<std::pair<Accumulator*, Tensor>> finished_;
};

}  // namespace

absl::StatusOr<Tensor> AsGradient(const Context& context, const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* mx = std::get_if<MxTensor>(&value)) return DequantizeMx(context, *mx);
  const auto& group = std::get<GroupedTensor>(value);
  if (const std::optional<Tensor>& values = group.values()) {
    return values->View(group.layout().sizes());
  }
  SW_ASSIGN_OR_RETURN(const GroupedTensor plain, DequantizeMx(context, group));
  return AsGradient(context, plain);
}

absl::Status Backward(const Context& context, const Variable& root,
                      const BackwardOptions& options) {
  const Edge edge = internal::EdgeOf(root);
  if (!edge) return FailedPrecondition("backward: the root does not require a gradient");
  SW_ASSIGN_OR_RETURN(const Tensor seed, Seed(context, root, edge.slot(), options.gradient),
                      "backward");
  Pass pass(context, *edge.node);
  SW_RETURN_IF_ERROR(pass.Deliver(edge, seed), "backward");
  SW_RETURN_IF_ERROR(pass.Run(), "backward");
  return Annotate(pass.Commit(options.retain_graph), "backward");
}

}  // namespace stridewise::autograd

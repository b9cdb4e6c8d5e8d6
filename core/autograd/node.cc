#include "stridewise/core/autograd/node.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise::autograd {
namespace internal {

Slot SlotOf(const Value& value) {
  const auto slot = [](IntSpan sizes, DType dtype) {
    return Slot{{sizes.begin(), sizes.end()}, dtype};
  };
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return slot(tensor->sizes(), tensor->dtype());
  }
  if (const auto* group = std::get_if<GroupedTensor>(&value)) {
    return slot(group->layout().sizes(), group->quantized() ? DType::kFloat32 : group->dtype());
  }
  return slot(std::get<MxTensor>(value).sizes(), DType::kFloat32);
}

absl::InlinedVector<Tensor, 3> BuffersOf(const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return {*tensor};
  if (const auto* mx = std::get_if<MxTensor>(&value)) return mx->buffers();
  const auto& group = std::get<GroupedTensor>(value);
  if (const std::optional<Tensor>& values = group.values()) return {*values};
  absl::InlinedVector<Tensor, 3> tensors;
  for (MxDirection direction : {MxDirection::kRowwise, MxDirection::kColumnwise}) {
    if (const std::optional<MxBuffers>& buffers = group.mx(direction)) {
      for (const Tensor& buffer : buffers->buffers()) tensors.push_back(buffer);
    }
  }
  return tensors;
}

uint64_t VersionOf(const Value& value) {
  uint64_t sum = 0;
  for (const Tensor& buffer : BuffersOf(value)) sum += buffer.storage().version();
  return sum;
}

Value NewAlias(const Value& value, absl::FunctionRef<Lineage(const Tensor&)> choose) {
  const auto renew = [&](const Tensor& buffer) { return buffer.WithLineage(choose(buffer)); };
  if (const auto* tensor = std::get_if<Tensor>(&value)) return renew(*tensor);
  if (const auto* group = std::get_if<GroupedTensor>(&value)) return group->Detach();
  MxTensor mx = std::get<MxTensor>(value);
  mx.data = renew(mx.data);
  mx.scales = renew(mx.scales);
  if (mx.tensor_scale) mx.tensor_scale = renew(*mx.tensor_scale);
  return mx;
}

absl::StatusOr<GroupedTensor> GradientAsGroup(const BackwardCall& call, const GroupLayout& layout) {
  SW_ASSIGN_OR_RETURN(const Tensor flat,
                      Reshape(call.context(), call.gradient(), {layout.capacity()}));
  return GroupedTensor::Wrap(layout, flat);
}

Rule::Saved::Saved(Value saved_value) : value(std::move(saved_value)) {
  for (const Tensor& buffer : BuffersOf(value)) seals.emplace_back(buffer.alias());
}

std::shared_ptr<Node> Node::Make(std::string name, std::vector<Edge> inputs,
                                 std::vector<Slot> outputs, Rule rule) {
  std::shared_ptr<Node> node(new Node(), Delete);
  node->name_ = std::move(name);
  node->inputs_ = std::move(inputs);
  node->outputs_ = std::move(outputs);
  node->rule_ = std::make_shared<Rule>(std::move(rule));
  return node;
}

std::shared_ptr<Node> Node::MakeLeaf(const Value& value) {
  std::shared_ptr<Node> node = Make("leaf", {}, {SlotOf(value)}, {});
  const auto* tensor = std::get_if<Tensor>(&value);
  // NOLINTNEXTLINE(modernize-make-unique): an aggregate.
  node->accumulator_.reset(new Accumulator{tensor != nullptr
                                               ? PackedLike(tensor->layout())
                                               : *Layout::RowMajor(node->outputs_[0].sizes)});
  return node;
}

std::shared_ptr<Node> Node::MakeWindow(std::string name, std::vector<Edge> inputs, Slot output,
                                       Window window) {
  std::shared_ptr<Node> node = Make(std::move(name), std::move(inputs), {std::move(output)}, {});
  node->window_ = std::make_unique<Window>(std::move(window));
  return node;
}

// A node owns those before it, through its edges and through whatever its rule has captured. Nested
// deletions therefore wait in a list, or a long chain would overflow the stack.
void Node::Delete(Node* node) {
  static thread_local Node* waiting = nullptr;
  static thread_local bool deleting = false;
  node->next_to_delete_ = std::exchange(waiting, node);
  if (std::exchange(deleting, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_delete_);
  deleting = false;
}

std::shared_ptr<const Rule> Node::rule() const {
  const std::lock_guard lock(mutex_);
  return rule_;
}

absl::StatusOr<Gradients> Node::Run(const Context& context,
                                    absl::Span<const Tensor> gradients) const {
  const std::shared_ptr<const Rule> rule = this->rule();
  if (rule == nullptr) {
    return FailedPrecondition("an earlier backward freed its saved tensors; pass retain_graph");
  }
  if (rule->backward == nullptr) return FailedPrecondition("it was recorded without a backward");
  return rule->backward(BackwardCall(context, *this, *rule, gradients));
}

void Node::FreeSaved() {
  std::shared_ptr<const Rule> freed;  // Declared before the lock, so freed after it.
  const std::lock_guard lock(mutex_);
  if (rule_ != nullptr && !rule_->saved.empty()) rule_.swap(freed);
}

}  // namespace internal

bool BackwardCall::Needs(size_t input) const {
  return input < node_.inputs().size() && node_.inputs()[input];
}

absl::StatusOr<Value> BackwardCall::SavedValue(absl::string_view name) const {
  const auto found = rule_.saved.find(name);
  if (found == rule_.saved.end()) return InvalidArgument("no tensor was saved as '", name, "'");
  const internal::Rule::Saved& saved = found->second;
  for (const stridewise::internal::Seal& seal : saved.seals) {
    if (const absl::Status status = seal.Check(); !status.ok()) {
      return FailedPrecondition("the saved tensor '", name, "' of sizes ",
                                FormatInts(internal::SlotOf(saved.value).sizes), " ",
                                status.message());
    }
  }
  return saved.value;
}

}  // namespace stridewise::autograd

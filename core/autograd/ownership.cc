#include "stridewise/core/autograd/ownership.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <variant>

#include "stridewise/core/memory/storage_state.h"

namespace stridewise::autograd::internal {

size_t Ownership::Note(size_t owner, const void* identity, int64_t count, Handle handle) {
  const auto [entry, first] = by_identity_.try_emplace(identity, parts_.size());
  if (first) {
    parts_.emplace_back().unseen = count;
    handles_.push_back(std::move(handle));
  }
  Part& part = parts_[entry->second];
  --part.unseen;
  if (owner != kNoOwner) part.owners.push_back(owner);
  return entry->second;
}

template <typename T>
void Ownership::Note(size_t owner, const std::shared_ptr<T>& reference) {
  const int64_t count = reference.use_count();  // Before it is copied.
  if (reference != nullptr) Note(owner, reference.get(), count, reference);
}

void Ownership::Note(size_t owner, const Value& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) Note(owner, tensor->alias());
  if (const auto* mx = std::get_if<MxTensor>(&value)) {
    Note(owner, mx->data.alias());
    Note(owner, mx->scales.alias());
    if (mx->tensor_scale) Note(owner, mx->tensor_scale->alias());
  }
  if (const auto* group = std::get_if<GroupedTensor>(&value)) Note(owner, group->handle());
}

void Ownership::Note(size_t owner, const GroupForm& form) {
  if (!form.buffers) return;
  Note(owner, form.buffers->data.alias());
  Note(owner, form.buffers->scales.alias());
  if (form.buffers->tensor_scale) Note(owner, form.buffers->tensor_scale->alias());
}

size_t Ownership::Add(const Variable& variable) {
  const std::shared_ptr<VariableState>& state = VariableState::HandleOf(variable);
  Note(kNoOwner, state);
  VisitNewParts();
  return by_identity_[state.get()];
}

size_t Ownership::Add(const void* holder, absl::Span<const Tensor> tensors) {
  const size_t part = Note(kNoOwner, holder, 1, {});
  parts_[part].unseen = 0;
  for (const Tensor& tensor : tensors) Note(part, tensor.alias());
  VisitNewParts();
  return part;
}

void Ownership::VisitNewParts() {
  for (; visited_ < parts_.size(); ++visited_) {
    const Handle handle = handles_[visited_];  // A copy, since visiting may move the list.
    std::visit([&](const auto& held) { Visit(visited_, held); }, handle);
  }
}

void Ownership::Visit(size_t part, const std::shared_ptr<VariableState>& state) {
  Note(part, state->value_);
  if (state->base_) Note(part, VariableState::HandleOf(*state->base_));
  const std::lock_guard lock(state->mutex_);
  Note(part, state->family_);
  Note(part, state->view_edge_.node);
  Note(part, state->leaf_);
  if (state->constant_) Note(part, VariableState::HandleOf(state->constant_->variable));
}

void Ownership::Visit(size_t part, const std::shared_ptr<VariableState::Family>& family) {
  const std::lock_guard lock(family->mutex);
  Note(part, family->edge.node);
}

void Ownership::Visit(size_t part, const std::shared_ptr<Node>& node) {
  for (const Edge& input : node->inputs()) Note(part, input.node);
  if (const std::shared_ptr<const Rule> rule = node->rule()) {
    const int64_t count = rule.use_count() - 1;
    Note(part, rule.get(), count, rule);
  }
  if (Accumulator* leaf = node->accumulator()) {
    const std::lock_guard lock(leaf->mutex);
    if (leaf->grad) Note(part, leaf->grad->alias());
  }
}

void Ownership::Visit(size_t part, const std::shared_ptr<const Rule>& rule) {
  parts_[part].backward = &rule->backward;
  for (const auto& [name, saved] : rule->saved) {
    Note(part, saved.value);
    for (const stridewise::internal::Seal& seal : saved.seals) Note(part, seal.alias());
  }
}

void Ownership::Visit(size_t part, const std::shared_ptr<const Alias>& alias) {
  const Storage storage = alias->storage();
  std::shared_ptr<StorageObserver> observer = storage.observer();
  if (observer == nullptr) return;
  // The aliases share one reference, and `storage` is another. The rest are handles and pins.
  const int64_t count = storage.alias_count() + alias->state().self.use_count() - 2;
  parts_[Note(part, storage.identity(), count, {})].observer = std::move(observer);
}

void Ownership::Visit(size_t part, const std::shared_ptr<const GroupHandle>& group) {
  Note(part, group->payload);
  Note(part, group->attached);
}

void Ownership::Visit(size_t part, const std::shared_ptr<const GroupPayload>& payload) {
  if (payload->values) Note(part, payload->values->alias());
  Note(part, payload->rowwise);
  Note(part, payload->columnwise);
}

}  // namespace stridewise::autograd::internal

// What some variables keep alive, and whether anything else does. It is for a garbage collector
// that must see through the graph to the objects of another language. Not part of the public API.

#ifndef STRIDEWISE_CORE_AUTOGRAD_OWNERSHIP_H_
#define STRIDEWISE_CORE_AUTOGRAD_OWNERSHIP_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/grouped/payload.h"
#include "stridewise/core/memory/observer.h"

namespace stridewise::autograd::internal {

// It keeps every part alive for as long as it lives.
class Ownership {
 public:
  // Something with a reference count: a variable, a node, a view, a storage and so on.
  struct Part {
    absl::InlinedVector<size_t, 2> owners;  // The part that holds each reference that was found.
    int64_t unseen = 0;  // Unless this is 0, a reference comes from something that was not added.

    // Through these, a part can hold foreign objects. At most one is set.
    const BackwardFunction* backward = nullptr;
    std::shared_ptr<StorageObserver> observer;
  };

  // Accounts for the handle `variable` itself, not a copy of it, and walks what it owns. Returns
  // the index of its part.
  size_t Add(const Variable& variable);

  // The same for `holder`, the sole owner of these very handles. Each call for it adds more.
  size_t Add(const void* holder, absl::Span<const Tensor> tensors);

  const std::vector<Part>& parts() const { return parts_; }

 private:
  using GroupForm = stridewise::internal::GroupForm;
  using GroupHandle = stridewise::internal::GroupHandle;
  using GroupPayload = stridewise::internal::GroupPayload;
  using Handle =
      std::variant<std::monostate, std::shared_ptr<VariableState>,
                   std::shared_ptr<VariableState::Family>, std::shared_ptr<Node>,
                   std::shared_ptr<const Rule>, std::shared_ptr<const Alias>,
                   std::shared_ptr<const GroupHandle>, std::shared_ptr<const GroupPayload>,
                   std::shared_ptr<const GroupForm>>;

  static constexpr size_t kNoOwner = SIZE_MAX;

  // Accounts for one reference to `identity`, of which there are `count` in all.
  size_t Note(size_t owner, const void* identity, int64_t count, Handle handle);
  template <typename T>
  void Note(size_t owner, const std::shared_ptr<T>& reference);
  void Note(size_t owner, const Value& value);
  void Note(size_t owner, const GroupForm& form);

  void VisitNewParts();
  void Visit(size_t /*part*/, std::monostate) {}
  void Visit(size_t part, const std::shared_ptr<VariableState>& state);
  void Visit(size_t part, const std::shared_ptr<VariableState::Family>& family);
  void Visit(size_t part, const std::shared_ptr<Node>& node);
  void Visit(size_t part, const std::shared_ptr<const Rule>& rule);
  void Visit(size_t part, const std::shared_ptr<const Alias>& alias);
  void Visit(size_t part, const std::shared_ptr<const GroupHandle>& group);
  void Visit(size_t part, const std::shared_ptr<const GroupPayload>& payload);
  void Visit(size_t part, const std::shared_ptr<const GroupForm>& form) { Note(part, *form); }

  std::vector<Part> parts_;
  std::vector<Handle> handles_;  // Of each part.
  std::unordered_map<const void*, size_t> by_identity_;
  size_t visited_ = 0;
};

}  // namespace stridewise::autograd::internal

#endif  // STRIDEWISE_CORE_AUTOGRAD_OWNERSHIP_H_

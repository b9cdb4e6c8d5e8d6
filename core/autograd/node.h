// The graph: a node for each recorded operation and each leaf, with edges towards the leaves.

#ifndef STRIDEWISE_CORE_AUTOGRAD_NODE_H_
#define STRIDEWISE_CORE_AUTOGRAD_NODE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/memory/seal.h"

namespace stridewise::autograd::internal {

// The sizes and the type of a value's gradient.
struct Slot {
  std::vector<int64_t> sizes;
  DType dtype;
};

constexpr bool IsDifferentiable(DType dtype) {
  return IsFloating(dtype) && dtype != DType::kFloat8E8M0;
}

// An MxTensor must pass its Check.
Slot SlotOf(const Value& value);

// The tensors that hold a value's bytes.
absl::InlinedVector<Tensor, 3> BuffersOf(const Value& value);

// Moves whenever the version of one of their storages does.
uint64_t VersionOf(const Value& value);

// A new alias, with the lineage that `choose` gives each buffer. Those of a group are shared by all
// its aliases, and keep theirs.
Value NewAlias(const Value& value, absl::FunctionRef<Lineage(const Tensor&)> choose);

// One output of a node. Null for a constant.
struct Edge {
  explicit operator bool() const { return node != nullptr; }
  const Slot& slot() const;

  std::shared_ptr<Node> node = nullptr;
  size_t output = 0;
};

using BackwardFunction = decltype(Function::backward);

// The backward of a function whose one input gets the gradient of its one output.
inline absl::StatusOr<Gradients> PassThrough(const BackwardCall& call) {
  return Gradients{call.gradient()};
}

// The gradient of a function's one output, a group of `layout`.
absl::StatusOr<GroupedTensor> GradientAsGroup(const BackwardCall& call, const GroupLayout& layout);

// How a node turns the gradients of its outputs into those of its inputs.
struct Rule {
  struct Saved {
    explicit Saved(Value saved_value);

    Value value;
    std::list<stridewise::internal::Seal> seals;  // Of BuffersOf(value).
  };

  BackwardFunction backward;
  std::map<std::string, Saved, std::less<>> saved = {};
};

// Where a leaf's gradients end up.
struct Accumulator {
  const Layout layout;  // Of a new gradient.
  std::mutex mutex = {};
  std::optional<Tensor> grad = std::nullopt;
};

// Some of the elements of `base`, which does not overlap itself. Both layouts count offsets from
// the same origin.
struct Window {
  enum Use : uint8_t {
    kRead,     // The node's input is the base, and its output the view.
    kWritten,  // Its inputs are the former base and the source, and its output the new base.
  };

  Use use;
  Layout base;
  Layout view;
};

class Node {
 public:
  static std::shared_ptr<Node> Make(std::string name, std::vector<Edge> inputs,
                                    std::vector<Slot> outputs, Rule rule);
  static std::shared_ptr<Node> MakeLeaf(const Value& value);

  // It has no rule. Backward works on the base's gradient in place, so that a loop over the rows of
  // a tensor costs one pass over it, and not one for each row.
  static std::shared_ptr<Node> MakeWindow(std::string name, std::vector<Edge> inputs, Slot output,
                                          Window window);

  const std::string& name() const { return name_; }
  absl::Span<const Edge> inputs() const { return inputs_; }
  absl::Span<const Slot> outputs() const { return outputs_; }

  // Null once FreeSaved has dropped it.
  std::shared_ptr<const Rule> rule() const;

  // Null unless this is a leaf.
  Accumulator* accumulator() const { return accumulator_.get(); }

  // Null unless it came from MakeWindow.
  const Window* window() const { return window_.get(); }

  absl::StatusOr<Gradients> Run(const Context& context, absl::Span<const Tensor> gradients) const;

  // If the rule has saved anything, drops it, after which Run fails.
  void FreeSaved();

 private:
  Node() = default;

  static void Delete(Node* node);

  std::string name_;
  std::vector<Edge> inputs_;
  std::vector<Slot> outputs_;
  std::unique_ptr<Accumulator> accumulator_;
  std::unique_ptr<const Window> window_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Rule> rule_;  // Guarded by mutex_.
  Node* next_to_delete_ = nullptr;
};

inline const Slot& Edge::slot() const { return node->outputs()[output]; }

}  // namespace stridewise::autograd::internal

#endif  // STRIDEWISE_CORE_AUTOGRAD_NODE_H_

// What a Variable points to, and how views keep up with writes to their base.
//
// A base and its views form a family. A recorded write to any of them gives the base a new edge and
// starts a new epoch. A view from an earlier epoch makes its edge anew when next asked for it, from
// its own layout and the base's. Nothing outside the family can do that, so each variable claims
// its memory in the family's name, and a write that another claim contests is refused.

#ifndef STRIDEWISE_CORE_AUTOGRAD_VARIABLE_STATE_H_
#define STRIDEWISE_CORE_AUTOGRAD_VARIABLE_STATE_H_

#include <cstdint>
#include <forward_list>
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
#include "absl/strings/string_view.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/memory/claim.h"

namespace stridewise::autograd::internal {

enum class ViewKind : uint8_t {
  kBase,
  kView,        // Its layout says which of the base's elements it holds.
  kOpaqueView,  // Only the function that made it knows.
};

class VariableState {
 public:
  // The base's part. Views hold this and not the base, which would keep an alias alive.
  struct Family {
    Family(const Value& base, Edge base_edge);

    const uint64_t claimant = stridewise::internal::NewClaimant();
    std::optional<Layout> layout;                                      // If the base is a Tensor.
    absl::InlinedVector<std::pair<const void*, Lineage>, 1> lineages;  // Of each storage's buffer.
    std::mutex mutex;
    Edge edge;
    uint64_t epoch = 0;
  };

  static VariableState& Of(const Variable& variable) { return *variable.state_; }
  static const std::shared_ptr<VariableState>& HandleOf(const Variable& variable) {
    return variable.state_;
  }

  static Variable MakeBase(Value value, Edge edge);
  static Variable MakeDetached(const Value& value);
  // Every view of an opaque view is opaque.
  static Variable MakeView(const Variable& parent, ViewKind view_kind, Value value, Edge edge);

  // An opaque view, for the result of a function that shares memory with `sharer`.
  static Variable MakeResultView(const Variable& sharer, const Value& value, Edge edge);

  // A view in `parent`'s family whose edge comes from its layout alone.
  static Variable MakeStridedView(const Variable& parent, Tensor view);

  VariableState(Value value, std::shared_ptr<Family> family);

  const Value& value() const { return value_; }
  const std::optional<Variable>& base() const { return base_; }
  Edge edge();

  // The node that holds grad(). Null unless this is or was a leaf.
  std::shared_ptr<Node> leaf();
  absl::Status SetRequiresGrad(bool requires_grad);

  // Calls `write`, which overwrites this Tensor with the values at `source`, and records that.
  absl::Status RecordWrite(const Context& context, absl::string_view name, const Edge& source,
                           absl::FunctionRef<absl::Status()> write);

  // Makes the family refuse later gradients, unless its base is a leaf or a constant.
  void NoteOverwrittenBy(const std::string& function);

 private:
  friend class Ownership;

  // These need both locks.
  const Edge& CurrentEdge();
  Edge EdgeFromLayout() const;
  absl::Status CheckNobodyMissesAWrite() const;

  const Value value_;
  std::optional<Variable> base_;  // Set only while the state is being made.

  std::mutex mutex_;  // Guards the rest. Taken before the family's.
  std::shared_ptr<Family> family_;
  std::optional<stridewise::internal::Claim> claim_;  // Of a Tensor, which spares an allocation.
  std::forward_list<stridewise::internal::Claim> buffer_claims_;  // Of any other value.
  ViewKind view_kind_ = ViewKind::kBase;
  Edge view_edge_;
  uint64_t view_epoch_ = 0;
  std::shared_ptr<Node> leaf_;

  // Writes to a constant start no epoch, so a view of one that has an edge watches its version.
  struct Constant {
    Variable variable;
    uint64_t version;
  };
  std::optional<Constant> constant_;
};

inline Edge EdgeOf(const Variable& variable) { return VariableState::Of(variable).edge(); }

// InvalidArgument, naming `operation`, unless each value is a Tensor.
absl::Status CheckIsTensor(absl::string_view operation, const Variable& variable);
absl::StatusOr<std::vector<Tensor>> TensorsOf(absl::string_view operation,
                                              absl::Span<const Variable> variables);

// The same for a GroupedTensor.
absl::Status CheckIsGroup(absl::string_view operation, const Variable& variable);

// InvalidArgument, naming `operation`, unless tensors of `dtype` can have a gradient.
absl::Status CheckDifferentiable(absl::string_view operation, DType dtype);

// Records `views`, which Tensor's own methods made of `parent`, as the results of one function.
std::vector<Variable> RecordViews(absl::string_view name, const Variable& parent,
                                  std::vector<Tensor> views, BackwardFunction backward);

}  // namespace stridewise::autograd::internal

#endif  // STRIDEWISE_CORE_AUTOGRAD_VARIABLE_STATE_H_

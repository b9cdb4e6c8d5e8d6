#include "stridewise/core/autograd/function.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/shared_results.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/memory/claim.h"

namespace stridewise::autograd {
namespace {

using internal::Edge;
using internal::Node;
using internal::VariableState;

// Null if no input requires a gradient.
std::shared_ptr<Node> MakeNode(Function& function, const std::vector<Value>& results) {
  if (std::ranges::none_of(function.inputs, &Variable::requires_grad)) return nullptr;
  std::vector<Edge> inputs;
  inputs.reserve(function.inputs.size());
  for (const Variable& input : function.inputs) inputs.push_back(internal::EdgeOf(input));
  std::vector<internal::Slot> slots;
  slots.reserve(results.size());
  for (const Value& result : results) slots.push_back(internal::SlotOf(result));
  internal::Rule rule{std::move(function.backward)};
  for (auto& [name, value] : function.saved) rule.saved.emplace(std::move(name), std::move(value));
  return Node::Make(std::move(function.name), std::move(inputs), std::move(slots), std::move(rule));
}

// Whether a variable or a Held tensor has some of its elements.
bool IsHeldElsewhere(const Value& result) {
  using stridewise::internal::IsContested;
  using stridewise::internal::NewClaimant;
  const auto contested = [](const Tensor& buffer) {
    return IsContested(*buffer.alias(), buffer.layout(), NewClaimant());
  };
  const auto* tensor = std::get_if<Tensor>(&result);
  return tensor != nullptr ? contested(*tensor)
                           : std::ranges::any_of(internal::BuffersOf(result), contested);
}

}  // namespace

std::vector<Variable> RecordAll(Function function, std::vector<Value> results) {
  const std::shared_ptr<Node> node = MakeNode(function, results);
  const std::vector<Variable>& inputs = function.inputs;
  for (const size_t input : function.overwritten) {
    if (node != nullptr) VariableState::Of(inputs[input]).NoteOverwrittenBy(node->name());
  }
  const auto sharers = internal::FirstSharers(inputs, results);
  std::vector<Variable> variables;
  variables.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    Edge edge;
    if (node != nullptr && internal::IsDifferentiable(node->outputs()[i].dtype)) edge = {node, i};
    const size_t sharer = sharers[i];
    if (sharer != inputs.size() + i) {
      const Variable& base =
          sharer < inputs.size() ? inputs[sharer] : variables[sharer - inputs.size()];
      variables.push_back(VariableState::MakeResultView(base, results[i], std::move(edge)));
    } else if (edge && IsHeldElsewhere(results[i])) {
      variables.push_back(
          VariableState::MakeResultView(Variable(results[i]), results[i], std::move(edge)));
    } else {
      variables.push_back(VariableState::MakeBase(std::move(results[i]), std::move(edge)));
    }
  }
  return variables;
}

Variable Record(Function function, Value result) {
  std::vector<Value> results;
  results.push_back(std::move(result));  // A list in braces would keep a second handle.
  return std::move(RecordAll(std::move(function), std::move(results))[0]);
}

Variable Identity(const Variable& x) {
  return Record({"identity", {x}, internal::PassThrough}, x.value());
}

Tensor Held(const Tensor& tensor) {
  return tensor.WithLineage({.id = tensor.alias()->lineage().id, .held = true});
}

Variable Opaque(const Tensor& part) { return Variable(Held(part)); }

}  // namespace stridewise::autograd

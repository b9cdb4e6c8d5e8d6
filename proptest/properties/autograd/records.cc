// What a record knows of memory: which results are views of what, and who owns the graph.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/ownership.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;

// Some floats of an arena, on a storage of their own, or else fresh memory.
struct Range {
  bool Meets(const Range& other) const { return begin < other.end && other.begin < end; }

  int64_t begin;
  int64_t end;
};

absl::Status ResultsAreViewsOfWhatTheyShare(Source& source) {
  float arena[12] = {};
  const int64_t inputs = source.Int(1, 3);
  const int64_t count = inputs + source.Int(1, 3);
  std::vector<Range> ranges;
  std::vector<Tensor> tensors;
  std::vector<int64_t> same_input;  // The first input on the same storage, or -1.
  for (int64_t i = 0; i < count; ++i) {
    const int64_t kind = source.Int(0, i < inputs ? 3 : 4);
    const int64_t begin = source.Int(0, 8);
    const int64_t length = source.Int(1, 3);
    const int64_t parent = kind == 4 ? source.Int(0, inputs - 1) : -1;
    source.Log("tensor of kind ", kind, " at ", begin, " of ", length, " on ", parent);
    same_input.push_back(parent);
    if (kind == 4) {
      ranges.push_back({ranges[parent].begin, ranges[parent].begin + 1});
      tensors.push_back(*tensors[parent].Narrow(0, 0, 1));
    } else if (kind == 3) {
      ranges.push_back({100 * (i + 1), 100 * (i + 1) + length});
      tensors.push_back(*Zeros(ReferenceContext(), {length}, DType::kFloat32));
    } else {
      ranges.push_back({begin, begin + length});
      Buffer bytes({reinterpret_cast<std::byte*>(arena + begin), length * sizeof(float)},
                   Access::kReadWrite);
      tensors.push_back(*Tensor::Make(Storage::Borrow(std::move(bytes)),
                                      *Layout::RowMajor({length}), DType::kFloat32));
    }
  }
  // The lowest number that a chain of overlaps leads to.
  std::vector<int64_t> lowest(count);
  for (int64_t i = 0; i < count; ++i) lowest[i] = i;
  for (int64_t step = 0; step < count * count * count; ++step) {
    const int64_t i = step % count;
    const int64_t j = step / count % count;
    if (ranges[i].Meets(ranges[j])) lowest[i] = std::min(lowest[i], lowest[j]);
  }

  std::vector<Variable> all(tensors.begin(), tensors.begin() + inputs);
  std::vector<autograd::Value> results(tensors.begin() + inputs, tensors.end());
  tensors.clear();
  const auto backward = [](const autograd::BackwardCall&) { return autograd::Gradients(); };
  SW_RETURN_IF_ERROR(all[0].SetRequiresGrad(true));
  for (Variable& result : autograd::RecordAll({"f", all, backward}, std::move(results)))
    all.push_back(std::move(result));
  for (int64_t i = inputs; i < count; ++i) {
    const int64_t wanted = same_input[i] >= 0 ? same_input[i] : lowest[i];
    source.Reached(wanted == i ? "alone" : wanted < inputs ? "shares an input" : "shares a result");
    const std::optional<Variable> base = all[i].base();
    if (wanted != i) SW_CLAIM(base == all[wanted].base().value_or(all[wanted]), "result ", i);
    if (wanted == i) SW_CLAIM(!base || std::ranges::count(all, *base) == 0, "result ", i);
  }
  return absl::OkStatus();
}

// Ownership finds every reference if it is given every variable, and otherwise misses some.
absl::Status OwnersAreAllFound(Source& source) {
  const Context& context = ReferenceContext();
  std::vector<Variable> variables = {*Variable::Leaf(*Zeros(context, {2}, DType::kFloat32))};
  for (int64_t steps = source.Int(0, 4); steps > 0; --steps) {
    const Variable a = source.PickFrom(variables);
    const Variable b = source.PickFrom(variables);
    const int64_t kind = source.Int(0, 2);
    source.Log("step ", kind);
    variables.push_back(kind == 0   ? *Mul(context, a, b)
                        : kind == 1 ? *a.Flip({0})
                                    : *Add(context, a, b));
  }
  SW_CLAIM(!variables[0].grad_fn() && (variables.size() == 1 || variables.back().grad_fn()));
  std::optional<Tensor> outside;
  if (source.Bool()) outside = source.PickFrom(variables).tensor();
  source.Reached(outside ? "held outside" : "all found");
  autograd::internal::Ownership ownership;
  for (const Variable& variable : variables) ownership.Add(variable);
  int64_t unseen = 0;
  size_t owners = 0;
  for (const auto& part : ownership.parts()) {
    SW_CLAIM(part.unseen >= 0 && part.observer == nullptr);
    unseen += part.unseen;
    for (const size_t owner : part.owners) SW_CLAIM(owner < ownership.parts().size());
    owners += part.owners.size();
  }
  SW_CLAIM(unseen == (outside ? 1 : 0) && owners + variables.size() >= ownership.parts().size());
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ResultsAreViewsOfWhatTheyShare, "alone", "shares an input", "shares a result");
SW_PROPERTY(OwnersAreAllFound, "held outside", "all found");

}  // namespace stridewise::proptest

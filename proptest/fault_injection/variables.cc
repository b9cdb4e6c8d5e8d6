#include "stridewise/proptest/fault_injection/variables.h"

#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/proptest/fault_injection/arguments.h"

namespace stridewise::proptest {
namespace {

using autograd::Value;
using autograd::Variable;

// The sizes and the type of a gradient, as the manual gives them.
std::pair<IntVector, DType> GradientOf(const Value& value) {
  const auto own = [](IntSpan sizes) { return IntVector(sizes.begin(), sizes.end()); };
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return {own(tensor->sizes()), tensor->dtype()};
  }
  if (const auto* mx = std::get_if<MxTensor>(&value)) return {mx->sizes(), DType::kFloat32};
  const auto& group = std::get<GroupedTensor>(value);
  return {own(group.layout().sizes()), group.quantized() ? DType::kFloat32 : group.dtype()};
}

Value AnotherKind(CallChecker& checker) {
  if (checker.source().Bool())
    return Mx(checker, OperandRole::kInput, {1, kMxBlockSize}, MxForm::Draw(checker));
  const std::optional<GroupLayout> layout =
      checker.source().Bool() ? AnyGroupLayout(checker) : std::nullopt;
  if (const auto group =
          layout ? Group(checker, OperandRole::kInput, *layout, DType::kFloat32) : std::nullopt) {
    return *group;
  }
  return Input(checker, {2}, DType::kFloat32);
}

Value Seed(CallChecker& checker, const Variable& root) {
  if (checker.DrawInvalid()) return AnotherKind(checker);
  const auto [sizes, dtype] = GradientOf(root.value());
  if (const auto* group = std::get_if<GroupedTensor>(&root.value());
      group && checker.source().Bool()) {
    std::optional<MxForm> form;
    if (group->quantized()) form = MxForm::Draw(checker);
    if (const auto seed = Group(checker, OperandRole::kInput, group->layout(), dtype, form))
      return *seed;
  }
  return Input(checker, sizes, checker.source().Bool() ? DType::kFloat32 : dtype);
}

}  // namespace

void WatchVariable(CallChecker& checker, const Variable& variable) {
  checker.Watch([variable] {
    const std::optional<autograd::GradFn> function = variable.grad_fn();
    const std::optional<Tensor> grad = variable.grad();
    return absl::StrCat("a variable from ", function ? function->name() : "nothing",
                        variable.base() ? ", a view" : "",
                        variable.requires_grad() ? ", requiring" : ", not requiring",
                        " a gradient, with one at ", grad ? grad->address() : 1);
  });
}

Variable Var(CallChecker& checker, Value value) {
  if (checker.DrawInvalid()) value = AnotherKind(checker);
  Variable variable(value);
  WatchVariable(checker, variable);
  if (checker.source().OneIn(5)) {
    checker.source().Log("# A constant.");
  } else if (!SW_TRY(checker, variable.SetRequiresGrad(true))) {
    return variable;
  }
  if (variable.requires_grad() && checker.source().OneIn(3)) {
    const auto [sizes, dtype] = GradientOf(value);
    const Tensor grad = Output(checker, sizes, dtype);
    SW_TRY(checker, variable.SetGrad(grad));
  }
  return variable;
}

void Differentiate(CallChecker& checker, const std::optional<Variable>& root) {
  if (!root || (!root->requires_grad() && !checker.DrawInvalid())) return;
  WatchVariable(checker, *root);
  const IntVector sizes = GradientOf(root->value()).first;
  const int64_t numel = Layout::RowMajor(sizes).value_or(Layout()).numel();
  if (numel > 1 << 16 && numel <= kMaxTerms) return;  // Backward would rightly take long.
  autograd::BackwardOptions options;
  if (!checker.DrawInvalid() && (numel != 1 || checker.source().Bool()))
    options.gradient = Seed(checker, *root);
  if (checker.DrawInvalid()) {
    const int64_t victim = checker.source().Int(0, std::ssize(checker.tensors()) - 1);
    const Storage storage = checker.tensors()[victim].storage();
    const bool write = checker.source().OneIn(3);
    checker.source().Log(write ? "# Writing to t" : "# Releasing t", victim);
    (write ? storage.PinWrite().status() : storage.Release()).IgnoreError();
  }
  options.retain_graph = checker.source().OneIn(4);
  const bool done = SW_TRY(checker, Backward(checker.context(), *root, options));
  if (done && !options.retain_graph && checker.DrawInvalid())
    SW_TRY(checker, Backward(checker.context(), *root, options));
}

}  // namespace stridewise::proptest

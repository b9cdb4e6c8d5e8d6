#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/grouped.h"
#include "stridewise/core/autograd/matmul.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/fault_injection/products.h"
#include "stridewise/proptest/fault_injection/scenarios.h"
#include "stridewise/proptest/fault_injection/variables.h"
#include "stridewise/proptest/fault_injection/views.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;
using enum DType;

// One of several results, so that the others get gradients of zero.
std::optional<Variable> AnyOf(CallChecker& checker,
                              const std::optional<std::vector<Variable>>& results) {
  if (!results || results->empty()) return std::nullopt;
  return checker.source().PickFrom(*results);
}

void Views(CallChecker& checker) {
  const Tensor tensor = Output(checker, Sizes(checker, 2, 3), kFloat32);
  const std::optional<Variable> view = TryView(checker, Var(checker, tensor), tensor.layout());
  Differentiate(checker, view);
}

void Operations(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker, 1, 3);
  const Variable a = Var(checker, Input(checker, sizes, WideFloat(checker)));
  const auto other = [&] {
    return Var(checker, Input(checker, checker.source().Bool() ? IntSpan() : sizes, kFloat32));
  };
  const IntVector dims = Ints(checker, {-1});
  switch (checker.source().Int(0, 6)) {
    case 0: {
      const Variable b = other();
      return Differentiate(checker, SW_TRY(checker, Add(context, a, b)));
    }
    case 1: {
      const Variable b = checker.source().OneIn(4) ? a : other();
      return Differentiate(checker, SW_TRY(checker, Mul(context, a, b)));
    }
    case 2: {
      const IntVector summed = checker.source().Bool() ? IntVector() : dims;
      return Differentiate(checker, SW_TRY(checker, Sum(context, a, summed)));
    }
    case 3:
      return Differentiate(checker, SW_TRY(checker, Clone(context, a)));
    case 4: {
      const DType dtype = WideFloat(checker);
      return Differentiate(checker, SW_TRY(checker, Cast(context, a, dtype)));
    }
    case 5:
      return Differentiate(checker, SW_TRY(checker, Contiguous(context, a)));
    default:
      return Differentiate(checker, SW_TRY(checker, Reshape(context, a, dims)));
  }
}

void Joins(CallChecker& checker) {
  const Context& context = checker.context();
  const IntVector sizes = Sizes(checker, 1, 2);
  const std::vector<Tensor> tensors = {
      Input(checker, sizes, kFloat32),
      Input(checker, checker.source().OneIn(4) ? IntVector{0} : sizes, kFloat32)};
  const std::vector<Variable> parts = {Var(checker, tensors[0]), Var(checker, tensors[1])};
  const int64_t dim = Int(checker, -1);
  if (checker.source().Bool())
    return Differentiate(checker, SW_TRY(checker, Cat(context, parts, dim)));
  std::optional<Variable> flat = SW_TRY(checker, FlattenDenseTensors(context, parts));
  if (!flat || checker.DrawInvalid()) flat = parts[0];
  Differentiate(checker,
                AnyOf(checker, SW_TRY(checker, UnflattenDenseTensors(context, *flat, tensors))));
}

void Writes(CallChecker& checker) {
  const Context& context = checker.context();
  const Tensor tensor = Output(checker, Sizes(checker, 1, 2), kFloat32);
  const Variable leaf = Var(checker, tensor);
  const std::optional<Variable> base =
      checker.DrawInvalid() ? leaf : SW_TRY(checker, Clone(context, leaf));
  if (!base) return;
  if (const auto* own = std::get_if<Tensor>(&base->value())) checker.WatchOutput(*own);
  const std::optional<Variable> earlier = SW_TRY(checker, base->Flip({0}));
  const std::optional<Variable> view = checker.DrawInvalid()
                                           ? TryView(checker, Identity(*base), tensor.layout())
                                           : SW_TRY(checker, base->Slice(0, 1, 9));
  if (!view) return;
  WatchVariable(checker, *base);
  if (checker.source().Bool()) {
    const int64_t value = Int(checker, 1);
    SW_TRY(checker, Fill(context, *view, value));
  } else {
    const Variable src = Var(checker, Input(checker, {}, kFloat32));
    SW_TRY(checker, Copy(context, *view, src));
  }
  Differentiate(checker, checker.source().Bool() ? earlier : base);
}

void Leaves(CallChecker& checker) {
  const Tensor tensor = Output(checker, {2, 2}, kFloat32);
  const Variable x = Var(checker, tensor);
  SW_TRY(checker, Variable::Leaf(x.value()));
  SW_TRY(checker, absl::StatusOr<Variable>(x.Detach()));
  const std::optional<Variable> view = SW_TRY(checker, absl::StatusOr<Variable>(Identity(x)));
  if (!view) return;
  WatchVariable(checker, *view);
  SW_TRY(checker, view->SetRequiresGrad(true));
  if (checker.DrawInvalid()) SW_TRY(checker, view->SetRequiresGrad(false));
  const std::optional<Tensor> grad = checker.DrawInvalid() ? std::optional(tensor) : std::nullopt;
  SW_TRY(checker, view->SetGrad(grad));
  SW_TRY(checker, x.SetRequiresGrad(false));
  Differentiate(checker, view);
}

// A function of the user's, which may break each rule of a backward.
void Functions(CallChecker& checker) {
  const Variable x = Var(checker, Input(checker, {2}, kFloat32));
  const Tensor y = Input(checker, {2}, kFloat32);
  const Tensor gradient = Input(checker, {2}, kFloat32);
  const int64_t flaw = checker.DrawInvalid() ? checker.source().Int(1, 4) : 0;
  const bool drops = checker.source().OneIn(4);
  autograd::Function function{"own", {x}, nullptr, {{"y", y}}};
  if (flaw != 1) {
    function.backward =
        [=](const autograd::BackwardCall& call) -> absl::StatusOr<autograd::Gradients> {
      SW_RETURN_IF_ERROR(call.Saved<Tensor>(flaw == 2 ? "z" : "y").status());
      if (flaw == 3) SW_RETURN_IF_ERROR(call.Saved<MxTensor>("y").status());
      if (drops || call.Needs(1)) return autograd::Gradients(1);
      return autograd::Gradients(flaw == 4 ? 2 : 1, gradient);
    };
  }
  Differentiate(checker, SW_TRY(checker, absl::StatusOr<Variable>(Record(function, y))));
}

void Quantized(CallChecker& checker) {
  const Context& context = checker.context();
  const MxForm form = MxForm::Draw(checker);
  const std::optional<GroupLayout> layout =
      checker.source().Bool() ? AnyGroupLayout(checker) : std::nullopt;
  const auto group = layout ? Group(checker, OperandRole::kInput, *layout, kFloat32) : std::nullopt;
  const Variable x = group ? Var(checker, *group)
                           : Var(checker, Input(checker, MxSizes(checker), WideFloat(checker)));
  std::optional<Variable> mx =
      SW_TRY(checker, QuantizeMx(context, x, form.options, form.direction, form.scale_layout));
  if (!mx || checker.DrawInvalid()) mx = Var(checker, x.value());
  switch (checker.source().Int(0, 3)) {
    case 0:
      return Differentiate(checker, SW_TRY(checker, DequantizeMx(context, *mx)));
    case 1:
      return Differentiate(checker, SW_TRY(checker, StraightThrough(x, mx->value())));
    case 2:
      return Differentiate(checker, SW_TRY(checker, absl::StatusOr<Variable>(Identity(*mx))));
    default:
      if (!group && !checker.has_invalid_argument()) return;
      return Differentiate(checker, AnyOf(checker, SW_TRY(checker, Split(*mx, form.direction))));
  }
}

void Groups(CallChecker& checker) {
  const Context& context = checker.context();
  const auto make = [&]() -> std::optional<Variable> {
    if (checker.source().Bool()) {
      const std::vector<Variable> members = {
          Var(checker, Input(checker, {Size(checker, {1, 0}), 2}, kFloat32)),
          Var(checker, Input(checker, {3, Size(checker, {2, 1})}, kFloat32))};
      return SW_TRY(checker, autograd::FromTensors(context, members));
    }
    const std::optional<GroupLayout> layout = AnyGroupLayout(checker);
    if (!layout) return std::nullopt;
    const Variable values =
        Var(checker, Flat(checker, OperandRole::kInput, layout->capacity(), kFloat32));
    return SW_TRY(checker, Wrap(*layout, values));
  };
  std::optional<Variable> group = make();
  if (!group) return;
  const IntVector sizes = Ints(checker, group->group().layout().sizes());
  const int64_t members = group->group().members();
  if (checker.DrawInvalid()) group = Var(checker, group->value());
  switch (checker.source().Int(0, 3)) {
    case 0:
      return Differentiate(checker, SW_TRY(checker, Values(*group)));
    case 1:
      return Differentiate(checker, SW_TRY(checker, group->View(sizes)));
    case 2:
      return Differentiate(checker, AnyOf(checker, SW_TRY(checker, Split(*group))));
    default:
      if (members == 0 && !checker.has_invalid_argument()) return;
      return Differentiate(checker, SW_TRY(checker, Member(*group, Int(checker, -1))));
  }
}

autograd::Factor FactorOf(CallChecker& checker, const MatmulOperand& operand) {
  const Variable stored = operand.mx() ? Var(checker, *operand.mx()) : Var(checker, operand.data());
  return operand.transposed() ? autograd::Transposed(stored) : stored;
}

void Products(CallChecker& checker) {
  const Context& context = checker.context();
  const std::optional<DType> dtype = ResultType(checker);
  if (checker.source().Bool()) {
    const MatmulCase c = MatmulCase::Draw(checker);
    const autograd::Factor a = FactorOf(checker, c.a);
    const autograd::Factor b = FactorOf(checker, c.b);
    return Differentiate(checker, SW_TRY(checker, Matmul(context, a, b, dtype)));
  }
  const OffsCase c = OffsCase::Draw(checker);
  const autograd::Factor a = FactorOf(checker, c.a);
  const autograd::Factor b = FactorOf(checker, c.b);
  Differentiate(checker, SW_TRY(checker, GroupedMm(context, a, b, c.offs, dtype)));
}

void Experts(CallChecker& checker) {
  const std::optional<ExpertCase> c = ExpertCase::Draw(checker);
  if (!c) return;
  const Variable x = Var(checker, c->x);
  if (checker.source().Bool()) {
    const Variable y = Var(checker, c->y);
    return Differentiate(checker, SW_TRY(checker, GroupedMmWeightGrad(checker.context(), x, y)));
  }
  const autograd::Factor weights = FactorOf(checker, c->weights);
  Differentiate(checker, SW_TRY(checker, GroupedMm(checker.context(), x, weights)));
}

void Scaled(CallChecker& checker) {
  const ScaledCase c = ScaledCase::Draw(checker);
  std::vector<Variable> in;
  for (const Tensor& tensor : {c.a, c.b, c.scale_a, c.scale_b}) {
    in.push_back(c.mx && !checker.DrawInvalid() ? Variable(tensor) : Var(checker, tensor));
  }
  std::optional<Variable> bias;
  if (c.options.bias) bias = Var(checker, *c.options.bias);
  Differentiate(checker, SW_TRY(checker, ScaledMm(checker.context(), in[0], in[1], in[2], in[3],
                                                  bias, c.options.dtype)));
}

}  // namespace

std::vector<Scenario> AutogradScenarios() {
  return {{"gradients of views", Views},
          {"gradients of operations", Operations},
          {"gradients of joins", Joins},
          {"gradients of writes", Writes},
          {"leaves", Leaves},
          {"gradients of a user's function", Functions},
          {"gradients of quantizing", Quantized},
          {"gradients of groups", Groups},
          {"gradients of products", Products},
          {"gradients of experts", Experts},
          {"gradients of scaled products", Scaled}};
}

}  // namespace stridewise::proptest

#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/grouped.h"
#include "stridewise/core/autograd/matmul.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/proptest/calls/arguments.h"
#include "stridewise/proptest/calls/products.h"
#include "stridewise/proptest/calls/scenes.h"
#include "stridewise/proptest/calls/variables.h"
#include "stridewise/proptest/calls/views.h"

namespace stridewise::proptest {
namespace {

using autograd::Variable;
using enum DType;

// One of several results, so that the others get gradients of zero.
std::optional<Variable> AnyOf(Trial& t, const std::optional<std::vector<Variable>>& results) {
  if (!results || results->empty()) return std::nullopt;
  return t.source().PickFrom(*results);
}

void Views(Trial& t) {
  const Tensor tensor = Output(t, Sizes(t, 2, 3), kFloat32);
  const std::optional<Variable> view = TryView(t, Var(t, tensor), tensor.layout());
  Differentiate(t, view);
}

void Operations(Trial& t) {
  const Context& context = t.context();
  const IntVector sizes = Sizes(t, 1, 3);
  const Variable a = Var(t, Input(t, sizes, WideFloat(t)));
  const auto other = [&] {
    return Var(t, Input(t, t.source().Bool() ? IntSpan() : sizes, kFloat32));
  };
  const IntVector dims = Ints(t, {-1});
  switch (t.source().Int(0, 6)) {
    case 0: {
      const Variable b = other();
      return Differentiate(t, SW_TRY(t, Add(context, a, b)));
    }
    case 1: {
      const Variable b = t.source().OneIn(4) ? a : other();
      return Differentiate(t, SW_TRY(t, Mul(context, a, b)));
    }
    case 2: {
      const IntVector summed = t.source().Bool() ? IntVector() : dims;
      return Differentiate(t, SW_TRY(t, Sum(context, a, summed)));
    }
    case 3:
      return Differentiate(t, SW_TRY(t, Clone(context, a)));
    case 4: {
      const DType dtype = WideFloat(t);
      return Differentiate(t, SW_TRY(t, Cast(context, a, dtype)));
    }
    case 5:
      return Differentiate(t, SW_TRY(t, Contiguous(context, a)));
    default:
      return Differentiate(t, SW_TRY(t, Reshape(context, a, dims)));
  }
}

void Joins(Trial& t) {
  const Context& context = t.context();
  const IntVector sizes = Sizes(t, 1, 2);
  const std::vector<Tensor> tensors = {
      Input(t, sizes, kFloat32), Input(t, t.source().OneIn(4) ? IntVector{0} : sizes, kFloat32)};
  const std::vector<Variable> parts = {Var(t, tensors[0]), Var(t, tensors[1])};
  const int64_t dim = Int(t, -1);
  if (t.source().Bool()) return Differentiate(t, SW_TRY(t, Cat(context, parts, dim)));
  std::optional<Variable> flat = SW_TRY(t, FlattenDenseTensors(context, parts));
  if (!flat || t.Spoils()) flat = parts[0];
  Differentiate(t, AnyOf(t, SW_TRY(t, UnflattenDenseTensors(context, *flat, tensors))));
}

void Writes(Trial& t) {
  const Context& context = t.context();
  const Tensor tensor = Output(t, Sizes(t, 1, 2), kFloat32);
  const Variable leaf = Var(t, tensor);
  const std::optional<Variable> base = t.Spoils() ? leaf : SW_TRY(t, Clone(context, leaf));
  if (!base) return;
  if (const auto* own = std::get_if<Tensor>(&base->value())) t.WatchOutput(*own);
  const std::optional<Variable> earlier = SW_TRY(t, base->Flip({0}));
  const std::optional<Variable> view =
      t.Spoils() ? TryView(t, Identity(*base), tensor.layout()) : SW_TRY(t, base->Slice(0, 1, 9));
  if (!view) return;
  WatchVariable(t, *base);
  if (t.source().Bool()) {
    const int64_t value = Int(t, 1);
    SW_TRY(t, Fill(context, *view, value));
  } else {
    const Variable src = Var(t, Input(t, {}, kFloat32));
    SW_TRY(t, Copy(context, *view, src));
  }
  Differentiate(t, t.source().Bool() ? earlier : base);
}

void Leaves(Trial& t) {
  const Tensor tensor = Output(t, {2, 2}, kFloat32);
  const Variable x = Var(t, tensor);
  SW_TRY(t, Variable::Leaf(x.value()));
  SW_TRY(t, absl::StatusOr<Variable>(x.Detach()));
  const std::optional<Variable> view = SW_TRY(t, absl::StatusOr<Variable>(Identity(x)));
  if (!view) return;
  WatchVariable(t, *view);
  SW_TRY(t, view->SetRequiresGrad(true));
  if (t.Spoils()) SW_TRY(t, view->SetRequiresGrad(false));
  const std::optional<Tensor> grad = t.Spoils() ? std::optional(tensor) : std::nullopt;
  SW_TRY(t, view->SetGrad(grad));
  SW_TRY(t, x.SetRequiresGrad(false));
  Differentiate(t, view);
}

// A function of the user's, which may break each rule of a backward.
void Functions(Trial& t) {
  const Variable x = Var(t, Input(t, {2}, kFloat32));
  const Tensor y = Input(t, {2}, kFloat32);
  const Tensor gradient = Input(t, {2}, kFloat32);
  const int64_t flaw = t.Spoils() ? t.source().Int(1, 4) : 0;
  const bool drops = t.source().OneIn(4);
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
  Differentiate(t, SW_TRY(t, absl::StatusOr<Variable>(Record(function, y))));
}

void Quantized(Trial& t) {
  const Context& context = t.context();
  const MxForm form = MxForm::Draw(t);
  const std::optional<GroupLayout> layout = t.source().Bool() ? AnyGroupLayout(t) : std::nullopt;
  const auto group = layout ? Group(t, Role::kInput, *layout, kFloat32) : std::nullopt;
  const Variable x = group ? Var(t, *group) : Var(t, Input(t, MxSizes(t), WideFloat(t)));
  std::optional<Variable> mx =
      SW_TRY(t, QuantizeMx(context, x, form.options, form.direction, form.scale_layout));
  if (!mx || t.Spoils()) mx = Var(t, x.value());
  switch (t.source().Int(0, 3)) {
    case 0:
      return Differentiate(t, SW_TRY(t, DequantizeMx(context, *mx)));
    case 1:
      return Differentiate(t, SW_TRY(t, StraightThrough(x, mx->value())));
    case 2:
      return Differentiate(t, SW_TRY(t, absl::StatusOr<Variable>(Identity(*mx))));
    default:
      if (!group && !t.spoiled()) return;
      return Differentiate(t, AnyOf(t, SW_TRY(t, Split(*mx, form.direction))));
  }
}

void Groups(Trial& t) {
  const Context& context = t.context();
  const auto make = [&]() -> std::optional<Variable> {
    if (t.source().Bool()) {
      const std::vector<Variable> members = {Var(t, Input(t, {Size(t, {1, 0}), 2}, kFloat32)),
                                             Var(t, Input(t, {3, Size(t, {2, 1})}, kFloat32))};
      return SW_TRY(t, autograd::FromTensors(context, members));
    }
    const std::optional<GroupLayout> layout = AnyGroupLayout(t);
    if (!layout) return std::nullopt;
    const Variable values = Var(t, Flat(t, Role::kInput, layout->capacity(), kFloat32));
    return SW_TRY(t, Wrap(*layout, values));
  };
  std::optional<Variable> group = make();
  if (!group) return;
  const IntVector sizes = Ints(t, group->group().layout().sizes());
  const int64_t members = group->group().members();
  if (t.Spoils()) group = Var(t, group->value());
  switch (t.source().Int(0, 3)) {
    case 0:
      return Differentiate(t, SW_TRY(t, Values(*group)));
    case 1:
      return Differentiate(t, SW_TRY(t, group->View(sizes)));
    case 2:
      return Differentiate(t, AnyOf(t, SW_TRY(t, Split(*group))));
    default:
      if (members == 0 && !t.spoiled()) return;
      return Differentiate(t, SW_TRY(t, Member(*group, Int(t, -1))));
  }
}

autograd::Factor FactorOf(Trial& t, const MatmulOperand& operand) {
  const Variable stored = operand.mx() ? Var(t, *operand.mx()) : Var(t, operand.data());
  return operand.transposed() ? autograd::Transposed(stored) : stored;
}

void Products(Trial& t) {
  const Context& context = t.context();
  const std::optional<DType> dtype = ResultType(t);
  if (t.source().Bool()) {
    const MatmulCase c = MatmulCase::Draw(t);
    const autograd::Factor a = FactorOf(t, c.a);
    const autograd::Factor b = FactorOf(t, c.b);
    return Differentiate(t, SW_TRY(t, Matmul(context, a, b, dtype)));
  }
  const OffsCase c = OffsCase::Draw(t);
  const autograd::Factor a = FactorOf(t, c.a);
  const autograd::Factor b = FactorOf(t, c.b);
  Differentiate(t, SW_TRY(t, GroupedMm(context, a, b, c.offs, dtype)));
}

void Experts(Trial& t) {
  const std::optional<ExpertCase> c = ExpertCase::Draw(t);
  if (!c) return;
  const Variable x = Var(t, c->x);
  if (t.source().Bool()) {
    const Variable y = Var(t, c->y);
    return Differentiate(t, SW_TRY(t, GroupedMmWeightGrad(t.context(), x, y)));
  }
  const autograd::Factor weights = FactorOf(t, c->weights);
  Differentiate(t, SW_TRY(t, GroupedMm(t.context(), x, weights)));
}

void Scaled(Trial& t) {
  const ScaledCase c = ScaledCase::Draw(t);
  std::vector<Variable> in;
  for (const Tensor& tensor : {c.a, c.b, c.scale_a, c.scale_b}) {
    in.push_back(c.mx && !t.Spoils() ? Variable(tensor) : Var(t, tensor));
  }
  std::optional<Variable> bias;
  if (c.options.bias) bias = Var(t, *c.options.bias);
  Differentiate(
      t, SW_TRY(t, ScaledMm(t.context(), in[0], in[1], in[2], in[3], bias, c.options.dtype)));
}

}  // namespace

std::vector<Scene> AutogradScenes() {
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

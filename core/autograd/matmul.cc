#include "stridewise/core/autograd/matmul.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise::autograd {
namespace {

// Backward products stay in float32 until any broadcast has been summed away.
constexpr DType kWide = DType::kFloat32;

using Product =
    absl::FunctionRef<absl::StatusOr<Tensor>(const MatmulOperand&, const MatmulOperand&)>;

// How a factor entered a product.
struct Form {
  explicit Form(const Factor& factor)
      : vector(internal::SlotOf(factor.variable.value()).sizes.size() == 1),
        transposed(factor.transposed && !vector) {}

  bool vector;
  bool transposed;
};

absl::StatusOr<MatmulOperand> OperandOf(const Value& value, bool transposed) {
  if (std::holds_alternative<GroupedTensor>(value)) {
    return InvalidArgument("expected a tensor, plain or quantized, not a group");
  }
  const auto* mx = std::get_if<MxTensor>(&value);
  const MatmulOperand operand = mx != nullptr ? MatmulOperand(*mx) : std::get<Tensor>(value);
  return transposed ? Transposed(operand) : operand;
}

absl::StatusOr<MatmulOperand> OperandOf(const Factor& factor) {
  return OperandOf(factor.variable.value(), factor.transposed);
}

// A saved factor as the matrix that the product saw. A vector gains the dimension `missing`.
absl::StatusOr<MatmulOperand> SavedMatrix(const BackwardCall& call, const char* name, Form form,
                                          int missing = 0) {
  SW_ASSIGN_OR_RETURN(const Value value, call.SavedValue(name));
  if (form.vector) return std::get<Tensor>(value).Unsqueeze(missing);
  return OperandOf(value, form.transposed);
}

// `a` may be saved in another form than it has.
Function Saving(Function function, Value a) {
  const std::vector<Variable>& inputs = function.inputs;
  if (inputs[1].requires_grad()) function.saved.emplace_back("a", std::move(a));
  if (inputs[0].requires_grad()) function.saved.emplace_back("b", inputs[1].value());
  return function;
}

// For y = a b, these are dy b' and a' dy. That holds for each form of GroupedMm with offs too.
absl::StatusOr<Gradients> ProductBackward(const BackwardCall& call, Form a_form, Form b_form,
                                          Product product) {
  Tensor dy = call.gradient();
  if (b_form.vector) dy = *dy.Unsqueeze(-1);
  if (a_form.vector) dy = *dy.Unsqueeze(-2);
  const MatmulOperand dy_transposed = stridewise::Transposed(dy);
  Gradients gradients(2);
  if (call.Needs(0)) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand b, SavedMatrix(call, "b", b_form, 1));
    SW_ASSIGN_OR_RETURN(gradients[0],
                        a_form.transposed ? product(b, dy_transposed) : product(dy, Transposed(b)));
  }
  if (call.Needs(1)) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand a, SavedMatrix(call, "a", a_form, 0));
    SW_ASSIGN_OR_RETURN(gradients[1], b_form.transposed || b_form.vector
                                          ? product(dy_transposed, a)
                                          : product(Transposed(a), dy));
  }
  return gradients;
}

absl::StatusOr<Tensor> RowsTimesStack(const Context& context, const GroupedTensor& rows,
                                      const MatmulOperand& stack) {
  SW_ASSIGN_OR_RETURN(const GroupedTensor product, GroupedMm(context, rows, stack, kWide));
  return AsGradient(context, product);
}

absl::StatusOr<Gradients> GroupedBackward(const BackwardCall& call, const GroupLayout& y_layout,
                                          Form b_form) {
  const Context& context = call.context();
  SW_ASSIGN_OR_RETURN(const GroupedTensor dy, internal::GradientAsGroup(call, y_layout));
  Gradients gradients(2);
  if (call.Needs(0)) {
    SW_ASSIGN_OR_RETURN(const MatmulOperand b, SavedMatrix(call, "b", b_form));
    SW_ASSIGN_OR_RETURN(gradients[0], RowsTimesStack(context, dy, Transposed(b)));
  }
  if (call.Needs(1)) {
    SW_ASSIGN_OR_RETURN(const GroupedTensor a, call.Saved<GroupedTensor>("a"));
    SW_ASSIGN_OR_RETURN(gradients[1], b_form.transposed
                                          ? GroupedMmWeightGrad(context, dy, a, kWide)
                                          : GroupedMmWeightGrad(context, a, dy, kWide));
  }
  return gradients;
}

absl::StatusOr<Gradients> WeightGradBackward(const BackwardCall& call) {
  const MatmulOperand dy = call.gradient();
  Gradients gradients(2);
  for (size_t i = 0; i < 2; ++i) {
    if (!call.Needs(i)) continue;
    SW_ASSIGN_OR_RETURN(const GroupedTensor other, call.Saved<GroupedTensor>(i == 0 ? "b" : "a"));
    SW_ASSIGN_OR_RETURN(gradients[i],
                        RowsTimesStack(call.context(), other, i == 0 ? Transposed(dy) : dy));
  }
  return gradients;
}

// The inputs are a, b, scale_a, scale_b, and perhaps the bias.
absl::StatusOr<Gradients> ScaledBackward(const BackwardCall& call, size_t inputs) {
  const Context& context = call.context();
  SW_ASSIGN_OR_RETURN(const Tensor dy, Cast(context, call.gradient(), kWide));
  Gradients gradients(inputs);
  if (inputs == 5) gradients[4] = dy;
  constexpr const char* kNames[] = {"a", "b", "scale_a", "scale_b"};
  for (size_t side = 0; side < 2; ++side) {
    if (!call.Needs(side) && !call.Needs(side + 2)) continue;
    SW_ASSIGN_OR_RETURN(const Tensor own_scale, call.Saved<Tensor>(kNames[side + 2]));
    SW_ASSIGN_OR_RETURN(const Tensor other, call.Saved<Tensor>(kNames[1 - side]));
    SW_ASSIGN_OR_RETURN(const Tensor other_scale, call.Saved<Tensor>(kNames[3 - side]));
    SW_ASSIGN_OR_RETURN(const Tensor scaled, Mul(context, dy, other_scale));
    const MatmulOperand across = stridewise::Transposed(other);
    SW_ASSIGN_OR_RETURN(const Tensor product, side == 0 ? Matmul(context, scaled, across, kWide)
                                                        : Matmul(context, across, scaled, kWide));
    SW_ASSIGN_OR_RETURN(gradients[side], Mul(context, product, own_scale));
    if (!call.Needs(side + 2)) continue;
    SW_ASSIGN_OR_RETURN(const Tensor own, call.Saved<Tensor>(kNames[side]));
    SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(context, own, kWide));
    SW_ASSIGN_OR_RETURN(gradients[side + 2], Mul(context, product, wide));
  }
  return gradients;
}

}  // namespace

absl::StatusOr<Variable> Matmul(const Context& context, const Factor& a, const Factor& b,
                                std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const MatmulOperand left, OperandOf(a), "matmul: a");
  SW_ASSIGN_OR_RETURN(const MatmulOperand right, OperandOf(b), "matmul: b");
  SW_ASSIGN_OR_RETURN(Tensor y, Matmul(context, left, right, dtype));
  if (!a.variable.requires_grad() && !b.variable.requires_grad()) return Variable(std::move(y));
  const auto backward = [a_form = Form(a), b_form = Form(b)](const BackwardCall& call) {
    return ProductBackward(call, a_form, b_form,
                           [&](const MatmulOperand& p, const MatmulOperand& q) {
                             return Matmul(call.context(), p, q, kWide);
                           });
  };
  return Record(Saving({"matmul", {a.variable, b.variable}, backward}, a.variable.value()),
                std::move(y));
}

absl::StatusOr<Variable> GroupedMm(const Context& context, const Variable& a, const Factor& b,
                                   std::optional<DType> dtype) {
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("grouped_mm: a", a));
  SW_ASSIGN_OR_RETURN(const MatmulOperand stack, OperandOf(b), "grouped_mm: b");
  SW_ASSIGN_OR_RETURN(const GroupedTensor y, GroupedMm(context, a.group(), stack, dtype));
  GroupedTensor saved = a.group();
  if (const std::optional<MxBuffers> columnwise = saved.mx(MxDirection::kColumnwise)) {
    SW_ASSIGN_OR_RETURN(saved, GroupedTensor::WrapMx(saved.layout(), std::nullopt, columnwise));
  }
  const auto backward = [layout = y.layout(), b_form = Form(b)](const BackwardCall& call) {
    return GroupedBackward(call, layout, b_form);
  };
  return Record(Saving({"grouped_mm", {a, b.variable}, backward}, std::move(saved)), y);
}

absl::StatusOr<Variable> GroupedMm(const Context& context, const Factor& a, const Factor& b,
                                   const std::optional<Tensor>& offs, std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const MatmulOperand left, OperandOf(a), "grouped_mm: a");
  SW_ASSIGN_OR_RETURN(const MatmulOperand right, OperandOf(b), "grouped_mm: b");
  SW_ASSIGN_OR_RETURN(Tensor y, GroupedMm(context, left, right, offs, dtype));
  const auto backward = [a_form = Form(a), b_form = Form(b), has_offs = offs.has_value()](
                            const BackwardCall& call) -> absl::StatusOr<Gradients> {
    std::optional<Tensor> ends;
    if (has_offs) {
      SW_ASSIGN_OR_RETURN(ends, call.Saved<Tensor>("offs"));
    }
    return ProductBackward(call, a_form, b_form,
                           [&](const MatmulOperand& p, const MatmulOperand& q) {
                             return GroupedMm(call.context(), p, q, ends, kWide);
                           });
  };
  Function function =
      Saving({"grouped_mm", {a.variable, b.variable}, backward}, a.variable.value());
  if (offs) function.saved.emplace_back("offs", *offs);
  return Record(std::move(function), std::move(y));
}

absl::StatusOr<Variable> GroupedMmWeightGrad(const Context& context, const Variable& a,
                                             const Variable& b, std::optional<DType> dtype) {
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("grouped_mm_weight_grad: a", a));
  SW_RETURN_IF_ERROR(internal::CheckIsGroup("grouped_mm_weight_grad: b", b));
  SW_ASSIGN_OR_RETURN(Tensor y, GroupedMmWeightGrad(context, a.group(), b.group(), dtype));
  if ((a.requires_grad() || b.requires_grad()) &&
      a.group().layout().sizes()[0] != b.group().layout().sizes()[0]) {
    return InvalidArgument("grouped_mm_weight_grad: to be recorded, ", a.group().layout(), " and ",
                           b.group().layout(), " need the same capacity in rows");
  }
  return Record(Saving({"grouped_mm_weight_grad", {a, b}, WeightGradBackward}, a.value()),
                std::move(y));
}

absl::StatusOr<Variable> ScaledMm(const Context& context, const Variable& a, const Variable& b,
                                  const Variable& scale_a, const Variable& scale_b,
                                  const std::optional<Variable>& bias, DType dtype) {
  Function function{"scaled_mm", {a, b, scale_a, scale_b}, nullptr};
  const bool factors_need = std::ranges::any_of(function.inputs, &Variable::requires_grad);
  if (bias) function.inputs.push_back(*bias);
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> in,
                      internal::TensorsOf("scaled_mm", function.inputs));
  if (factors_need && HasBlockScales(in[0], in[1], in[2], in[3])) {
    return InvalidArgument(
        "scaled_mm: codes in blocks carry no gradient; give matmul the MxTensors");
  }
  SW_ASSIGN_OR_RETURN(Tensor y, ScaledMm(context, in[0], in[1], in[2], in[3],
                                         {bias ? std::optional(in[4]) : std::nullopt, dtype}));
  function.backward = [inputs = in.size()](const BackwardCall& call) {
    return ScaledBackward(call, inputs);
  };
  if (factors_need) {
    function.saved = {{"a", in[0]}, {"b", in[1]}, {"scale_a", in[2]}, {"scale_b", in[3]}};
  }
  return Record(std::move(function), std::move(y));
}

}  // namespace stridewise::autograd

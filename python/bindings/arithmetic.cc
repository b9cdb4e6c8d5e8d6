// add, mul and sum, and the operators that are made of them.

#include "stridewise/core/ops/arithmetic.h"

#include <optional>
#include <utility>

#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

// A tensor, or a Python number, which takes its type from the other operand.
struct Term {
  Variable variable;
  bool number;
};

Term ParseTerm(nb::handle object) {
  if (Instance<TensorObject>(object) != nullptr || IsProducer(object) ||
      PyCapsule_CheckExact(object.ptr())) {
    return {ParseTensorVariable(object), false};
  }
  const DType dtype = PyBool_Check(object.ptr())         ? DType::kBool
                      : PyIndex_Check(object.ptr()) != 0 ? DType::kInt64
                                                         : DType::kFloat64;
  const Scalar value = ParseScalar(object);
  const auto context = CurrentContext();
  const Tensor tensor = OrRaise(Empty(*context, {}, dtype));
  OrRaise(Fill(*context, tensor, value));
  return {Variable(tensor), true};
}

}  // namespace
}  // namespace stridewise::python

template <>
struct nanobind::detail::type_caster<stridewise::python::Term>
    : swp::ParsingCaster<swp::Term, swp::ParseTerm> {
  static constexpr auto Name = const_name("stridewise._typing.TensorLike | float");
};

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const TensorVariable&;

struct Operation {
  const char* name;
  absl::StatusOr<Variable> (*recorded)(const Context&, const Variable&, const Variable&);
  absl::Status (*into)(const Context&, const Tensor&, const Tensor&, const Tensor&);
};

constexpr Operation kAdd = {"add", autograd::Add, AddInto};
constexpr Operation kMul = {"mul", autograd::Mul, MulInto};

absl::StatusOr<Variable> Combine(const Context& context, const Operation& operation,
                                 const Variable& a, const Term& b) {
  if (!b.number) return operation.recorded(context, a, b.variable);
  Variable number = b.variable;
  if (number.tensor().dtype() == DType::kFloat64 && !IsFloating(a.tensor().dtype())) {
    SW_ASSIGN_OR_RETURN(number, Cast(context, number, DType::kFloat32));
  }
  if (a.tensor().rank() > 0) return operation.recorded(context, a, number);
  // A number widens no operand of its kind. A tensor of rank 0 spares only those of higher rank.
  SW_ASSIGN_OR_RETURN(const Variable vector, a.Unsqueeze(0));
  SW_ASSIGN_OR_RETURN(const Variable result, operation.recorded(context, vector, number));
  return result.Squeeze();
}

template <const Operation& kOperation>
TensorVariable Apply(Self a, const Term& b) {
  return RunKernel([&](const Context& context) { return Combine(context, kOperation, a, b); });
}

template <const Operation& kOperation>
TensorVariable ApplyWithOut(Self a, const Term& b, const std::optional<TensorVariable>& out) {
  if (!out) return Apply<kOperation>(a, b);
  CheckOut(kOperation.name, *out, std::nullopt, {a, b.variable});
  RunKernel([&](const Context& context) {
    return kOperation.into(context, out->tensor(), a.tensor(), b.variable.tensor());
  });
  return *out;
}

template <const Operation& kOperation>
TensorVariable ApplyInPlace(Self a, const Term& b) {
  if (!a.requires_grad() && !b.variable.requires_grad()) return ApplyWithOut<kOperation>(a, b, a);
  RunKernel([&](const Context& context) -> absl::Status {
    // It runs on a clone, because the write would overwrite what the operation saves.
    SW_ASSIGN_OR_RETURN(const Variable before, Clone(context, a));
    SW_ASSIGN_OR_RETURN(const Variable after, Combine(context, kOperation, before, b));
    return Copy(context, a, after);
  });
  return a;
}

TensorVariable Negate(Self a) {
  if (a.tensor().dtype() == DType::kBool) Raise(InvalidArgument("neg: a bool has no negative"));
  return Apply<kMul>(a, ParseTerm(nb::int_(-1)));
}

TensorVariable Total(Self input, const std::optional<IntVector>& dim, bool keepdim) {
  return RunKernel([&](const Context& context) {
    return Sum(context, input, dim.value_or(IntVector()), keepdim);
  });
}

}  // namespace

void BindArithmetic(nb::module_& module, nb::class_<TensorObject>& tensor) {
  constexpr const char* kSumDoc = "Sums over `dim`, or over everything. Floats add up in float64.";
  module.def("add", ApplyWithOut<kAdd>, "input"_a, "other"_a, nb::kw_only(), "out"_a = nb::none(),
             "input + other, with PyTorch's broadcasting, result type and strides.");
  module.def("mul", ApplyWithOut<kMul>, "input"_a, "other"_a, nb::kw_only(), "out"_a = nb::none(),
             "input * other, with PyTorch's broadcasting, result type and strides.");
  module.def("sum", Total, "input"_a, "dim"_a = nb::none(), "keepdim"_a = false, kSumDoc);
  tensor.def("sum", Total, "dim"_a = nb::none(), "keepdim"_a = false, kSumDoc)
      .def("add", Apply<kAdd>, "other"_a, "self + other.")
      .def("mul", Apply<kMul>, "other"_a, "self * other.")
      .def("add_", ApplyInPlace<kAdd>, "other"_a, "Adds in place. `other` may overlap this tensor.")
      .def("mul_", ApplyInPlace<kMul>, "other"_a,
           "Multiplies in place. `other` may overlap this tensor.")
      .def("__add__", Apply<kAdd>)
      .def("__radd__", Apply<kAdd>)
      .def("__iadd__", ApplyInPlace<kAdd>)
      .def("__mul__", Apply<kMul>)
      .def("__rmul__", Apply<kMul>)
      .def("__imul__", ApplyInPlace<kMul>)
      .def("__neg__", Negate);
}

}  // namespace stridewise::python

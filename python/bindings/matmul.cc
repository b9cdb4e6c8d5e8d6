// Matrix products: matmul, scaled_mm and grouped_mm.

#include "stridewise/core/autograd/matmul.h"

#include <optional>
#include <variant>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/gpu_rules.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using autograd::Factor;

// What MxTensor.mT gives.
struct TransposedMx {
  nb::typed<nb::object, MxObject> stored;
};

int TraverseTransposed(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<TransposedMx>(self)->stored.ptr());
  return 0;
}

Factor ParseFactor(nb::handle object) {
  if (const auto* mx = Instance<MxObject>(object)) return mx->variable();
  if (const auto* mx = Instance<TransposedMx>(object))
    return autograd::Transposed(ParseVariable(mx->stored));
  return ParseTensorVariable(object);
}

}  // namespace
}  // namespace stridewise::python

template <>
struct nanobind::detail::type_caster<stridewise::autograd::Factor>
    : swp::ParsingCaster<sw::autograd::Factor, swp::ParseFactor> {
  static constexpr auto Name = const_name(
      "stridewise._typing.TensorLike | stridewise._core.MxTensor | stridewise._core.TransposedMx");
};

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using OptionalDType = std::optional<DTypeLike>;
using OptionalOut = std::optional<TensorVariable>;

MatmulOperand Unrecorded(const Factor& factor) {
  const auto* mx = std::get_if<MxTensor>(&factor.variable.value());
  const MatmulOperand operand = mx != nullptr ? MatmulOperand(*mx) : factor.variable.tensor();
  return factor.transposed ? Transposed(operand) : operand;
}

TensorVariable Dense(const Factor& a, const Factor& b, OptionalDType dtype,
                     const OptionalOut& out) {
  if (!out) return RunKernel([&](const Context& context) { return Matmul(context, a, b, dtype); });
  CheckOut("matmul", *out, dtype, {a.variable, b.variable});
  RunKernel([&](const Context& context) {
    return MatmulInto(context, out->tensor(), Unrecorded(a), Unrecorded(b));
  });
  return *out;
}

TensorVariable Scaled(const TensorVariable& a, const TensorVariable& b,
                      const TensorVariable& scale_a, const TensorVariable& scale_b,
                      const std::optional<TensorVariable>& bias, OptionalDType dtype,
                      const OptionalOut& out) {
  if (!out) {
    return RunKernel([&](const Context& context) {
      return ScaledMm(context, a, b, scale_a, scale_b, bias,
                      dtype ? dtype->value : DType::kBFloat16);
    });
  }
  CheckOut("scaled_mm", *out, dtype, {a, b, scale_a, scale_b, bias.value_or(a)});
  RunKernel([&](const Context& context) {
    return ScaledMmInto(context, out->tensor(), a.tensor(), b.tensor(), scale_a.tensor(),
                        scale_b.tensor(), bias ? std::optional(bias->tensor()) : std::nullopt);
  });
  return *out;
}

GroupVariable OfGroup(const GroupVariable& a, const Factor& b, OptionalDType dtype) {
  return RunKernel([&](const Context& context) {
    return GroupedMm(context, a, b, std::optional<DType>(dtype));
  });
}

TensorVariable AtOffsets(const Factor& a, const Factor& b, const std::optional<Tensor>& offs,
                         OptionalDType dtype, const OptionalOut& out) {
  if (!out) {
    return RunKernel([&](const Context& context) { return GroupedMm(context, a, b, offs, dtype); });
  }
  CheckOut("grouped_mm", *out, dtype, {a.variable, b.variable});
  RunKernel([&](const Context& context) {
    return GroupedMmInto(context, out->tensor(), Unrecorded(a), Unrecorded(b), offs);
  });
  return *out;
}

TensorVariable WeightGrad(const GroupVariable& a, const GroupVariable& b, OptionalDType dtype,
                          const OptionalOut& out) {
  if (!out) {
    return RunKernel(
        [&](const Context& context) { return GroupedMmWeightGrad(context, a, b, dtype); });
  }
  CheckOut("grouped_mm_weight_grad", *out, dtype, {a, b});
  RunKernel([&](const Context& context) {
    return GroupedMmWeightGradInto(context, out->tensor(), a.group(), b.group());
  });
  return *out;
}

TensorVariable AtOperator(const Factor& a, const Factor& b) { return Dense(a, b, {}, {}); }

}  // namespace

void BindMatmul(nb::module_& module) {
  static const PyType_Slot kSlots[] = {
      {Py_tp_new, reinterpret_cast<void*>(RefuseNew)},
      {Py_tp_traverse, reinterpret_cast<void*>(TraverseTransposed)},
      {}};
  nb::class_<TransposedMx>(module, "TransposedMx", nb::is_final(), nb::type_slots(kSlots),
                           "What MxTensor.mT gives, for matrix products.")
      .def_prop_ro(
          "mT", [](const TransposedMx& self) { return self.stored; }, "The MxTensor itself.");
  RefuseComparisons(nb::type<TransposedMx>());
  RefuseTruth(nb::type<TransposedMx>());
  auto mx = nb::borrow<nb::class_<MxObject>>(nb::type<MxObject>());
  mx.def_prop_ro(
      "mT",
      [](const MxVariable& self) -> nb::typed<nb::object, TransposedMx> {
        return NewInstance(TransposedMx{ToPython(self)});
      },
      "This with its last two dimensions swapped, for matrix products. Nothing is copied.");
  mx.def("__matmul__", AtOperator);
  nb::borrow<nb::class_<TensorObject>>(nb::type<TensorObject>()).def("__matmul__", AtOperator);

  module.def(
      "matmul", Dense, "input"_a, "other"_a, nb::kw_only(), "out_dtype"_a = nb::none(),
      "out"_a = nb::none(),
      "The matrix product, with PyTorch's broadcasting, summed in float32.\n\n"
      "Each operand is float32, bfloat16, float16, an 8-bit float or an MxTensor, in any layout.\n"
      "By default the result has the type of the operands wider than 8 bits, float32 if they\n"
      "differ, and bfloat16 if there are none.");
  module.def(
      "scaled_mm", Scaled, "mat_a"_a, "mat_b"_a, "scale_a"_a, "scale_b"_a, "bias"_a = nb::none(),
      nb::kw_only(), "out_dtype"_a = nb::none(), "out"_a = nb::none(),
      "(mat_a * scale_a) @ (mat_b * scale_b) + bias for 8-bit floats, as torch._scaled_mm.\n\n"
      "float32 scales have one element, shapes (M, 1) and (1, N), or one for each block of 1 x "
      "128\n"
      "or 128 x 128. E8M0 scales belong to MX blocks along K: (M, K / 32) and (K / 32, N), or\n"
      "swizzled and flat. E4M3 scales belong to NVFP4's blocks of 16. The result is bfloat16 by\n"
      "default.");
  module.def("grouped_mm", OfGroup, "mat_a"_a, "mat_b"_a, nb::kw_only(), "out_dtype"_a = nb::none(),
             "Each member of a group, (M_g, K), times its matrix of a stack (G, K, N).");
  module.def(
      "grouped_mm", AtOffsets, "mat_a"_a, "mat_b"_a, "offs"_a = nb::none(), nb::kw_only(),
      "out_dtype"_a = nb::none(), "out"_a = nb::none(),
      "One product for each group, as torch._grouped_mm. `offs` holds their int32 ends.\n\n"
      "They cut M in (M, K) @ (G, K, N), K in (M, K) @ (K, N), and N in (G, M, K) @ (K, N). Two\n"
      "stacks take none. What lies after the last end is not read, and gives zeros.");
  module.def("grouped_mm_weight_grad", WeightGrad, "mat_a"_a, "mat_b"_a, nb::kw_only(),
             "out_dtype"_a = nb::none(), "out"_a = nb::none(),
             "The stack of mat_a[g].mT @ mat_b[g]. A member without rows gives zeros.");
  module.def(
      "check_gpu_scaled_mm",
      [](const Factor& a, const Factor& b) {
        OrRaise(CheckGpuScaledMm(Unrecorded(a), Unrecorded(b)));
      },
      "mat_a"_a, "mat_b"_a,
      "Raises a ValueError that names every rule of a GPU's scaled product that these break.\n\n"
      "The rules cover types, sizes, strides, alignment and scale layouts. No GPU is needed.");
}

}  // namespace stridewise::python

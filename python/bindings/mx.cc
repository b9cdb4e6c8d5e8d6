// The class MxTensor, and the functions that make one.

#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/mx_options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const MxVariable&;

Variable Pair(const char* operation, const Variable& data, const Variable& scales,
              MxDirection direction, MxScaleLayout scale_layout) {
  RefuseGradients("wrapping MX buffers", {data, scales});
  MxTensor mx{data.tensor(), scales.tensor(), direction, scale_layout};
  OrRaise(Annotate(mx.Check(), operation));
  return Variable(std::move(mx));
}

// An MxTensor as it is, or a new one of a pair of tensors.
Variable ParseOut(nb::handle out, MxDirection direction, MxScaleLayout scale_layout) {
  if (const auto* object = Instance<MxObject>(out)) {
    Variable variable = object->variable();
    const MxTensor& mx = variable.mx();
    if (mx.direction == direction && mx.scale_layout == scale_layout) return variable;
    Raise(InvalidArgument("quantize_mx: out is ", NameOf(mx.direction), " and ",
                          NameOf(mx.scale_layout), ", not ", NameOf(direction), " and ",
                          NameOf(scale_layout)));
  }
  if (!IsSequence(out)) RaiseWrongType("an MxTensor or a pair (data, scales)", out);
  const std::vector<Variable> pair = ParseTensorVariables(out);
  if (pair.size() != 2) {
    Raise(InvalidArgument("quantize_mx: out holds ", pair.size(), " tensors, not data and scales"));
  }
  return Pair("quantize_mx: out", pair[0], pair[1], direction, scale_layout);
}

MxVariable Quantize(const TensorVariable& x, Element element, Rounding rounding,
                    NonFinite non_finite, Direction direction, ScaleLayout layout, nb::handle out) {
  const MxOptions options{element, rounding, non_finite};
  if (out.is_none()) {
    return RunKernel(
        [&](const Context& context) { return QuantizeMx(context, x, options, direction, layout); });
  }
  const Variable result = ParseOut(out, direction, layout);
  RefuseGradients("quantize_mx with out", {x, result});
  RunKernel([&](const Context& context) {
    return QuantizeMxInto(context, result.mx(), x.tensor(), options);
  });
  return result;
}

nb::typed<nb::tuple, MxVariable, MxVariable> QuantizeBothWays(const TensorVariable& x,
                                                              Element element, Rounding rounding,
                                                              NonFinite non_finite,
                                                              ScaleLayout layout) {
  const MxPair both = RunKernel([&](const Context& context) {
    return QuantizeMxBothWays(context, x.tensor(), {element, rounding, non_finite}, layout);
  });
  return ToTuple(std::vector{OrRaise(StraightThrough(x, both.rowwise, "quantize_mx")),
                             OrRaise(StraightThrough(x, both.columnwise, "quantize_mx"))});
}

TensorVariable Dequantize(Self self, std::optional<DTypeLike> dtype,
                          const std::optional<TensorVariable>& out) {
  if (!out) {
    const DType result = OrFloat32(dtype);
    return RunKernel([&](const Context& context) { return DequantizeMx(context, self, result); });
  }
  CheckOut("dequantize_mx", *out, dtype, {self});
  RunKernel(
      [&](const Context& context) { return DequantizeMxInto(context, out->tensor(), self.mx()); });
  return *out;
}

MxVariable Requantize(Self self, Rounding rounding, NonFinite non_finite, Direction direction,
                      ScaleLayout layout) {
  const MxOptions options{self.mx().element(), rounding, non_finite};
  MxTensor result = RunKernel([&](const Context& context) {
    return RequantizeMx(context, self.mx(), options, direction, layout);
  });
  return OrRaise(StraightThrough(self, std::move(result), "requantize_mx"));
}

MxVariable WithScaleLayout(Self self, ScaleLayout layout) {
  MxTensor result = RunKernel(
      [&](const Context& context) { return ConvertMxScales(context, self.mx(), layout); });
  return OrRaise(StraightThrough(self, std::move(result), "with_scale_layout"));
}

TensorVariable Codes(Self self, const Tensor& buffer) {
  RefuseGradients("taking the data or scales of an MxTensor", {self});
  return autograd::Opaque(buffer);
}

std::string Describe(Self self) {
  const MxTensor& mx = self.mx();
  return WithGradientNote(
      absl::StrCat("MxTensor(", NameOf(mx.element()), ", sizes ", FormatInts(mx.sizes()), ", ",
                   NameOf(mx.direction), ", ", NameOf(mx.scale_layout), " scales)"),
      self);
}

void BindClass(nb::module_& module) {
  nb::class_<MxObject>(module, "MxTensor", nb::is_final(), nb::is_weak_referenceable(),
                       VariableSlots(/*has_constructor=*/true),
                       "Narrow floats, with a power-of-two scale for each block of 32.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<MxObject> self, const TensorVariable& data,
             const TensorVariable& scales, Direction direction, ScaleLayout layout) {
            new (self.p) MxObject(Pair("MxTensor", data, scales, direction, layout), self.h);
          },
          "data"_a, "scales"_a, nb::kw_only(), "direction"_a = "rowwise",
          "scale_layout"_a = "compact", "Pairs existing tensors, which are not copied.")
      .def_prop_ro(
          "data", [](Self self) { return Codes(self, self.mx().data); },
          "float8_e4m3fn or float8_e5m2 of this shape, or uint8 with two E2M1 columns in each.")
      .def_prop_ro(
          "scales", [](Self self) { return Codes(self, self.mx().scales); },
          "float8_e8m0fnu, or the same bytes as uint8.")
      .def_prop_ro(
          "shape", [](Self self) { return ToTuple(self.mx().sizes()); }, "The shape of the values.")
      .def_prop_ro(
          "element", [](Self self) { return NameOf(self.mx().element()); },
          "'e4m3', 'e5m2' or 'e2m1'.")
      .def_prop_ro(
          "direction", [](Self self) { return NameOf(self.mx().direction); },
          "Which way the blocks run: 'rowwise' or 'columnwise'.")
      .def_prop_ro(
          "scale_layout", [](Self self) { return NameOf(self.mx().scale_layout); },
          "'compact', 'padded' or 'swizzled'.")
      .def("dequantize", Dequantize, "dtype"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
           "The values as float32 (the default), bfloat16 or float16, rounded once.\n\n"
           "`out` receives them, in any layout.")
      .def("requantize", Requantize, nb::kw_only(), "rounding"_a = "rceil",
           "non_finite"_a = "per_element", "direction"_a = "columnwise",
           "scale_layout"_a = "compact", "Quantizes the values anew, which rounds them again.")
      .def("with_scale_layout", WithScaleLayout, "scale_layout"_a,
           "The same data, not copied, with a copy of the scales in another layout.")
      .def("__repr__", Describe);
}

}  // namespace

void BindMx(nb::module_& module) {
  BindClass(module);
  module.def(
      "quantize_mx", Quantize, "x"_a, nb::kw_only(), "element"_a = "e4m3", "rounding"_a = "rceil",
      "non_finite"_a = "per_element", "direction"_a = "rowwise", "scale_layout"_a = "compact",
      "out"_a = nb::none(),
      nb::sig("def quantize_mx(x: stridewise._typing.TensorLike, *, "
              "element: stridewise._typing.MxElement = 'e4m3', "
              "rounding: stridewise._typing.MxRounding = 'rceil', "
              "non_finite: stridewise._typing.MxNonFinite = 'per_element', "
              "direction: stridewise._typing.MxDirection = 'rowwise', "
              "scale_layout: stridewise._typing.MxScaleLayout = 'compact', "
              "out: MxTensor | collections.abc.Sequence[stridewise._typing.TensorLike] | None"
              " = None) -> MxTensor"),
      "Quantizes float32, bfloat16 or float16 values of any layout to MXFP8 or MXFP4.\n\n"
      "Rowwise, the last size must be a multiple of 32. `rounding` picks each block's scale, "
      "under\n"
      "torchao's names; with 'rceil' and 'ceil' nothing saturates. With `non_finite` as\n"
      "'per_element', a NaN stays NaN and an infinity saturates, as in TransformerEngine; with\n"
      "'whole_block', either turns its block into NaN. `out`, an MxTensor or a pair (data,\n"
      "scales), receives the result. Gradients pass straight through.");
  module.def("quantize_mx_both_ways", QuantizeBothWays, "x"_a, nb::kw_only(), "element"_a = "e4m3",
             "rounding"_a = "rceil", "non_finite"_a = "per_element", "scale_layout"_a = "compact",
             "quantize_mx rowwise and columnwise, from one pass over `x`.");
}

}  // namespace stridewise::python

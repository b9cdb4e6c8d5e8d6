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
#include "stridewise/core/mx/batch.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/mx_options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const MxVariable&;

// `buffers` are the data, the scales, and perhaps the tensor scale.
Variable Wrap(const char* operation, const std::vector<Variable>& buffers,
              std::optional<BlockFormat> format, MxDirection direction,
              MxScaleLayout scale_layout) {
  RefuseGradients("wrapping MX buffers", buffers);
  MxTensor mx{buffers[0].tensor(), buffers[1].tensor(), direction, scale_layout};
  if (format) mx.format = *format;
  const IntSpan stack = internal::StackSizes(mx.data);
  if (buffers.size() > 2) mx.tensor_scale = Spread(buffers[2].tensor(), stack);
  if (mx.format.block == kBlockMatrix && mx.scales.numel() == 1) {
    IntVector sizes(stack.begin(), stack.end());
    sizes.resize(mx.data.rank(), 1);
    mx.scales = Spread(mx.scales, sizes);
  }
  OrRaise(Annotate(mx.Check(), operation));
  return Variable(std::move(mx));
}

// An MxTensor as it is, or a new one of its buffers.
Variable ParseOut(nb::handle out, std::optional<BlockFormat> format, MxDirection direction,
                  MxScaleLayout scale_layout) {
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
  const bool three = format && format->has_tensor_scale();
  if (pair.size() != (three ? 3 : 2)) {
    Raise(InvalidArgument("quantize_mx: out holds ", pair.size(), " tensors, not data and scales",
                          three ? " and a tensor scale" : ""));
  }
  return Wrap("quantize_mx: out", pair, format, direction, scale_layout);
}

MxVariable Quantize(const TensorVariable& x, std::optional<Format> format,
                    std::optional<Element> element, Rounding rounding, NonFinite non_finite,
                    Recipe recipe, std::optional<Like<double>> amax, bool per_matrix,
                    Direction direction, ScaleLayout layout, nb::handle out) {
  const MxOptions options =
      OptionsOf(format, element, rounding, non_finite, recipe, amax, per_matrix);
  if (out.is_none()) {
    return RunKernel(
        [&](const Context& context) { return QuantizeMx(context, x, options, direction, layout); });
  }
  const Variable result = ParseOut(out, format, direction, layout);
  RefuseGradients("quantize_mx with out", {x, result});
  RunKernel([&](const Context& context) {
    return QuantizeMxInto(context, result.mx(), x.tensor(), options);
  });
  return result;
}

nb::typed<nb::tuple, MxVariable, MxVariable> QuantizeBothWays(
    const TensorVariable& x, std::optional<Format> format, std::optional<Element> element,
    Rounding rounding, NonFinite non_finite, Recipe recipe, std::optional<Like<double>> amax,
    bool per_matrix, ScaleLayout layout) {
  const MxOptions options =
      OptionsOf(format, element, rounding, non_finite, recipe, amax, per_matrix);
  const MxPair both = RunKernel([&](const Context& context) {
    return QuantizeMxBothWays(context, x.tensor(), options, layout);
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

MxVariable Requantize(Self self, std::optional<Format> format, Rounding rounding,
                      NonFinite non_finite, Recipe recipe, bool per_matrix, Direction direction,
                      ScaleLayout layout) {
  const MxOptions options = OptionsOf(format.value_or(Format{self.mx().format}), {}, rounding,
                                      non_finite, recipe, {}, per_matrix);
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
      absl::StrCat("MxTensor(", IsMx(mx.format) ? NameOf(mx.element()) : NameOf(mx.format),
                   ", sizes ", FormatInts(mx.sizes()), ", ", NameOf(mx.direction), ", ",
                   NameOf(mx.scale_layout), " scales)"),
      self);
}

void BindClass(nb::module_& module) {
  nb::class_<MxObject>(module, "MxTensor", nb::is_final(), nb::is_weak_referenceable(),
                       VariableSlots(/*has_constructor=*/true),
                       "Narrow floats with a scale for each block: MXFP8, MXFP4, NVFP4 or FP8.")
      .def(
          "__init__",
          [](nb::pointer_and_handle<MxObject> self, const TensorVariable& data,
             const TensorVariable& scales, std::optional<Format> format,
             const std::optional<TensorVariable>& tensor_scale, Direction direction,
             ScaleLayout layout) {
            std::vector<Variable> buffers = {data, scales};
            if (tensor_scale) buffers.push_back(*tensor_scale);
            new (self.p) MxObject(Wrap("MxTensor", buffers, format, direction, layout), self.h);
          },
          "data"_a, "scales"_a, nb::kw_only(), "format"_a = nb::none(),
          "tensor_scale"_a = nb::none(), "direction"_a = "rowwise", "scale_layout"_a = "compact",
          "Pairs existing tensors, which are not copied.\n\n"
          "The format is by default the MX one whose data has that dtype. NVFP4 needs a float32\n"
          "`tensor_scale`: one element, or one for each matrix of a stack.")
      .def_prop_ro(
          "data", [](Self self) { return Codes(self, self.mx().data); },
          "float8_e4m3fn or float8_e5m2 of this shape, or uint8 with two E2M1 columns in each.")
      .def_prop_ro(
          "scales", [](Self self) { return Codes(self, self.mx().scales); },
          "The scale of each block: float8_e8m0fnu, float8_e4m3fn or float32, as the format has "
          "it.")
      .def_prop_ro(
          "tensor_scale",
          [](Self self) -> nb::object {
            const std::optional<Tensor>& scale = self.mx().tensor_scale;
            if (!scale) return nb::none();
            return ToPython(Codes(self, *scale));
          },
          nb::for_getter(nb::sig("def tensor_scale(self, /) -> Tensor | None")),
          "NVFP4's float32 scale for each matrix, and None in other formats.")
      .def_prop_ro(
          "format", [](Self self) { return NameOf(self.mx().format); },
          "The name of the format, such as 'mxfp8' or 'nvfp4'.")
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
      .def("requantize", Requantize, nb::kw_only(), "format"_a = nb::none(), "rounding"_a = "rceil",
           "non_finite"_a = "per_element", "recipe"_a = "default", "per_matrix"_a = false,
           "direction"_a = "columnwise", "scale_layout"_a = "compact",
           "Quantizes the values anew, which rounds them again.")
      .def("with_scale_layout", WithScaleLayout, "scale_layout"_a,
           "The same data, not copied, with a copy of the scales in another layout.")
      .def("__repr__", Describe);
}

}  // namespace

void BindMx(nb::module_& module) {
  BindClass(module);
  BindMxViews();
  // For stridewise/_pickling.py. The constructor would change strides, and forget shared scales.
  module.def("_shares_scales", [](Self self) { return self.mx().shares_scales; });
  module.def(
      "_load_mx",
      [](const Tensor& data, const Tensor& scales, const std::optional<Tensor>& tensor_scale,
         Format format, Direction direction, ScaleLayout layout, bool shares_scales) -> MxVariable {
        MxTensor mx{data, scales, direction, layout, format, tensor_scale, shares_scales};
        OrRaise(mx.Check());
        return Variable(std::move(mx));
      },
      "data"_a, "scales"_a, "tensor_scale"_a.none(), "format"_a, "direction"_a, "scale_layout"_a,
      "shares_scales"_a);
  module.def(
      "quantize_mx", Quantize, "x"_a, nb::kw_only(), "format"_a = nb::none(),
      "element"_a = nb::none(), "rounding"_a = "rceil", "non_finite"_a = "per_element",
      "recipe"_a = "default", "amax"_a = nb::none(), "per_matrix"_a = false,
      "direction"_a = "rowwise", "scale_layout"_a = "compact", "out"_a = nb::none(),
      nb::sig("def quantize_mx(x: stridewise._typing.TensorLike, *, "
              "format: stridewise._typing.BlockFormat | None = None, "
              "element: stridewise._typing.MxElement | None = None, "
              "rounding: stridewise._typing.MxRounding = 'rceil', "
              "non_finite: stridewise._typing.MxNonFinite = 'per_element', "
              "recipe: stridewise._typing.MxRecipe = 'default', "
              "amax: typing.SupportsFloat | None = None, per_matrix: bool = False, "
              "direction: stridewise._typing.MxDirection = 'rowwise', "
              "scale_layout: stridewise._typing.MxScaleLayout = 'compact', "
              "out: MxTensor | collections.abc.Sequence[stridewise._typing.TensorLike] | None"
              " = None) -> MxTensor"),
      "Quantizes float32, bfloat16 or float16 values of any layout.\n\n"
      "`format` is 'mxfp8' by default, or the MX format of `element`. Others are 'mxfp4', "
      "'nvfp4',\n"
      "'fp8_1x128', 'fp8_128x128', 'fp8_row' and 'fp8_tensor'. Rowwise, the last size must be a\n"
      "multiple of 32 for MX and of 16 for NVFP4.\n\n"
      "`rounding` picks an MX block's scale, under torchao's names; with 'rceil' and 'ceil' "
      "nothing\n"
      "saturates. In a 4-bit format, 'search' picks the nearby scale with the least error. With\n"
      "`non_finite` as 'per_element', a NaN stays NaN and an infinity saturates, as in\n"
      "TransformerEngine; with 'whole_block', and outside MX, either turns its block into NaN.\n\n"
      "`recipe` names the library whose bytes NVFP4 and FP8 get. A scale for the whole tensor "
      "comes\n"
      "from `amax` if that is given, and otherwise from the largest magnitude of `x`, or with\n"
      "`per_matrix` of each matrix. `out`, an MxTensor or its buffers (data, scales and any "
      "tensor\n"
      "scale), receives the result. Gradients pass straight through.");
  module.def("quantize_mx_both_ways", QuantizeBothWays, "x"_a, nb::kw_only(),
             "format"_a = nb::none(), "element"_a = nb::none(), "rounding"_a = "rceil",
             "non_finite"_a = "per_element", "recipe"_a = "default", "amax"_a = nb::none(),
             "per_matrix"_a = false, "scale_layout"_a = "compact",
             "quantize_mx rowwise and columnwise, which share their passes over `x`.");
}

}  // namespace stridewise::python

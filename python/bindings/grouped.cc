// The class GroupedTensor.

#include "stridewise/core/autograd/grouped.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "stridewise/core/autograd/quantize.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/mx_options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const GroupVariable&;
using Pair = std::vector<Variable>;

// The data, the scales, and the tensor scale if the format has one.
std::optional<MxBuffers> AsBuffers(const std::optional<Pair>& pair, MxScaleLayout scale_layout,
                                   std::optional<BlockFormat> format, int64_t members) {
  if (!pair) return std::nullopt;
  const bool three = format && format->has_tensor_scale();
  if (pair->size() != (three ? 3 : 2)) {
    Raise(InvalidArgument("expected data and scales", three ? " and a tensor scale" : "", ", not ",
                          pair->size(), " tensors"));
  }
  RefuseGradients("wrapping MX buffers", *pair);
  MxBuffers buffers{(*pair)[0].tensor(), (*pair)[1].tensor(), scale_layout};
  if (format) buffers.format = *format;
  if (three) buffers.tensor_scale = Spread((*pair)[2].tensor(), {members});
  return buffers;
}

// Rowwise, unless the group has only the other.
MxDirection Preferred(const GroupedTensor& group, std::optional<Direction> direction = {}) {
  if (direction) return *direction;
  const bool only_columns = !group.mx(MxDirection::kRowwise) && group.quantized();
  return only_columns ? MxDirection::kColumnwise : MxDirection::kRowwise;
}

std::vector<Tensor> Buffers(Self self, std::optional<Direction> wanted) {
  const MxDirection direction = Preferred(self.group(), wanted);
  const std::optional<MxBuffers>& buffers = self.group().mx(direction);
  if (!buffers) Raise(InvalidArgument("the group has no ", NameOf(direction), " MX form"));
  const auto all = buffers->buffers();
  return {all.begin(), all.end()};
}

std::vector<Variable> Codes(Self self, std::optional<Direction> direction) {
  const std::vector<Tensor> buffers = Buffers(self, direction);
  RefuseGradients("taking the buffers of a group", {self});
  return Opaque(buffers);
}

std::vector<Variable> Members(Self self, std::optional<Direction> direction) {
  if (direction) Buffers(self, direction);  // A plain group has none.
  return OrRaise(Split(self, Preferred(self.group(), direction)));
}

Variable MemberAt(Self self, Int index) {
  return OrRaise(Member(self, index, Preferred(self.group())));
}

// Runs `convert(context)`, which gives another form of the same values.
template <typename Convert>
GroupVariable Converted(const char* name, Self self, Convert convert) {
  return OrRaise(StraightThrough(self, RunKernel(convert), name));
}

// Runs `write(context)`, which fills `out` from `self`.
template <typename Write>
GroupVariable Written(const char* name, Self self, Self out, Write write) {
  RefuseGradients(name, {self, out});
  RunKernel(write);
  return out;
}

void BindFactories(nb::class_<GroupObject>& group) {
  group
      .def_static(
          "from_tensors",
          [](const std::vector<Variable>& members) -> GroupVariable {
            return RunKernel([&](const Context& context) { return FromTensors(context, members); });
          },
          "members"_a, "A copy of one or more matrices of one dtype.")
      .def_static(
          "empty",
          [](const GroupLayout& layout, std::optional<DTypeLike> dtype) -> GroupVariable {
            return Variable(RunKernel([&](const Context& context) {
              return GroupedTensor::Empty(context, layout, OrFloat32(dtype));
            }));
          },
          "layout"_a, "dtype"_a = nb::none(), "Uninitialised elements, float32 by default.")
      .def_static(
          "wrap",
          [](const GroupLayout& layout, const TensorVariable& values) -> GroupVariable {
            return OrRaise(Wrap(layout, values));
          },
          "layout"_a, "values"_a, "A group over `values`, which is not copied.")
      .def_static(
          "wrap_mx",
          [](const GroupLayout& layout, const std::optional<Pair>& rowwise,
             const std::optional<Pair>& columnwise, std::optional<Format> format,
             ScaleLayout scale_layout) -> GroupVariable {
            const auto form = [&](const std::optional<Pair>& buffers) {
              return AsBuffers(buffers, scale_layout, format, layout.members());
            };
            return Variable(
                OrRaise(GroupedTensor::WrapMx(layout, form(rowwise), form(columnwise))));
          },
          "layout"_a, "rowwise"_a = nb::none(), "columnwise"_a = nb::none(), nb::kw_only(),
          "format"_a = nb::none(), "scale_layout"_a = "compact",
          "A quantized group over one or two pairs (data, scales), which are not copied.\n\n"
          "In NVFP4 each has a third tensor, with the tensor scale of each member.");
}

std::string Describe(Self self) {
  const GroupedTensor& group = self.group();
  return WithGradientNote(
      absl::StrCat("GroupedTensor(", group.layout(), ", ", group.dtype(),
                   !group.quantized()      ? ""
                   : IsMx(*group.format()) ? ", MX"
                                           : absl::StrCat(", ", *group.format()),
                   group.released() ? ", released)" : ")"),
      self);
}

void BindQueries(nb::class_<GroupObject>& group) {
  group
      .def_prop_ro(
          "layout", [](Self self) { return self.group().layout(); },
          "The shapes and offsets of the members.")
      .def_prop_ro(
          "shape", [](Self self) { return ToTuple(self.group().layout().sizes()); },
          "The shape of the layout.")
      .def_prop_ro(
          "dtype", [](Self self) { return self.group().dtype(); },
          "The type of the values, or of the MX data.")
      .def_prop_ro(
          "quantized", [](Self self) { return self.group().quantized(); },
          "Whether the group is in a block format.")
      .def_prop_ro(
          "format",
          [](Self self) -> nb::object {
            const std::optional<BlockFormat> format = self.group().format();
            if (!format) return nb::none();
            return nb::str(NameOf(*format).data(), NameOf(*format).size());
          },
          nb::for_getter(nb::sig("def format(self, /) -> str | None")),
          "The name of that format, or None for a plain group.")
      .def_prop_ro(
          "values", [](Self self) -> TensorVariable { return OrRaise(Values(self)); },
          "The flat buffer of a plain group.")
      .def("buffers", Codes, "direction"_a = nb::none(),
           "The flat data, scales and any tensor scales of a quantized group.\n\nBy default they "
           "are rowwise, if it has that form.")
      .def("__len__", [](Self self) { return self.group().members(); })
      .def("__getitem__", MemberAt,
           nb::sig("def __getitem__(self, index: typing.SupportsIndex, /) -> Tensor | MxTensor"),
           "One member, as from split.")
      .def("split", Members, "direction"_a = nb::none(),
           nb::sig("def split(self, direction: stridewise._typing.MxDirection | None = None) -> "
                   "tuple[Tensor, ...] | tuple[MxTensor, ...]"),
           "The members, as views that write through. Quantized ones are by default rowwise.")
      .def("__repr__", Describe);
}

void BindAliases(nb::class_<GroupObject>& group) {
  group
      .def(
          "view",
          [](Self self, const nb::args& shape) -> GroupVariable {
            return OrRaise(self.View(ParseVariadicInts(shape)));
          },
          nb::sig("def view(self, *shape: stridewise._typing.Ints) -> GroupedTensor"),
          "A new alias, through which gradients pass. The shape must be the group's own.")
      .def(
          "with_columnwise",
          [](Self self, const TensorVariable& data, const TensorVariable& scales,
             const std::optional<TensorVariable>& tensor_scale,
             ScaleLayout layout) -> GroupVariable {
            const GroupedTensor& own = self.group();
            Pair buffers = {data, scales};
            if (tensor_scale) buffers.push_back(*tensor_scale);
            // An MX format follows from the data, so that a mismatch is reported with both names.
            const bool named = own.quantized() && !IsMx(*own.format());
            GroupedTensor both = OrRaise(own.WithColumnwise(
                *AsBuffers(buffers, layout, named ? own.format() : std::nullopt, own.members())));
            return OrRaise(StraightThrough(self, std::move(both), "with_columnwise"));
          },
          "data"_a, "scales"_a, "tensor_scale"_a = nb::none(), nb::kw_only(),
          "scale_layout"_a = "compact",
          "A new alias that also has this columnwise copy, which release leaves alone.")
      .def_prop_ro(
          "alias_count", [](Self self) { return self.group().alias_count(); },
          "The number of live aliases.")
      .def_prop_ro(
          "released", [](Self self) { return self.group().released(); },
          "Whether the shared bytes are gone.")
      .def(
          "release", [](Self self) { OrRaise(self.group().Release()); },
          "Frees the data and scales for every alias and member. Shapes and graphs stay.\n\n"
          "Refused while a DLPack export of them is alive.")
      .def(
          "restore",
          [](Self self, const GroupVariable& source) {
            // If it has a record, that explains the former contents.
            if (!self.requires_grad()) RefuseGradients("restore", {source});
            RunKernel([&](const Context& context) {
              return self.group().Restore(context, source.group());
            });
          },
          "source"_a, "Revives every alias with a copy of `source`: the former contents.")
      .def(
          "regrow",
          [](Self self) {
            RunKernel([&](const Context& context) { return self.group().Regrow(context); });
          },
          "Revives every alias, filled with zeros.");
}

void BindQuantizing(nb::class_<GroupObject>& group) {
  group
      .def(
          "quantize_mx",
          [](Self self, std::optional<Format> format, std::optional<Element> element,
             Rounding rounding, NonFinite non_finite, Recipe recipe,
             std::optional<Like<double>> amax, Direction direction,
             ScaleLayout layout) -> GroupVariable {
            const MxOptions options =
                OptionsOf(format, element, rounding, non_finite, recipe, amax);
            return RunKernel([&](const Context& context) {
              return QuantizeMx(context, self, options, direction, layout);
            });
          },
          nb::kw_only(), "format"_a = nb::none(), "element"_a = nb::none(), "rounding"_a = "rceil",
          "non_finite"_a = "per_element", "recipe"_a = "default", "amax"_a = nb::none(),
          "direction"_a = "rowwise", "scale_layout"_a = "compact",
          "Quantizes each member as stridewise.quantize_mx would.")
      .def(
          "quantize_mx",
          [](Self self, Self out, std::optional<Format> format, std::optional<Element> element,
             Rounding rounding, NonFinite non_finite, Recipe recipe,
             std::optional<Like<double>> amax) {
            const MxOptions options =
                OptionsOf(format, element, rounding, non_finite, recipe, amax);
            return Written("quantize_mx with out", self, out, [&](const Context& context) {
              return QuantizeMxInto(context, out.group(), self.group(), options);
            });
          },
          nb::kw_only(), "out"_a, "format"_a = nb::none(), "element"_a = nb::none(),
          "rounding"_a = "rceil", "non_finite"_a = "per_element", "recipe"_a = "default",
          "amax"_a = nb::none(), "The same into every direction that `out` has, in one pass.")
      .def(
          "quantize_mx_both_ways",
          [](Self self, std::optional<Format> format, std::optional<Element> element,
             Rounding rounding, NonFinite non_finite, Recipe recipe,
             std::optional<Like<double>> amax, ScaleLayout layout) {
            const MxOptions options =
                OptionsOf(format, element, rounding, non_finite, recipe, amax);
            return Converted("quantize_mx", self, [&](const Context& context) {
              return QuantizeMxBothWays(context, self.group(), options, layout);
            });
          },
          nb::kw_only(), "format"_a = nb::none(), "element"_a = nb::none(), "rounding"_a = "rceil",
          "non_finite"_a = "per_element", "recipe"_a = "default", "amax"_a = nb::none(),
          "scale_layout"_a = "compact",
          "A group with a rowwise and a columnwise form, from one pass.")
      .def(
          "requantize_columnwise",
          [](Self self, Rounding rounding, NonFinite non_finite, Recipe recipe,
             ScaleLayout layout) {
            const MxOptions options{
                .rounding = rounding, .non_finite = non_finite, .recipe = recipe};
            return Converted("requantize_columnwise", self, [&](const Context& context) {
              return RequantizeMxColumnwise(context, self.group(), options, layout);
            });
          },
          nb::kw_only(), "rounding"_a = "rceil", "non_finite"_a = "per_element",
          "recipe"_a = "default", "scale_layout"_a = "compact",
          "A new alias that also has a columnwise copy, made from the rowwise values.\n\n"
          "release leaves that copy alone.")
      .def(
          "dequantize",
          [](Self self, std::optional<DTypeLike> dtype, std::optional<Direction> direction) {
            return Converted("dequantize_mx", self, [&](const Context& context) {
              return DequantizeMx(context, self.group(), OrFloat32(dtype),
                                  Preferred(self.group(), direction));
            });
          },
          "dtype"_a = nb::none(), nb::kw_only(), "direction"_a = nb::none(),
          "A plain group of float32 (the default), bfloat16 or float16.")
      .def(
          "dequantize",
          [](Self self, Self out, std::optional<Direction> direction) {
            return Written("dequantize with out", self, out, [&](const Context& context) {
              return DequantizeMxInto(context, out.group(), self.group(),
                                      Preferred(self.group(), direction));
            });
          },
          nb::kw_only(), "out"_a, "direction"_a = nb::none(),
          "The same into the plain group `out`.");
}

// None if the group lacks that form. Otherwise its scale layout, and whether with_columnwise added
// it, so that a release leaves it alone.
nb::object DescribeForm(Self self, Direction direction) {
  const std::optional<MxBuffers>& form = self.group().mx(direction);
  if (!form) return nb::none();
  const bool added = std::ranges::count(self.group().storages(), form->data.storage()) == 0;
  return nb::make_tuple(NameOf(form->scale_layout), added);
}

}  // namespace

void BindGrouped(nb::module_& module) {
  nb::class_<GroupObject> group(
      module, "GroupedTensor", nb::is_final(), VariableSlots(), nb::is_weak_referenceable(),
      "Matrices of different shapes in one buffer, plain or quantized.\n\n"
      "The static methods make one.");
  BindFactories(group);
  BindQueries(group);
  BindAliases(group);
  BindQuantizing(group);
  // For stridewise/_pickling.py.
  module.def(
      "_group_form", DescribeForm,
      nb::sig("def _group_form(group: GroupedTensor, direction: stridewise._typing.MxDirection, /)"
              " -> tuple[str, bool] | None"));
}

}  // namespace stridewise::python

// The class GroupedTensor.

#include "stridewise/core/autograd/grouped.h"

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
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

std::optional<MxBuffers> AsBuffers(const std::optional<Pair>& pair, MxScaleLayout scale_layout) {
  if (!pair) return std::nullopt;
  if (pair->size() != 2) {
    Raise(InvalidArgument("expected data and scales, not ", pair->size(), " tensors"));
  }
  RefuseGradients("wrapping MX buffers", *pair);
  return MxBuffers{(*pair)[0].tensor(), (*pair)[1].tensor(), scale_layout};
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
  return {buffers->data, buffers->scales};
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
             const std::optional<Pair>& columnwise, ScaleLayout scale_layout) -> GroupVariable {
            return Variable(OrRaise(GroupedTensor::WrapMx(layout, AsBuffers(rowwise, scale_layout),
                                                          AsBuffers(columnwise, scale_layout))));
          },
          "layout"_a, "rowwise"_a = nb::none(), "columnwise"_a = nb::none(), nb::kw_only(),
          "scale_layout"_a = "compact",
          "A quantized group over one or two pairs (data, scales), which are not copied.");
}

std::string Describe(Self self) {
  const GroupedTensor& group = self.group();
  return WithGradientNote(
      absl::StrCat("GroupedTensor(", group.layout(), ", ", group.dtype(),
                   group.quantized() ? ", MX" : "", group.released() ? ", released)" : ")"),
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
          "Whether the group is in an MX format.")
      .def_prop_ro(
          "values", [](Self self) -> TensorVariable { return OrRaise(Values(self)); },
          "The flat buffer of a plain group.")
      .def("buffers", Codes, "direction"_a = nb::none(),
           "The flat data and scales of a quantized group: by default rowwise, if it has that.")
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
             ScaleLayout layout) -> GroupVariable {
            GroupedTensor both =
                OrRaise(self.group().WithColumnwise(*AsBuffers(Pair{data, scales}, layout)));
            return OrRaise(StraightThrough(self, std::move(both), "with_columnwise"));
          },
          "data"_a, "scales"_a, nb::kw_only(), "scale_layout"_a = "compact",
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
          [](Self self, Element element, Rounding rounding, NonFinite non_finite,
             Direction direction, ScaleLayout layout) -> GroupVariable {
            return RunKernel([&](const Context& context) {
              return QuantizeMx(context, self, {element, rounding, non_finite}, direction, layout);
            });
          },
          nb::kw_only(), "element"_a = "e4m3", "rounding"_a = "rceil",
          "non_finite"_a = "per_element", "direction"_a = "rowwise", "scale_layout"_a = "compact",
          "Quantizes each member as stridewise.quantize_mx would.")
      .def(
          "quantize_mx",
          [](Self self, Self out, Element element, Rounding rounding, NonFinite non_finite) {
            return Written("quantize_mx with out", self, out, [&](const Context& context) {
              return QuantizeMxInto(context, out.group(), self.group(),
                                    {element, rounding, non_finite});
            });
          },
          nb::kw_only(), "out"_a, "element"_a = "e4m3", "rounding"_a = "rceil",
          "non_finite"_a = "per_element",
          "The same into every direction that `out` has, in one pass.")
      .def(
          "quantize_mx_both_ways",
          [](Self self, Element element, Rounding rounding, NonFinite non_finite,
             ScaleLayout layout) {
            const MxOptions options{element, rounding, non_finite};
            return Converted("quantize_mx", self, [&](const Context& context) {
              return QuantizeMxBothWays(context, self.group(), options, layout);
            });
          },
          nb::kw_only(), "element"_a = "e4m3", "rounding"_a = "rceil",
          "non_finite"_a = "per_element", "scale_layout"_a = "compact",
          "A group with a rowwise and a columnwise form, from one pass.")
      .def(
          "requantize_columnwise",
          [](Self self, Rounding rounding, NonFinite non_finite, ScaleLayout layout) {
            const MxOptions options{.rounding = rounding, .non_finite = non_finite};
            return Converted("requantize_columnwise", self, [&](const Context& context) {
              return RequantizeMxColumnwise(context, self.group(), options, layout);
            });
          },
          nb::kw_only(), "rounding"_a = "rceil", "non_finite"_a = "per_element",
          "scale_layout"_a = "compact",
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
}

}  // namespace stridewise::python

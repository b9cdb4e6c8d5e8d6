// The class GroupLayout.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/mx_options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

GroupLayout FromRowEnds(const Tensor& ends, Int members, Int rows, Int cols) {
  if (ends.dtype() != DType::kInt32) {
    Raise(InvalidArgument("from_row_ends: the ends are ", ends.dtype(), ", not int32"));
  }
  if (ends.rank() != 1 || ends.numel() > kMaxGroupMembers) {
    Raise(InvalidArgument("from_row_ends: sizes ", FormatInts(ends.sizes()),
                          " are not a list of at most ", kMaxGroupMembers));
  }
  return OrRaise(GroupLayout::FromRowEnds(OrRaise(ToVector<int32_t>(ends)), members, rows, cols));
}

Tensor RowEnds(const GroupLayout& self) {
  const std::vector<int32_t> ends = OrRaise(self.RowEnds());
  return RunKernel(
      [&](const Context& context) { return FromValues<int32_t>(context, {self.members()}, ends); });
}

// The static method that makes such a layout.
const char* FactoryOf(const GroupLayout& layout) {
  switch (layout.kind()) {
    case GroupKind::kUniform:
      return "uniform";
    case GroupKind::kVaryingFirst:
      return "varying_first";
    case GroupKind::kVaryingLast:
      return "varying_last";
    case GroupKind::kVaryingBoth:
      break;
  }
  return "varying_both";
}

}  // namespace

void BindGroupLayout(nb::module_& module) {
  nb::class_<GroupLayout>(
      module, "GroupLayout", nb::is_final(), NoConstructor(),
      "The shapes of a group's members, which lie back to back in one buffer.\n\n"
      "The static methods make one.")
      .def_static(
          "uniform",
          [](Int members, Int rows, Int cols) {
            return OrRaise(GroupLayout::Uniform(members, rows, cols));
          },
          "members"_a, "rows"_a, "cols"_a, "Members of one shape.")
      .def_static(
          "varying_first",
          [](const IntVector& rows, Int cols, std::optional<Int> capacity) {
            return OrRaise(GroupLayout::VaryingFirst(rows, cols, capacity));
          },
          "rows"_a, "cols"_a, "capacity_rows"_a = nb::none(), "Members that share their columns.")
      .def_static(
          "varying_last",
          [](Int rows, const IntVector& cols, std::optional<Int> capacity) {
            return OrRaise(GroupLayout::VaryingLast(rows, cols, capacity));
          },
          "rows"_a, "cols"_a, "capacity_cols"_a = nb::none(), "Members that share their rows.")
      .def_static(
          "varying_both",
          [](const IntVector& rows, const IntVector& cols, std::optional<Int> capacity) {
            return OrRaise(GroupLayout::VaryingBoth(rows, cols, capacity));
          },
          "rows"_a, "cols"_a, "capacity"_a = nb::none(), "Members of any shapes.")
      .def_static(
          "from_row_ends", FromRowEnds, "ends"_a, "members"_a, "rows"_a, "cols"_a,
          "Splits a (rows, cols) matrix at PyTorch's `offs`, an int32 tensor of the row at\n"
          "which each member ends. Rows after the last end are spare.")
      .def("row_ends", RowEnds, "PyTorch's `offs`, as an int32 tensor.")
      .def_prop_ro(
          "rows", [](const GroupLayout& self) { return ToTuple(self.rows()); },
          "The rows of each member.")
      .def_prop_ro(
          "cols", [](const GroupLayout& self) { return ToTuple(self.cols()); },
          "The columns of each member.")
      .def_prop_ro(
          "offsets", [](const GroupLayout& self) { return ToTuple(self.offsets()); },
          "In elements: 0, then the end of each member.")
      .def_prop_ro(
          "shape", [](const GroupLayout& self) { return ToTuple(self.sizes()); },
          "The whole as a matrix, spare capacity included.")
      .def(
          "scale_offsets",
          [](const GroupLayout& self, Direction direction, ScaleLayout scale_layout) {
            return ToTuple(OrRaise(MxScaleOffsets(self, direction, scale_layout)));
          },
          "direction"_a = "rowwise", "scale_layout"_a = "compact",
          "0, then the end of each member's MX scales.")
      .def("__len__", &GroupLayout::members)
      .def(
          "__eq__",
          [](const GroupLayout& self, nb::handle other) {
            return nb::isinstance<GroupLayout>(other) && self == nb::cast<GroupLayout>(other);
          },
          nb::arg().none())
      .def("__hash__", [](const GroupLayout& self) { return self.numel() ^ self.members(); })
      .def("__repr__",
           [](const GroupLayout& self) { return absl::StrCat("GroupLayout(", self, ")"); });
  module.def("_group_kind", FactoryOf);  // For stridewise/_pickling.py.
}

}  // namespace stridewise::python

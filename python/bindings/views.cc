// The methods of Tensor that return views.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/elements.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using IntsMethod = TensorVariable (*)(const TensorVariable&, const IntVector&);

TensorVariable View(absl::StatusOr<Variable> view) { return OrRaise(std::move(view)); }

// x.name(2, 3), x.name((2, 3)) and x.name(keyword=(2, 3)).
void DefineVariadic(nb::class_<TensorObject>& tensor, const char* name, const char* keyword,
                    IntsMethod method, const char* doc) {
  const std::string signature =
      absl::StrCat("def ", name, "(self, *", keyword, ": stridewise._typing.Ints) -> Tensor");
  tensor.def(
      name,
      [method](const TensorVariable& self, const nb::args& args) {
        return method(self, ParseVariadicInts(args));
      },
      nb::sig(signature.c_str()), doc);
  tensor.def(
      name,
      [method](const TensorVariable& self, const IntVector& values) {
        return method(self, values);
      },
      nb::kw_only(), nb::arg(keyword));
}

template <absl::StatusOr<Variable> (Variable::*view)(IntSpan) const>
TensorVariable Apply(const TensorVariable& self, const IntVector& values) {
  return OrRaise((self.*view)(values));
}

TensorVariable ViewAsDType(const TensorVariable& self, DTypeLike dtype) {
  if (dtype.value == self.tensor().dtype()) return Subscript(self, nb::ellipsis());
  RefuseGradients("a view as another dtype", {self});
  // In the family of `self`, so that it stops being a constant when `self` does.
  return autograd::internal::VariableState::MakeView(self,
                                                     autograd::internal::ViewKind::kOpaqueView,
                                                     OrRaise(self.tensor().ViewAsDType(dtype)), {});
}

TensorVariable ViewAsEither(const TensorVariable& self, const nb::args& args) {
  if (args.size() == 1 && !IsSequence(args[0]) && PyIndex_Check(args[0].ptr()) == 0) {
    return ViewAsDType(self, ParseDTypeLike(args[0]));
  }
  return OrRaise(self.View(ParseVariadicInts(args)));
}

TensorVariable ReshapeOrCopy(const TensorVariable& self, const IntVector& shape) {
  // Most reshapes are views, and not worth giving up the GIL for.
  if (absl::StatusOr<Variable> view = self.View(shape); view.ok()) return *std::move(view);
  return RunKernel([&](const Context& context) { return Reshape(context, self, shape); });
}

void BindRegrouping(nb::class_<TensorObject>& tensor) {
  tensor.def("view", ViewAsEither,
             nb::sig("def view(self, *size: stridewise._typing.Ints | stridewise._typing.DTypeLike)"
                     " -> Tensor"),
             "The same elements under another shape, or the same bytes as another dtype.\n\n"
             "Never copies: raises ValueError if no strides give the result.");
  tensor.def("view", Apply<&Variable::View>, nb::kw_only(), "size"_a);
  tensor.def("view", ViewAsDType, nb::kw_only(), "dtype"_a);
  DefineVariadic(tensor, "reshape", "shape", ReshapeOrCopy,
                 "view(shape) if that exists, else a row-major copy.");
  DefineVariadic(tensor, "expand", "size", Apply<&Variable::Expand>,
                 "Repeats dimensions of size 1 with stride 0. A size of -1 keeps the old one.");
  tensor.def(
      "squeeze",
      [](const TensorVariable& self, const nb::args& dims) {
        return View(dims.empty() ? self.Squeeze() : self.Squeeze(ParseVariadicInts(dims)));
      },
      nb::sig("def squeeze(self, *dim: stridewise._typing.Ints) -> Tensor"),
      "Drops every dimension of size 1, or those among `dim`.");
  tensor.def("squeeze", Apply<&Variable::Squeeze>, nb::kw_only(), "dim"_a);
  tensor.def(
      "unsqueeze", [](const TensorVariable& self, Int dim) { return View(self.Unsqueeze(dim)); },
      "dim"_a, "Inserts a dimension of size 1.");
}

void BindReordering(nb::class_<TensorObject>& tensor) {
  DefineVariadic(tensor, "permute", "dims", Apply<&Variable::Permute>,
                 "Dimension d of the result is dimension dims[d].");
  DefineVariadic(tensor, "flip", "dims", Apply<&Variable::Flip>,
                 "Reverses `dims` by negating their strides. A view, where PyTorch copies.");
  tensor.def(
      "transpose",
      [](const TensorVariable& self, Int dim0, Int dim1) {
        return View(self.Transpose(dim0, dim1));
      },
      "dim0"_a, "dim1"_a, "Swaps two dimensions.");
  tensor.def_prop_ro(
      "mT", [](const TensorVariable& self) { return View(self.Transpose(-2, -1)); },
      "transpose(-2, -1).");
  tensor.def(
      "as_strided",
      [](const TensorVariable& self, const IntVector& size, const IntVector& stride,
         std::optional<Int> offset) { return View(self.AsStrided(size, stride, offset)); },
      "size"_a, "stride"_a, "storage_offset"_a = nb::none(),
      "Any layout within the storage. Strides may be negative.\n\n"
      "`storage_offset` counts from the storage's start, and defaults to this tensor's.");
}

void BindPicking(nb::class_<TensorObject>& tensor) {
  tensor.def("__getitem__", Subscript, "key"_a.none(),
             nb::sig("def __getitem__(self, key: stridewise._typing.Key, /) -> Tensor"),
             "A view by integers, slices of any step, None and an ellipsis.");
  tensor.def(
      "narrow",
      [](const TensorVariable& self, Int dim, Int start, Int length) {
        return View(self.Narrow(dim, start, length));
      },
      "dim"_a, "start"_a, "length"_a, "`length` indices of `dim`, from `start` on.");
  tensor.def(
      "select",
      [](const TensorVariable& self, Int dim, Int index) { return View(self.Select(dim, index)); },
      "dim"_a, "index"_a, "Fixes `dim` at `index` and drops it.");
  tensor.def(
      "diagonal",
      [](const TensorVariable& self, Int offset, Int dim1, Int dim2) {
        return View(self.Diagonal(offset, dim1, dim2));
      },
      "offset"_a = 0, "dim1"_a = 0, "dim2"_a = 1,
      "Replaces two dimensions by a last one that runs along their diagonal.");
  tensor.def(
      "unfold",
      [](const TensorVariable& self, Int dimension, Int size, Int step) {
        return View(self.Unfold(dimension, size, step));
      },
      "dimension"_a, "size"_a, "step"_a,
      "Windows of `size` elements, `step` apart. A new last dimension walks one window.");
  tensor.def(
      "split",
      [](const TensorVariable& self, nb::handle lengths, Int dim) {
        return OrRaise(IsSequence(lengths) ? self.SplitWithSizes(ParseInts(lengths), dim)
                                           : self.Split(ParseInt(lengths), dim));
      },
      "split_size"_a, "dim"_a = 0,
      nb::sig("def split(self, split_size: stridewise._typing.Ints, dim: typing.SupportsIndex = 0)"
              " -> tuple[Tensor, ...]"),
      "Consecutive views along `dim`: of one length but for a shorter last, or of each length.");
}

}  // namespace

void BindViews(nb::class_<TensorObject>& tensor) {
  BindRegrouping(tensor);
  BindReordering(tensor);
  BindPicking(tensor);
}

}  // namespace stridewise::python

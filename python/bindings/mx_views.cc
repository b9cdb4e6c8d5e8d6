// The methods of MxTensor that return views.

#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/autograd/quantize.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/module.h"

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Self = const MxVariable&;

MxVariable Narrow(Self self, Int dim, Int start, Int length) {
  return OrRaise(autograd::NarrowMx(self, dim, start, length));
}

MxVariable Select(Self self, Int dim, Int index) {
  return OrRaise(autograd::SelectMx(self, dim, index));
}

MxVariable Slice(Self self, int64_t dim, nb::handle slice) {
  const auto [start, stop, step, length] =
      nb::borrow<nb::slice>(slice).compute(self.mx().sizes()[dim]);
  if (step != 1)
    Raise(InvalidArgument("index: a quantized tensor has no view with a step of ", step));
  return Narrow(self, {dim}, {start}, {static_cast<int64_t>(length)});
}

MxVariable Subscript(Self self, nb::handle key) {
  const nb::tuple items =
      PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  int64_t unindexed = self.mx().data.rank();
  for (const nb::handle item : items) unindexed -= item.is(Py_Ellipsis) ? 0 : 1;
  if (unindexed < 0) {
    Raise(OutOfRange("index: there are too many indices for rank ", self.mx().data.rank()));
  }
  MxVariable view = Narrow(self, {0}, {0}, {self.mx().sizes()[0]});
  int64_t dim = 0;
  for (const nb::handle item : items) {
    if (item.is(Py_Ellipsis)) {
      dim += std::exchange(unindexed, 0);
    } else if (PySlice_Check(item.ptr())) {
      view = Slice(view, dim++, item);
    } else {
      view = Select(view, {dim}, ParseInt(item));
    }
  }
  return view;
}

std::vector<Variable> Split(Self self, nb::handle lengths, Int dim) {
  const MxTensor& whole = self.mx();
  const std::vector<MxTensor> parts =
      OrRaise(IsSequence(lengths) ? whole.SplitWithSizes(ParseInts(lengths), dim)
                                  : whole.Split(ParseInt(lengths), dim));
  std::vector<Variable> views;
  int64_t start = 0;
  for (const MxTensor& part : parts) {
    const int64_t length = part.sizes()[dim < 0 ? dim + whole.data.rank() : dim];
    views.push_back(Narrow(self, dim, {start}, {length}));
    start += length;
  }
  return views;
}

}  // namespace

void BindMxViews() {
  nb::borrow<nb::class_<MxObject>>(nb::type<MxObject>())
      .def("__getitem__", Subscript, "key"_a.none(),
           nb::sig("def __getitem__(self, key: stridewise._typing.Key, /) -> MxTensor"),
           "A view along whole blocks, by integers, slices and an ellipsis.")
      .def("narrow", Narrow, "dim"_a, "start"_a, "length"_a,
           "`length` indices of `dim`, from `start` on. It cuts no block.")
      .def("select", Select, "dim"_a, "index"_a, "A matrix of a stack, or a row of a matrix.")
      .def("split", Split, "split_size"_a, "dim"_a = 0,
           nb::sig("def split(self, split_size: stridewise._typing.Ints, "
                   "dim: typing.SupportsIndex = 0) -> tuple[MxTensor, ...]"),
           "Consecutive views along `dim`: of one length but for a shorter last, or of each "
           "length.");
}

}  // namespace stridewise::python

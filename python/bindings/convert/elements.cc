#include "stridewise/python/bindings/convert/elements.h"

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <numeric>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/element_value.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

// A bool is a mask to PyTorch and NumPy, and an array is a list of indices even if it has only one.
bool IsPosition(nb::handle item) {
  if (PyLong_CheckExact(item.ptr())) return true;
  return PyIndex_Check(item.ptr()) != 0 && !PyBool_Check(item.ptr()) && !IsProducer(item);
}

// The number of the tensor's dimensions that `items` name.
int64_t CountIndexed(const nb::tuple& items) {
  int64_t indexed = 0;
  bool ellipsis = false;
  for (nb::handle item : items) {
    if (item.is(Py_Ellipsis)) {
      if (ellipsis) Raise(OutOfRange("index: there may be only one ellipsis"));
      ellipsis = true;
    } else if (PySlice_Check(item.ptr()) || IsPosition(item)) {
      ++indexed;
    } else if (!item.is_none()) {
      Raise(OutOfRange("index: only integers, slices, None and an ellipsis give a view, not ",
                       Py_TYPE(item.ptr())->tp_name));
    }
  }
  return indexed;
}

Variable ApplySlice(const Variable& tensor, int64_t dim, nb::handle slice) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (EnterPython([&] { return PySlice_Unpack(slice.ptr(), &start, &stop, &step); }) < 0) {
    nb::raise_python_error();
  }
  // Were it recorded, each x[:, i] would have a gradient as large as x.
  if (start == 0 && step == 1 && stop == PY_SSIZE_T_MAX) return tensor;
  if (step > 0) return OrRaise(tensor.Slice(dim, start, stop, step));
  const int64_t length =
      PySlice_AdjustIndices(tensor.tensor().layout().size(dim), &start, &stop, step);
  if (length == 0) return OrRaise(tensor.Slice(dim, 0, 0));
  const int64_t lowest = start + (length - 1) * step;
  return OrRaise(OrRaise(tensor.Slice(dim, lowest, start + 1, -step)).Flip({dim}));
}

void CheckListsFit(const Layout& layout, DType dtype) {
  // A number takes half of 80 bytes and an empty list all of them, with the pointer to either.
  const int64_t object_bytes = dtype == DType::kFloat4E2M1x2 ? 160 : 80;
  CheckedInt level = 1;
  CheckedInt objects = 1;
  for (int64_t size : layout.sizes()) objects += level *= size;
  static const int64_t memory = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (!objects.ok() || objects.value() > memory / object_bytes) {
    Raise(ResourceExhausted("tolist: lists of sizes ", FormatInts(layout.sizes()),
                            " would not fit the machine's ", memory, " bytes"));
  }
}

PyObject* NewObject(bool value) { return PyBool_FromLong(value ? 1 : 0); }
PyObject* NewObject(int64_t value) { return PyLong_FromLongLong(value); }
PyObject* NewObject(uint64_t value) { return PyLong_FromUnsignedLongLong(value); }
PyObject* NewObject(double value) { return PyFloat_FromDouble(value); }
PyObject* NewObject(internal::ComplexValue value) {
  return PyComplex_FromDoubles(value.real, value.imaginary);
}
PyObject* NewObject(internal::PairValue value) {
  return Py_BuildValue("(dd)", value.first, value.second);
}

PyObject* NewElement(const std::byte* element, DType dtype) {
  return internal::ShowElement(element, dtype, [](auto value) { return NewObject(value); });
}

struct Lister {
  nb::object operator()(const std::byte* data, int64_t dim) const {
    const Layout& layout = tensor.layout();
    if (dim == layout.rank()) return OrRaise(NewElement(data, tensor.dtype()));
    // An empty tensor has no pointer, and its strides may be any number.
    const int64_t size = layout.size(dim);
    const DType dtype = tensor.dtype();
    const int64_t step = layout.empty() || size == 1 ? 0 : layout.stride(dim) * ElementSize(dtype);
    const bool innermost = dim + 1 == layout.rank();
    nb::object list = OrRaise(PyList_New(size));
    for (int64_t i = 0; i < size; ++i) {
      PyObject* const item = innermost ? NewElement(data + i * step, dtype)
                                       : (*this)(data + i * step, dim + 1).release().ptr();
      if (item == nullptr) nb::raise_python_error();
      PyList_SET_ITEM(list.ptr(), i, item);
    }
    return list;
  }

  const Tensor& tensor;
};

}  // namespace

TensorVariable Subscript(const TensorVariable& tensor, nb::handle key) {
  const int64_t rank = tensor.tensor().rank();
  const nb::tuple items =
      PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  const int64_t indexed = CountIndexed(items);
  if (indexed > rank) {
    Raise(OutOfRange("index: ", indexed, " indices are too many for rank ", rank));
  }
  Variable view = tensor;
  int64_t dim = 0;
  for (nb::handle item : items) {
    if (item.is(Py_Ellipsis)) {
      dim += rank - indexed;
    } else if (item.is_none()) {
      view = OrRaise(view.Unsqueeze(dim++));
    } else if (PySlice_Check(item.ptr())) {
      view = ApplySlice(view, dim++, item);
    } else {
      view = OrRaise(view.Select(dim, ParseInt(item)));
    }
  }
  if (view != tensor) return view;
  IntVector same_order(rank);
  std::iota(same_order.begin(), same_order.end(), 0);
  return OrRaise(view.Permute(same_order));
}

nb::object ToList(const Tensor& tensor) {
  CheckListsFit(tensor.layout(), tensor.dtype());
  const absl::StatusOr<ReadPin> pin = tensor.PinRead();
  OrRaise(Annotate(pin.status(), "tolist"));
  return Lister{tensor}(pin->data(), 0);
}

}  // namespace stridewise::python

#include "stridewise/python/bindings/runtime/errors.h"

#include <iterator>

namespace stridewise::python {

void Raise(nb::handle type, const absl::Status& status) {
  const nb::object message = OrRaise(PyUnicode_DecodeUTF8(
      status.message().data(), std::ssize(status.message()), "backslashreplace"));
  PyErr_SetObject(type.ptr(), message.ptr());
  nb::raise_python_error();
}

void Raise(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) Raise(PyExc_ValueError, status);
  if (absl::IsOutOfRange(status)) Raise(PyExc_IndexError, status);
  Raise(PyExc_RuntimeError, status);
}

void RaiseWrongType(const char* expected, nb::handle actual) {
  PyErr_Format(PyExc_TypeError, "expected %s, not %.100s", expected,
               Py_TYPE(actual.ptr())->tp_name);
  nb::raise_python_error();
}

}  // namespace stridewise::python

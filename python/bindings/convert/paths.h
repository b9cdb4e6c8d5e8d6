// The name of a file as an argument.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_PATHS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_PATHS_H_

#include <filesystem>

#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/runtime/errors.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

// A str, bytes or os.PathLike.
inline std::filesystem::path ParsePath(nb::handle object) {
  PyObject* bytes = nullptr;
  EnterPython([&] { return PyUnicode_FSConverter(object.ptr(), &bytes); });
  return PyBytes_AsString(OrRaise(bytes).ptr());
}

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_PATHS_H_

// Turning a failed absl::Status into a Python exception.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_ERRORS_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_ERRORS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "nanobind/nanobind.h"

namespace stridewise::python {

namespace nb = nanobind;

// Raises `type` with a message that need not be valid UTF-8.
[[noreturn]] void Raise(nb::handle type, const absl::Status& status);

// Raises ValueError for InvalidArgument, IndexError for OutOfRange, and otherwise RuntimeError.
[[noreturn]] void Raise(const absl::Status& status);

// TypeError: "expected EXPECTED, not TYPE".
[[noreturn]] void RaiseWrongType(const char* expected, nb::handle actual);

inline void OrRaise(const absl::Status& status) {
  if (!status.ok()) Raise(status);
}

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  if (!result.ok()) Raise(result.status());
  return *std::move(result);
}

// Takes over the new reference that a call of the C API returned, or raises that call's error.
inline nb::object OrRaise(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_ERRORS_H_

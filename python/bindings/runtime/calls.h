// Calling other libraries' Python objects, and holding them from C++. All of this needs the GIL.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CALLS_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CALLS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/runtime/errors.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

// For the maps that every call consults, where the standard map's division would show.
struct AddressHash {
  size_t operator()(const void* address) const {
    return reinterpret_cast<uintptr_t>(address) * 0x9E3779B97F4A7C15 >> 32;
  }
};

// The interned str of a string literal.
PyObject* Interned(const char* literal);

// object.name and object.name(*arguments), where `name` is a string literal.
nb::object GetAttribute(nb::handle object, const char* name);

template <typename... Arguments>
nb::object CallMethod(nb::handle object, const char* name, const Arguments&... arguments) {
  PyObject* const method = Interned(name);
  PyObject* const stack[] = {object.ptr(), arguments.ptr()...};
  return OrRaise(EnterPython(
      [&] { return PyObject_VectorcallMethod(method, stack, std::size(stack), nullptr); }));
}

// The attribute `name` of one of this package's Python modules. Both are string literals.
nb::object ImportFrom(const char* module, const char* name);

struct Keyword {
  template <typename T>
  Keyword(const char* literal, T&& argument)
      : name(literal), value(nb::cast(std::forward<T>(argument))) {}

  const char* name;
  nb::object value;
};

// callable(name=value, ...)
nb::object CallWithKeywords(nb::handle callable, std::initializer_list<Keyword> keywords);

inline uintptr_t ToAddress(nb::handle integer) { return nb::cast<uintptr_t>(integer); }

// The module of that name, if someone has imported it and it has got as far as from_dlpack.
// Otherwise null.
nb::handle LoadedLibrary(const char* name);

// Takes the GIL, at a moment when that is safe.
template <typename T>
void DeleteWithGil(T* object) noexcept {
  RunDeleter(
      [](void* pointer) {
        if (Py_IsInitialized() == 0) return;
        const PyGILState_STATE state = PyGILState_Ensure();
        {
          const nb::error_scope pending_exception;
          delete static_cast<T*>(pointer);
        }
        PyGILState_Release(state);
      },
      object);
}

// For a T whose destructor needs the GIL. Any thread may drop the result, with or without it.
template <typename T, typename... Arguments>
std::shared_ptr<T> ShareAcrossThreads(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), DeleteWithGil<T>};
}

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CALLS_H_

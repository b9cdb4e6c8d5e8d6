#include "stridewise/python/bindings/runtime/calls.h"

#include <iterator>
#include <vector>

#include "absl/base/no_destructor.h"
#include "tsl/robin_map.h"

namespace stridewise::python {

PyObject* Interned(const char* literal) {
  static absl::NoDestructor<tsl::robin_map<const char*, PyObject*, AddressHash>> names;
  PyObject*& name = (*names)[literal];
  if (name == nullptr) name = OrRaise(PyUnicode_InternFromString(literal)).release().ptr();
  return name;
}

nb::object GetAttribute(nb::handle object, const char* name) {
  PyObject* const attribute = Interned(name);
  return OrRaise(EnterPython([&] { return PyObject_GetAttr(object.ptr(), attribute); }));
}

nb::object ImportFrom(const char* module, const char* name) {
  PyObject* const interned = Interned(module);
  // Importing a module that is already loaded is much slower than looking it up.
  if (PyObject* const loaded = PyDict_GetItem(PyImport_GetModuleDict(), interned)) {
    return GetAttribute(nb::borrow(loaded), name);
  }
  return GetAttribute(OrRaise(EnterPython([&] { return PyImport_Import(interned); })), name);
}

nb::object CallWithKeywords(nb::handle callable, std::initializer_list<Keyword> keywords) {
  const nb::object names = OrRaise(PyTuple_New(std::ssize(keywords)));
  std::vector<PyObject*> values;
  values.reserve(keywords.size());
  for (const auto& [name, value] : keywords) {
    PyTuple_SET_ITEM(names.ptr(), std::ssize(values), Py_NewRef(Interned(name)));
    values.push_back(value.ptr());
  }
  return OrRaise(EnterPython(
      [&] { return PyObject_Vectorcall(callable.ptr(), values.data(), 0, names.ptr()); }));
}

nb::handle LoadedLibrary(const char* name) {
  const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), Interned(name));
  return module.is_valid() && nb::hasattr(module, "from_dlpack") ? module : nb::handle();
}

}  // namespace stridewise::python

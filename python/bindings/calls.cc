#include "stridewise/python/bindings/calls.h"

#include <unordered_map>

#include "absl/base/no_destructor.h"

namespace stridewise::python {

PyObject* Interned(const char* literal) {
  static absl::NoDestructor<std::unordered_map<const char*, PyObject*>> names;
  PyObject*& name = (*names)[literal];
  if (name == nullptr) name = OrRaise(PyUnicode_InternFromString(literal)).release().ptr();
  return name;
}

nb::object GetAttribute(nb::handle object, const char* name) {
  PyObject* const attribute = Interned(name);
  return OrRaise(EnterPython([&] { return PyObject_GetAttr(object.ptr(), attribute); }));
}

nb::handle LoadedLibrary(const char* name) {
  const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), Interned(name));
  return module.is_valid() && nb::hasattr(module, "from_dlpack") ? module : nb::handle();
}

}  // namespace stridewise::python

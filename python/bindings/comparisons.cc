// == and != of the classes that hold elements. Python would compare their identities, so that
// `x[0] == 0` were always false. No kernel compares elements, so they raise.

#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/module.h"

namespace stridewise::python {
namespace {

// None, a str and the like equal no tensor, whatever its elements.
nb::object Compare(nb::handle self, nb::handle other) {
  const bool has_elements = PyNumber_Check(other.ptr()) != 0 || IsProducer(other) ||
                            other.type().is(self.type()) || Instance<MxObject>(other) != nullptr ||
                            (PySequence_Check(other.ptr()) != 0 && !PyUnicode_Check(other.ptr()));
  if (!has_elements) return nb::not_implemented();
  throw nb::type_error(
      "tensors cannot be compared with ==, != or `in`: compare their tolist() or item(), or use "
      "`is` for identity");
}

}  // namespace

void RefuseComparisons(nb::handle type) {
  auto methods = nb::borrow<nb::class_<VariableObject>>(type);
  methods.def("__eq__", Compare, nb::arg().none(),
              nb::sig("def __eq__(self, other: object, /) -> bool"));
  methods.def("__ne__", Compare, nb::arg().none(),
              nb::sig("def __ne__(self, other: object, /) -> bool"));
}

void RefuseTruth(nb::handle type) {
  nb::borrow<nb::class_<VariableObject>>(type).def("__bool__", [](nb::handle) -> bool {
    throw nb::type_error("a quantized tensor has no truth value; dequantize it first");
  });
}

}  // namespace stridewise::python

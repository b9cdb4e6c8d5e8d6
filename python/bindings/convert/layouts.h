// A Layout as the tuple (shape, stride, storage_offset), which is how a pickle holds one.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_LAYOUTS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_LAYOUTS_H_

#include "stridewise/core/layout/layout.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"

namespace stridewise::python {

inline nb::object LayoutObject(const Layout& layout) {
  return nb::make_tuple(ToTuple(layout.sizes()), ToTuple(layout.strides()), layout.offset());
}

inline Layout ParseLayoutObject(nb::handle object) {
  const nb::tuple parts = IsSequence(object) ? Items(object) : nb::tuple();
  if (parts.size() != 3) RaiseWrongType("a triple (shape, stride, storage_offset)", object);
  return OrRaise(Layout::Make(ParseInts(parts[0]), ParseInts(parts[1]), ParseInt(parts[2])));
}

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_LAYOUTS_H_

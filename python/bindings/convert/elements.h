// Python's subscripts as views, and a tensor's elements as Python objects.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_ELEMENTS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_ELEMENTS_H_

#include "nanobind/nanobind.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/python/bindings/convert/arguments.h"

namespace stridewise::python {

// tensor[key], where `key` is an integer, a slice, None, an ellipsis, or a tuple of those. Always a
// new alias. Any other key would copy, and is an IndexError.
TensorVariable Subscript(const TensorVariable& tensor, nb::handle key);

// Nested lists of bool, int, float or complex, or one of those for rank 0. An element of packed FP4
// is a tuple of two floats. RuntimeError if they could not fit
// the machine's memory, which an expanded view reaches at no cost.
nb::object ToList(const Tensor& tensor);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_ELEMENTS_H_

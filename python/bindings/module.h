// The parts of the module, one for each source file. Each may name the types of those before it.

#ifndef STRIDEWISE_PYTHON_BINDINGS_MODULE_H_
#define STRIDEWISE_PYTHON_BINDINGS_MODULE_H_

#include <string>

#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/convert/arguments.h"

namespace stridewise::python {

void BindTensor(nb::module_& module);
void BindViews(nb::class_<TensorObject>& tensor);
void BindArithmetic(nb::module_& module, nb::class_<TensorObject>& tensor);
void BindExchange(nb::module_& module, nb::class_<TensorObject>& tensor);
void BindFunctions(nb::module_& module);
void BindMx(nb::module_& module);
void BindMxViews();
void BindGroupLayout(nb::module_& module);
void BindGrouped(nb::module_& module);
void BindAutograd(nb::module_& module);
void BindMatmul(nb::module_& module);
void BindAttention(nb::module_& module);
void BindSafetensors(nb::module_& module);
void BindLayoutChecker(nb::module_& module);
void BindEmbedding(nb::module_& module);
void BindBuckets(nb::module_& module);
void BindCost(nb::module_& module);

// Make a class raise for == and !=, and for bool(). Its hash stays that of its identity.
void RefuseComparisons(nb::handle type);
void RefuseTruth(nb::handle type);

// `repr`, which ends in a parenthesis, with how `variable` takes part in a graph.
std::string WithGradientNote(std::string repr, const Variable& variable);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_MODULE_H_

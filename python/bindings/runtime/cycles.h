// Letting Python's collector see through C++.
//
// A tensor's graph may hold Python objects: the context of an autograd.Function, or an imported
// array. Those may refer back to the tensor. Many tensors share one graph, so no tensor can report
// such a reference as its own. Instead, for the length of a collection, the parts of the graph that
// lead to Python objects are mirrored as lists, which the collector understands, and the references
// from C++ are discounted. A part that anything else holds, such as a running call, stays alive.
//
// All of this needs the GIL.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CYCLES_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CYCLES_H_

#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

// A reference from C++ that does not keep a cycle alive.
class PythonReference {
 public:
  explicit PythonReference(nb::handle object);
  PythonReference(const PythonReference&) = delete;
  PythonReference& operator=(const PythonReference&) = delete;
  ~PythonReference();

  nb::handle get() const { return object_; }

  // Puts this reference into `mirror`, in place of the one from C++.
  void MoveInto(nb::list& mirror) const;

 private:
  nb::handle object_;
  nb::object holder_;  // A Cell around the object, or the object if it can be in no cycle.
};

// The tp_traverse of the classes that hold a Variable.
int TraverseVariable(PyObject* self, visitproc visit, void* arg);

// Says that a graph may be about to change, which voids a mirror that has been made of it.
void VoidMirror();

// Joins gc.callbacks.
void BindCycles(nb::module_& module);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_CYCLES_H_

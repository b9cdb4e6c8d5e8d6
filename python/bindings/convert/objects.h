// The Python objects of the classes Tensor, MxTensor and GroupedTensor. Each holds a Variable.
//
// A variable has at most one object at a time, so `view._base is tensor` holds. All of this needs
// the GIL.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_OBJECTS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_OBJECTS_H_

#include <utility>

#include "absl/functional/function_ref.h"
#include "nanobind/nanobind.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

using autograd::Variable;

class VariableObject {
 public:
  // `self` is the Python object that this lies in.
  VariableObject(Variable variable, nb::handle self);
  VariableObject(const VariableObject&) = delete;
  VariableObject& operator=(const VariableObject&) = delete;
  ~VariableObject();

  // A copy, which stays valid without the GIL whatever Rebind does meanwhile.
  Variable variable() const;
  void Rebind(Variable variable);

 private:
  friend void ForEachObject(absl::FunctionRef<void(PyObject*, const Variable&)> visit);

  Variable variable_;
  nb::handle self_;
};

template <typename T>
struct Object : VariableObject {
  using VariableObject::VariableObject;
};

using TensorObject = Object<Tensor>;
using MxObject = Object<MxTensor>;
using GroupObject = Object<GroupedTensor>;

// Null unless `object` is an initialised instance of that class.
template <typename T>
T* Instance(nb::handle object) {
  return nb::isinstance<T>(object) && nb::inst_ready(object) ? nb::inst_ptr<T>(object) : nullptr;
}

// The variable's object, of the class that suits its value.
nb::object ToPython(const Variable& variable);

// Visits each live object, with the very handle that it holds. `visit` must run no Python code.
void ForEachObject(absl::FunctionRef<void(PyObject*, const Variable&)> visit);

// For a class that Python cannot construct, where __new__ would give an instance that holds
// nothing.
nb::type_slots NoConstructor();
PyObject* RefuseNew(PyTypeObject* type, PyObject* args, PyObject* keywords);  // Its tp_new.

// For the three classes here: lets the collector follow their graphs. Implies NoConstructor unless
// told otherwise.
nb::type_slots VariableSlots(bool has_constructor = false);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_OBJECTS_H_

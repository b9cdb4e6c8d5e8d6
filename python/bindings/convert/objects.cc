#include "stridewise/python/bindings/convert/objects.h"

#include <new>
#include <utility>
#include <variant>

#include "absl/base/no_destructor.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/cycles.h"
#include "stridewise/python/bindings/runtime/devices.h"
#include "stridewise/python/bindings/runtime/threads.h"
#include "tsl/robin_map.h"

namespace stridewise::python {
namespace {

using ObjectMap = tsl::robin_map<const autograd::Value*, PyObject*, AddressHash>;

// Borrowed references, by the address of a variable's value. Unlike the standard map, this one
// allocates nothing for an entry. It shrinks, since every collection walks it.
ObjectMap& Objects() {
  static absl::NoDestructor<ObjectMap> objects([] {
    ObjectMap map;
    map.min_load_factor(0.05F);
    return map;
  }());
  return *objects;
}

void Unlist(const Variable& variable, nb::handle object) {
  const auto entry = Objects().find(&variable.value());
  if (entry != Objects().end() && entry->second == object.ptr()) Objects().erase(entry);
}

Device DeviceOf(const Tensor& tensor) { return tensor.device(); }
Device DeviceOf(const MxTensor& mx) { return mx.data.device(); }
Device DeviceOf(const GroupedTensor& group) {
  if (group.values()) return group.values()->device();
  const auto& rowwise = group.mx(MxDirection::kRowwise);
  return (rowwise ? rowwise : group.mx(MxDirection::kColumnwise))->data.device();
}

template <typename T>
nb::object NewObject(const Variable& variable, const T& /*value*/) {
  nb::object object = nb::inst_alloc(nb::type<Object<T>>());
  new (nb::inst_ptr<Object<T>>(object)) Object<T>(variable, object);
  nb::inst_mark_ready(object);
  return object;
}

// nanobind's own tp_new lets std::bad_alloc through.
PyObject* NewUninitialised(PyTypeObject* type, PyObject* /*args*/, PyObject* /*keywords*/) {
  if (!PrepareThread()) return PyErr_NoMemory();
  return CastResult([&] { return nb::inst_alloc(type); }).ptr();
}

}  // namespace

VariableObject::VariableObject(Variable variable, nb::handle self)
    : variable_(std::move(variable)), self_(self) {
  Objects()[&variable_.value()] = self_.ptr();
}

VariableObject::~VariableObject() { Unlist(variable_, self_); }

Variable VariableObject::variable() const {
  VoidMirror();
  NoteOperand(std::visit([](const auto& value) { return DeviceOf(value); }, variable_.value()));
  return variable_;
}

void VariableObject::Rebind(Variable variable) {
  Objects()[&variable.value()] = self_.ptr();  // First, as it can run out of memory.
  Unlist(variable_, self_);
  std::swap(variable_, variable);  // The old one goes last, as that can run Python code.
}

nb::object ToPython(const Variable& variable) {
  const auto entry = Objects().find(&variable.value());
  // The callback of a weak reference runs while a dying object is still listed.
  if (entry != Objects().end() && Py_REFCNT(entry->second) > 0) return nb::borrow(entry->second);
  return std::visit([&](const auto& value) { return NewObject(variable, value); },
                    variable.value());
}

void ForEachObject(absl::FunctionRef<void(PyObject*, const Variable&)> visit) {
  for (const auto& [value, object] : Objects()) {
    if (Py_REFCNT(object) > 0) visit(object, nb::inst_ptr<VariableObject>(object)->variable_);
  }
}

PyObject* RefuseNew(PyTypeObject* type, PyObject* /*args*/, PyObject* /*keywords*/) {
  return PyErr_Format(PyExc_TypeError, "%s has no constructor: its help says what makes one",
                      type->tp_name);
}

nb::type_slots VariableSlots(bool has_constructor) {
  static const PyType_Slot kTraverse = {Py_tp_traverse, reinterpret_cast<void*>(TraverseVariable)};
  static const PyType_Slot kWith[] = {
      {Py_tp_new, reinterpret_cast<void*>(NewUninitialised)}, kTraverse, {}};
  static const PyType_Slot kWithout[] = {
      {Py_tp_new, reinterpret_cast<void*>(RefuseNew)}, kTraverse, {}};
  return nb::type_slots(has_constructor ? kWith : kWithout);
}

nb::type_slots NoConstructor() {
  static const PyType_Slot kSlots[] = {{Py_tp_new, reinterpret_cast<void*>(RefuseNew)}, {}};
  return nb::type_slots(kSlots);
}

}  // namespace stridewise::python

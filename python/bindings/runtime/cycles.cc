#include "stridewise/python/bindings/runtime/cycles.h"

#include <cstddef>
#include <cstdint>
#include <exception>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "stridewise/core/autograd/ownership.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/objects.h"
#include "stridewise/python/bindings/interop/loan.h"
#include "stridewise/python/bindings/interop/producers.h"
#include "stridewise/python/bindings/runtime/python_backward.h"

namespace stridewise::python {
namespace {

using autograd::internal::Ownership;

// A young collection is worth a mirror if it walks at most so many parts for each new cell.
constexpr size_t kPartsPerCell = 16;

uint64_t epoch = 1;  // A mirror holds until this moves.
size_t live_cells = 0;
size_t array_cells = 0;  // Those of the live ones that hold an array, which is of a subclass.
size_t new_cells = 0;    // Since the last walk.
size_t last_walk = 0;    // In parts.

// What C++ refers to. To discount that reference, the cell reports it as one from itself.
struct Cell {
  nb::object object;
  bool of_array;
  uint64_t discounted_in = 0;
};

int TraverseCell(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  const Cell& cell = *nb::inst_ptr<Cell>(self);
  Py_VISIT(cell.object.ptr());
  if (cell.discounted_in == epoch) Py_VISIT(self);
  return 0;
}

struct Mirror {
  std::unordered_map<PyObject*, nb::object> of_object;  // Each object reports its entry.
  std::vector<nb::object> held_elsewhere;               // Nothing reports these.
};

Mirror& CurrentMirror() {
  static absl::NoDestructor<Mirror> mirror;
  return *mirror;
}

const PythonReference* ReferenceIn(const Ownership::Part& part) {
  if (const auto* loan = dynamic_cast<const Loan*>(part.observer.get())) return loan->array();
  const auto* backward = part.backward ? part.backward->target<PythonBackward>() : nullptr;
  return backward != nullptr ? &backward->callable() : nullptr;
}

using ObjectParts = std::vector<std::pair<PyObject*, size_t>>;

// Buckets and tables are on no list of ours, so they are picked from the collector's.
void AddBuffers(const nb::list& candidates, Ownership& ownership, ObjectParts& objects) {
  const nb::handle buckets_type = nb::type<Buckets>();
  const nb::handle tables_type = nb::type<EmbeddingTables>();
  for (const nb::handle object : candidates) {
    if (object.type().is(buckets_type) && nb::inst_ready(object)) {
      const Buckets& buckets = *nb::inst_ptr<Buckets>(object);
      ownership.Add(object.ptr(), buckets.flats());
      objects.emplace_back(object.ptr(), ownership.Add(object.ptr(), buckets.views()));
    } else if (object.type().is(tables_type) && nb::inst_ready(object)) {
      const Tensor& buffer = nb::inst_ptr<EmbeddingTables>(object)->buffer();
      objects.emplace_back(object.ptr(), ownership.Add(object.ptr(), {&buffer, 1}));
    }
  }
}

void MakeMirror(bool full) {
  // First, as it may run Python code. Buckets and tables can lead to no object but an array.
  const nb::list candidates = full && array_cells > 0
                                  ? nb::list(nb::module_::import_("gc").attr("get_objects")())
                                  : nb::list();
  Ownership ownership;
  ObjectParts objects;
  AddBuffers(candidates, ownership, objects);
  ForEachObject([&](PyObject* object, const Variable& variable) {
    objects.emplace_back(object, ownership.Add(variable));
  });
  const std::vector<Ownership::Part>& parts = ownership.parts();
  last_walk = parts.size();
  new_cells = 0;

  // From each reference up through its owners, so that the rest of the graph gets no list.
  std::vector<nb::object> lists(parts.size());
  std::vector<size_t> unvisited;
  const auto list_of = [&](size_t part) {
    if (!lists[part].is_valid()) {
      lists[part] = OrRaise(PyList_New(0));
      unvisited.push_back(part);
    }
    return nb::borrow<nb::list>(lists[part]);
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    if (const PythonReference* reference = ReferenceIn(parts[part])) {
      nb::list list = list_of(part);
      reference->MoveInto(list);
    }
  }
  Mirror& mirror = CurrentMirror();
  while (!unvisited.empty()) {
    const size_t part = unvisited.back();
    unvisited.pop_back();
    for (const size_t owner : parts[part].owners) list_of(owner).append(lists[part]);
    if (parts[part].unseen != 0) mirror.held_elsewhere.push_back(lists[part]);
  }
  for (const auto& [object, part] : objects) {
    if (lists[part].is_valid()) mirror.of_object.emplace(object, lists[part]);
  }
}

void DropMirror() {
  VoidMirror();
  const Mirror dropped = std::exchange(CurrentMirror(), {});
}

void OnCollection(nb::handle phase, nb::handle details) {
  if (PyUnicode_CompareWithASCIIString(phase.ptr(), "start") != 0) return DropMirror();
  if (live_cells == 0) return;
  const bool full = nb::cast<int>(details["generation"]) == 2;
  if (!full && (new_cells == 0 || new_cells * kPartsPerCell < last_walk)) return;
  try {
    MakeMirror(full);
  } catch (const std::exception&) {
    DropMirror();  // For want of memory. This collection then sees no cycle through C++.
  }
}

}  // namespace

PythonReference::PythonReference(nb::handle object) : object_(object), holder_(nb::borrow(object)) {
  if (PyObject_IS_GC(object.ptr()) == 0) return;
  const bool of_array = IsNumPyArray(object);
  holder_ = NewInstance(Cell{holder_, of_array});
  array_cells += of_array ? 1 : 0;
  ++live_cells;
  ++new_cells;
}

PythonReference::~PythonReference() {
  if (holder_.is(object_)) return;
  Cell& cell = *nb::inst_ptr<Cell>(holder_);
  cell.discounted_in = 0;
  array_cells -= cell.of_array ? 1 : 0;
  --live_cells;
}

void PythonReference::MoveInto(nb::list& mirror) const {
  if (holder_.is(object_)) return;
  mirror.append(holder_);
  nb::inst_ptr<Cell>(holder_)->discounted_in = epoch;
}

int TraverseVariable(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const auto& lists = CurrentMirror().of_object;
  if (const auto entry = lists.find(self); entry != lists.end()) Py_VISIT(entry->second.ptr());
  return 0;
}

void VoidMirror() { ++epoch; }

void BindCycles(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_tp_traverse, reinterpret_cast<void*>(TraverseCell)}, {}};
  nb::class_<Cell>(module, "_Cell", nb::is_final(), nb::type_slots(kSlots),
                   "A reference from a graph or an import to a Python object.");
  nb::module_::import_("gc").attr("callbacks").attr("append")(nb::cpp_function(OnCollection));
}

}  // namespace stridewise::python

// Which PyTorch tensor or NumPy array a DLPack descriptor came from.
//
// A descriptor keeps no more alive than that object, and says nothing of a lazy negation or a
// gradient. So an import looks for the object itself, whether it was given that, a wrapper around
// it, or a bare capsule. All of this needs the GIL.

#ifndef STRIDEWISE_PYTHON_BINDINGS_INTEROP_PRODUCERS_H_
#define STRIDEWISE_PYTHON_BINDINGS_INTEROP_PRODUCERS_H_

#include <optional>

#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

// What tells the descriptors of one library from another's, in either version of DLPack.
struct Provenance {
  template <typename Managed>
  explicit Provenance(const Managed& managed)
      : deleter(reinterpret_cast<const void*>(managed.deleter)), context(managed.manager_ctx) {}

  // Of a capsule that nobody has taken yet, or of the base of an array from numpy.from_dlpack.
  static std::optional<Provenance> Of(nb::handle capsule);

  const void* deleter;
  void* context;
};

// The torch.Tensor or numpy.ndarray that was exported, or null for any other producer.
nb::object ExportedObject(Provenance provenance);

// These count subclasses.
bool IsPyTorchTensor(nb::handle object);
bool IsNumPyArray(nb::handle object);

// A torch.Tensor or a Parameter, and of no other subclass.
bool IsPlainPyTorchTensor(nb::handle object);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_INTEROP_PRODUCERS_H_

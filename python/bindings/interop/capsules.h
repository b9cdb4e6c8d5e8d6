// The Python side of DLPack: capsules, and the __dlpack__ protocol.

#ifndef STRIDEWISE_PYTHON_BINDINGS_INTEROP_CAPSULES_H_
#define STRIDEWISE_PYTHON_BINDINGS_INTEROP_CAPSULES_H_

#include <optional>

#include "nanobind/nanobind.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

// Whether `object` has __dlpack__.
bool IsProducer(nb::handle object);

// Calls its __dlpack__, for the newest version that it has, and on a GPU for the current stream.
nb::object RequestCapsule(nb::handle producer);

// Whether its __dlpack_device__, if any, is the CPU.
bool IsOnHost(nb::handle producer);

// Calls its __dlpack__ with `copy` and the CPU as dl_device. Null if it is older than those
// keywords, and so never copies.
nb::object RequestHostCapsule(nb::handle producer, std::optional<bool> copy);

// Imports a producer or a capsule. A capsule is used up only on success.
Tensor ImportObject(nb::handle object);

// A capsule that holds an export of `tensor` until a consumer takes it over.
absl::StatusOr<nb::object> ExportCapsule(const Tensor& tensor, bool versioned, bool copied);

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_INTEROP_CAPSULES_H_

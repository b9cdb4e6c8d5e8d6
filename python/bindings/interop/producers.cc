#include "stridewise/python/bindings/interop/producers.h"

#include <optional>
#include <string_view>

#include "dlpack/dlpack.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/interop/capsules.h"
#include "stridewise/python/bindings/interop/pytorch.h"
#include "stridewise/python/bindings/runtime/calls.h"

namespace stridewise::python {
namespace {

// How a library's descriptors look, learnt by exporting a sample. A descriptor's context is private
// to its producer, so it is read only if the sample's held what we expect.
struct Signature {
  template <typename Expected>
  Signature(nb::handle sample, Expected expected) {
    const nb::object capsules[] = {RequestCapsule(sample), CallMethod(sample, "__dlpack__")};
    for (int i = 0; i < 2; ++i) {
      const Provenance provenance = Provenance::Of(capsules[i]).value();
      deleters[i] = provenance.deleter;
      readable = readable && expected(provenance.context);
    }
  }

  bool Matches(Provenance provenance) const {
    return provenance.deleter == deleters[0] || provenance.deleter == deleters[1];
  }

  const void* deleters[2] = {};
  bool readable = true;
};

// NumPy's context is the array.
nb::object ExportedArray(Provenance provenance) {
  static std::optional<Signature> signature;
  if (!signature) {
    const nb::handle numpy = LoadedLibrary("numpy");
    if (!numpy.is_valid()) return {};
    const nb::object sample = CallMethod(numpy, "empty", nb::int_(1));
    signature = Signature(sample, [&](void* context) { return context == sample.ptr(); });
  }
  if (!signature->Matches(provenance) || !signature->readable) return {};
  return nb::borrow(static_cast<PyObject*>(provenance.context));
}

// PyTorch's context starts with a pointer to the tensor's TensorImpl.
nb::object ExportedTensor(Provenance provenance) {
  const auto implementation = [](void* context) { return *static_cast<void**>(context); };
  const PyTorch* torch = PyTorch::Loaded();
  if (torch == nullptr) return {};
  static std::optional<Signature> signature;
  if (!signature) {
    const nb::object sample = torch->module.attr("empty")(1, nb::arg("device") = "cpu");
    const void* own = PyLong_AsVoidPtr(GetAttribute(sample, "_cdata").ptr());
    signature = Signature(sample, [&](void* context) { return implementation(context) == own; });
  }
  if (!signature->Matches(provenance)) return {};
  if (!signature->readable) {
    Raise(InvalidArgument("from_dlpack: a capsule of this PyTorch cannot be traced to its tensor, ",
                          "which could free the memory; pass the tensor itself"));
  }
  try {
    return CallMethod(torch->extension, "_wrap_tensor_impl",
                      OrRaise(PyCapsule_New(implementation(provenance.context), nullptr, nullptr)));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    // PyTorch asserts that a tensor's storage has bytes.
    Raise(FailedPrecondition("from_dlpack: the elements lie outside their storage, which PyTorch ",
                             "has freed"));
  }
}

bool IsInstance(nb::handle object, nb::handle type) {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

}  // namespace

std::optional<Provenance> Provenance::Of(nb::handle capsule) {
  const char* full_name =
      PyCapsule_CheckExact(capsule.ptr()) ? PyCapsule_GetName(capsule.ptr()) : nullptr;
  if (full_name == nullptr) return std::nullopt;
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), full_name);
  const std::string_view name = full_name;
  if (name == "dltensor" || name == "numpy_dltensor") {
    return Provenance(*static_cast<const DLManagedTensor*>(pointer));
  }
  if (name == "dltensor_versioned" || name == "numpy_dltensor_versioned") {
    return Provenance(*static_cast<const DLManagedTensorVersioned*>(pointer));
  }
  return std::nullopt;
}

nb::object ExportedObject(Provenance provenance) {
  nb::object array = ExportedArray(provenance);
  return array.is_valid() ? array : ExportedTensor(provenance);
}

bool IsPyTorchTensor(nb::handle object) {
  const PyTorch* torch = PyTorch::Loaded();
  return torch != nullptr && IsInstance(object, torch->tensor_type);
}

bool IsPlainPyTorchTensor(nb::handle object) {
  const PyTorch* torch = PyTorch::Loaded();
  return torch != nullptr &&
         (object.type().is(torch->tensor_type) || object.type().is(torch->parameter_type));
}

bool IsNumPyArray(nb::handle object) {
  static nb::handle type;
  if (!type.is_valid()) {
    const nb::handle numpy = LoadedLibrary("numpy");
    if (!numpy.is_valid()) return false;
    type = GetAttribute(numpy, "ndarray").release();
  }
  return IsInstance(object, type);
}

}  // namespace stridewise::python

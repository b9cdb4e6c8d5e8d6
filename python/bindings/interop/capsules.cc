#include "stridewise/python/bindings/interop/capsules.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "dlpack/dlpack.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/dlpack/dlpack.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/interop/loan.h"
#include "stridewise/python/bindings/interop/producers.h"
#include "stridewise/python/bindings/interop/pytorch.h"
#include "stridewise/python/bindings/interop/version_counters.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/devices.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {
namespace {

// A consumer takes over a capsule by giving it the second name.
struct CapsuleNames {
  const char* fresh;
  const char* used;
};

template <typename Managed>
constexpr CapsuleNames kNames = {"dltensor", "used_dltensor"};
template <>
constexpr CapsuleNames kNames<DLManagedTensorVersioned> = {"dltensor_versioned",
                                                           "used_dltensor_versioned"};

template <typename Managed>
Managed* FreshPointer(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kNames<Managed>.fresh) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kNames<Managed>.fresh));
}

template <typename Managed>
void GiveBack(void* descriptor) {
  auto* managed = static_cast<Managed*>(descriptor);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

// The same descriptor. Its deleter gives back the one in its context, once that is set.
template <typename Managed>
std::unique_ptr<Managed> StandInFor(const Managed& theirs) {
  auto ours = std::make_unique<Managed>(theirs);
  ours->manager_ctx = nullptr;
  ours->deleter = [](Managed* self) {
    const std::unique_ptr<Managed> owned(self);
    if (self->manager_ctx == nullptr) return;
    if (self->dl_tensor.device.device_type == kDLCUDA) NoteForeignReturn();
    RunDeleter(GiveBack<Managed>, self->manager_ctx);
  };
  return ours;
}

// A subclass or a wrapper may export some other tensor, so only its descriptor can tell.
nb::object LenderOf(nb::handle producer, Provenance provenance) {
  return IsPlainPyTorchTensor(producer) ? nb::borrow(producer) : ExportedObject(provenance);
}

// The __dlpack__ of PyTorch is in Python, and would take most of an import's time. What lies under
// it serves for a tensor that it would accept. Null for any other, which __dlpack__ can then
// explain.
nb::object QuickCapsule(nb::handle tensor) {
  if (!IsPlainPyTorchTensor(tensor) || GetAttribute(tensor, "requires_grad").is(Py_True)) return {};
  try {
    return CallMethod(PyTorch::Loaded()->extension, "_to_dlpack_versioned", tensor);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return {};
  }
}

template <typename Managed>
Tensor Consume(nb::handle producer, nb::handle capsule, Managed* theirs) {
  // First, since Python code runs below, and with it other threads.
  PyCapsule_SetName(capsule.ptr(), kNames<Managed>.used);
  absl::Cleanup unuse = [&] { PyCapsule_SetName(capsule.ptr(), kNames<Managed>.fresh); };
  std::unique_ptr<Managed> stand_in = StandInFor(*theirs);
  const DLDevice device = theirs->dl_tensor.device;
  const bool on_gpu = device.device_type == kDLCUDA;
  Tensor tensor = OrRaise(ImportDLPack(
      stand_in.get(), on_gpu ? GpuContext(device.device_id)->allocator() : HostAllocator()));
  NoteOperand(tensor.device());
  Managed* const ours = stand_in.release();  // If the tensor is empty, it is gone already.

  const Storage storage = tensor.storage();
  const nb::object lender = tensor.empty() ? nb::object() : LenderOf(producer, Provenance(*theirs));
  if (lender.is_valid()) {
    storage.Observe(ShareAcrossThreads<Loan>(lender, AddressRange::Of(tensor, tensor.address()),
                                             tensor.dtype()));
  } else {
    storage.Observe(WriteRelay::Plain());
  }
  std::move(unuse).Cancel();
  // A loan holds the memory itself, in a way that the collector can follow.
  if (lender.is_valid() || tensor.empty()) {
    RunDeleter(GiveBack<Managed>, theirs);
  } else {
    ours->manager_ctx = theirs;
    if (on_gpu) NoteForeignImport();
  }
  return tensor;
}

Tensor ImportCapsule(nb::handle producer, nb::handle capsule) {
  if (!PyCapsule_CheckExact(capsule.ptr())) RaiseWrongType("a capsule from __dlpack__", capsule);
  if (auto* managed = FreshPointer<DLManagedTensorVersioned>(capsule.ptr())) {
    return Consume(producer, capsule, managed);
  }
  if (auto* managed = FreshPointer<DLManagedTensor>(capsule.ptr())) {
    return Consume(producer, capsule, managed);
  }
  Raise(InvalidArgument("from_dlpack: the capsule holds no DLPack tensor, or was already used"));
}

// A capsule for `exported`, an export of `tensor`. If the memory is PyTorch's, the descriptor in it
// also keeps PyTorch from freeing that.
template <typename Managed>
nb::object Offer(const Tensor& tensor, Managed* exported) {
  absl::Cleanup drop = [&] { exported->deleter(exported); };
  const Storage storage = tensor.storage();
  const std::shared_ptr<StorageObserver> observer = storage.observer();
  if (observer == nullptr) storage.Observe(WriteRelay::Plain());
  FollowImportsByPyTorch();
  const auto* loan = tensor.empty() ? nullptr : dynamic_cast<const Loan*>(observer.get());
  if (std::shared_ptr<void> freeze = loan != nullptr ? loan->Freeze() : nullptr) {
    struct Reexport {
      Managed outer;
      Managed* inner;
      std::shared_ptr<void> freeze;
    };
    auto* reexport = new Reexport{*exported, exported, std::move(freeze)};
    exported = &reexport->outer;
    exported->manager_ctx = reexport;
    exported->deleter = [](Managed* self) {
      const std::unique_ptr<Reexport> owner(static_cast<Reexport*>(self->manager_ctx));
      GiveBack<Managed>(owner->inner);
    };
  }
  nb::object capsule = OrRaise(PyCapsule_New(exported, kNames<Managed>.fresh, [](PyObject* self) {
    if (Managed* unused = FreshPointer<Managed>(self)) unused->deleter(unused);
  }));
  std::move(drop).Cancel();
  return capsule;
}

constexpr DLDevice kHost = {kDLCPU, 0};

DLDevice DeviceOf(nb::handle producer) {
  if (!nb::hasattr(producer, Interned("__dlpack_device__"))) return kHost;
  const IntVector device = ParseInts(CallMethod(producer, "__dlpack_device__"));
  if (device.size() != 2 || device[0] < 0 || device[0] > 31 || !std::in_range<int32_t>(device[1])) {
    Raise(InvalidArgument("from_dlpack: __dlpack_device__ gave ", FormatInts(device),
                          ", which is no type and number of a device"));
  }
  return {static_cast<DLDeviceType>(device[0]), static_cast<int32_t>(device[1])};
}

// The producer then makes `stream` wait for its own work on the tensor.
nb::object RequestForStream(nb::handle producer, uintptr_t stream) {
  const nb::object method = GetAttribute(producer, "__dlpack__");
  try {
    return CallWithKeywords(
        method, {{"stream", nb::int_(stream)},
                 {"max_version", nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)}});
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;  // The producer is older than max_version.
  }
  return CallWithKeywords(method, {{"stream", nb::int_(stream)}});
}

}  // namespace

bool IsProducer(nb::handle object) { return nb::hasattr(object, Interned("__dlpack__")); }

nb::object RequestCapsule(nb::handle producer) {
  // NumPy has only host memory, and asking would add much to the time of an import.
  if (const DLDevice device = IsNumPyArray(producer) ? kHost : DeviceOf(producer);
      device.device_type == kDLCUDA) {
    return RequestForStream(producer, CurrentStream(device.device_id));
  }
  PyObject* const method = Interned("__dlpack__");
  static const nb::handle kKeywords = nb::make_tuple(nb::handle(Interned("max_version"))).release();
  static const nb::handle kVersion =
      nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION).release();
  PyObject* const stack[] = {producer.ptr(), kVersion.ptr()};
  return OrRaise(EnterPython([&] {
    PyObject* capsule = PyObject_VectorcallMethod(method, stack, 1, kKeywords.ptr());
    if (capsule != nullptr || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return capsule;
    PyErr_Clear();  // The producer is older than that keyword.
    return PyObject_VectorcallMethod(method, stack, 1, nullptr);
  }));
}

bool IsOnHost(nb::handle producer) { return DeviceOf(producer).device_type == kDLCPU; }

nb::object RequestHostCapsule(nb::handle producer, std::optional<bool> copy) {
  try {
    return CallWithKeywords(
        GetAttribute(producer, "__dlpack__"),
        {{"max_version", nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)},
         {"dl_device", nb::make_tuple(int{kDLCPU}, 0)},
         {"copy", copy ? nb::object(nb::bool_(*copy)) : nb::none()}});
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return {};
}

Tensor ImportObject(nb::handle object) {
  if (PyCapsule_CheckExact(object.ptr())) return ImportCapsule(object, object);
  if (const nb::object capsule = QuickCapsule(object); capsule.is_valid()) {
    return ImportCapsule(object, capsule);
  }
  if (!IsProducer(object)) RaiseWrongType("a tensor or another object with __dlpack__", object);
  return ImportCapsule(object, RequestCapsule(object));
}

absl::StatusOr<nb::object> ExportCapsule(const Tensor& tensor, bool versioned, bool copied) {
  if (!versioned) {
    SW_ASSIGN_OR_RETURN(auto* legacy, ExportLegacyDLPack(tensor));
    return Offer(tensor, legacy);
  }
  SW_ASSIGN_OR_RETURN(auto* managed, ExportDLPack(tensor));
  if (copied) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return Offer(tensor, managed);
}

}  // namespace stridewise::python

// PyTorch's tensors as owners of memory. PyTorch is never imported: if a tensor is one of its own,
// then it is loaded. All of this needs the GIL, except where it says otherwise.

#ifndef STRIDEWISE_PYTHON_BINDINGS_INTEROP_PYTORCH_H_
#define STRIDEWISE_PYTHON_BINDINGS_INTEROP_PYTORCH_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/interop/version_counters.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

struct PyTorch {
  // Null until someone imports it.
  static const PyTorch* Loaded();

  nb::handle module;
  nb::handle extension;  // torch._C
  nb::handle tensor_type;
  nb::handle parameter_type;
  nb::handle forward_ad;  // torch.autograd.forward_ad
};

// While it lives, this thread's calls bypass the transforms of torch.func and the dispatch modes,
// which would answer with a wrapper or a fake in place of a tensor.
class Untransformed {
 public:
  Untransformed();

 private:
  nb::object guards_[2];  // Each ends when it is freed.
};

// Whether forward-mode differentiation has given a torch.Tensor a tangent.
bool HasTangent(nb::handle tensor);

// Where the bytes of a torch.UntypedStorage are at present.
AddressRange BytesOf(nb::handle storage);

// Some of the memory of a torch.Tensor.
//
// It holds an alias that nobody else can reach, so the storage survives whatever points the tensor
// elsewhere: half(), set_(), an assignment to .data. It cannot stop resize_() or share_memory_(),
// which replace the bytes under every alias, but it sees them.
class PyTorchMemory {
 public:
  // Raises unless the tensor's storage holds `range`. `observer` is the one that asks CheckInPlace.
  PyTorchMemory(nb::handle tensor, AddressRange range, const StorageObserver& observer);

  // What the storage has borrowed its bytes from, as LenderOfStorage. Only the first call has it.
  nb::object TakeLender() { return std::move(lender_); }

  // Needs no GIL.
  absl::Status CheckInPlace() const;

  // Until the result is dropped, on any thread, PyTorch refuses to resize the storage, and the
  // bytes outlive a share_memory_(). That is for a consumer of our export, who checks nothing.
  std::shared_ptr<void> Freeze() const;

 private:
  const nb::object alias_;
  void* const implementation_;  // The alias's TensorImpl. A pointer to this member is its handle.
  void* data_ = nullptr;
  int64_t storage_bytes_ = 0;
  const VersionCounter counter_;
  nb::object lender_;
};

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_INTEROP_PYTORCH_H_

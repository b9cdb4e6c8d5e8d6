#include "stridewise/python/bindings/interop/pytorch.h"

#include <dlfcn.h>

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/interop/borrowers.h"
#include "stridewise/python/bindings/runtime/calls.h"

namespace stridewise::python {
namespace {

// Of PyTorch's stable C interface (torch/csrc/inductor/aoti_torch/c/shim.h), which needs no GIL.
// Each takes a pointer to an at::Tensor, and returns 0 on success.
int32_t (*get_storage_size)(const void*, int64_t*) = nullptr;
int32_t (*get_data_ptr)(const void*, void**) = nullptr;

void FindStableInterface() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  get_storage_size =
      reinterpret_cast<decltype(get_storage_size)>(dlsym(library, "aoti_torch_get_storage_size"));
  get_data_ptr =
      reinterpret_cast<decltype(get_data_ptr)>(dlsym(library, "aoti_torch_get_data_ptr"));
}

nb::object AliasOf(nb::handle tensor) {
  const Untransformed untransformed;
  return CallMethod(tensor, "detach");
}

// Takes the allocation out of a storage, and leaves a pointer to it that owns nothing and cannot be
// resized. All freezes of one storage share that exchange, and the last one undoes it.
class Frozen {
 public:
  explicit Frozen(nb::object storage) : storage_(std::move(storage)) {
    const AddressRange bytes = BytesOf(storage_);
    const nb::object keeper = CallMethod(
        PyTorch::Loaded()->extension, "_construct_storage_from_data_pointer", nb::int_(bytes.begin),
        GetAttribute(storage_, "device"), nb::int_(bytes.end - bytes.begin));
    entry_ = All().try_emplace({storage_.ptr(), bytes.begin}).first;
    if (entry_->second.freezes == 0) {
      CallMethod(storage_, "_swap_data_ptr_", keeper);
      entry_->second.keeper = keeper;
    }
    ++entry_->second.freezes;
  }

  Frozen(const Frozen&) = delete;
  Frozen& operator=(const Frozen&) = delete;

  ~Frozen() {
    if (--entry_->second.freezes > 0) return;
    const auto last = All().extract(entry_);
    nb::object& keeper = last.mapped().keeper;
    try {
      const bool moved = BytesOf(storage_).begin != last.key().second;
      if (!moved) CallMethod(storage_, "_swap_data_ptr_", keeper);
    } catch (const std::exception&) {
      keeper.release();  // The storage still points into it.
    }
  }

 private:
  struct Exchange {
    nb::object keeper;
    int64_t freezes = 0;
  };
  using Index = std::map<std::pair<PyObject*, uintptr_t>, Exchange>;  // By storage and address.

  static Index& All() {
    static absl::NoDestructor<Index> index;
    return *index;
  }

  const nb::object storage_;
  Index::iterator entry_;
};

}  // namespace

const PyTorch* PyTorch::Loaded() {
  static PyTorch torch;
  if (torch.module.is_valid()) return &torch;
  const nb::handle module = LoadedLibrary("torch");
  if (!module.is_valid()) return nullptr;
  FindStableInterface();
  torch = {module.inc_ref(), GetAttribute(module, "_C").release(),
           GetAttribute(module, "Tensor").release(),
           GetAttribute(GetAttribute(module, "nn"), "Parameter").release(),
           GetAttribute(GetAttribute(module, "autograd"), "forward_ad").release()};
  return &torch;
}

Untransformed::Untransformed() {
  const nb::handle extension = PyTorch::Loaded()->extension;
  const auto enter = [&](const char* name) {
    nb::object guard = CallMethod(extension, name);
    CallMethod(guard, "__enter__");
    return guard;
  };
  if (CallMethod(extension, "_are_functorch_transforms_active").is(Py_True)) {
    guards_[0] = enter("_DisableFuncTorch");
  }
  if (nb::cast<int64_t>(CallMethod(extension, "_len_torch_dispatch_stack")) > 0) {
    guards_[1] = enter("_DisableTorchDispatch");
  }
}

bool HasTangent(nb::handle tensor) {
  const nb::handle forward_ad = PyTorch::Loaded()->forward_ad;
  // unpack_dual asks the same first, but in Python.
  if (nb::cast<int64_t>(GetAttribute(forward_ad, "_current_level")) < 0) return false;
  return !GetAttribute(CallMethod(forward_ad, "unpack_dual", tensor), "tangent").is_none();
}

AddressRange BytesOf(nb::handle storage) {
  const uintptr_t begin = ToAddress(CallMethod(storage, "data_ptr"));
  return {begin, begin + ToAddress(CallMethod(storage, "nbytes"))};
}

PyTorchMemory::PyTorchMemory(nb::handle tensor, AddressRange range, const StorageObserver& observer)
    : alias_(AliasOf(tensor)),
      implementation_(PyLong_AsVoidPtr(GetAttribute(alias_, "_cdata").ptr())),
      counter_(alias_, range, observer) {
  if (get_storage_size == nullptr || get_data_ptr == nullptr) {
    Raise(FailedPrecondition("from_dlpack: this PyTorch is too old to tell when it frees memory; ",
                             "it has no aoti_torch_get_storage_size"));
  }
  // PyTorch still exports the views of a storage that it has freed or shrunk.
  const nb::object storage = CallMethod(alias_, "untyped_storage");
  const AddressRange bytes = BytesOf(storage);
  storage_bytes_ = static_cast<int64_t>(bytes.end - bytes.begin);
  if (range.begin < bytes.begin || range.end > bytes.end ||
      get_data_ptr(&implementation_, &data_) != 0 || data_ == nullptr) {
    Raise(FailedPrecondition("from_dlpack: the elements lie outside their storage, which PyTorch ",
                             "has moved, or resized to ", storage_bytes_, " bytes"));
  }
  lender_ = LenderOfStorage(storage, bytes.begin);
}

absl::Status PyTorchMemory::CheckInPlace() const {
  int64_t bytes = 0;
  void* data = nullptr;
  if (get_storage_size(&implementation_, &bytes) == 0 && bytes == storage_bytes_ &&
      get_data_ptr(&implementation_, &data) == 0 && data == data_) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "PyTorch has moved or freed this memory since it was imported, as resize_ and "
      "share_memory_ do; import the tensor again");
}

std::shared_ptr<void> PyTorchMemory::Freeze() const {
  nb::object storage = CallMethod(alias_, "untyped_storage");
  // Shared memory stays where it is, and would stop counting as shared.
  if (CallMethod(storage, "is_shared").is(Py_True)) return nullptr;
  if (!nb::hasattr(storage, "_swap_data_ptr_")) return nullptr;  // An older PyTorch.
  OrRaise(CheckInPlace());
  return ShareAcrossThreads<Frozen>(std::move(storage));
}

}  // namespace stridewise::python

#include "stridewise/python/bindings/interop/loan.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/interop/producers.h"
#include "stridewise/python/bindings/runtime/calls.h"

namespace stridewise::python {
namespace {

// The start of every array, which NumPy's PyArray_DATA, PyArray_BASE and PyArray_FLAGS compile
// into its users.
struct ArrayHead {
  PyObject object;
  void* data;
  int rank;
  void* sizes;
  void* strides;
  PyObject* base;
  void* dtype;
  int flags;
};

// The array that `array` is a view of, through any number of others, or else itself. NumPy hides a
// view's reference to its base from the collector, so holding the view could keep a cycle alive.
nb::handle ViewedArray(nb::handle array) {
  constexpr int kOwnsData = 0x4;  // NPY_ARRAY_OWNDATA
  while (true) {
    const auto* head = reinterpret_cast<const ArrayHead*>(array.ptr());
    if ((head->flags & kOwnsData) != 0 || head->base == nullptr || !IsNumPyArray(head->base)) {
      return array;
    }
    array = head->base;
  }
}

// NumPy shortens chains of views, so only a loop of exchanges is longer.
constexpr int kMaxBases = 64;

// What `holder`, an array or the base of one, has its memory from. Null if that is not known.
nb::object SourceOf(nb::handle holder) {
  if (const std::optional<Provenance> provenance = Provenance::Of(holder)) {
    return ExportedObject(*provenance);
  }
  // Apart from arrays, the helper object of as_strided has a base.
  nb::object source = PyMemoryView_Check(holder.ptr()) ? GetAttribute(holder, "obj")
                      : IsNumPyArray(holder)           ? GetAttribute(holder, "base")
                                                       : nb::getattr(holder, "base", nb::none());
  return source.is_none() ? nb::object() : source;
}

// PyTorch goes on pointing at the old bytes of an array or a buffer that was resized.
void RequireWithin(AddressRange range, const void* data, size_t nbytes) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  if (range.begin >= begin && range.end <= begin + nbytes) return;
  Raise(
      FailedPrecondition("from_dlpack: the elements lie outside the array or buffer that PyTorch ",
                         "borrowed them from, which has been resized"));
}

}  // namespace

Loan::ArrayData::ArrayData(nb::handle array)
    : field(&reinterpret_cast<ArrayHead*>(array.ptr())->data), value(*field) {}

Loan::Loan(nb::handle lender, AddressRange range, DType dtype) {
  if (!IsPyTorchTensor(lender)) {
    lender = ViewedArray(lender);
    array_.emplace(lender);
    array_data_ = ArrayData(lender);
    HoldOwnerOf(lender, range);
    return;
  }
  if (GetAttribute(lender, "requires_grad").is(Py_True)) {
    Raise(FailedPrecondition("from_dlpack: the PyTorch tensor requires a gradient, which would be ",
                             "lost; detach it first"));
  }
  if (HasTangent(lender)) {
    Raise(FailedPrecondition("from_dlpack: the PyTorch tensor has a forward-mode gradient, which ",
                             "would be lost; detach it first"));
  }
  if (CallMethod(lender, "is_neg").is(Py_True)) {
    Raise(InvalidArgument("from_dlpack: the PyTorch tensor is negated lazily, so its memory holds ",
                          "the opposite signs; pass its resolve_neg()"));
  }
  if (IsComplex(dtype) && CallMethod(lender, "is_conj").is(Py_True)) {
    Raise(InvalidArgument("from_dlpack: the PyTorch tensor is conjugated lazily, so its memory ",
                          "holds the opposite imaginary parts; pass its resolve_conj()"));
  }
  HoldOwnerOf(lender, range);
}

void Loan::HoldOwnerOf(nb::handle lender, AddressRange range) {
  nb::object owner = nb::borrow(lender);
  for (int i = 0;; ++i) {
    pytorch_owns_ = IsPyTorchTensor(owner);
    nb::object source =
        pytorch_owns_ ? tensors_.emplace_front(owner, range, *this).TakeLender() : SourceOf(owner);
    if (!source.is_valid() || i == kMaxBases) break;
    owner = std::move(source);
  }
  if (pytorch_owns_) return;
  if (!owner.is(lender)) owner_ = owner;
  if (IsNumPyArray(owner)) {
    // NumPy resizes no array that has a weak reference, even with refcheck=False.
    guard_ = OrRaise(PyWeakref_NewRef(owner.ptr(), nullptr));
    owner_data_ = ArrayData(owner);
    if (!tensors_.empty() && GetAttribute(GetAttribute(owner, "flags"), "owndata").is(Py_True)) {
      RequireWithin(range, owner_data_.value, ToAddress(GetAttribute(owner, "nbytes")));
    }
  } else if (PyObject_CheckBuffer(owner.ptr()) != 0) {
    // Such as a bytearray or an mmap, which an array does not always keep from resizing or closing.
    guard_ = OrRaise(EnterPython([&] { return PyMemoryView_FromObject(owner.ptr()); }));
    const Py_buffer* buffer = PyMemoryView_GET_BUFFER(guard_.ptr());
    if (!tensors_.empty() && PyBuffer_IsContiguous(buffer, 'A') != 0) {
      RequireWithin(range, buffer->buf, buffer->len);
    }
  }
}

absl::Status Loan::CheckInPlace() const {
  if (array_data_.moved() || owner_data_.moved()) {
    return FailedPrecondition(
        "NumPy has replaced this memory since it was imported; import the array again");
  }
  for (const PyTorchMemory& tensor : tensors_) SW_RETURN_IF_ERROR(tensor.CheckInPlace());
  return absl::OkStatus();
}

}  // namespace stridewise::python

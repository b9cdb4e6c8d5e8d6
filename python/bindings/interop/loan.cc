#include "stridewise/python/bindings/interop/loan.h"

#include <optional>

#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/interop/producers.h"
#include "stridewise/python/bindings/runtime/calls.h"

namespace stridewise::python {
namespace {

// The start of every array, which NumPy's PyArray_DATA compiles into its users.
struct ArrayHead {
  PyObject object;
  void* data;
};

// NumPy shortens chains of views, so only a loop of exchanges is longer.
constexpr int kMaxBases = 64;

// What `holder`, an array or the base of one, has its memory from. Null if that is not known.
nb::object SourceOf(nb::handle holder) {
  if (const std::optional<Provenance> provenance = Provenance::Of(holder)) {
    return ExportedObject(*provenance);
  }
  if (IsPyTorchTensor(holder)) return {};
  // Apart from arrays, the helper object of as_strided has a base.
  nb::object source = PyMemoryView_Check(holder.ptr()) ? GetAttribute(holder, "obj")
                      : IsNumPyArray(holder)           ? GetAttribute(holder, "base")
                                                       : nb::getattr(holder, "base", nb::none());
  return source.is_none() ? nb::object() : source;
}

}  // namespace

Loan::ArrayData::ArrayData(nb::handle array)
    : field(&reinterpret_cast<ArrayHead*>(array.ptr())->data), value(*field) {}

Loan::Loan(nb::handle lender, AddressRange range) {
  if (!IsPyTorchTensor(lender)) {
    array_.emplace(lender);
    array_data_ = ArrayData(lender);
    HoldOwnerOf(lender, range);
    return;
  }
  if (GetAttribute(lender, "requires_grad").is(Py_True)) {
    Raise(FailedPrecondition("from_dlpack: the PyTorch tensor requires a gradient, which would be ",
                             "lost; detach it first"));
  }
  if (CallMethod(lender, "is_neg").is(Py_True)) {
    Raise(InvalidArgument("from_dlpack: the PyTorch tensor is negated lazily, so its memory holds ",
                          "the opposite signs; pass its resolve_neg()"));
  }
  pytorch_.emplace(lender, range, *this);
}

void Loan::HoldOwnerOf(nb::handle array, AddressRange range) {
  nb::object owner = nb::borrow(array);
  for (int i = 0; i < kMaxBases; ++i) {
    const nb::object source = SourceOf(owner);
    if (!source.is_valid()) break;
    owner_ = owner = source;
  }
  if (IsNumPyArray(owner)) {
    // NumPy resizes no array that has a weak reference, even with refcheck=False.
    guard_ = OrRaise(PyWeakref_NewRef(owner.ptr(), nullptr));
    owner_data_ = ArrayData(owner);
  } else if (IsPyTorchTensor(owner)) {
    pytorch_.emplace(owner, range, *this);
  } else if (PyObject_CheckBuffer(owner.ptr()) != 0) {
    // Such as a bytearray or an mmap, which an array does not always keep from resizing or closing.
    guard_ = OrRaise(EnterPython([&] { return PyMemoryView_FromObject(owner.ptr()); }));
  }
}

absl::Status Loan::CheckInPlace() const {
  if (array_data_.moved() || owner_data_.moved()) {
    return FailedPrecondition(
        "NumPy has replaced this memory since it was imported; import the array again");
  }
  return pytorch_ ? pytorch_->CheckInPlace() : absl::OkStatus();
}

}  // namespace stridewise::python

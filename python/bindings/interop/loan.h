// Memory that was imported from PyTorch or NumPy.
//
// A loan is the observer of the imported storage. It keeps the memory's real owner alive, and fails
// every pin once that owner has moved or freed the bytes. Views, groups, tables, buckets and saved
// tensors all reach their bytes through pins, so none of them needs a check of its own.

#ifndef STRIDEWISE_PYTHON_BINDINGS_INTEROP_LOAN_H_
#define STRIDEWISE_PYTHON_BINDINGS_INTEROP_LOAN_H_

#include <forward_list>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "nanobind/nanobind.h"
#include "stridewise/python/bindings/interop/pytorch.h"
#include "stridewise/python/bindings/interop/version_counters.h"
#include "stridewise/python/bindings/runtime/cycles.h"

namespace stridewise::python {

// Only CheckInPlace and NoteWrite work without the GIL.
class Loan : public WriteRelay {
 public:
  // `lender` is a torch.Tensor or a numpy.ndarray whose elements span `range`. Raises if the bytes
  // are gone, are not its values, or would lose a gradient.
  Loan(nb::handle lender, AddressRange range, DType dtype);

  absl::Status CheckInPlace() const override;

  // As PyTorchMemory::Freeze. Null if the memory is not PyTorch's.
  std::shared_ptr<void> Freeze() const {
    return pytorch_owns_ ? tensors_.front().Freeze() : nullptr;
  }

  // Null unless the lender is an array.
  const PythonReference* array() const { return array_ ? &*array_ : nullptr; }

 private:
  // The data pointer of an array, as it was.
  struct ArrayData {
    ArrayData() = default;
    explicit ArrayData(nb::handle array);

    bool moved() const { return field != nullptr && *field != value; }

    void* const* field = nullptr;
    void* value = nullptr;
  };

  void HoldOwnerOf(nb::handle lender, AddressRange range);

  std::optional<PythonReference> array_;
  nb::object owner_;  // The array or buffer that the lender has its memory from, if any.
  nb::object guard_;  // Makes the owner refuse to be resized.
  ArrayData array_data_;
  ArrayData owner_data_;
  std::forward_list<PyTorchMemory> tensors_;  // Each on the way to the owner, the last first.
  bool pytorch_owns_ = false;
};

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_INTEROP_LOAN_H_

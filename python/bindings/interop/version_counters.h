// Moving PyTorch's version counters when Stridewise writes, so that PyTorch's backward notices.
//
// Counters are found by address. A write therefore reaches them whichever way the memory came: as
// the PyTorch tensor itself, as its NumPy array, or as the tensor that PyTorch imported from us.

#ifndef STRIDEWISE_PYTHON_BINDINGS_INTEROP_VERSION_COUNTERS_H_
#define STRIDEWISE_PYTHON_BINDINGS_INTEROP_VERSION_COUNTERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "nanobind/nanobind.h"
#include "stridewise/core/memory/observer.h"
#include "stridewise/core/tensor/addresses.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

using internal::AddressRange;

// Observes every storage that Python has imported or exported, and queues its writes.
class WriteRelay : public StorageObserver {
 public:
  // One that serves any number of storages.
  static const std::shared_ptr<WriteRelay>& Plain();

  absl::Status CheckInPlace() const override { return absl::OkStatus(); }
  void NoteWrite(absl::Span<const std::byte> bytes) const final;
};

// While it lives, a write within `range` moves the counter of `tensor`, a torch.Tensor. That stops
// once `memory` is no longer in place, as the addresses may then be another's. Needs the GIL.
class VersionCounter {
 public:
  VersionCounter(nb::object tensor, AddressRange range, const StorageObserver& memory);
  VersionCounter(const VersionCounter&) = delete;
  VersionCounter& operator=(const VersionCounter&) = delete;
  ~VersionCounter();

 private:
  friend void MoveVersionCounters();

  // By the bit width of the range's length, then by its start.
  using Index = std::multimap<std::pair<int, uintptr_t>, const VersionCounter*>;

  static Index& All();
  static void AppendOverlapping(AddressRange range, nb::list& tensors);

  const nb::object tensor_;
  const uintptr_t end_;
  const StorageObserver& memory_;
  const Index::iterator entry_;
};

// Delivers the queued writes. Needs the GIL.
void MoveVersionCounters();

// From now on, gives each result of torch.from_dlpack a VersionCounter. DLPack does not tell a
// producer of the consumer's tensor, so this watches that function return, through sys.monitoring.
// Does nothing before Python 3.12, or until PyTorch is loaded. Needs the GIL.
void FollowImportsByPyTorch();

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_INTEROP_VERSION_COUNTERS_H_

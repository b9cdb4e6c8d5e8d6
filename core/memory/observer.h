// The link between a storage and another library that can reach its bytes. That library may free
// them, which a pin must not miss, and may want to know of writes.
//
//   imported.storage().Observe(std::make_shared<TheirTensor>(...));

#ifndef STRIDEWISE_CORE_MEMORY_OBSERVER_H_
#define STRIDEWISE_CORE_MEMORY_OBSERVER_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace stridewise {

// Its methods run on any thread, under the storage's lock: they must be brief, and must not use
// that storage. It is destroyed under no lock.
class StorageObserver {
 public:
  virtual ~StorageObserver() = default;

  // Asked before each pin, which fails with any error from here.
  virtual absl::Status CheckInPlace() const = 0;

  // Told of each write pin that is granted, with the bytes that its view spans.
  virtual void NoteWrite(absl::Span<const std::byte> bytes) const = 0;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MEMORY_OBSERVER_H_

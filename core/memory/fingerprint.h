// A 64-bit hash of the elements of a view, to tell whether they have changed.

#ifndef STRIDEWISE_CORE_MEMORY_FINGERPRINT_H_
#define STRIDEWISE_CORE_MEMORY_FINGERPRINT_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/layout/layout.h"

namespace stridewise::internal {

// `origin` points at index (0, ..., 0) of `layout`, which is not empty. Bytes between the elements
// count only if the view overlaps itself, and the time is at most that of one pass over its span.
uint64_t Fingerprint(const std::byte* origin, const Layout& layout, int64_t element_size);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MEMORY_FINGERPRINT_H_

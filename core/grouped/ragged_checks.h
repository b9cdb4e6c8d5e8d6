// What the operations on a RaggedMx have in common. Not part of the public API.

#ifndef STRIDEWISE_CORE_GROUPED_RAGGED_CHECKS_H_
#define STRIDEWISE_CORE_GROUPED_RAGGED_CHECKS_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/grouped/ragged_mx.h"

namespace stridewise::internal {

// InvalidArgument unless `mx` has that direction, in buffers that would do for any ends.
absl::Status CheckRagged(const RaggedMx& mx, MxDirection direction);

// Reads the ends, which are in the host's memory.
absl::StatusOr<GroupedTensor> AsGroup(const RaggedMx& mx);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_GROUPED_RAGGED_CHECKS_H_

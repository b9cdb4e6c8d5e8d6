// The gradient of a broadcast. Not part of the public API.

#ifndef STRIDEWISE_CORE_OPS_UNBROADCAST_H_
#define STRIDEWISE_CORE_OPS_UNBROADCAST_H_

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::internal {

// Sums `gradient` down to `sizes`, which must broadcast to its own, and then casts it. The result
// is a view of `gradient` if there is nothing to sum or cast.
absl::StatusOr<Tensor> Unbroadcast(const Context& context, Tensor gradient, IntSpan sizes,
                                   DType dtype);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_OPS_UNBROADCAST_H_

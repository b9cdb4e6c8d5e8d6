// Turns layouts into the loops that kernels run. Dimensions are ordered and merged here, once, for
// every backend.

#ifndef STRIDEWISE_CORE_OPS_PLAN_H_
#define STRIDEWISE_CORE_OPS_PLAN_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise {

// Pinned elements: `data` points at index (0, ..., 0), so the layout's offset is not used.
template <typename Byte>
struct Elements {
  Byte* data;
  const Layout& layout;
  DType dtype;
};

// Both have the same sizes, and are not empty.
CopyArgs PlanCopy(const Elements<std::byte>& dst, const Elements<const std::byte>& src);

// `a` and `b` broadcast to the sizes of `dst`, which is not empty.
BinaryArgs PlanBinary(BinaryOp op, DType compute_dtype, const Elements<std::byte>& dst,
                      const Elements<const std::byte>& a, const Elements<const std::byte>& b);

// `dst` has the sizes of `src`, but 1 in each dimension to sum over. Neither is empty.
SumArgs PlanSum(const Elements<std::byte>& dst, const Elements<const std::byte>& src);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_OPS_PLAN_H_

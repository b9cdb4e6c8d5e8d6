#include "stridewise/core/ops/unbroadcast.h"

#include <cstdint>

#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"

namespace stridewise::internal {

absl::StatusOr<Tensor> Unbroadcast(const Context& context, Tensor gradient, IntSpan sizes,
                                   DType dtype) {
  const int64_t added = gradient.rank() - std::ssize(sizes);
  IntVector broadcast;
  for (int64_t d = 0; d < gradient.rank(); ++d) {
    const int64_t own = d < added ? 1 : sizes[d - added];
    if (own != gradient.sizes()[d]) broadcast.push_back(d);
  }
  if (!broadcast.empty()) {
    SW_ASSIGN_OR_RETURN(gradient, Sum(context, gradient, broadcast, /*keep_dims=*/true));
  }
  while (gradient.rank() > std::ssize(sizes)) {
    SW_ASSIGN_OR_RETURN(gradient, gradient.Select(0, 0));
  }
  return gradient.dtype() == dtype ? gradient : Cast(context, gradient, dtype);
}

}  // namespace stridewise::internal

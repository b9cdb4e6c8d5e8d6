#include <cstdint>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/kernels/attention_params.h"
#include "stridewise/cuda/launcher.h"

namespace stridewise::cuda {

absl::Status LaunchAttention(const Launcher& launcher, const AttentionArgs& args) {
  const AttentionSizes& sizes = args.problem.sizes;
  const int64_t query_tiles = CeilDiv(sizes.queries, kAttentionQueries);
  const int64_t value_tiles = CeilDiv(sizes.value_dim, kAttentionValueCols);
  Buffer carried;
  if (sizes.keys > kAttentionCarryKeys) {
    const int64_t outputs = sizes.batch * sizes.heads * sizes.queries * sizes.value_dim;
    SW_ASSIGN_OR_RETURN(carried,
                        launcher.queue->allocator()->Allocate(outputs * int64_t{sizeof(double)}));
  }
  // Each factor fits 32 bits if the grid is accepted.
  return launcher.Launch(
      launcher.kernels.attention, sizes.batch * sizes.heads * query_tiles * value_tiles,
      AttentionParams{args, At<double>(carried, 0), static_cast<uint32_t>(query_tiles),
                      static_cast<uint32_t>(value_tiles)});
}

}  // namespace stridewise::cuda

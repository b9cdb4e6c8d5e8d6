// The host's half of attention: it picks the kernel and its grid.

#include <cstdint>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/kernels/attention/kernels.h"
#include "stridewise/cuda/kernels/attention/params.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<AttentionFunctions>;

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
      launcher.functions.attention, sizes.batch * sizes.heads * query_tiles * value_tiles,
      AttentionParams{args, At<double>(carried, 0), static_cast<uint32_t>(query_tiles),
                      static_cast<uint32_t>(value_tiles)});
}

}  // namespace

void AddLaunchers(const AttentionFunctions& functions, KernelTable& table) {
  table.Add<AttentionArgs>(functions, LaunchAttention);
}

}  // namespace stridewise::cuda

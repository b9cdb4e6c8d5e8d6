// The host's half of embedding lookups: it picks the kernel and its grid.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/kernels/embedding/kernels.h"
#include "stridewise/cuda/kernels/embedding/params.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<EmbeddingFunctions>;

absl::Status LaunchLookup(const Launcher& launcher, const LookupEmbeddingsArgs& args) {
  if (args.bad != nullptr) *args.bad = 0;
  std::vector<LookupJob> jobs;
  std::vector<uint32_t> starts;
  int64_t warps = 0;
  for (const EmbeddingBags& bags : absl::MakeSpan(args.features, args.feature_count)) {
    if (bags.count == 0) continue;
    const int64_t row_bytes = EmbeddingRowBytes(bags.table.format, bags.table.dim);
    const int64_t pieces = std::max<int64_t>(CeilDiv(row_bytes, PieceBytes(bags.table.format)), 1);
    jobs.push_back({bags, pieces});
    starts.push_back(static_cast<uint32_t>(warps));
    warps += CeilDiv(bags.count * pieces, kWarpLanes);
  }
  if (jobs.empty()) return absl::OkStatus();
  SW_RETURN_IF_ERROR(CheckTileCount(warps));

  Table table;
  const int64_t at_jobs = table.Add(jobs);
  const int64_t at_starts = table.Add(starts);
  const int64_t at_bad = table.Add(std::vector<int64_t>{0});
  const int64_t at_disordered = table.Add(std::vector<int>{0});
  SW_ASSIGN_OR_RETURN(const Buffer uploaded, launcher.queue->UploadTable(table.bytes()));
  if (const UncheckedOffsets& offsets = args.unchecked; offsets.data != nullptr) {
    const OffsetsParams params{offsets.data, offsets.count, offsets.indices,
                               At<int>(uploaded, at_disordered)};
    SW_RETURN_IF_ERROR(launcher.Launch(launcher.functions.check_offsets,
                                       CeilDiv(offsets.count, kThreads), params));
    SW_RETURN_IF_ERROR(launcher.Launch(launcher.functions.repair_offsets, 1, params, kWarpLanes));
  }
  SW_RETURN_IF_ERROR(launcher.Launch(
      launcher.functions.lookup, CeilDiv(warps, kWarps),
      LookupParams{args, At<LookupJob>(uploaded, at_jobs), At<uint32_t>(uploaded, at_starts),
                   static_cast<int>(jobs.size()), static_cast<uint32_t>(warps),
                   At<unsigned long long>(uploaded, at_bad)}));
  if (args.bad == nullptr) return absl::OkStatus();
  return launcher.queue->Download({reinterpret_cast<std::byte*>(args.bad), sizeof(*args.bad)},
                                  uploaded.data() + at_bad);
}

}  // namespace

void AddLaunchers(const EmbeddingFunctions& functions, KernelTable& table) {
  table.Add<LookupEmbeddingsArgs>(functions, LaunchLookup);
}

}  // namespace stridewise::cuda

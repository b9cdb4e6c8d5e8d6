#include "stridewise/tools/cli/cuda_check/stats.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "stridewise/tools/support/table.h"

namespace stridewise::cli {

std::string StatsAsText(const CheckedRun& run) {
  const auto ratio = [](double value) { return value == 0 ? "-" : absl::StrFormat("%.2f", value); };
  std::vector<support::Row> rows = {{"launches", "bytes loaded", "touched", "bytes stored",
                                     "touched", "shared passes", "bank conflicts",
                                     "instructions a byte", "kernel"}};
  for (const auto& [name, kernel] : run.kernels) {
    const cuda::Counts& counts = kernel.counts;
    rows.push_back({absl::StrCat(kernel.launches), absl::StrCat(counts.loads.bytes),
                    ratio(counts.loads.Amplification()), absl::StrCat(counts.stores.bytes),
                    ratio(counts.stores.Amplification()), absl::StrCat(counts.shared_passes),
                    absl::StrCat(counts.bank_conflicts), ratio(counts.InstructionsPerByte()),
                    name});
  }
  std::vector<support::Column> columns(rows[0].size() - 1, support::Column::Right());
  columns.push_back(support::Column::Left());
  return absl::StrCat(
      "stridewise: these are counts, and not times. \"touched\" is the bytes of the 32-byte "
      "sectors "
      "for each byte used.\n",
      support::FormatTable(columns, rows));
}

internal::Json StatsAsJson(const CheckedRun& run) {
  internal::Json kernels = internal::Json::array();
  for (const auto& [name, kernel] : run.kernels) {
    const cuda::Counts& counts = kernel.counts;
    kernels.push_back({{"kernel", name},
                       {"launches", kernel.launches},
                       {"warp_instructions", counts.warp_instructions},
                       {"thread_instructions", counts.thread_instructions},
                       {"loaded_bytes", counts.loads.bytes},
                       {"loaded_sectors", counts.loads.sectors},
                       {"stored_bytes", counts.stores.bytes},
                       {"stored_sectors", counts.stores.sectors},
                       {"shared_passes", counts.shared_passes},
                       {"bank_conflicts", counts.bank_conflicts}});
  }
  return kernels;
}

}  // namespace stridewise::cli

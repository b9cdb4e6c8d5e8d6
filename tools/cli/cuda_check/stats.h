// What `cuda-check --stats` prints.

#ifndef STRIDEWISE_TOOLS_CLI_CUDA_CHECK_STATS_H_
#define STRIDEWISE_TOOLS_CLI_CUDA_CHECK_STATS_H_

#include <string>

#include "stridewise/core/internal/json_writer.h"
#include "stridewise/tools/cli/cuda_check/run.h"

namespace stridewise::cli {

// Each has an entry for each kernel of the run, summed over its launches.
std::string StatsAsText(const CheckedRun& run);
internal::Json StatsAsJson(const CheckedRun& run);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CUDA_CHECK_STATS_H_

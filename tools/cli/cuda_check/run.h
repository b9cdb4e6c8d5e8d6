// Runs a program with our runtime in the place of NVIDIA's: the command's side of
// cuda/cudart/preload/session.h.

#ifndef STRIDEWISE_TOOLS_CLI_CUDA_CHECK_RUN_H_
#define STRIDEWISE_TOOLS_CLI_CUDA_CHECK_RUN_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/cuda/counts.h"
#include "stridewise/tools/cli/cuda_check/options.h"
#include "stridewise/tools/support/child_process.h"

namespace stridewise::cli {

struct KernelCounts {
  int64_t launches = 0;
  cuda::Counts counts;
};

struct CheckedRun {
  support::Termination termination;
  int64_t kernels_run = 0;
  int64_t kernels_abandoned = 0;                     // Still queued when their process ended.
  std::map<std::string, KernelCounts> kernels = {};  // By name, if they were counted.
};

// Returns when the program has ended, and so has each descendant that uses CUDA. Passes on each
// finding soon after it is made.
absl::StatusOr<CheckedRun> RunChecked(const CudaCheckOptions& options,
                                      absl::FunctionRef<void(const internal::Json&)> on_finding);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CUDA_CHECK_RUN_H_

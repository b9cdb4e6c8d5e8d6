// The commands `estimate` and `profile`.

#ifndef STRIDEWISE_TOOLS_CLI_ESTIMATE_ESTIMATE_H_
#define STRIDEWISE_TOOLS_CLI_ESTIMATE_ESTIMATE_H_

#include "absl/status/status.h"
#include "stridewise/tools/cli/estimate/options.h"

namespace stridewise::cli {

// Prints to standard output. If every strategy for a layer is refused, it prints why and then
// fails.
absl::Status Run(const EstimateOptions& options);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_ESTIMATE_ESTIMATE_H_

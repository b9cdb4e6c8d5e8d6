// What to tell the user where the output is right, but transformers falls short on it.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_WARNINGS_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_WARNINGS_H_

#include <string>
#include <vector>

#include "stridewise/tools/cli/checkpoint/selection.h"

namespace stridewise::cli {

// `selection` has a loader, and quantizes something in compressed-tensors' form. The sweep of
// architectures tries each remedy that a warning of an error names.
std::vector<std::string> LoaderWarnings(const Selection& selection);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_WARNINGS_H_

// The files of a model folder that a conversion copies as they are, such as the tokenizer's.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_
#define STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace stridewise::cli {

struct OtherFiles {
  std::filesystem::path source;
  std::vector<std::filesystem::path> copied = {};  // Relative to `source`.
  std::vector<std::string> warnings = {};
};

// What `source` holds besides `replaced`, which are relative to it, and `output`.
absl::StatusOr<OtherFiles> ListOtherFiles(const std::filesystem::path& source,
                                          const std::set<std::filesystem::path>& replaced,
                                          const std::filesystem::path& output);

absl::Status CopyOtherFiles(const OtherFiles& files, const std::filesystem::path& folder);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_

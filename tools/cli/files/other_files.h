// The files of a model folder that a conversion copies as they are, such as the tokenizer's.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_
#define STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/tools/cli/files/staged_output.h"

namespace stridewise::cli {

// Names are relative to `source`.
struct OtherFiles {
  struct File {
    std::filesystem::path name;
    int64_t size;
  };

  std::filesystem::path source;
  std::vector<std::filesystem::path> folders = {};  // Each before those in it.
  std::vector<File> files = {};
  std::vector<std::string> warnings = {};  // They name all that is left out.
};

// What `source` holds besides its manifest, the names in `replaced`, and `output`.
absl::StatusOr<OtherFiles> ListOtherFiles(const std::filesystem::path& source,
                                          const std::set<std::filesystem::path>& replaced,
                                          const std::filesystem::path& output);

// DataLoss if a file has been cut short since it was listed, or changes while it is copied. It may
// grow, as a log does.
absl::Status CopyOtherFiles(const OtherFiles& others, StagedOutput& output);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_OTHER_FILES_H_

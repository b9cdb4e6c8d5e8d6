// A folder that appears complete or not at all, and that never takes the place of a user's files.
//
// It is filled under a hidden name beside its path. It gets a manifest of its files, by which a
// later run can tell that the folder holds earlier output and nothing else, and so may be replaced.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_FOLDER_H_
#define STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_FOLDER_H_

#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace stridewise::cli {

class OutputFolder {
 public:
  static constexpr char kManifestFile[] = ".stridewise";

  // `path` must be absent, an empty folder, or earlier output in which nothing has been added or
  // changed.
  static absl::StatusOr<std::unique_ptr<OutputFolder>> Create(const std::filesystem::path& path);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  // Removes the unfinished folder, or the one that Commit replaced.
  ~OutputFolder();

  // Where to put the files.
  const std::filesystem::path& staging() const { return staging_; }

  // At most once. Waits for the disk only if there is old output that a power cut could lose.
  absl::Status Commit();

 private:
  OutputFolder(std::filesystem::path path, std::filesystem::path staging)
      : path_(std::move(path)), staging_(std::move(staging)) {}

  absl::Status Exchange();

  const std::filesystem::path path_;
  std::filesystem::path staging_;
};

absl::Status WriteTextFile(const std::filesystem::path& path, std::string_view text);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_FOLDER_H_

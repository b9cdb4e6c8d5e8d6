// A file or folder that appears complete or not at all, and never takes the place of a user's
// files.
//
// It is written under a hidden name beside its path, with a manifest, and then changes places with
// the earlier output, if there is one.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_STAGED_OUTPUT_H_
#define STRIDEWISE_TOOLS_CLI_FILES_STAGED_OUTPUT_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/tools/cli/files/earlier_output.h"
#include "stridewise/tools/cli/files/manifest.h"
#include "stridewise/tools/cli/files/read_through.h"
#include "stridewise/tools/support/unfinished.h"

namespace stridewise::cli {

// A `name` is relative to the folder, and empty for an output that is one file. Errors name the
// path that the user gave.
class StagedOutput {
 public:
  // Fails unless EarlierOutput::Prove accepts `path`.
  static absl::StatusOr<std::unique_ptr<StagedOutput>> Create(const std::filesystem::path& path,
                                                              OutputKind kind);

  // Notes in the manifest that the output lies inside `input`, if it does.
  void NoteSource(const std::filesystem::path& input);

  // A folder must come before its contents.
  absl::Status AddFolder(const std::filesystem::path& name);
  absl::Status AddText(const std::filesystem::path& name, std::string_view text);
  // With the mode of `source`, but writable, or the next run would take it for protected.
  absl::Status AddCopy(const std::filesystem::path& name, const internal::InputFile& source);
  // Returns the size of the file.
  absl::StatusOr<int64_t> AddShard(const std::filesystem::path& name,
                                   const std::vector<SafetensorsEntry>& entries,
                                   const SafetensorsMetadata& metadata,
                                   absl::FunctionRef<absl::Status(SafetensorsWriter&)> fill);

  // At most once. What replaces an earlier file or folder takes its mode. Waits for the disk only
  // if there is earlier output that a power cut could lose.
  absl::Status Commit(std::vector<std::string>& warnings);

 private:
  StagedOutput(std::filesystem::path shown, std::filesystem::path path, OutputKind kind,
               EarlierOutput earlier);

  std::filesystem::path Staged(const std::filesystem::path& name) const;
  // Puts the user's path in the place of the hidden one.
  absl::Status Reveal(const absl::Status& status) const;
  void Record(const std::filesystem::path& name, int64_t size, uint64_t checksum);
  absl::Status AddFile(const std::filesystem::path& name, int64_t size,
                       absl::FunctionRef<absl::Status(PartSink)> produce);
  absl::Status Prepare();
  absl::Status MoveIntoPlace(std::vector<std::string>& warnings);

  const std::filesystem::path shown_;
  const std::filesystem::path path_;  // Absolute, and without links.
  const OutputKind kind_;
  EarlierOutput earlier_;
  support::UnfinishedOutput staging_;
  Manifest manifest_;
  std::vector<std::filesystem::path> files_;  // As staged.
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_STAGED_OUTPUT_H_

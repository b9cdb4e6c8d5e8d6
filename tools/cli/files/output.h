// Writes the converted copy of a checkpoint, one file or a model folder, without losing a file.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_H_
#define STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/safetensors/writer.h"

namespace stridewise::cli {

struct OutputContents {
  struct Shard {
    std::vector<SafetensorsEntry> entries;
    SafetensorsMetadata metadata;
  };

  // One for each shard of the input, in its order.
  std::vector<Shard> shards;
  // For a folder: the files that get a new text, by their paths in it. All others are copied.
  std::vector<std::pair<std::filesystem::path, std::string>> rewritten;
};

// Writes every payload of the shard with this index, and does not commit.
using ShardFiller = absl::FunctionRef<absl::Status(size_t, SafetensorsWriter&)>;

struct WrittenOutput {
  int64_t shard_bytes = 0;
  std::vector<std::string> warnings;
};

// A failure leaves every file as it was. Within an InterruptScope, so does a signal.
absl::StatusOr<WrittenOutput> WriteOutputFile(const SafetensorsCheckpoint& input,
                                              const std::filesystem::path& output,
                                              const OutputContents& contents, ShardFiller fill);
absl::StatusOr<WrittenOutput> WriteOutputFolder(const SafetensorsCheckpoint& input,
                                                const std::filesystem::path& output,
                                                const OutputContents& contents, ShardFiller fill);

// The same for a file of text. It makes its own InterruptScope.
absl::Status WriteOutputText(const std::filesystem::path& output, std::string_view text);

// The folder that holds the shards.
std::filesystem::path FolderOf(const SafetensorsCheckpoint& checkpoint);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_OUTPUT_H_

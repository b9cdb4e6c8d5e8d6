#include "stridewise/tools/cli/files/output.h"

#include <cstddef>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>

#include "absl/strings/str_replace.h"
#include "stridewise/core/base/status.h"
#include "stridewise/tools/cli/files/interrupt.h"
#include "stridewise/tools/cli/files/other_files.h"
#include "stridewise/tools/cli/files/output_folder.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

// Quantizing loses information, so the input is never replaced, nor a folder that contains it.
absl::Status CheckSparesInput(const fs::path& input, const fs::path& output) {
  std::error_code ignored;
  for (fs::path path = fs::canonical(input, ignored); path.has_relative_path();
       path = path.parent_path()) {
    if (fs::equivalent(path, output, ignored)) {
      return InvalidArgument(output.string(), ": the output would replace the input");
    }
  }
  return absl::OkStatus();
}

absl::Status WriteShard(const fs::path& path, const OutputContents& contents, size_t index,
                        ShardFiller fill, WrittenOutput& written) {
  const OutputContents::Shard& shard = contents.shards[index];
  SW_ASSIGN_OR_RETURN(auto writer, SafetensorsWriter::Create(path, shard.entries, shard.metadata));
  SW_RETURN_IF_ERROR(fill(index, writer));
  SW_RETURN_IF_ERROR(CheckInterrupt());
  SW_RETURN_IF_ERROR(writer.Commit());
  std::error_code ignored;
  written.shard_bytes += static_cast<int64_t>(fs::file_size(path, ignored));
  return absl::OkStatus();
}

}  // namespace

fs::path FolderOf(const SafetensorsCheckpoint& checkpoint) {
  const fs::path folder = checkpoint.shards().front().path().parent_path();
  return folder.empty() ? "." : folder;
}

absl::StatusOr<WrittenOutput> WriteOutputFile(const SafetensorsCheckpoint& input,
                                              const fs::path& output,
                                              const OutputContents& contents, ShardFiller fill) {
  if (std::error_code ignored; fs::is_directory(output, ignored) || !output.has_filename()) {
    return InvalidArgument(output.string(), ": is a folder, but the input is one file");
  }
  SW_RETURN_IF_ERROR(CheckSparesInput(input.shards().front().path(), output));
  const InterruptScope interrupts;
  WrittenOutput written;
  SW_RETURN_IF_ERROR(WriteShard(output, contents, 0, fill, written));
  return written;
}

absl::StatusOr<WrittenOutput> WriteOutputFolder(const SafetensorsCheckpoint& input,
                                                const fs::path& output,
                                                const OutputContents& contents, ShardFiller fill) {
  const std::string name = output.string();
  if (name.ends_with(".safetensors")) {
    return InvalidArgument(name, ": the input is a model folder, so the output is a folder too");
  }
  SW_RETURN_IF_ERROR(CheckSparesInput(FolderOf(input), output));
  std::set<fs::path> replaced;
  for (const SafetensorsFile& shard : input.shards()) {
    SW_RETURN_IF_ERROR(CheckSparesInput(shard.path(), output));  // It may be a link.
    replaced.insert(shard.path().filename());
  }
  for (const auto& [path, text] : contents.rewritten) replaced.insert(path);
  SW_ASSIGN_OR_RETURN(const OtherFiles others, ListOtherFiles(FolderOf(input), replaced, output));

  const InterruptScope interrupts;
  SW_ASSIGN_OR_RETURN(const auto folder, OutputFolder::Create(output), name);
  WrittenOutput written{.warnings = others.warnings};
  const auto write_files = [&]() -> absl::Status {
    for (size_t i = 0; i < contents.shards.size(); ++i) {
      const fs::path path = folder->staging() / input.shards()[i].path().filename();
      SW_RETURN_IF_ERROR(WriteShard(path, contents, i, fill, written));
    }
    for (const auto& [path, text] : contents.rewritten) {
      SW_RETURN_IF_ERROR(WriteTextFile(folder->staging() / path, text), path.string());
    }
    return CopyOtherFiles(others, folder->staging());
  };
  if (const absl::Status status = write_files(); !status.ok()) {
    // The hidden name means nothing to the user.
    return absl::Status(
        status.code(), absl::StrReplaceAll(status.message(), {{folder->staging().string(), name}}));
  }
  SW_RETURN_IF_ERROR(CheckInterrupt());
  SW_RETURN_IF_ERROR(folder->Commit(), name);
  return written;
}

}  // namespace stridewise::cli

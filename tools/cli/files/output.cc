#include "stridewise/tools/cli/files/output.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/files/other_files.h"
#include "stridewise/tools/cli/files/staged_output.h"
#include "stridewise/tools/support/interrupt.h"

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

// `name` is as for StagedOutput.
absl::Status AddShard(StagedOutput& staged, const fs::path& name, const OutputContents& contents,
                      size_t index, ShardFiller fill, WrittenOutput& written) {
  const OutputContents::Shard& shard = contents.shards[index];
  const auto fill_this = [&](SafetensorsWriter& writer) { return fill(index, writer); };
  SW_ASSIGN_OR_RETURN(const int64_t size,
                      staged.AddShard(name, shard.entries, shard.metadata, fill_this));
  written.shard_bytes += size;
  return absl::OkStatus();
}

// The rest of the page in which a mapped file has been cut off reads as zeros, with no signal.
absl::Status Commit(StagedOutput& staged, const SafetensorsCheckpoint& input,
                    WrittenOutput& written) {
  SW_RETURN_IF_ERROR(input.CheckUnchanged());
  return staged.Commit(written.warnings);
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
  SW_ASSIGN_OR_RETURN(const auto staged, StagedOutput::Create(output, OutputKind::kFile));
  WrittenOutput written;
  SW_RETURN_IF_ERROR(AddShard(*staged, "", contents, 0, fill, written));
  SW_RETURN_IF_ERROR(Commit(*staged, input, written));
  return written;
}

absl::Status WriteOutputText(const fs::path& output, std::string_view text) {
  if (!output.has_filename())
    return InvalidArgument(output.string(), ": names a folder, not a file");
  const support::InterruptScope interrupts;
  SW_ASSIGN_OR_RETURN(const auto staged, StagedOutput::Create(output, OutputKind::kFile));
  SW_RETURN_IF_ERROR(staged->AddText("", text));
  std::vector<std::string> warnings;
  SW_RETURN_IF_ERROR(staged->Commit(warnings));
  return warnings.empty() ? absl::OkStatus() : FailedPrecondition(warnings.front());
}

absl::StatusOr<WrittenOutput> WriteOutputFolder(const SafetensorsCheckpoint& input,
                                                const fs::path& output,
                                                const OutputContents& contents, ShardFiller fill) {
  const std::string name = output.string();
  if (name.ends_with(".safetensors")) {
    return InvalidArgument(name, ": the input is a model folder, so the output is a folder too");
  }
  const fs::path source = FolderOf(input);
  SW_RETURN_IF_ERROR(CheckSparesInput(source, output));
  std::set<fs::path> replaced;
  for (const SafetensorsFile& shard : input.shards()) replaced.insert(shard.path().filename());
  for (const auto& [path, text] : contents.rewritten) replaced.insert(path);
  SW_ASSIGN_OR_RETURN(const OtherFiles others, ListOtherFiles(source, replaced, output));
  // Any file of the input may be a link into the output.
  for (const fs::path& path : replaced) SW_RETURN_IF_ERROR(CheckSparesInput(source / path, output));
  for (const OtherFiles::File& file : others.files)
    SW_RETURN_IF_ERROR(CheckSparesInput(source / file.name, output));

  WrittenOutput written{.warnings = others.warnings};
  for (const auto& [shard, tensor] : input.superseded()) {
    written.warnings.push_back(absl::StrCat(internal::MentionTensor(tensor), " of ",
                                            shard.filename().native(),
                                            " is left out: the index takes it from ",
                                            input.FindShard(tensor)->path().filename().native()));
  }
  SW_ASSIGN_OR_RETURN(const auto staged, StagedOutput::Create(output, OutputKind::kFolder));
  staged->NoteSource(source);
  for (size_t i = 0; i < contents.shards.size(); ++i) {
    SW_RETURN_IF_ERROR(
        AddShard(*staged, input.shards()[i].path().filename(), contents, i, fill, written));
  }
  SW_RETURN_IF_ERROR(CopyOtherFiles(others, *staged));
  for (const auto& [path, text] : contents.rewritten)
    SW_RETURN_IF_ERROR(staged->AddText(path, text));
  SW_RETURN_IF_ERROR(Commit(*staged, input, written));
  return written;
}

}  // namespace stridewise::cli

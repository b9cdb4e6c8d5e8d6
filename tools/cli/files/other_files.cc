#include "stridewise/tools/cli/files/other_files.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>

#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/files.h"
#include "stridewise/tools/cli/files/interrupt.h"
#include "stridewise/tools/cli/files/output_folder.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

// What describes the input folder itself, and is no part of the model.
bool IsBookkeeping(const std::string& name) {
  return name == ".git" || name == ".cache" || name.starts_with(OutputFolder::kManifestFile);
}

// The same weights for other loaders, which the new config.json would misdescribe.
bool IsOtherFormat(const std::string& path) {
  return std::ranges::any_of(
      std::array{"pytorch_model.", "pytorch_model-", "tf_model", "flax_model", "rust_model."},
      [&](const char* prefix) { return path.starts_with(prefix); });
}

}  // namespace

absl::StatusOr<OtherFiles> ListOtherFiles(const fs::path& source,
                                          const std::set<fs::path>& replaced,
                                          const fs::path& output) {
  OtherFiles files{source};
  std::error_code error;
  for (fs::recursive_directory_iterator it(files.source, error), end; !error && it != end;
       it.increment(error)) {
    const fs::path path = it->path().lexically_relative(files.source);
    std::error_code ignored;
    const auto leave_out = [&](const char* reason) {
      files.warnings.push_back(path.string() + " is left out: " + reason);
    };
    // Earlier results may lie inside the input, as after `quantize . -o mxfp8`.
    if (IsBookkeeping(path.filename().string()) || replaced.contains(path) ||
        fs::equivalent(*it, output, ignored) ||
        fs::exists(it->path() / OutputFolder::kManifestFile, ignored)) {
      it.disable_recursion_pending();
    } else if (it->is_directory(ignored)) {
      if (it->is_symlink(ignored)) leave_out("it is a link to a folder");
    } else if (!it->is_regular_file(ignored)) {
      leave_out("it is a broken link or a special file");
    } else if (IsOtherFormat(path.string())) {
      leave_out("it holds the old weights in another format");
    } else {
      files.copied.push_back(path);
      if (path.extension() == ".safetensors") {
        files.warnings.push_back(path.string() + " is no shard, and is copied as it is");
      }
    }
  }
  SW_RETURN_IF_ERROR(internal::SystemError(error, "cannot list"), source.string());
  return files;
}

absl::Status CopyOtherFiles(const OtherFiles& files, const fs::path& folder) {
  for (const fs::path& path : files.copied) {
    SW_RETURN_IF_ERROR(CheckInterrupt());
    std::error_code error;
    fs::create_directories((folder / path).parent_path(), error);
    if (!error) fs::copy_file(files.source / path, folder / path, error);
    SW_RETURN_IF_ERROR(internal::SystemError(error, "cannot copy"), (files.source / path).string());
  }
  return absl::OkStatus();
}

}  // namespace stridewise::cli

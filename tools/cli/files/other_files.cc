#include "stridewise/tools/cli/files/other_files.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <system_error>

#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/tools/cli/files/manifest.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

// The same weights for other loaders, which the new config.json would misdescribe.
bool IsOtherFormat(const std::string& name) {
  return std::ranges::any_of(
      std::array{"pytorch_model.", "pytorch_model-", "tf_model", "flax_model", "rust_model."},
      [&](const char* prefix) { return name.starts_with(prefix); });
}

// Null if it is copied.
const char* WhyLeftOut(const fs::directory_entry& entry, const fs::path& name) {
  const std::string last = name.filename();
  if (last == ".git" || last == ".cache") return "it describes the input folder, not the model";
  if (last.starts_with(".stridewise-") && last.ends_with(".tmp")) return "it is unfinished output";
  if (name == Manifest::kFileName) return "the output's manifest has that name";
  std::error_code ignored;
  if (entry.is_directory(ignored)) {
    if (entry.is_symlink(ignored)) return "it is a link to a folder";
    // As after `quantize . -o mxfp8`. Each such output would otherwise hold all earlier ones.
    const bool of_this_folder =
        Manifest::OfFolder(entry).HasSource(fs::path("/").lexically_relative("/" / name));
    return of_this_folder ? "it is an earlier conversion of this folder" : nullptr;
  }
  if (!entry.is_regular_file(ignored)) return "it is a broken link or a special file";
  if (!name.has_parent_path() && IsOtherFormat(name))
    return "it holds the old weights in another format";
  if (name == "hf_quant_config.json") return "it describes the old weights";  // ModelOpt's.
  return nullptr;
}

absl::Status Copy(const fs::path& path, const OtherFiles::File& listed, StagedOutput& output) {
  SW_ASSIGN_OR_RETURN(const auto file, internal::InputFile::Open(path));
  if (file.size() < listed.size) return internal::CutShort();
  SW_RETURN_IF_ERROR(output.AddCopy(listed.name, file));
  const absl::Status unchanged = file.CheckUnchanged();
  std::error_code error;
  const bool grown = static_cast<int64_t>(fs::file_size(path, error)) > file.size();
  return grown ? absl::OkStatus() : unchanged;
}

}  // namespace

absl::StatusOr<OtherFiles> ListOtherFiles(const fs::path& source,
                                          const std::set<fs::path>& replaced,
                                          const fs::path& output) {
  OtherFiles others{source};
  fs::path last = source;
  std::error_code error;
  for (fs::recursive_directory_iterator it(source, error), end; !error && it != end;
       it.increment(error)) {
    last = it->path();
    const fs::path name = last.lexically_relative(source);
    std::error_code ignored;
    if (replaced.contains(name) ||
        (fs::equivalent(last, output, ignored) && !it->is_symlink(ignored)) ||
        (name == Manifest::kFileName && Manifest::LooksLikeOne(last))) {
      it.disable_recursion_pending();
    } else if (const char* reason = WhyLeftOut(*it, name)) {
      others.warnings.push_back(name.native() + " is left out: " + reason);
      it.disable_recursion_pending();
    } else if (it->is_directory(ignored)) {
      others.folders.push_back(name);
    } else {
      others.files.push_back({name, static_cast<int64_t>(it->file_size(ignored))});
      if (name.extension() == ".safetensors") {
        others.warnings.push_back(name.native() + " is no shard, and is copied as it is");
      }
    }
  }
  SW_RETURN_IF_ERROR(internal::SystemError(error, "cannot list"), last.native());
  std::ranges::sort(others.warnings);
  return others;
}

absl::Status CopyOtherFiles(const OtherFiles& others, StagedOutput& output) {
  for (const fs::path& name : others.folders) SW_RETURN_IF_ERROR(output.AddFolder(name));
  for (const OtherFiles::File& file : others.files) {
    const fs::path path = others.source / file.name;
    SW_RETURN_IF_ERROR(Copy(path, file, output), "cannot copy " + path.native());
  }
  return absl::OkStatus();
}

}  // namespace stridewise::cli

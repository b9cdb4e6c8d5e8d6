#include "stridewise/tools/cli/files/output_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/files.h"
#include "stridewise/core/safetensors/json.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using internal::SystemError;

constexpr char kManifestTitle[] =
    "Written by stridewise, which may replace this folder while it holds only these files:";

struct Listed {
  fs::path path;  // Relative to the folder.
  std::string manifest_line;
  fs::file_time_type modified;
};

// All that is not a folder, but for the manifest.
absl::StatusOr<std::vector<Listed>> List(const fs::path& folder) {
  std::vector<Listed> files;
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    std::error_code ignored;
    const fs::file_type type = it->symlink_status(ignored).type();
    const fs::path path = it->path().lexically_relative(folder);
    if (type == fs::file_type::directory || path == OutputFolder::kManifestFile) continue;
    const std::string size =
        type == fs::file_type::regular ? absl::StrCat(it->file_size(ignored)) : "special";
    files.push_back({path, absl::StrCat(internal::QuoteJson(path.string()), " ", size),
                     it->last_write_time(ignored)});
  }
  SW_RETURN_IF_ERROR(SystemError(error, "cannot list"));
  return files;
}

absl::Status CheckReplaceable(const fs::path& folder) {
  SW_ASSIGN_OR_RETURN(const std::vector<Listed> files, List(folder));
  const fs::path manifest = folder / OutputFolder::kManifestFile;
  std::set<std::string> lines;
  if (const absl::StatusOr<Buffer> contents = internal::MapFile(manifest); contents.ok()) {
    lines = absl::StrSplit(std::string(internal::AsText(*contents)), '\n');
  }
  std::error_code ignored;
  const fs::file_time_type written = fs::last_write_time(manifest, ignored);
  for (const Listed& file : files) {
    if (lines.contains(file.manifest_line) && file.modified <= written) continue;
    return FailedPrecondition("the folder holds ", internal::Mention(file.path.string()),
                              ", which stridewise did not write or which has changed since; name "
                              "a new or empty folder");
  }
  return absl::OkStatus();
}

absl::Status CheckMovable(const fs::path& folder) {
  struct stat self = {};
  struct stat parent = {};
  if (stat(folder.c_str(), &self) != 0 || stat(folder.parent_path().c_str(), &parent) != 0) {
    return internal::LastSystemError("cannot open");
  }
  if (!S_ISDIR(self.st_mode)) return InvalidArgument("is a file, but the input is a folder");
  std::error_code ignored;
  if (self.st_dev != parent.st_dev || fs::equivalent(folder, ".", ignored)) {
    return FailedPrecondition(
        "a mount point or the current folder cannot be replaced; name a new folder inside it");
  }
  return absl::OkStatus();
}

absl::Status Flush(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool flushed = descriptor >= 0 && fsync(descriptor) == 0;
  absl::Status status = flushed ? absl::OkStatus() : internal::LastSystemError("cannot write");
  if (descriptor >= 0) close(descriptor);
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFolder>> OutputFolder::Create(const fs::path& path) {
  SW_ASSIGN_OR_RETURN(fs::path target, internal::ResolveOutput(path));
  if (std::error_code ignored; fs::exists(target, ignored)) {
    SW_RETURN_IF_ERROR(CheckMovable(target));
    SW_RETURN_IF_ERROR(CheckReplaceable(target));
  }
  fs::path staging = internal::TemporarySibling(target);
  if (mkdir(staging.c_str(), 0777) != 0) {
    return internal::LastSystemError("cannot create a folder in its parent");
  }
  return std::unique_ptr<OutputFolder>(new OutputFolder(std::move(target), std::move(staging)));
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

absl::Status OutputFolder::Commit() {
  SW_ASSIGN_OR_RETURN(const std::vector<Listed> files, List(staging_));
  std::set<std::string> lines;
  for (const Listed& file : files) lines.insert(file.manifest_line);
  std::string manifest = absl::StrCat(kManifestTitle, "\n");
  for (const std::string& line : lines) absl::StrAppend(&manifest, line, "\n");
  SW_RETURN_IF_ERROR(WriteTextFile(staging_ / kManifestFile, manifest));

  std::error_code error;
  if (const fs::file_status old = fs::status(path_, error); fs::is_directory(old)) {
    fs::permissions(staging_, old.permissions(), error);  // Some file systems have no modes.
  }
  // Succeeds only if nothing is in the way but an empty folder.
  fs::rename(staging_, path_, error);
  if (error != std::errc::directory_not_empty && error != std::errc::file_exists) {
    return SystemError(error, "cannot move into place");
  }
  for (const Listed& file : files) SW_RETURN_IF_ERROR(Flush(staging_ / file.path));
  SW_RETURN_IF_ERROR(CheckReplaceable(path_));  // Again, for the time that has passed.
  return Exchange();
}

absl::Status OutputFolder::Exchange() {
#ifdef RENAME_EXCHANGE
  if (renameat2(AT_FDCWD, staging_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) == 0) {
    return absl::OkStatus();
  }
#endif
  // Without an atomic exchange, as on NFS, the path is absent for a moment.
  const fs::path old = internal::TemporarySibling(path_);
  std::error_code error;
  fs::rename(path_, old, error);
  SW_RETURN_IF_ERROR(SystemError(error, "cannot move the old folder aside"));
  fs::rename(staging_, path_, error);
  if (error) {
    std::error_code ignored;
    fs::rename(old, path_, ignored);
    return SystemError(error, "cannot move into place");
  }
  staging_ = old;
  return absl::OkStatus();
}

absl::Status WriteTextFile(const fs::path& path, std::string_view text) {
  SW_ASSIGN_OR_RETURN(const auto file, internal::AtomicFile::Create(path, std::ssize(text)));
  SW_RETURN_IF_ERROR(file->WriteAt(0, text.data(), std::ssize(text)));
  return file->Commit();
}

}  // namespace stridewise::cli

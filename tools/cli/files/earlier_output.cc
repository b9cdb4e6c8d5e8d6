#include "stridewise/tools/cli/files/earlier_output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/core/internal/json.h"
#include "stridewise/tools/cli/files/checksum.h"
#include "stridewise/tools/cli/files/manifest.h"
#include "stridewise/tools/cli/files/read_through.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using Entry = EarlierOutput::Entry;
using internal::Mention;
using internal::SameTime;

absl::StatusOr<uint64_t> ChecksumOf(const fs::path& path) {
  SW_ASSIGN_OR_RETURN(const auto file, internal::InputFile::Open(path));
  Checksum checksum;
  SW_RETURN_IF_ERROR(ReadThrough(file, [&](int64_t offset, std::string_view bytes) {
    checksum.Add(offset, bytes);
    return absl::OkStatus();
  }));
  return checksum.value();
}

absl::Status ProveFile(const Entry& file) {
  SW_RETURN_IF_ERROR(internal::CheckRegular(file.info));
  SW_RETURN_IF_ERROR(internal::CheckWritable(file.path, file.info));
  const int64_t size = file.info.st_size;
  if (size == 0) return absl::OkStatus();  // As mktemp makes it.
  if (const Manifest manifest = Manifest::OfFile(file.path);
      manifest.HasFile(file.path.filename(), size)) {
    SW_ASSIGN_OR_RETURN(const uint64_t checksum, ChecksumOf(file.path));
    if (manifest.HasFile(file.path.filename(), size, checksum)) return absl::OkStatus();
  }
  return FailedPrecondition(
      "the file exists, and stridewise cannot prove that it wrote it as it is; remove it or name "
      "another");
}

absl::Status CheckMovable(const Entry& folder) {
  if (!S_ISDIR(folder.info.st_mode)) return InvalidArgument("is a file, but the input is a folder");
  struct stat parent = {};
  if (stat(folder.path.parent_path().c_str(), &parent) != 0)
    return internal::LastSystemError("cannot open");
  std::error_code ignored;
  if (folder.info.st_dev != parent.st_dev || fs::equivalent(folder.path, ".", ignored)) {
    return FailedPrecondition(
        "a mount point or the current folder cannot be replaced; name a new folder inside it");
  }
  return absl::OkStatus();
}

absl::Status Foreign(const fs::path& name) {
  return FailedPrecondition(
      "the folder holds ", Mention(name.native()),
      ", which stridewise did not write or which has changed since; name a new or empty folder");
}

// Appends the contents of the folder, which is the only one of `entries` so far.
absl::Status ProveFolder(std::vector<Entry>& entries) {
  const fs::path folder = entries.front().path;
  SW_RETURN_IF_ERROR(CheckMovable(entries.front()));
  SW_RETURN_IF_ERROR(internal::CheckWritable(folder, entries.front().info));
  const Manifest manifest = Manifest::OfFolder(folder);
  if (manifest.empty() && Manifest::LooksLikeOne(folder / Manifest::kFileName)) {
    return FailedPrecondition("its ", Manifest::kFileName,
                              " is of an older version or has changed, so stridewise cannot prove "
                              "that it wrote the folder as it is; remove it or name another");
  }
  // All that is quick to refuse comes before the first file is read.
  std::error_code error;
  for (fs::recursive_directory_iterator it(folder, error), end; !error && it != end;
       it.increment(error)) {
    const fs::path name = it->path().lexically_relative(folder);
    struct stat info = {};
    if (lstat(it->path().c_str(), &info) != 0) return internal::LastSystemError("cannot list");
    const bool known_file =
        name == Manifest::kFileName ? !manifest.empty() : manifest.HasFile(name, info.st_size);
    if (S_ISDIR(info.st_mode) ? !manifest.HasFolder(name) : !S_ISREG(info.st_mode) || !known_file)
      return Foreign(name);
    SW_RETURN_IF_ERROR(internal::CheckWritable(it->path(), info), Mention(name.native()));
    entries.push_back({it->path(), info});
  }
  SW_RETURN_IF_ERROR(internal::SystemError(error, "cannot list"));
  for (const auto& [path, info] : entries) {
    const fs::path name = path.lexically_relative(folder);
    if (S_ISDIR(info.st_mode) || name == Manifest::kFileName) continue;
    SW_ASSIGN_OR_RETURN(const uint64_t checksum, ChecksumOf(path), Mention(name.native()));
    if (!manifest.HasFile(name, info.st_size, checksum)) return Foreign(name);
  }
  return absl::OkStatus();
}

bool SameContents(const struct stat& a, const struct stat& b) {
  return a.st_mode == b.st_mode && a.st_size == b.st_size && SameTime(a.st_mtim, b.st_mtim);
}

}  // namespace

absl::StatusOr<EarlierOutput> EarlierOutput::Prove(const fs::path& path, OutputKind kind) {
  EarlierOutput earlier;
  earlier.path_ = path;
  struct stat info = {};
  if (lstat(path.c_str(), &info) != 0) {
    if (errno == ENOENT) return earlier;
    return internal::LastSystemError("cannot create");
  }
  if (S_ISLNK(info.st_mode)) return InvalidArgument("is a broken link");
  earlier.entries_.push_back({path, info});
  SW_RETURN_IF_ERROR(kind == OutputKind::kFile ? ProveFile(earlier.entries_.front())
                                               : ProveFolder(earlier.entries_));
  return earlier;
}

bool EarlierOutput::Unchanged() const {
  struct stat now = {};
  if (entries_.empty()) return lstat(path_.c_str(), &now) != 0;
  // No program can set the time of a change back, and a new entry moves that of its folder.
  return std::ranges::all_of(entries_, [&](const Entry& entry) {
    return lstat(entry.path.c_str(), &now) == 0 && SameContents(entry.info, now) &&
           SameTime(entry.info.st_ctim, now.st_ctim);
  });
}

EarlierOutput EarlierOutput::At(const fs::path& path) const {
  EarlierOutput moved = *this;
  moved.path_ = path;
  for (Entry& entry : moved.entries_)
    entry.path = path.native() + entry.path.native().substr(path_.native().size());
  return moved;
}

bool EarlierOutput::Remove() const {
  struct stat now = {};
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (S_ISDIR(entry->info.st_mode)) {
      rmdir(entry->path.c_str());
    } else if (lstat(entry->path.c_str(), &now) == 0 && SameContents(entry->info, now)) {
      unlink(entry->path.c_str());
    }
  }
  return lstat(path_.c_str(), &now) != 0;
}

}  // namespace stridewise::cli

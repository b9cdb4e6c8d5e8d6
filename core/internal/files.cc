#include "stridewise/core/internal/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/input_file.h"

namespace stridewise::internal {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // Less the umask.
constexpr char kCannotWrite[] = "cannot write";

}  // namespace

absl::Status SystemError(std::error_code error, const char* action) {
  return error ? absl::ErrnoToStatus(error.value(), action) : absl::OkStatus();
}

absl::Status LastSystemError(const char* action) { return absl::ErrnoToStatus(errno, action); }

absl::Status CheckRegular(const struct stat& info) {
  if (S_ISREG(info.st_mode)) return absl::OkStatus();
  return InvalidArgument(S_ISDIR(info.st_mode) ? "is a folder" : "is a pipe or a device",
                         ", not a regular file");
}

absl::Status CheckWritable(const fs::path& path, const struct stat& info) {
  if ((info.st_mode & S_IWUSR) == 0) return absl::PermissionDeniedError("is write-protected");
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return absl::OkStatus();
  return LastSystemError("is write-protected");
}

absl::StatusOr<std::string> ReadWholeFile(const fs::path& path, int64_t max_bytes) {
  SW_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() > max_bytes) {
    return InvalidArgument(file.size(), " bytes exceed the limit of ", max_bytes);
  }
  SW_ASSIGN_OR_RETURN(std::string contents, file.ReadStart(file.size()));
  SW_RETURN_IF_ERROR(file.CheckUnchanged());
  return contents;
}

absl::StatusOr<fs::path> ResolveOutput(const fs::path& path) {
  std::error_code error;
  fs::path whole = fs::absolute(path, error);
  SW_RETURN_IF_ERROR(SystemError(error, "cannot create"));
  if (!whole.has_filename()) whole = whole.parent_path();  // It ended in a slash.
  const bool exists = fs::exists(whole, error);
  SW_RETURN_IF_ERROR(SystemError(error, "cannot create"));
  const fs::path found = fs::canonical(exists ? whole : whole.parent_path(), error);
  SW_RETURN_IF_ERROR(SystemError(error, "cannot find the folder to hold it"));
  return exists ? found : found / whole.filename();
}

fs::path TemporarySibling(const fs::path& path) {
  static std::atomic<uint64_t> counter = 0;
  // Process numbers alone repeat between containers that share a volume.
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return path.parent_path() /
         absl::StrCat(".stridewise-", getpid(), "-", absl::Hex(now), "-", counter++, ".tmp");
}

absl::StatusOr<std::unique_ptr<AtomicFile>> AtomicFile::Create(const fs::path& path, int64_t size) {
  struct stat old = {};
  const bool replaces = stat(path.c_str(), &old) == 0;
  if (replaces) {
    SW_RETURN_IF_ERROR(CheckRegular(old));
    SW_RETURN_IF_ERROR(CheckWritable(path, old));
  }
  if (!path.empty() && !path.has_filename()) return InvalidArgument("names a folder, not a file");
  SW_ASSIGN_OR_RETURN(fs::path target, ResolveOutput(path));

  std::unique_ptr<AtomicFile> file(new AtomicFile(std::move(target)));
  SW_RETURN_IF_ERROR(file->Open());
  if (replaces) fchmod(file->descriptor_, old.st_mode & 0777);  // Some file systems have no modes.
#ifdef __linux__
  // Any other failure only means that the file system cannot reserve.
  if (fallocate(file->descriptor_, 0, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    const int cause = errno;
    return absl::ErrnoToStatus(cause, absl::StrCat("cannot reserve ", size, " bytes"));
  }
#endif
  return file;
}

absl::Status AtomicFile::Open() {
#ifdef O_TMPFILE
  // Commit names the file through /proc.
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
    if (descriptor_ >= 0) return absl::OkStatus();
  }
#endif
  fs::path name = TemporarySibling(path_);
  descriptor_ = open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
  if (descriptor_ < 0) return LastSystemError("cannot create a file in its folder");
  temporary_ = std::move(name);
  return absl::OkStatus();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::WriteAt(int64_t offset, const void* bytes, int64_t size) const {
  for (int64_t done = 0; done < size;) {
    const ssize_t written = pwrite(descriptor_, static_cast<const char*>(bytes) + done,
                                   static_cast<size_t>(size - done), offset + done);
    if (written < 0 && errno != EINTR) return LastSystemError(kCannotWrite);
    done += std::max<ssize_t>(written, 0);
  }
  return absl::OkStatus();
}

absl::Status AtomicFile::Commit() {
  if (access(path_.c_str(), F_OK) == 0 && fsync(descriptor_) != 0) {
    return LastSystemError(kCannotWrite);
  }
  if (temporary_.empty()) {
    // A link cannot replace a file, so it goes to a name that rename then moves.
    const std::string self = absl::StrCat("/proc/self/fd/", descriptor_);
    fs::path name = TemporarySibling(path_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return LastSystemError(kCannotWrite);
    }
    temporary_ = std::move(name);
  }
  // A network file system reports a full disk as late as this.
  if (close(std::exchange(descriptor_, -1)) != 0) return LastSystemError(kCannotWrite);
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) return LastSystemError(kCannotWrite);
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace stridewise::internal

// The operating system's side of reading and writing. Errors carry errno's text and no path.

#ifndef STRIDEWISE_CORE_INTERNAL_FILES_H_
#define STRIDEWISE_CORE_INTERNAL_FILES_H_

#include <sys/stat.h>

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace stridewise::internal {

// OK if `error` is clear, else "ACTION: what the system says".
absl::Status SystemError(std::error_code error, const char* action);
// The same for errno.
absl::Status LastSystemError(const char* action);

inline bool SameTime(const timespec& a, const timespec& b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

absl::Status CheckRegular(const struct stat& info);

// Refuses a file or folder that we may not write to, or whose owner may not. So `chmod a-w` stops
// root as well.
absl::Status CheckWritable(const std::filesystem::path& path, const struct stat& info);

// The contents of a regular file. InvalidArgument, before any is read, if it has over `max_bytes`;
// DataLoss if it changes meanwhile.
absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& path, int64_t max_bytes);

// The absolute path, without links, that writing to `path` makes or replaces. Fails unless its
// folder exists as the system resolves it: "absent/../x" is not "x", so that a caller who asks the
// system about `path` learns of the very file that would be replaced.
absl::StatusOr<std::filesystem::path> ResolveOutput(const std::filesystem::path& path);

// An unused hidden name in the folder of `path`.
std::filesystem::path TemporarySibling(const std::filesystem::path& path);

// A file that appears under its path complete or not at all. Until Commit it has no name, where the
// file system allows that, so that even a killed process leaves nothing behind.
class AtomicFile {
 public:
  // Reserves `size` bytes, so that a full disk is noticed before any work. Follows a symbolic link,
  // and refuses to replace anything but a regular file that CheckWritable accepts.
  static absl::StatusOr<std::unique_ptr<AtomicFile>> Create(const std::filesystem::path& path,
                                                            int64_t size);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Thread-safe.
  absl::Status WriteAt(int64_t offset, const void* bytes, int64_t size) const;

  // At most once. Waits for the disk only if there is an old file that a power cut could lose.
  absl::Status Commit();

 private:
  explicit AtomicFile(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Open();

  const std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty while there is no name to remove.
  int descriptor_ = -1;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_INTERNAL_FILES_H_

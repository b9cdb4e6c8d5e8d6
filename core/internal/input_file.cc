#include "stridewise/core/internal/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/files.h"

namespace stridewise::internal {

absl::Status CutShort() { return absl::DataLossError("the file was cut short while it was read"); }

absl::Status CheckNotWritten(const struct stat& before, const struct stat& after) {
  if (before.st_dev != after.st_dev || before.st_ino != after.st_ino) return absl::OkStatus();
  if (after.st_size < before.st_size) return CutShort();
  // It may have been cut short and filled again.
  if (after.st_size != before.st_size || !SameTime(before.st_mtim, after.st_mtim)) {
    return absl::DataLossError("the file changed while it was read");
  }
  return absl::OkStatus();
}

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  InputFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &file.info_) != 0) {
    return LastSystemError("cannot open");
  }
  SW_RETURN_IF_ERROR(CheckRegular(file.info_));
  return file;
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status InputFile::ReadAt(int64_t offset, void* bytes, int64_t size) const {
  for (int64_t done = 0; done < size;) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(bytes) + done,
                              static_cast<size_t>(size - done), offset + done);
    if (got == 0) return CutShort();
    if (got < 0 && errno != EINTR) return LastSystemError("cannot read");
    done += std::max<ssize_t>(got, 0);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadStart(int64_t size) const {
  std::string bytes(size, '\0');
  SW_RETURN_IF_ERROR(ReadAt(0, bytes.data(), size));
  return bytes;
}

absl::Status InputFile::CheckUnchanged() const {
  struct stat now = {};
  if (fstat(descriptor_, &now) != 0) return LastSystemError("cannot read");
  return CheckNotWritten(info_, now);
}

}  // namespace stridewise::internal

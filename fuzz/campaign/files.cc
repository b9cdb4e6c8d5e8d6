#include "stridewise/fuzz/campaign/files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <sstream>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"

namespace stridewise::fuzz {

namespace fs = std::filesystem;

bool Exists(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string ReadFile(const Path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

absl::Status WriteFile(const Path& path, absl::string_view bytes) {
  SW_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  const Path partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << bytes;
  file.close();
  if (file && std::rename(partial.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const int cause = errno;
  Remove(partial);
  return FailedPrecondition("cannot write ", path.string(), ": ",
                            std::generic_category().message(cause));
}

absl::Status MakeFolder(const Path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (!error) return absl::OkStatus();
  return FailedPrecondition("cannot create ", path.string(), ": ", error.message());
}

absl::Status MakeEmptyFolder(const Path& path) {
  Remove(path);
  return MakeFolder(path);
}

void Remove(const Path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

std::vector<Path> ListFolder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths, {}, &Path::native);
  return paths;
}

int64_t FileSize(const Path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

// FNV-1a. Abseil's hash differs between runs.
std::string Fingerprint(absl::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

}  // namespace stridewise::fuzz

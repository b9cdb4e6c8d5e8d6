// Small files, with errors that name their path.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_FILES_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_FILES_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace stridewise::fuzz {

using Path = std::filesystem::path;

bool Exists(const Path& path);

// Empty if it cannot be read.
std::string ReadFile(const Path& path);

// Creates its folder too. A process that is killed leaves the old contents or the new.
absl::Status WriteFile(const Path& path, absl::string_view bytes);

absl::Status MakeFolder(const Path& path);
absl::Status MakeEmptyFolder(const Path& path);
void Remove(const Path& path);

// Sorted. Empty if it cannot be read.
std::vector<Path> ListFolder(const Path& folder);

// 0 if there is no such file.
int64_t FileSize(const Path& path);

// Sixteen hexadecimal digits, the same in every run.
std::string Fingerprint(absl::string_view bytes);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_FILES_H_

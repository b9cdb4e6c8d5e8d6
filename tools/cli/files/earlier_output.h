// What lies at an output's path, once it is proved that nothing is lost by deleting it.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_EARLIER_OUTPUT_H_
#define STRIDEWISE_TOOLS_CLI_FILES_EARLIER_OUTPUT_H_

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"

namespace stridewise::cli {

enum class OutputKind : uint8_t { kFile, kFolder };

class EarlierOutput {
 public:
  struct Entry {
    std::filesystem::path path;
    struct stat info;
  };

  // `path` must be absent, empty, or match its manifest byte for byte, but for files that have been
  // removed. Nothing in it may be write-protected. Reads all of it.
  static absl::StatusOr<EarlierOutput> Prove(const std::filesystem::path& path, OutputKind kind);

  // The output itself comes first, and each folder before its contents. None if it is absent.
  const std::vector<Entry>& entries() const { return entries_; }

  // Whether the proof still holds, going by the times that the system keeps. Quick.
  bool Unchanged() const;

  // The same, after the output has been renamed to `path`.
  EarlierOutput At(const std::filesystem::path& path) const;

  // Deletes each entry, unless it has been written to or is a folder that has gained one. Returns
  // whether all are gone. Allocates nothing.
  bool Remove() const;

 private:
  EarlierOutput() = default;

  std::filesystem::path path_;
  std::vector<Entry> entries_;
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_EARLIER_OUTPUT_H_

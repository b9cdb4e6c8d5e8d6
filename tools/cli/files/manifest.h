// The record of what a run wrote, by which a later run can prove that an output holds nothing else.
//
// A folder keeps it as text in the file .stridewise. A single file keeps it in an extended
// attribute, so that its bytes are plain safetensors.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_MANIFEST_H_
#define STRIDEWISE_TOOLS_CLI_FILES_MANIFEST_H_

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

namespace stridewise::cli {

// Paths are relative to the output folder. A single file is listed by its name.
class Manifest {
 public:
  static constexpr char kFileName[] = ".stridewise";

  // Empty if there is none, or it has been changed, or it is of version 0.1.0, without checksums.
  static Manifest OfFolder(const std::filesystem::path& folder);
  static Manifest OfFile(const std::filesystem::path& file);

  // Whether a run of any version seems to have written `file`. That proves nothing.
  static bool LooksLikeOne(const std::filesystem::path& file);

  void AddFile(const std::filesystem::path& path, int64_t size, uint64_t checksum);
  void AddFolder(const std::filesystem::path& path);
  // For an output that lies inside its own input: the way up to that, such as "..".
  void AddSource(const std::filesystem::path& path);

  bool empty() const { return lines_.empty(); }
  bool HasFile(const std::filesystem::path& path, int64_t size) const;
  bool HasFile(const std::filesystem::path& path, int64_t size, uint64_t checksum) const;
  bool HasFolder(const std::filesystem::path& path) const;
  bool HasSource(const std::filesystem::path& path) const;

  std::string ToText() const;

  // Does nothing on a file system without extended attributes.
  void AttachTo(const std::filesystem::path& file) const;

 private:
  static Manifest Parse(std::string_view text);

  std::set<std::string> lines_;
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_MANIFEST_H_

#include "stridewise/tools/cli/files/manifest.h"

#include <sys/xattr.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "stridewise/core/internal/files.h"
#include "stridewise/tools/cli/files/checksum.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kTitle[] =
    "Written by stridewise, which may replace this output while it holds only:\n";
constexpr char kStartOfAnyTitle[] = "Written by stridewise, ";
constexpr char kAttribute[] = "user.stridewise";
constexpr int64_t kMaxBytes = int64_t{1} << 28;
constexpr size_t kMaxAttributeBytes = 2048;

std::string Line(const char* kind, const fs::path& path) {
  return absl::StrCat(kind, " \"", absl::Utf8SafeCEscape(path.native()), "\"");
}

std::string FileLine(const fs::path& path, int64_t size, const std::string& checksum) {
  return absl::StrCat(Line("file", path), " ", size, " ", checksum);
}

std::string Hex(uint64_t checksum) { return absl::StrCat(absl::Hex(checksum, absl::kZeroPad16)); }

std::string TextOf(const fs::path& file) {
  return internal::ReadWholeFile(file, kMaxBytes).value_or("");
}

}  // namespace

Manifest Manifest::Parse(std::string_view text) {
  Manifest manifest;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (line.find('"') != std::string_view::npos) manifest.lines_.emplace(line);
  }
  return manifest.ToText() == text ? manifest : Manifest();
}

// It ends with a checksum of its own, so that nothing that someone has added to it is deleted.
std::string Manifest::ToText() const {
  std::string text = kTitle;
  for (const std::string& line : lines_) absl::StrAppend(&text, line, "\n");
  Checksum checksum;
  checksum.Add(0, text);
  return absl::StrCat(text, "end ", Hex(checksum.value()), "\n");
}

Manifest Manifest::OfFolder(const fs::path& folder) { return Parse(TextOf(folder / kFileName)); }

Manifest Manifest::OfFile(const fs::path& file) {
  char text[kMaxAttributeBytes];
  const ssize_t size = getxattr(file.c_str(), kAttribute, text, sizeof(text));
  return size < 0 ? Manifest() : Parse({text, static_cast<size_t>(size)});
}

void Manifest::AttachTo(const fs::path& file) const {
  const std::string text = ToText();
  setxattr(file.c_str(), kAttribute, text.data(), text.size(), 0);
}

bool Manifest::LooksLikeOne(const fs::path& file) {
  return TextOf(file).starts_with(kStartOfAnyTitle);
}

void Manifest::AddFile(const fs::path& path, int64_t size, uint64_t checksum) {
  lines_.insert(FileLine(path, size, Hex(checksum)));
}

void Manifest::AddFolder(const fs::path& path) { lines_.insert(Line("folder", path)); }
void Manifest::AddSource(const fs::path& path) { lines_.insert(Line("source", path)); }

bool Manifest::HasFile(const fs::path& path, int64_t size) const {
  const std::string start = FileLine(path, size, "");
  const auto line = lines_.lower_bound(start);
  return line != lines_.end() && line->starts_with(start);
}

bool Manifest::HasFile(const fs::path& path, int64_t size, uint64_t checksum) const {
  return lines_.contains(FileLine(path, size, Hex(checksum)));
}

bool Manifest::HasFolder(const fs::path& path) const {
  return lines_.contains(Line("folder", path));
}
bool Manifest::HasSource(const fs::path& path) const {
  return lines_.contains(Line("source", path));
}

}  // namespace stridewise::cli

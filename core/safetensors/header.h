// The safetensors format: a little-endian 64-bit length, that many bytes of JSON, and then the
// payloads, which must cover the rest of the file exactly.

#ifndef STRIDEWISE_CORE_SAFETENSORS_HEADER_H_
#define STRIDEWISE_CORE_SAFETENSORS_HEADER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/internal/input_file.h"
#include "stridewise/core/safetensors/entry.h"

namespace stridewise::internal {

// [begin, end), in bytes from the start of the file.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// A valid header: names are distinct, and each extent has the length that its entry needs.
class SafetensorsHeader {
 public:
  // Checks the header of `file` against the whole of it. Touches no payload.
  static absl::StatusOr<SafetensorsHeader> Parse(std::string_view file);
  static absl::StatusOr<SafetensorsHeader> Read(const InputFile& file);

  // Gives `entries` their places in a new file, wider types first so that each payload is aligned.
  // `bytes` receives all that precedes the payloads.
  static absl::StatusOr<SafetensorsHeader> Arrange(std::vector<SafetensorsEntry> entries,
                                                   SafetensorsMetadata metadata,
                                                   std::string& bytes);

  // In the order of their payloads.
  const std::vector<SafetensorsEntry>& entries() const { return entries_; }
  const Extent& extent(size_t index) const { return extents_[index]; }
  const SafetensorsMetadata& metadata() const { return metadata_; }
  int64_t file_size() const { return file_size_; }

  std::optional<size_t> IndexOf(std::string_view name) const;

  // Leaves out the entries with these names, which must exist.
  void Erase(absl::Span<const std::string> names);

 private:
  SafetensorsHeader() = default;

  // `text` is the JSON.
  static absl::StatusOr<SafetensorsHeader> FromText(std::string_view text, int64_t file_size);

  absl::Status SortNames();

  std::vector<SafetensorsEntry> entries_;
  std::vector<Extent> extents_;
  std::vector<size_t> by_name_;  // Indices of entries_.
  SafetensorsMetadata metadata_;
  int64_t file_size_ = 0;
};

// `tensor "NAME"`, to open an error message.
std::string MentionTensor(std::string_view name);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_SAFETENSORS_HEADER_H_

// What the header of a safetensors file says about one tensor, and the limits on a header.
//
//   const SafetensorsEntry entry{"fc.weight", SafetensorsType(DType::kBFloat16), {64, 32}};
//   entry.type;      // "BF16"
//   entry.nbytes();  // 4096

#ifndef STRIDEWISE_CORE_SAFETENSORS_ENTRY_H_
#define STRIDEWISE_CORE_SAFETENSORS_ENTRY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"

namespace stridewise {

// The most that one file may have. The first is the format's own limit.
inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;
inline constexpr int64_t kMaxSafetensorsEntries = int64_t{1} << 20;  // Tensors plus metadata keys.
inline constexpr int64_t kMaxSafetensorsRank = 64;                   // As in PyTorch and NumPy.

using SafetensorsMetadata = std::map<std::string, std::string>;

struct SafetensorsEntry {
  std::string name;
  // As the file spells it, because the format has types that DType lacks, such as "F6_E2M3".
  std::string type;
  // As the file gives them: those of "F4" count values, and not bytes.
  std::vector<int64_t> sizes;
  // The length of the payload, where only the file can tell it: the type is unknown to Stridewise,
  // or the elements end within a byte.
  std::optional<int64_t> stated_bytes = std::nullopt;

  // Empty for an odd entry, whose payload is only bytes to Stridewise: one of a 6-bit or an unknown
  // type, "F4" without an even last size, or one with more dimensions than a Tensor has.
  std::optional<DType> dtype() const;

  // The sizes in elements of dtype().
  std::vector<int64_t> tensor_sizes() const;

  // The length of the payload. InvalidArgument if the sizes are too many or too large, or if it
  // needs stated_bytes and they are missing or wrong. Never fails for an entry of an open file.
  absl::StatusOr<int64_t> nbytes() const;

  friend bool operator==(const SafetensorsEntry&, const SafetensorsEntry&) = default;
};

// The format's name for a type, or an empty string if it has none. WriteSafetensors stores those
// types too.
std::string SafetensorsType(DType dtype);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_SAFETENSORS_ENTRY_H_

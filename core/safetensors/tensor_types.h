// Which tensor an entry stands for, and which entry stands for a tensor.
//
// The format has no name for some of our types, and other readers refuse a whole file for one name
// that they do not know. So such a tensor is stored in a type that they do: a complex one as its
// parts, in a further dimension of size 2, and any other as U8. A key of the metadata says what it
// was.

#ifndef STRIDEWISE_CORE_SAFETENSORS_TENSOR_TYPES_H_
#define STRIDEWISE_CORE_SAFETENSORS_TENSOR_TYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/safetensors/entry.h"

namespace stridewise::internal {

struct TensorType {
  DType dtype;
  std::vector<int64_t> sizes;
};

// Empty if the entry has no dtype(). A key that does not fit the entry is ignored.
std::optional<TensorType> TensorTypeOf(const SafetensorsEntry& entry,
                                       const SafetensorsMetadata& metadata);

// The inverse. It sets or erases the key of this name.
absl::StatusOr<SafetensorsEntry> EntryFor(const std::string& name, DType dtype, IntSpan sizes,
                                          SafetensorsMetadata& metadata);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_SAFETENSORS_TENSOR_TYPES_H_

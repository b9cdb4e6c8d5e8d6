// Recognises the quantized tensors of a checkpoint by the names, types and sizes of their parts.
//
//   Written by          Data          Scales              Tensor scale
//   compressed-tensors  NAME_packed   NAME_scale          NAME_global_scale for NVFP4
//   the same, ModelOpt  NAME          NAME_scale          NAME_scale_2 for NVFP4
//   DeepSeek, MiniMax   NAME          NAME_scale_inv
//   DeepSeek-V4         X.weight      X.scale
//   Mistral             X.weight      X.qscale_weight
//   gpt-oss             NAME_blocks   NAME_scales         (or with a dot, as OpenAI has it)
//
// The size of an FP8 block follows from the sizes of the scales. That cannot mislead if it is a
// power of two, and no FP8 block is recognised beside a config.json that states another size.
// Neither is a tensor that has a part which no BlockFormat applies, such as a zero point.

#ifndef STRIDEWISE_CORE_CHECKPOINT_NAMINGS_H_
#define STRIDEWISE_CORE_CHECKPOINT_NAMINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/checkpoint/quantized_entry.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"

namespace stridewise::internal {

// The recorded entries (see records.h), and then all in the namings above. No two share a name or
// a part, and only an entry's own data may have its name. Reads no payload.
absl::StatusOr<std::vector<QuantizedEntry>> FindQuantized(const SafetensorsCheckpoint& checkpoint);

// A matrix in one of compressed-tensors' integer formats. A value is (code - zero point) * scale.
struct IntegerEntry {
  std::string name;
  std::vector<int64_t> sizes;
  int bits;       // 2, 4 or 8.
  int64_t group;  // How many neighbours in a row share a scale.
  // I8; or I32 in which each row is packed from the lowest bit up, with 2^(bits - 1) added.
  SafetensorsEntry data;
  SafetensorsEntry scales;  // (rows, groups), or one for all.
  // I8, like the scales; or I32, in which each column is packed as a row of the data is.
  std::optional<SafetensorsEntry> zero_points = std::nullopt;
  std::optional<SafetensorsEntry> shape = std::nullopt;  // Of packed data: it holds `sizes`.
};

// Other libraries give plain I8 data the same names and other meanings, so that is recognised only
// if `unpacked_too`. Reads the payload of each `shape`.
absl::StatusOr<std::vector<IntegerEntry>> FindIntegers(const SafetensorsCheckpoint& checkpoint,
                                                       bool unpacked_too);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_CHECKPOINT_NAMINGS_H_

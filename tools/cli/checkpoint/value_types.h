// The type that each weight had before it was quantized, and has again after `dequantize`.
//
// `quantize` records it in the metadata of the weight's shard: under stridewise.dtype for the
// shard, and under stridewise.dtype.NAME for a weight of another type.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_TYPES_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_TYPES_H_

#include <optional>
#include <string>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {

// `name` is that of the weight that is not quantized.
void RecordType(const std::string& name, DType dtype, SafetensorsMetadata& metadata);
std::optional<DType> RecordedType(const std::string& name, const SafetensorsMetadata& metadata);

SafetensorsMetadata WithoutRecordedTypes(SafetensorsMetadata metadata);

// The type that `config` names, or else that of the largest BF16, F16 or F32 tensor, or else
// bfloat16.
DType TypeOfModel(const SafetensorsCheckpoint& checkpoint,
                  const std::optional<ModelConfig>& config);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_VALUE_TYPES_H_

// The member quantization_config of a config.json, which tells a loader about the scales.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZATION_CONFIG_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZATION_CONFIG_H_

#include "absl/status/status.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"
#include "stridewise/tools/cli/checkpoint/selection.h"

namespace stridewise::cli {

// InvalidArgument if the model is described as quantized.
absl::Status CheckNotQuantized(const ModelConfig& config);

// Describes the selection in compressed-tensors' terms, or in gpt-oss's. Does nothing if nothing is
// quantized.
void AddQuantizationConfig(const Selection& selection, ModelConfig& config);

// Whether the model, or a part of it, is described in compressed-tensors' terms.
bool IsCompressedTensors(const ModelConfig& config);

// Removes what describes quantized weights. What applies to plain weights too, such as a rotation
// of the activations or a quantized key-value cache, stays.
void RemoveQuantizationConfig(ModelConfig& config);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZATION_CONFIG_H_

// Tells from the headers alone whether a checkpoint has quantized tensors, in whatever format.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZED_TENSORS_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZED_TENSORS_H_

#include <set>
#include <vector>

#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"

namespace stridewise::cli {

// Whether its type is BF16, F16 or F32.
bool HoldsValues(const SafetensorsEntry& entry);

// The weights that are quantized in any format and naming. Formats differ in their names but agree
// in their shape: a matrix of narrow codes, beside a tensor that is called a scale or the like.
// The tensors in `known` count as plain ones.
std::vector<const SafetensorsEntry*> QuantizedWeights(
    const SafetensorsCheckpoint& checkpoint, const std::set<const SafetensorsEntry*>& known = {});

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_QUANTIZED_TENSORS_H_

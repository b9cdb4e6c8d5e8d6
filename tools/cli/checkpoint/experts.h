// Fused experts: one tensor of rank 3 that holds a matrix, or two side by side, for each expert.
//
// Of a quantized model, transformers and vLLM read each expert's matrices as tensors of their own:
// X.experts.gate_up_proj becomes X.experts.0.gate_proj.weight, X.experts.0.up_proj.weight, and so
// on.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_EXPERTS_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_EXPERTS_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/tools/cli/checkpoint/loader.h"

namespace stridewise::cli {

struct Expert {
  SafetensorsEntry matrix;  // As a Linear's weight.
  SafetensorsEntry fused;
  Layout layout;  // Of the matrix within `fused`, as a stack of one.
  // Whether the loader builds a quantized model from separate experts, and any other from fused
  // ones, as for Llama 4. Otherwise it takes either.
  bool rebuilt;
};
using Experts = std::vector<std::shared_ptr<const Expert>>;

bool IsFusedExperts(const SafetensorsEntry& entry);

// The matrices of `fused`, in order, or none if the loader would not take them in its place.
Experts SplitExperts(const Loader& loader, const SafetensorsEntry& fused);

// The matrices that must be fused again for a model that is not quantized. `tensors` are all that
// there are, by name. A fused tensor is float32 if their types differ. InvalidArgument if some
// are missing.
absl::StatusOr<Experts> ExpertsToJoin(const Loader& loader,
                                      const std::map<std::string, SafetensorsEntry>& tensors);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_EXPERTS_H_

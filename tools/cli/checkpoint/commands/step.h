// What happens to one tensor, and where its values come from and go.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_STEP_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_STEP_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/checkpoint/quantized_entry.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/tools/cli/checkpoint/experts.h"
#include "stridewise/tools/cli/checkpoint/stored_weight.h"

namespace stridewise::cli {

// A skipped tensor keeps its values.
enum class Action : uint8_t { kSkip, kQuantize, kDequantize, kRemove };

struct Step {
  // Belongs to the checkpoint, or is the matrix of `split`. Of a quantized weight it is the data.
  const SafetensorsEntry* source;
  Action action;
  const char* reason = "";  // Why it is skipped or removed.
  // The type of the values before quantizing, or after dequantizing.
  DType value_dtype = DType::kBFloat16;

  BlockFormat format = kMxFp8;                           // These two are for quantizing.
  bool gpt_oss = false;                                  // See Selection.
  std::shared_ptr<const StoredWeight> stored = nullptr;  // For dequantizing.

  // If the values come from a tensor of fused experts, or go into one.
  std::shared_ptr<const Expert> split = nullptr;
  std::shared_ptr<const Expert> joined = nullptr;
};

// Some elements of a tensor in a file, as a stack of matrices that is oriented as the quantized
// weight is. A tensor that is copied whole is one row of bytes.
struct Window {
  // Whether the file has each matrix column by column.
  bool transposed() const { return layout.strides()[2] != 1; }

  std::string name;
  DType dtype;
  Layout layout;
};

// The values that a step reads, unless it dequantizes; and that it writes, unless it quantizes.
Window SourceOf(const Step& step);
Window TargetOf(const Step& step);

// What a step that quantizes writes.
internal::QuantizedEntry CodesOf(const Step& step);

// The values of a step that skips or dequantizes, as a tensor of their own.
SafetensorsEntry PlainEntryOf(const Step& step);

// The tensors that a step adds to its shard. Fused experts belong to the step of the first.
std::vector<SafetensorsEntry> OutputsOf(const Step& step);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_STEP_H_

// Chooses the tensors that `quantize` converts.
//
// Two questions are kept apart. Whether a weight is worth leaving, as an embedding or a router is,
// goes by its name, and --include overrules the answer. Whether transformers would read it rightly
// goes by the table of architectures, and --include does not.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_SELECTION_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_SELECTION_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/tools/cli/checkpoint/experts.h"
#include "stridewise/tools/cli/checkpoint/formats.h"
#include "stridewise/tools/cli/checkpoint/loader.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {

struct Request {
  BlockFormat format = kMxFp8;
  std::optional<Rounding> rounding = std::nullopt;
  std::vector<std::string> include = {};
  std::vector<std::string> exclude = {};
  bool trust_names = false;  // Take each weight for a Linear's, whatever will load it.
};

struct Choice {
  const SafetensorsEntry* entry;  // Belongs to the checkpoint, or is the matrix of `expert`.
  Destination destination;
  const char* reason = nullptr;  // Why it stays as it is. Null if it is quantized.
  std::shared_ptr<const Expert> expert = nullptr;  // If it is split off a fused tensor.

  bool quantized() const { return reason == nullptr; }
};

struct Selection {
  BlockFormat format;
  DType model_type;  // In which the loaded model computes.
  // Nothing if the names alone were used.
  std::optional<Loader> loader = std::nullopt;
  // Whether transformers is to decode each weight as it reads it. See Loader::CanDecodeOnLoad.
  bool decode_on_load = true;
  // Whether the output is in gpt-oss's own form, where only the fused experts are quantized, and
  // each is transposed first. Otherwise it is in compressed-tensors'.
  bool gpt_oss = false;
  Rounding rounding = Rounding::kRceil;
  std::vector<Choice> choices = {};  // One for each tensor to write, in the order of the shards.
  std::vector<std::string> warnings = {};

  bool QuantizesAnything() const;
  bool Quantizes(Scales scales) const;

  // Whether a weight that stays as it is passes through the loader's decoder for experts.
  bool LeavesExpertsAsTheyAre() const;

  // Whether transformers loads the model, in `as`, if the weights are decoded at its first
  // call: in any type, and in the model's own.
  bool LoadsLazily(const BlockFormat& as) const;
  bool CanDecodeLazily(const BlockFormat& as) const;

  // Whether transformers would round scales that are no powers of two.
  bool RoundsScales() const;
};

// `config` is the folder's config.json, if there is one. InvalidArgument if it is not known how the
// result would be loaded, or if a pattern of `include` can have no effect.
absl::StatusOr<Selection> SelectWeights(const Request& request,
                                        const SafetensorsCheckpoint& checkpoint,
                                        const std::optional<ModelConfig>& config);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_SELECTION_H_

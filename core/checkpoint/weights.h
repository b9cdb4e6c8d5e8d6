// Saving and loading tensors of which some are quantized.
//
//   SW_ASSIGN_OR_RETURN(const MxTensor w, QuantizeMx(context, values, MxOptions::For(kNvFp4)));
//   SW_RETURN_IF_ERROR(SaveWeights(context, "fc.safetensors", {{"weight", w}, {"bias", b}}));
//
//   SW_ASSIGN_OR_RETURN(const auto checkpoint, SafetensorsCheckpoint::Open("models/deepseek"));
//   SW_ASSIGN_OR_RETURN(const NamedWeights weights, MapWeights(context, checkpoint));
//
// A file holds an MxTensor as two or three ordinary tensors, its parts, which any library can read.

#ifndef STRIDEWISE_CORE_CHECKPOINT_WEIGHTS_H_
#define STRIDEWISE_CORE_CHECKPOINT_WEIGHTS_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/entry.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

using Weight = std::variant<Tensor, MxTensor>;
using NamedWeights = std::vector<std::pair<std::string, Weight>>;

// As WriteSafetensors. An MxTensor may have any format, direction and layout of scales, which the
// metadata records. InvalidArgument if one of its parts would get the name of another tensor.
absl::Status SaveWeights(const Context& context, const std::filesystem::path& path,
                         absl::Span<const std::pair<std::string, Weight>> weights,
                         SafetensorsMetadata metadata = {});

// Which tensors become MxTensors. All others come as the file has them.
enum class Recognize : uint8_t {
  kNone,
  kSaved,  // Those that SaveWeights wrote.
  // Also those in the naming of compressed-tensors, ModelOpt, DeepSeek, Mistral or gpt-oss, if
  // their format is a BlockFormat.
  kAll,
};

// Every tensor, in the order of the shards, as SafetensorsFile::Read gives it, or else ReadBytes.
// An MxTensor takes the place of its parts, and has the name of the weight that it stands for.
// Hugging Face's gpt-oss experts stand for their transposes, and so keep the name NAME_blocks.
// Nothing is copied but scales of 16 bits, which become float32.
absl::StatusOr<NamedWeights> MapWeights(const Context& context,
                                        const SafetensorsCheckpoint& checkpoint,
                                        Recognize recognize = Recognize::kAll);

// The same with writable copies, as ReadSafetensors gives them.
absl::StatusOr<NamedWeights> ReadWeights(const Context& context,
                                         const SafetensorsCheckpoint& checkpoint,
                                         Recognize recognize = Recognize::kAll);

// The same for a caller that has its own way to get the tensors of each shard.
using ShardReader = absl::FunctionRef<absl::StatusOr<std::vector<std::pair<std::string, Tensor>>>(
    const SafetensorsFile&)>;
absl::StatusOr<NamedWeights> LoadWeights(const Context& context,
                                         const SafetensorsCheckpoint& checkpoint,
                                         Recognize recognize, ShardReader read);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_CHECKPOINT_WEIGHTS_H_

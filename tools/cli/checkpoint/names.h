// What the name of a tensor says about it, by the naming habits of published models.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_NAMES_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_NAMES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stridewise::cli {

// What a module is for, as far as its name tells.
enum class LayerType : uint8_t { kProjection, kEmbedding, kNorm, kRouter, kHead };

// Patterns, as for Matches, of the modules that produce a model's output.
inline constexpr std::array kHeadModules = {
    "classifier", "embed_out", "generator_lm_head",   "head",           "lm_head",
    "qa_outputs", "score",     "predictions.decoder", "vocab_projector"};

// Heads whose names, deeper inside a model, belong to ordinary projections.
inline constexpr std::array kTopLevelHeadModules = {"output", "output_projection", "proj_out"};

// NAME for "NAME.weight", else nothing.
std::optional<std::string_view> ModuleOf(std::string_view tensor_name);

// A name up to and with its last dot, and the rest.
std::string_view OwnerOf(std::string_view name);
std::string_view LeafOf(std::string_view name);

// "NAME.weight_scale" for "NAME.weight".
std::string ScaleName(std::string_view weight_name);

// The same for all weights that a serving engine joins into one matrix, such as those of q_proj,
// k_proj and v_proj in one layer, and different for all others.
std::string JoinedName(std::string_view weight_name);

// Whether the tensor of a quantized module with this last part is for its input or output.
bool DescribesActivations(std::string_view leaf);

LayerType LayerTypeOf(std::string_view module);

// Whether it is named as PEFT names the tensors of an adapter, or as any LoRA is.
bool IsAdapterTensor(std::string_view name);

// Whether the shell glob `pattern` matches one or more whole dot-separated parts of `name`.
bool Matches(std::string_view pattern, std::string_view name);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_NAMES_H_

// Follows a tensor into the model that transformers builds from a config.json, by applying the
// loader's own rules from the table of architectures.
//
//   const std::optional<Loader> loader = Loader::For(config);  // Of a ViT.
//   loader->Follow("vit.encoder.layer.0.output.dense.weight").modules;
//   // {"layers.0.mlp.fc2", "vit.layers.0.mlp.fc2"}
//
// The user chooses the class that loads a checkpoint, so each answer covers every class.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stridewise/tools/cli/checkpoint/architecture_table.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {

// What becomes of the scales of a weight, if it is quantized.
enum class Scales : uint8_t {
  kFollow,    // They reach the same module.
  kStacked,   // The weight is one expert's, and is decoded as the experts are joined.
  kLazyOnly,  // They arrive unless weights are decoded on load, as where a weight is split.
  kLost,
};

struct Destination {
  ModuleKind kind = ModuleKind::kLinear;
  Scales scales = Scales::kFollow;
  // Whether a rule other than a renaming takes the weight by its whole name. The loader then
  // decodes it in the format that the configuration gives for experts, whether it has scales or
  // not.
  bool decoded_as_expert = false;
  bool needed_unpacked = false;  // See Architecture::needs.
  // The names of the modules whose `weight` it becomes.
  std::set<std::string> modules = {};
  // The names of the other parameters that it becomes, such as those of fused experts.
  std::set<std::string> parameters = {};
};

class Loader {
 public:
  // Nothing if the table lacks the configuration's model_type.
  static std::optional<Loader> For(const ModelConfig& config);

  Destination Follow(std::string_view tensor_name) const;

  // The Linear modules of which a checkpoint may have no tensor. In these names # stands for an
  // index, and a final * for anything.
  std::set<std::string> OptionalModules() const;

  // Whether from_pretrained can decode each weight as it reads it, in a model of this type, such as
  // "BF16". Otherwise it decodes lazily: at the model's first call.
  bool CanDecodeOnLoad(std::string_view type) const;

  // See Architecture::wide. Lazy decoding then makes FP8 weights float32.
  bool KeepsScalesWide(std::string_view type) const;

  // See Architecture::demands.
  std::vector<std::string_view> Demands() const;

  // Whether it is gpt-oss, whose experts have a quantized form of their own.
  bool IsGptOss() const { return gpt_oss_; }

  // See Architecture::parts.
  const std::vector<std::string_view>& parts() const { return architecture_.parts; }

 private:
  Loader(Architecture architecture, int depth)
      : architecture_(std::move(architecture)), depth_(depth) {}

  static std::unique_ptr<Loader> Make(const std::optional<ModelConfig>& config,
                                      std::string_view default_type, int depth);

  // Of this model and every known one inside it.
  std::vector<const Architecture*> Architectures() const;

  // Both add to `destination`. `path` leads from the outermost model to this one.
  void Trace(std::string_view tensor_name, const std::string& path, Destination& destination) const;
  void Place(const ModelClass& model, std::string_view parameter, const std::string& path,
             Destination& destination) const;

  Architecture architecture_;
  int depth_;
  bool gpt_oss_ = false;
  std::map<std::string_view, std::unique_ptr<Loader>> nested_;  // By key. Null if unknown.
};

// Whether decoding on load misses the scales of this module. It takes the first "weight" in a
// tensor's name for its last part, even in a name such as gate_weight.weight_scale.
bool HidesScales(std::string_view module);

// `name` with # in place of each part that is an index.
std::string WithoutIndices(std::string_view name);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_LOADER_H_

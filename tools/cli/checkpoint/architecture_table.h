// What transformers does when it loads each type of model, from a table that is part of the
// program.
//
// tools/architectures/generate.py writes the table, architectures.tsv. Its fields are separated by
// tabs, and an empty line comes before each architecture:
//
//   model TYPE...                                    The values of model_type that it describes.
//   embedding|tied|other|float32|rebuilt MODULE...   Modules of each ModuleKind but kLinear.
//   optional MODULE...                               See Architecture for this and the next five.
//   lazy DTYPE...
//   wide DTYPE...
//   needs MODULE...
//   demands SUFFIX...
//   part KEY...
//   class PREFIX                                     Opens a ModelClass. The lines below belong to
//   it. rename|split|stack|convert SCOPE NOT_AFTER PATTERN TARGET...      A Rule. SCOPE is * for
//   none. nest PATH KEY TYPE                                                A NestedModel.
//
// A MODULE or PATH has no base prefix, and a MODULE has # in place of each index.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_ARCHITECTURE_TABLE_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_ARCHITECTURE_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise::cli {

// What holds a weight in the loaded model.
enum class ModuleKind : uint8_t {
  kLinear,
  kEmbedding,
  kTied,     // A Linear that shares its weight with another Linear.
  kOther,    // Any other class, such as GPT-2's Conv1D.
  kFloat32,  // Any module that stays float32 in a bfloat16 model.
  kRebuilt,  // Replaced in every quantized model, by modules that have other tensors.
  kUnknown,  // In a nested model that the table lacks. Never in the table itself.
};

// The kind whose weights fewer loaders decode. It stands for a module that differs between classes.
ModuleKind WorseOf(ModuleKind a, ModuleKind b);

// A step by which transformers gets from the name of a tensor to a parameter.
class Rule {
 public:
  enum Kind : uint8_t {
    kRename,
    kSplit,    // Divides, joins or reorders whole rows.
    kStack,    // Joins the matrices of a layer's experts.
    kConvert,  // Does anything else to the values.
  };

  // `pattern` is a regular expression, which does not count where it follows a match of
  // `not_after`. With a `scope`, only what follows that module's name is searched.
  Rule(Kind kind, std::optional<std::string_view> scope, std::string_view not_after,
       std::string_view pattern, std::vector<std::string_view> targets);

  Kind kind() const { return kind_; }

  // `name` with each target in place of the match, or nothing if there is no match. In a target,
  // \1 is the first group of the match.
  std::vector<std::string> Apply(std::string_view name, std::string_view base_prefix) const;

  // Whether it would match a name that already has its target there, and so garble it.
  bool MatchesItsOwnResult(std::string_view name, std::string_view base_prefix) const;

 private:
  struct Patterns;
  struct Match;

  std::optional<Match> Find(std::string_view name, std::string_view base_prefix) const;

  Kind kind_;
  std::optional<std::string_view> scope_;
  std::shared_ptr<const Patterns> patterns_;
  std::vector<std::string_view> targets_;
};

// A model of any type inside another, such as LLaVA's language model.
struct NestedModel {
  std::string_view path;
  std::string_view key;  // Of its configuration, with a dot between levels.
  std::string_view default_type;
};

// One of the classes that can load a type, such as BertModel or BertForMaskedLM.
struct ModelClass {
  // What a class with a head calls its base model. The loader adds or removes it as needed.
  std::string_view base_prefix;
  std::vector<Rule> rules = {};
  std::vector<NestedModel> nested = {};
};

struct Architecture {
  std::map<std::string_view, ModuleKind, std::less<>> kinds;
  // The Linear modules of which a checkpoint may have no tensor: heads, also tied ones.
  std::vector<std::string_view> optional;
  // The types of a model, such as BF16, in which decoding on load fails or changes other weights.
  std::vector<std::string_view> lazy;
  // The types of a model in which float scales stay float32, since their names match a pattern.
  std::vector<std::string_view> wide;
  // The modules whose `weight` is read during loading, before lazy decoding makes one from MXFP4.
  std::vector<std::string_view> needs;
  // For each of these, loading fails unless a module whose name ends in it is quantized.
  std::vector<std::string_view> demands;
  // The members of the configuration from which a class for one part loads the whole checkpoint.
  std::vector<std::string_view> parts;
  std::vector<ModelClass> classes;
};

std::optional<Architecture> FindArchitecture(std::string_view model_type);

std::vector<std::string_view> KnownModelTypes();

// Such as "transformers 5.27.1".
std::string_view LoaderVersion();

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_ARCHITECTURE_TABLE_H_

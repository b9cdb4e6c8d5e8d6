#include "stridewise/tools/cli/checkpoint/loader.h"

#include <optional>
#include <string>
#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/tools/cli/checkpoint/architecture_table.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::cli {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;

Loader LoaderOf(const std::string& type, const std::string& more_members = "") {
  const std::string json = R"({"model_type": ")" + type + "\"" + more_members + "}";
  return Loader::For(testing::Ok(ModelConfig::Parse(json))).value();
}

TEST(ArchitectureTable, EveryLineCanBeRead) {
  EXPECT_GT(KnownModelTypes().size(), 700);
  for (const std::string_view type : KnownModelTypes()) {
    EXPECT_THAT(FindArchitecture(type).value().classes, ::testing::Not(IsEmpty())) << type;
  }
  EXPECT_FALSE(FindArchitecture(""));
  EXPECT_FALSE(FindArchitecture("model"));
}

TEST(Rule, ReplacesTheFirstMatchThatCounts) {
  const Rule rule(Rule::kRename, std::nullopt, "old\\.", R"(x(\d)|y(\d))", {"a\\1", "b"});
  EXPECT_THAT(rule.Apply("old.x1.y2.x3", ""), ElementsAre("old.x1.a2.x3", "old.x1.b.x3"));
  EXPECT_THAT(rule.Apply("old.x1", ""), IsEmpty());
}

TEST(Rule, KeepsToItsScopeWithOrWithoutThePrefix) {
  const Rule rule(Rule::kRename, "tower", "", "^a", {"b"});
  EXPECT_THAT(rule.Apply("model.tower.a", "model"), ElementsAre("model.tower.b"));
  EXPECT_THAT(rule.Apply("tower.a", "model"), ElementsAre("tower.b"));
  EXPECT_THAT(rule.Apply("a", "model"), IsEmpty());
}

TEST(Loader, FollowsRenamingsIntoEveryClass) {
  EXPECT_THAT(LoaderOf("vit").Follow("vit.encoder.layer.11.output.dense.weight").modules,
              ElementsAre("layers.11.mlp.fc2", "vit.layers.11.mlp.fc2"));
  EXPECT_THAT(
      LoaderOf("llava").Follow("vision_tower.vision_model.encoder.layers.0.mlp.fc1.weight").modules,
      Contains("model.vision_tower.encoder.layers.0.mlp.fc1"));
  EXPECT_THAT(LoaderOf("nomic_bert").Follow("encoder.layers.0.attn.Wqkv.weight").modules,
              IsSupersetOf({"layers.0.self_attn.q_proj", "layers.0.self_attn.v_proj"}));
}

TEST(Loader, KnowsWhatBecomesOfScales) {
  const auto scales = [](const char* type, const char* name) {
    return LoaderOf(type).Follow(name).scales;
  };
  EXPECT_EQ(scales("llama", "model.layers.0.mlp.up_proj.weight"), Scales::kFollow);
  EXPECT_EQ(scales("mixtral", "layers.0.block_sparse_moe.experts.7.w1.weight"), Scales::kStacked);
  EXPECT_EQ(scales("nomic_bert", "encoder.layers.0.attn.Wqkv.weight"), Scales::kLazyOnly);
  EXPECT_EQ(scales("granitemoe", "layers.0.block_sparse_moe.input_linear.weight"), Scales::kLost);
}

TEST(Loader, TakesANestedModelForWhatTheConfigurationSays) {
  const auto kind = [](const std::string& decoder) {
    return LoaderOf("vision-encoder-decoder", R"(, "decoder": {"model_type": ")" + decoder + "\"}")
        .Follow("decoder.transformer.h.3.mlp.c_fc.weight")
        .kind;
  };
  EXPECT_EQ(kind("gpt2"), ModuleKind::kOther);
  EXPECT_EQ(kind("gpt_bigcode"), ModuleKind::kLinear);
  EXPECT_EQ(kind("homemade"), ModuleKind::kUnknown);
  EXPECT_FALSE(
      LoaderOf("llava", R"(, "text_config": {"model_type": "t5"})").CanDecodeOnLoad("F16"));
}

TEST(Loader, KnowsTheHeadsThatACheckpointMayLack) {
  EXPECT_THAT(LoaderOf("modernbert").OptionalModules(), Contains("decoder"));
  EXPECT_THAT(LoaderOf("encoder-decoder").OptionalModules(),
              Contains("decoder.cls.predictions.decoder"));
}

TEST(Loader, GivesUpOnHugeNamesAndDeepNesting) {
  EXPECT_EQ(LoaderOf("llava").Follow(std::string(1 << 20, 'a')).kind, ModuleKind::kUnknown);
  std::string nested;
  std::string name = "a.weight";
  for (int level = 0; level < 40; ++level) {
    nested = R"(, "decoder": {"model_type": "encoder-decoder")" + nested + "}";
    name = "decoder." + name;
  }
  EXPECT_EQ(LoaderOf("encoder-decoder", nested).Follow(name).kind, ModuleKind::kUnknown);
}

}  // namespace
}  // namespace stridewise::cli

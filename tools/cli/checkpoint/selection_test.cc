// What `quantize` converts, refuses and tells a loader, through the command.

#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Quantize : public Cli {
 protected:
  // The folder m, with a matrix for each module.
  static void SaveFolder(const std::string& config, const Words& modules) {
    Tensors tensors;
    for (const std::string& module : modules)
      tensors.emplace_back(module + ".weight", Wave({2, 64}));
    Save("m/model.safetensors", tensors);
    WriteFile("m/config.json", config);
  }

  static Outcome Run(const Words& flags = {}) {
    Words words = {"quantize", "m", "-o", "q"};
    words.insert(words.end(), flags.begin(), flags.end());
    return Finish(Start(words));
  }
};

TEST_F(Quantize, LeavesWhatIsNoLinearUnlessItIsIncluded) {
  SaveFolder(R"({"model_type": "gpt2"})", {"h.0.mlp.c_fc"});
  EXPECT_THAT(Run().out, AllOf(HasSubstr("skipped: not a Linear"),
                               HasSubstr("Most bytes, 100%, were passed through. The main "
                                         "reason, for 100%: not a Linear; see --include.")));
  EXPECT_EQ(ReadFile("q/config.json"), ReadFile("m/config.json"));
  EXPECT_THAT(Run({"--include=h"}).out, AllOf(HasSubstr("Quantized 1 of"), Not(HasSubstr("Most"))));
  EXPECT_THAT(ReadFile("q/config.json"), HasSubstr(R"("dequantize": true)"));
}

TEST_F(Quantize, LeavesAWeightWhoseScalesWouldBeLost) {
  SaveFolder(R"({"model_type": "granitemoe"})", {"layers.0.block_sparse_moe.input_linear"});
  EXPECT_THAT(Run().out, HasSubstr("skipped: transformers would misread its scales"));
  EXPECT_THAT(Run({"--trust-names"}).out, HasSubstr("Quantized 1 of"));
}

TEST_F(Quantize, LeavesANestedModelThatItDoesNotKnow) {
  SaveFolder(R"({"model_type": "llava", "vision_config": {"model_type": "homemade"}})",
             {"vision_tower.fc", "multi_modal_projector.linear_1"});
  EXPECT_THAT(Run().out,
              AllOf(ContainsRegex("tower[^\n]*unknown architecture"), HasSubstr(" 1 of 2")));
  EXPECT_THAT(ReadFile("q/config.json"), HasSubstr(R"("re:model\\.vision_tower\\..*$")"));
}

TEST_F(Quantize, IgnoresAModuleUnderEachOfItsNames) {
  SaveFolder(R"({"model_type": "vit"})", {"encoder.layer.0.output.dense", "pooler.dense"});
  EXPECT_EQ(Run({"--exclude=layer.0"}).err, "");
  EXPECT_THAT(ReadFile("q/config.json"),
              AllOf(HasSubstr(R"("encoder.layer.0.output.dense")"), HasSubstr(R"("classifier")"),
                    HasSubstr(R"("vit.layers.0.mlp.fc2")"), Not(HasSubstr("pooler"))));
}

// The user can still load it by its class, which would misread these scales.
TEST_F(Quantize, RefusesAModelOfTransformersThatNamesNoType) {
  for (const char* config :
       {R"({"architectures": ["GraniteMoeModel"]})", R"({"transformers_version": "5"})"}) {
    SaveFolder(config, {"layers.0.block_sparse_moe.input_linear"});
    EXPECT_THAT(Run().err, AllOf(HasSubstr("without a model_type"), HasSubstr("--trust-names")));
  }
}

TEST_F(Quantize, SaysWhatLazyDecodingCannotDo) {
  SaveFolder(R"({"model_type": "llama"})", {"layers.0.inject_weight"});
  EXPECT_THAT(Run().err, HasSubstr("fails if a part is called first"));
}

TEST_F(Quantize, DecodesLazilyWhereOnlyThatFindsTheScales) {
  for (const char* config : {R"({"model_type": "llama"})", "{}"}) {
    SaveFolder(config, {"layers.0.inject_weight"});
    EXPECT_THAT(Run().out, HasSubstr("Quantized 1 of"));
    EXPECT_THAT(ReadFile("q/config.json"), HasSubstr(R"("dequantize": false)"));
  }
  SaveFolder(R"({"model_type": "llama", "dtype": "float32"})", {"layers.0.inject_weight"});
  EXPECT_THAT(Run().out, HasSubstr("Quantized 0 of"));
}

TEST_F(Quantize, KeepsTogetherWhatTheLoaderJoins) {
  SaveFolder(R"({"model_type": "minimax_m3_vl"})",
             {"a.gate_proj", "a.up_proj", "b.gate_proj", "b.up_proj"});
  EXPECT_THAT(Run({"--exclude=a.gate_proj"}).out, ContainsRegex("up_proj[^\n]*joined on loading"));
}

TEST_F(Quantize, SaysWhatWorksWhereTheLoaderFallsShort) {
  SaveFolder(R"({"model_type": "mixtral"})", {"layers.0.block_sparse_moe.experts.0.w1"});
  EXPECT_THAT(Run().err,
              HasSubstr("error on MXFP8 experts. It loads the output of --format mxfp4"));
  EXPECT_EQ(Run({"--format=mxfp4"}).err, "");
  SaveFolder(R"({"model_type": "t5", "torch_dtype": "float16"})", {"encoder.block.0.q"});
  EXPECT_THAT(Run().err, HasSubstr("float16 once it is quantized. It loads this with dtype="));
}

// Without the second group it would load, and leave out each expert's tensor scale.
TEST_F(Quantize, MakesTheLoaderFailOnNvfp4Experts) {
  SaveFolder(R"({"model_type": "mixtral"})", {"layers.0.block_sparse_moe.experts.0.w1"});
  EXPECT_THAT(Run({"--format=nvfp4"}).err, HasSubstr("raises an error on NVFP4 experts"));
  EXPECT_THAT(ReadFile("q/config.json"), HasSubstr("plain_experts"));
  EXPECT_EQ(Run({"--format=fp8_row"}).err, "");
}

TEST_F(Quantize, TakesPowersOfTwoWhereTheLoaderWouldRoundScales) {
  SaveFolder(R"({"model_type": "t5", "torch_dtype": "float16"})", {"encoder.block.0.q"});
  EXPECT_THAT(Run({"--format=fp8"}).out, HasSubstr("to fp8 (rceil)"));
  EXPECT_THAT(Run({"--format=fp8", "--rounding=nearest"}).err, HasSubstr("rounds the scales"));
}

TEST_F(Quantize, WarnsWhereFloatScalesWouldWidenTheWeights) {
  SaveFolder(R"({"model_type": "hy_v4"})", {"layers.0.mlp.up_proj"});
  EXPECT_THAT(Run({"--format=fp8"}).err, HasSubstr("error on this architecture in FP8"));
}

TEST_F(Quantize, LeavesANestedModelThatStaysFloat32) {
  SaveFolder(R"({"model_type": "nemo_speechlm"})", {"audio_tower.diarization_model.model.proj"});
  EXPECT_THAT(Run().out, HasSubstr("the model keeps it in float32"));
}

// The rule that renames shared_expert also matches shared_experts.
TEST_F(Quantize, LeavesAWeightWhoseNameTheLoaderGarbles) {
  SaveFolder(R"({"model_type": "laguna"})",
             {"layers.0.mlp.shared_expert.up_proj", "layers.1.mlp.shared_experts.up_proj"});
  EXPECT_THAT(Run().out, AllOf(ContainsRegex("layers.1[^\n]*misread"), HasSubstr(" 1 of 2")));
}

TEST_F(Quantize, RefusesWhatAnUnknownLoaderWouldRead) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"model_type": "homemade"})", "\"homemade\" is not among the known architectures"},
      {R"({"_class_name": "FluxTransformer2DModel"})", "is for diffusers"},
      {R"({"auto_map": {}})", "is for custom code"},
  };
  for (const auto& [config, cause] : cases) {
    SaveFolder(config, {"fc"});
    EXPECT_THAT(Run().err, AllOf(HasSubstr(cause), HasSubstr("--trust-names")));
  }
  Save("lora", {{"unet.to_q.lora_B.weight", Wave({2, 32})}});
  ExpectFailure({"quantize", "lora", "-o", "q"}, 1, "it is an adapter");
  Save("m/model.safetensors", {{"model.layers.0.feed_forward.experts.down_proj", Wave({2, 32})}});
  WriteFile("m/config.json", R"({"model_type": "llama4_text"})");
  EXPECT_THAT(Run().err, HasSubstr("down_proj\" in any checkpoint that is quantized"));
  EXPECT_THAT(ListFiles(), ElementsAre("lora", "m"));
  Succeed({"quantize", "lora", "-o", "q", "--trust-names"});
}

TEST_F(Quantize, RefusesAnIncludeThatHasNoEffect) {
  SaveFolder(R"({"model_type": "llama"})", {"model.embed_tokens", "model.layers.0.mlp.up_proj"});
  const std::pair<Words, const char*> cases[] = {
      {{"--include=lm_head"}, "'lm_head' has no effect: it matches no tensor"},
      {{"--include=up_proj"}, "is quantized without it"},
      {{"--include=embed_tokens", "--exclude=model"}, "stays as it is: excluded"},
  };
  for (const auto& [flags, cause] : cases) EXPECT_THAT(Run(flags).err, HasSubstr(cause));
  Save("norm", {{"norm.weight", Wave({32})}});
  ExpectFailure({"quantize", "norm", "-o", "q", "--include=norm"}, 1, "not 2-D or 3-D");
  EXPECT_THAT(ListFiles(), ElementsAre("m", "norm"));
}

TEST_F(Quantize, RefusesInputThatIsQuantizedInAnyNaming) {
  const Tensor values = Wave({2, 32});
  const Tensor fp8 = Wave({2, 32}, DType::kFloat8E4M3);
  const Tensor bytes = Wave({2, 32}, DType::kUInt8);
  const Tensor words = Wave({2, 32}, DType::kInt32);
  const std::pair<const char*, Tensors> cases[] = {
      {"gpt-oss", {{"e.down_proj_blocks", bytes}, {"e.down_proj_scales", bytes}}},
      {"OpenAI", {{"mlp1_weight.blocks", bytes}, {"mlp1_weight.scales", bytes}}},
      {"ComfyUI", {{"a.weight", fp8}, {"a.scale_weight", values}}},
      {"ComfyUI, unscaled", {{"a.weight", Wave({8, 32}, DType::kFloat8E5M2)}}},
      {"MLX", {{"a.weight", words}, {"a.scales", values}, {"a.biases", values}}},
      {"AWQ, GPTQ", {{"a.qweight", words}}},
      {"bitsandbytes, 4 bits", {{"a.weight", values}, {"a.weight.absmax", bytes}}},
      {"bitsandbytes, 8 bits", {{"a.weight", Wave({2, 32}, DType::kInt8)}, {"a.SCB", values}}},
      {"DeepSeek", {{"e.gate_up_proj", fp8}, {"e.gate_up_proj_scale_inv", values}}},
      {"Quanto", {{"a.weight._data", bytes}, {"a.weight._scale", values}}},
      {"Quanto, 4 bits", {{"a.weight._data._data", bytes}, {"a.weight._scale", values}}},
      {"Marlin", {{"a.B", words}, {"a.s", values}}},
  };
  for (auto [format, tensors] : cases) {
    SCOPED_TRACE(format);
    tensors.emplace_back("plain.weight", values);
    Save("in", tensors);
    ExpectFailure({"quantize", "in", "-o", "q", "--trust-names"}, 1, "already quantized");
    ExpectFailure({"dequantize", "in", "-o", "q"}, 1, "is quantized, but not in a form");
  }
  SaveFolder(R"({"quantization": {"bits": 4}})", {"fc"});
  EXPECT_THAT(Run().err, HasSubstr("already quantized: it has a quantization"));

  Save("in", {{"attn.causal_mask", bytes}, {"attn.scale", values}, {"attn.q.weight", values}});
  Succeed({"quantize", "in", "-o", "q"});
}

TEST_F(Quantize, TellsThePartsOfAModelThatLoadAlone) {
  const std::string config =
      "{\n  \"model_type\": \"clip\",\n  \"text_config\": {\n    \"a\": 1\n  },\n  \"b\": {}\n}";
  SaveFolder(config, {"text_model.encoder.layers.0.mlp.fc1"});
  Run();
  EXPECT_THAT(ReadFile("q/config.json"),
              AllOf(HasSubstr("\"a\": 1,\n    \"quantization_config\": {\n      \"quant_method\""),
                    HasSubstr("\"b\": {},\n  \"quantization_config\"")));
  Succeed({"dequantize", "q", "-o", "back"});
  EXPECT_EQ(ReadFile("back/config.json"), config);
}

}  // namespace
}  // namespace stridewise::cli

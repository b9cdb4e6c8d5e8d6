// What the commands do with fused experts.

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Ok;

class FusedExperts : public Cli {
 protected:
  static void SaveFolder(const std::string& type, const Tensors& tensors) {
    Save("m/model.safetensors", tensors);
    WriteFile("m/config.json", R"({"model_type": ")" + type + R"("})");
  }

  static std::string Run(const Words& flags) {
    Words words = {"quantize", "m", "-o", "q"};
    words.insert(words.end(), flags.begin(), flags.end());
    return Succeed(words);
  }

  static Tensor Rounded(const Tensor& values) {
    const MxOptions options = {.element = MxElement::kE2M1, .rounding = MxRounding::kEven};
    return Ok(DequantizeMx(Serial(), Ok(QuantizeMx(Serial(), values, options)), values.dtype()));
  }

  static bool Equal(const Tensor& a, const Tensor& b) {
    return a.sizes() == b.sizes() &&
           Bytes(Ok(Contiguous(Serial(), a))) == Bytes(Ok(Contiguous(Serial(), b)));
  }

  static Tensor Flipped(const Tensor& tensor) { return Ok(tensor.Transpose(-1, -2)); }
};

TEST_F(FusedExperts, AreSplitUnderTheNamesThatTheLoaderJoins) {
  const Tensor fused = Wave({2, 6, 64});
  SaveFolder("qwen3_moe", {{"layers.0.mlp.experts.gate_up_proj", fused}});
  EXPECT_THAT(Run({"--format=mxfp4"}), HasSubstr("from gate_up_proj"));
  Succeed({"dequantize", "q", "-o", "back"});
  EXPECT_TRUE(Equal(Load("back", "layers.0.mlp.experts.1.up_proj.weight"),
                    Rounded(Ok(Ok(fused.Select(0, 1)).Narrow(0, 3, 3)))));

  SaveFolder("mixtral", {{"layers.0.mlp.experts.down_proj", fused}});
  Run({"--format=fp8_row"});
  EXPECT_THAT(Load("q", "layers.0.mlp.experts.1.w2.weight_scale").sizes(), ElementsAre(6, 1));
}

TEST_F(FusedExperts, StayFusedIfNoneIsQuantized) {
  const char* name = "layers.0.mlp.experts.gate_up_proj";
  SaveFolder("qwen3_moe", {{name, Wave({2, 6, 64})}});
  EXPECT_THAT(Run({}), HasSubstr("cannot load MXFP8 experts; see --format and --include"));
  EXPECT_TRUE(Equal(Load("q", name), Load("m", name)));
  EXPECT_THAT(Run({"--include=experts"}), HasSubstr("Quantized 4 of 4"));
  EXPECT_THAT(Run({"--format=nvfp4", "--exclude=gate_up_proj"}), HasSubstr("Quantized 0 of 1"));
  // Scales for some of them would be paired with the wrong ones.
  EXPECT_THAT(Run({"--format=fp8_row", "--exclude=experts.1"}), HasSubstr("Quantized 0 of 1"));
}

TEST_F(FusedExperts, StayIfTheLoaderHasNoFormForThem) {
  SaveFolder("qwen3_vl_moe",
             {{"model.language_model.layers.0.mlp.experts.down_proj", Wave({2, 32, 32})}});
  EXPECT_THAT(Run({"--format=mxfp4"}), HasSubstr("reads no scales for these experts"));
  Run({"--format=nvfp4", "--trust-names"});
  EXPECT_THAT(Load("q", "model.language_model.layers.0.mlp.experts.down_proj_global_scale").sizes(),
              ElementsAre(2, 1));
  Succeed({"dequantize", "q", "-o", "back"});
}

// The loader would find the fused tensor under its own name, and none of the parts.
TEST_F(FusedExperts, StayIfARenamingGarblesTheirName) {
  for (const char* type : {"deepseek_ocr2", "mistral_large4"}) {
    SaveFolder(type, {{"model.language_model.layers.1.mlp.experts.down_proj", Wave({2, 2, 32})}});
    EXPECT_THAT(Run({"--format=fp8_row"}), HasSubstr("Quantized 0 of 1")) << type;
  }
}

TEST_F(FusedExperts, OfGptOssAreTransposedBothWays) {
  const Tensor fused = Wave({2, 1056, 1001});  // Two pieces for each expert.
  SaveFolder("gpt_oss", {{"mlp.experts.down_proj", fused}, {"q_proj.weight", Wave({2, 32})}});
  EXPECT_THAT(Run({"--format=mxfp4"}), HasSubstr("gpt-oss's form quantizes only the experts"));
  EXPECT_THAT(Load("q", "mlp.experts.down_proj_blocks").sizes(), ElementsAre(2, 1001, 33, 16));
  EXPECT_THAT(ReadFile("q/config.json"), HasSubstr(R"("quant_method": "mxfp4")"));
  Succeed({"dequantize", "q", "-o", "back"});
  EXPECT_TRUE(Equal(Load("back", "mlp.experts.down_proj"), Flipped(Rounded(Flipped(fused)))));
  EXPECT_EQ(ReadFile("back/config.json"), ReadFile("m/config.json"));

  EXPECT_THAT(Run({"--format=nvfp4"}), HasSubstr("reads these experts only in mxfp4"));
  EXPECT_THAT(Run({"--format=mxfp4", "--exclude=experts"}), HasSubstr("Quantized 1 of 2"));
  EXPECT_THAT(ReadFile("q/config.json"), HasSubstr("compressed-tensors"));
}

TEST_F(FusedExperts, OfLlama4AreSplitEvenIfLeftAndAreJoinedAgain) {
  const char* up = "layers.0.feed_forward.experts.gate_up_proj";
  const char* down = "layers.0.feed_forward.experts.down_proj";
  SaveFolder("llama4_text", {{up, Wave({2, 64, 10})}, {down, Wave({2, 32, 7})}});
  EXPECT_THAT(Run({"--format=mxfp4", "--exclude=down_proj"}), HasSubstr("Quantized 4 of 6"));
  EXPECT_TRUE(Equal(Load("q", "layers.0.feed_forward.experts.1.down_proj.weight"),
                    Flipped(Ok(Load("m", down).Select(0, 1)))));
  EXPECT_THAT(Succeed({"dequantize", "q", "-o", "back"}), HasSubstr("into gate_up_proj"));
  EXPECT_TRUE(Equal(Load("back", up), Flipped(Rounded(Flipped(Load("m", up))))));
  EXPECT_TRUE(Equal(Load("back", down), Load("m", down)));

  EXPECT_THAT(Run({"--exclude=experts"}), AllOf(HasSubstr("0 of 2"), Not(HasSubstr(", from"))));
}

TEST_F(FusedExperts, OfLlama4AreJoinedWhateverTheirNumber) {
  for (const int64_t count : {1, 10, 11, 16, 128}) {
    Tensors tensors;
    for (const std::string layer : {"layers.1", "layers.10"}) {
      tensors.emplace_back(layer + ".feed_forward.experts.gate_up_proj", Wave({count, 32, 4}));
      tensors.emplace_back(layer + ".feed_forward.experts.down_proj", Wave({count, 32, 3}));
    }
    SaveFolder("llama4_text", tensors);
    Run({"--format=mxfp4"});
    Succeed({"dequantize", "q", "-o", "back"});
    for (const auto& [name, fused] : tensors) {
      EXPECT_TRUE(Equal(Load("back", name.c_str()), Flipped(Rounded(Flipped(fused)))))
          << count << name;
    }
  }
}

TEST_F(FusedExperts, OfLlama4MustBeComplete) {
  SaveFolder(
      "llama4_text",
      {{"layers.0.feed_forward.experts.0.gate_proj.weight", Wave({2, 2}, DType::kFloat8E4M3)},
       {"layers.0.feed_forward.experts.0.gate_proj.weight_scale", Wave({1})}});
  ExpectFailure({"dequantize", "m", "-o", "back"}, 1, "0.up_proj.weight\" is missing");

  SaveFolder("llama4_text", {{"layers.0.feed_forward.experts.0.down_proj.weight",
                              Wave({2, 2}, DType::kFloat8E4M3)},
                             {"layers.0.feed_forward.experts.0.down_proj.weight_scale", Wave({1})},
                             {"layers.0.feed_forward.experts.2.down_proj.weight", Wave({2, 2})}});
  ExpectFailure({"dequantize", "m", "-o", "back"}, 1, "1.down_proj.weight\" is missing");
}

}  // namespace
}  // namespace stridewise::cli

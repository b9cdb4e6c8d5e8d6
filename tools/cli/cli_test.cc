#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using namespace stridewise::testing;  // NOLINT(google-build-using-namespace)
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(Cli, ConvertsInPiecesAsTheLibraryDoesAtOnce) {
  const Tensor weight = Wave({3, 1001, 224}, DType::kFloat32);  // One piece and a part.
  Save("in é", {{"a.weight", weight}, {"a.bias", Wave({3}, DType::kFloat32)}});
  Succeed({"quantize", "in é", "-o", "q", "--threads=3"});
  Succeed({"--threads", "1", "quantize", "--output=q1", "--", "in é"});
  Succeed({"dequantize", "q", "-o", "back"});
  Succeed({"dequantize", "q", "-o", "half", "--dtype", "float16"});

  const MxTensor mx = Ok(QuantizeMx(Serial(), weight));
  EXPECT_TRUE(ReadFile("q") == ReadFile("q1"));
  EXPECT_THAT(Ok(SafetensorsFile::Open("q")).entries(),
              ElementsAre(SafetensorsEntry{"a.bias", "F32", {3}},
                          SafetensorsEntry{"a.weight", "F8_E4M3", {3, 1001, 224}},
                          SafetensorsEntry{"a.weight_scale", "U8", {3, 1001, 7}}));
  EXPECT_TRUE(Bytes(Load("q", "a.weight")) == Bytes(mx.data));
  EXPECT_TRUE(Bytes(Load("q", "a.weight_scale")) == Bytes(mx.scales));
  EXPECT_TRUE(Bytes(Load("back", "a.weight")) == Bytes(Ok(DequantizeMx(Serial(), mx))));
  EXPECT_EQ(Load("half", "a.weight").dtype(), DType::kFloat16);
  EXPECT_EQ(Bytes(Load("back", "a.bias")), Bytes(Load("in é", "a.bias")));
  EXPECT_EQ(Ok(SafetensorsFile::Open("back")).metadata().at("format"), "pt");
}

TEST_F(Cli, PacksMxfp4) {
  const Tensor weight = Wave({3, 1001, 224}, DType::kFloat32);
  Save("in", {{"a.weight", weight}});
  Succeed({"quantize", "in", "-o", "q", "--format=mxfp4", "--rounding=rceil"});
  Succeed({"dequantize", "q", "-o", "back", "--dtype=float32"});

  const MxTensor mx = Ok(QuantizeMx(Serial(), weight, {MxElement::kE2M1}));
  EXPECT_THAT(Ok(SafetensorsFile::Open("q")).entries(),
              ElementsAre(SafetensorsEntry{"a.weight_packed", "U8", {3, 1001, 112}},
                          SafetensorsEntry{"a.weight_scale", "U8", {3, 1001, 7}}));
  EXPECT_THAT(Ok(SafetensorsFile::Open("back")).entries(),
              ElementsAre(SafetensorsEntry{"a.weight", "F32", {3, 1001, 224}}));
  EXPECT_TRUE(Bytes(Load("q", "a.weight_packed")) == Bytes(mx.data));
  EXPECT_TRUE(Bytes(Load("back", "a.weight")) == Bytes(Ok(DequantizeMx(Serial(), mx))));
  ExpectFailure({"quantize", "q", "-o", "x"}, 1, "already quantized");
  ExpectFailure({"quantize", "in", "-o", "x", "--format=int4"}, 2, "mxfp8, mxfp4, nvfp4, fp8 or");
  ExpectFailure({"dequantize", "q", "-o", "x", "--format=mxfp4"}, 2, "is for quantize");
}

TEST_F(Cli, ReportsTheErrorOfEachTensor) {
  const auto block = [](float first, float second) {
    std::vector<float> values(32);
    values[5] = first;
    values[31] = second;
    return Ok(FromValues<float>(Serial(), {1, 32}, values));
  };
  // 17 lies between the codes 16 and 18, and the norm of (17, 144) is 145.
  Save("in", {{"a.weight", block(17, 144)},
              {"huge.weight", block(0x11p100F, 0x90p100F)},
              {"tiny.weight", block(0x11p-100F, 0x90p-100F)},
              {"zero.weight", block(0, 0)},
              {"nan.weight", block(1, std::numeric_limits<float>::quiet_NaN())}});
  EXPECT_THAT(Succeed({"quantize", "in", "-o", "q", "--json"}),
              AllOf(HasSubstr(R"("relative_error":0.00689655,"max_error":1})"),
                    HasSubstr(R"("relative_error":0.00689655,"max_error":1.26765e+30})"),
                    HasSubstr(R"("relative_error":0.00689655,"max_error":7.88861e-31})"),
                    HasSubstr(R"("relative_error":0,"max_error":0})"),
                    HasSubstr(R"("relative_error":null)"), HasSubstr("holds NaN")));
}

TEST_F(Cli, SaysWhatItSkippedAndWhy) {
  const Tensor matrix = Wave({2, 32});
  Save("in", {{"wte.weight", matrix},
              {"lm_head.weight", matrix},
              {"mlp.gate.weight", matrix},
              {"mlp.up.weight", matrix},
              {"mlp.up.bias", matrix},
              {"odd.weight", Wave({2, 48})},
              {"conv.weight", Wave({1, 1, 1, 32})},
              {"wide.weight", Wave({2, 32}, DType::kFloat64)},
              {"both.weight", matrix},
              {"both.weight_scale", matrix},
              {"none.weight", Wave({0, 32})}});
  const Outcome outcome = Finish(Start({"quantize", "in", "-o", "q", "--include", "lm_head",
                                        "--exclude", "mlp.u?.weight", "--exclude", "lm"}));
  for (const char* line : {"wte.weight[^\n]*skipped: embedding", "lm_head.weight[^\n]*error",
                           "gate[^\n]*router", "up.weight[^\n]*excluded", "bias[^\n]*not named",
                           "odd[^\n]*multiple of 32", "conv[^\n]*not 2-D", "wide[^\n]*not BF16",
                           "both.weight [^\n]*is taken", "Quantized 2 of 11 tensors", "B/s"}) {
    EXPECT_THAT(outcome.out, ContainsRegex(line));
  }
  EXPECT_EQ(outcome.err, "stridewise: warning: --exclude 'lm' matches no tensor\n");
  EXPECT_THAT(Load("q", "none.weight_scale").sizes(), ElementsAre(0, 1));
}

TEST_F(Cli, PassesForeignTypesAndShowsNamesAsText) {
  SaveZeros("in", R"({"a\u001b[2J\u009b":{"dtype":"U16","shape":[3],"data_offsets":[0,6]}})", 6);
  EXPECT_THAT(Succeed({"quantize", "in", "-o", "q"}), HasSubstr(R"(a\x1b[2J\u009b  U16  [3])"));
  EXPECT_THAT(Succeed({"inspect", "q"}), HasSubstr(R"(a\x1b[2J\u009b  U16  [3]  6 B)"));
  EXPECT_THAT(Succeed({"inspect", "q", "--json"}),
              HasSubstr(R"({"name":"a\u001b[2J\u009b","dtype":"U16","shape":[3],"bytes":6)"));
}

TEST_F(Cli, ConvertsAFolderAndBack) {
  SaveModel();
  WriteFile("blob", "words");
  WriteFile("m/pooling/config.json", "{}");
  fs::create_symlink("../blob", "m/vocab.txt");
  Succeed({"quantize", "m", "-o", "m/q/"});
  Succeed({"quantize", "m/", "-o", "m/q"});
  Succeed({"dequantize", "m/q/model.safetensors.index.json", "-o", "back"});

  EXPECT_THAT(ListFiles("m/q"),
              ElementsAre(".stridewise", "1.safetensors", "2.safetensors", "config.json",
                          "model.safetensors.index.json", "pooling", "vocab.txt"));
  EXPECT_EQ(ReadFile("back/vocab.txt"), "words");
  EXPECT_EQ(ReadFile("back/pooling/config.json"), "{}");
  EXPECT_THAT(ReadFile("m/q/config.json"), AllOf(HasSubstr("mxfp8-quantized"),
                                                 HasSubstr(R"("odd")"), Not(HasSubstr(R"("up")"))));
  EXPECT_THAT(ReadFile("m/q/model.safetensors.index.json"),
              AllOf(HasSubstr(R"("up.weight_scale": "1.safetensors")"), HasSubstr(": 1040\n")));
  EXPECT_EQ(ReadFile("back/config.json"), kConfig);
  EXPECT_EQ(Load("back", "up.weight").dtype(), DType::kBFloat16);
}

TEST_F(Cli, WarnsOfAFileThatIsNoShard) {
  SaveModel();
  WriteFile("m/extra.safetensors", "");
  ExpectFailure({"quantize", "m", "-o", "q"}, 0, "extra.safetensors is no shard");
}

TEST_F(Cli, FindsScalesInAnotherShard) {
  const MxTensor mx = Ok(QuantizeMx(Serial(), Wave({2, 64}), {.element = MxElement::kE5M2}));
  Save("m/1", {{"a.weight", mx.data}});
  Save("m/2", {{"a.weight_scale", mx.scales}});
  WriteFile("m/model.safetensors.index.json",
            R"({"weight_map": {"a.weight": "1", "a.weight_scale": "2"}})");
  Succeed({"dequantize", "m", "-o", "back", "--dtype=f32"});
  EXPECT_EQ(Bytes(Load("back", "a.weight")), Bytes(Ok(DequantizeMx(Serial(), mx))));
}

TEST_F(Cli, NamesTheCauseOfAFailure) {
  SaveModel();
  Succeed({"quantize", "m/1.safetensors", "-o", "q"});
  Save("fp8", {{"a.weight", Wave({2, 32}, DType::kFloat8E4M3)}, {"a.weight_scale", Wave({3})}});
  ExpectFailure({"inspect", "absent"}, 1, "absent: cannot open: No such file");
  ExpectFailure({"quantize", "q", "-o", "x"}, 1, "already quantized");
  ExpectFailure({"dequantize", "m", "-o", "x"}, 1, "not quantized");
  ExpectFailure({"dequantize", "fp8", "-o", "x"}, 1, "not in a form that dequantize reads");
  ExpectFailure({"dequantize", "q", "-o", "absent/x"}, 1, "No such file");
  ExpectFailure({"dequantize", "q", "-o", "m"}, 1, "is a folder");
  ExpectFailure({"quantize", "m", "-o", "x.safetensors"}, 1, "the output is a folder too");
  WriteFile("m/config.json", "\xFF\xFE{\0}\0"s);
  ExpectFailure({"quantize", "m", "-o", "x"}, 1, "config.json: not UTF-8 text; if it is UTF-16");
  WriteFile("m/config.json", R"({"quantization_config": {}})");
  ExpectFailure({"quantize", "m", "-o", "x"}, 1, "already quantized");
  EXPECT_THAT(ListFiles(), ElementsAre("fp8", "m", "q"));
}

TEST_F(Cli, ExplainsAWrongCommandLine) {
  EXPECT_THAT(Succeed({"quantize", "--help"}), HasSubstr("Usage:"));
  ExpectFailure({}, 2, "name a command");
  ExpectFailure({"quantise", "a"}, 2, "unknown command 'quantise'");
  ExpectFailure({"inspect"}, 2, "INPUT is missing");
  ExpectFailure({"quantize", "a"}, 2, "-o OUTPUT is missing");
  ExpectFailure({"quantize", "a", "b"}, 2, "unexpected 'b'");
  ExpectFailure({"quantize", "a", "-o"}, 2, "-o needs a value");
  ExpectFailure({"inspect", "a", "-json"}, 2, "unknown option '-json'");
  ExpectFailure({"inspect", "a", "--threads=0"}, 2, "positive integer");
  ExpectFailure({"inspect", "a", "--exclude=b"}, 2, "are for quantize");
  ExpectFailure({"dequantize", "a", "-o", "b", "--dtype=int8"}, 2, "not 'int8'");
}

TEST_F(Cli, PrintsItsVersion) {
  EXPECT_THAT(Succeed({"--version"}), ContainsRegex("^stridewise [0-9]+\\.[0-9]+\\.[0-9]+\n$"));
  EXPECT_EQ(Succeed({"version"}), Succeed({"--version"}));
}

TEST_F(Cli, TakesWordsAsPeopleTypeThem) {
  Save("home/in", {{"a.weight", Wave({1, 32})}});
  const auto at_home = [] { setenv("HOME", fs::absolute("home").c_str(), 1); };
  EXPECT_EQ(Finish(Start({"quantize", "~/in", "--output=~/q", "--format=MXFP4"}, at_home)).err, "");
  EXPECT_EQ(Load("home/q", "a.weight_packed").numel(), 16);
  Succeed({"dequantize", "home/q", "-o=back", "--dtype", "FP16"});
  EXPECT_EQ(Load("back", "a.weight").dtype(), DType::kFloat16);
  EXPECT_EQ(Succeed({"help", "estimate"}), Succeed({"estimate", "--help"}));

  ExpectFailure({"quantize", "home/in", "-o", "--json"}, 2, "-o takes a path, not '--json'");
  ExpectFailure({"profile", "H100", "-o", "-"}, 2, "-o takes a path, not '-'");
  EXPECT_THAT(ListFiles(), ElementsAre("back", "home"));
}

TEST_F(Cli, StartsRelativePathsWhereBazelRunWasTyped) {
  SaveModel();
  const auto under_bazel = [] { setenv("BUILD_WORKING_DIRECTORY", fs::absolute("m").c_str(), 1); };
  EXPECT_EQ(Finish(Start({"quantize", "1.safetensors", "-o", "q"}, under_bazel)).status, 0);
  EXPECT_TRUE(fs::exists("m/q"));
}

TEST_F(Cli, MemoryDoesNotGrowWithATensor) {
  Save("small", {{"a.weight", Wave({1, 32})}});
  SaveGibibyteWeight("large");
  const Outcome small = Finish(Start({"quantize", "small", "-o", "q1", "--threads=2"}));
  const Outcome large = Finish(Start({"quantize", "large", "-o", "q2", "--threads=2"}));
  ASSERT_EQ(large.status, 0) << large.err;
  // With room for a sanitizer's quarantine.
  EXPECT_LT(large.peak_bytes - small.peak_bytes, 200 << 20);
}

TEST(Names, GiveTheRoleOfAModule) {
  const std::pair<const char*, LayerType> cases[] = {
      {"model.embed_tokens", LayerType::kEmbedding},
      {"audio.embeddings.12", LayerType::kEmbedding},
      {"h.0.ln_1", LayerType::kNorm},
      {"encoder.layer.0.output.LayerNorm", LayerType::kNorm},
      {"layers.1.block_sparse_moe.gate", LayerType::kRouter},
      {"mlp.router.layer", LayerType::kRouter},
      {"language_model.lm_head", LayerType::kHead},
      {"output", LayerType::kHead},
      {"encoder.layer.0.output.dense", LayerType::kProjection},
      {"mlp.gate_proj", LayerType::kProjection},
      {"mlp.shared_experts.up_proj", LayerType::kProjection},
      {"3", LayerType::kProjection},
  };
  for (const auto& [module, type] : cases) EXPECT_EQ(LayerTypeOf(module), type) << module;
}

TEST(Config, ChangesOneMemberAndNothingElse) {
  const auto without_q = [](const char* text) {
    ModelConfig config = Ok(ModelConfig::Parse(text));
    config.Erase("q");
    return config.ToString();
  };
  EXPECT_EQ(without_q(R"({"q": {"a": [1, 2]}, "b": {"q": NaN} })"), R"({ "b": {"q": NaN} })");
  EXPECT_EQ(without_q(R"({"a\\": "\",", "\u0071": 1})"), R"({"a\\": "\","})");
  EXPECT_EQ(without_q("\xEF\xBB\xBF{\"q\": -Infinity}\n"), "{}\n");

  ModelConfig empty = Ok(ModelConfig::Parse("{\n}"));
  empty.Set("q", "[\n]");
  EXPECT_EQ(empty.ToString(), "{\n  \"q\": [\n  ]\n}");
  EXPECT_THAT(ModelConfig::Parse("{\n\"a\": 1,}"), Fails(kInvalidArgument, "line 2"));
}

TEST(Config, EditsNestedObjectsInPlace) {
  ModelConfig config = Ok(ModelConfig::Parse(R"({"a" : {"x": NaN, "y": 2} , "b": {}, "c": ":{"})"));
  config.EditObjects([](std::string_view key, ModelConfig& object) {
    object.Erase("y");
    return key == "a";
  });
  EXPECT_EQ(config.ToString(), R"({"a" : {"x": NaN} , "c": ":{"})");
  EXPECT_TRUE(config.ObjectOf("a")->Has("x"));
  EXPECT_FALSE(config.ObjectOf("c"));
}

}  // namespace
}  // namespace stridewise::cli

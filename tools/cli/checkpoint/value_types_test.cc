// The types, the extreme values and the configuration that `dequantize` writes, through the
// command.

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Ok;
using ::testing::Pair;

class Dequantize : public Cli {
 protected:
  static Tensor Block(float value, DType dtype = DType::kFloat32) {
    const std::vector<float> values(32, value);
    return Ok(Cast(Serial(), Ok(FromValues<float>(Serial(), {1, 32}, values)), dtype));
  }

  // The folder m, as a program that records no types writes it.
  static void SaveUnrecorded(float value, const std::string& config) {
    const MxTensor mx = Ok(QuantizeMx(Serial(), Block(value)));
    Save("m/model.safetensors", {{"a.weight", mx.data}, {"a.weight_scale", mx.scales}});
    WriteFile("m/config.json", config);
  }

  static void ExpectResult(float value, DType dtype) {
    EXPECT_EQ(Load("back", "a.weight").dtype(), dtype);
    EXPECT_EQ(Bytes(Load("back", "a.weight")), Bytes(Block(value, dtype))) << value;
  }
};

TEST_F(Dequantize, RestoresTheTypeOfEachWeight) {
  const Tensors tensors = {{"a.weight", Block(1e-30F, DType::kBFloat16)},
                           {"b.weight", Block(1, DType::kFloat16)},
                           {"c.weight", Block(1e30F)},
                           {"wte.weight", Wave({9, 32}, DType::kFloat16)}};
  Save("in", tensors);
  Succeed({"quantize", "in", "-o", "q"});
  Succeed({"dequantize", "q", "-o", "back"});
  for (const auto& [name, tensor] : tensors) {
    EXPECT_EQ(Load("back", name.c_str()).dtype(), tensor.dtype()) << name;
  }
  EXPECT_THAT(Ok(SafetensorsFile::Open("back")).metadata(), ElementsAre(Pair("format", "pt")));
}

TEST_F(Dequantize, TheLargestValuesOfATypeStayFinite) {
  const auto expect = [](float value, DType dtype, const char* format, float wanted) {
    Save("in", {{"a.weight", Block(value, dtype)}});
    Succeed({"quantize", "in", "-o", "q", "--format", format});
    Succeed({"dequantize", "q", "-o", "back"});
    ExpectResult(wanted, dtype);
  };
  expect(-65504, DType::kFloat16, "mxfp8", -61440);
  expect(65504, DType::kFloat16, "mxfp4", 49152);
  expect(0x1.FEp127F, DType::kBFloat16, "mxfp8", 0x1.Ep127F);
  expect(std::numeric_limits<float>::max(), DType::kFloat32, "mxfp4", 0x1.8p127F);
  expect(INFINITY, DType::kFloat16, "mxfp8", INFINITY);
}

TEST_F(Dequantize, WithoutARecordTheConfiguredTypeIsTakenIfItFits) {
  const auto expect = [](float value, float wanted, DType dtype) {
    SaveUnrecorded(value, R"({"torch_dtype": "float16"})");
    Succeed({"dequantize", "m", "-o", "back"});
    ExpectResult(wanted, dtype);
  };
  expect(0x1p-24F, 0x1p-24F, DType::kFloat16);
  expect(64000, 65504, DType::kFloat16);
  expect(0x1p17F, 0x1p17F, DType::kFloat32);
  expect(0x1p-25F, 0x1p-25F, DType::kFloat32);
}

TEST_F(Dequantize, ATypeThatIsAskedForIsCheckedToo) {
  const Words words = {"dequantize", "m", "-o", "back", "--dtype=float16"};
  SaveUnrecorded(1e6F, "{}");
  ExpectFailure(words, 1, "too large for --dtype float16");
  EXPECT_THAT(ListFiles(), ElementsAre("m"));
  SaveUnrecorded(1e-9F, "{}");
  ExpectFailure(words, 0, "so small that --dtype float16 rounds them");
}

TEST_F(Dequantize, KeepsTheConfigurationThatStillApplies) {
  const auto result = [](const std::string& members) {
    SaveUnrecorded(1, R"({"quantization_config": {"quant_method": "compressed-tensors",
                          "format": "mxfp8-quantized", "ignore": ["lm_head"], )" +
                          members + "}}");
    Succeed({"dequantize", "m", "-o", "back"});
    return ReadFile("back/config.json");
  };
  const std::string groups = R"("config_groups": {"g": {"weights": {"num_bits": 8}}}, )";
  EXPECT_EQ(result(groups + R"("transform_config": {}, "kv_cache_scheme": null)"), "{}");
  for (const std::string kept :
       {R"("transform_config": {"config_groups": {"u": {"type": "hadamard"}}})",
        R"("kv_cache_scheme": {"num_bits": 8})"}) {
    EXPECT_THAT(result(groups + kept),
                AllOf(HasSubstr(kept), Not(HasSubstr("weights")), Not(HasSubstr("mxfp8"))));
  }
  EXPECT_THAT(result(R"("config_groups": {"q": {"weights": null, "input_activations": {}}})"),
              HasSubstr("input_activations"));
}

}  // namespace
}  // namespace stridewise::cli

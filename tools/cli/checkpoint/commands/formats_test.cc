// Each format that `quantize` writes and that `dequantize` reads, through the command.

#include <limits>
#include <string>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/checkpoint/weights.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/tools/cli/checkpoint/formats.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::Ok;

class Formats : public Cli {
 protected:
  static Tensor Filled(IntSpan sizes, double value, DType dtype = DType::kFloat32) {
    const Tensor tensor = Ok(Zeros(Serial(), sizes, dtype));
    EXPECT_TRUE(Fill(Serial(), tensor, value).ok());
    return tensor;
  }

  static float First(const Path& path, const char* name) {
    const ReadPin pin = Ok(Ok(Cast(Serial(), Load(path, name), DType::kFloat32)).PinRead());
    return LoadUnaligned<float>(pin.data());
  }
};

TEST_F(Formats, AreWrittenInPiecesAsTheLibraryWritesThemAtOnce) {
  // Several pieces with short blocks; a band too wide for one piece; many matrices in a piece.
  const Tensors tensors = {{"a.weight", Wave({1001, 1200})},
                           {"b.weight", Ok(Wave({1, 32800}).Expand({129, 32800}))},
                           {"c.weight", Wave({5, 3, 48}, DType::kFloat32)}};
  Save("in", tensors);
  const std::pair<const char*, const char*> cases[] = {{"nvfp4", "search"},
                                                       {"nvfp4", "nearest"},
                                                       {"fp8", "nearest"},
                                                       {"fp8", "rceil"},
                                                       {"fp8_row", "nearest"}};
  for (const auto& [format, rounding] : cases) {
    SCOPED_TRACE(std::string(format) + " " + rounding);
    Succeed({"quantize", "in", "-o", "q", "--format", format, "--rounding", rounding});
    Succeed({"dequantize", "q", "-o", "back"});
    const MxOptions options = OptionsFor(Ok(ParseFormat(format)), Ok(ParseRounding(rounding)));
    for (const auto& [name, tensor] : tensors) {
      const MxTensor mx = Ok(QuantizeMx(Serial(), tensor, options));
      EXPECT_TRUE(Bytes(Load("back", name.c_str())) ==
                  Bytes(Ok(DequantizeMx(Serial(), mx, tensor.dtype()))))
          << name;
    }
  }
}

TEST_F(Formats, ProjectionsThatAreJoinedShareATensorScaleAcrossShards) {
  Save("m/1", {{"0.q_proj.weight", Filled({1, 16}, 1)}, {"0.o_proj.weight", Filled({1, 16}, 2)}});
  Save("m/2", {{"0.v_proj.weight", Filled({1, 16}, 4)}, {"1.k_proj.weight", Filled({1, 16}, 8)}});
  WriteFile("m/model.safetensors.index.json",
            R"({"weight_map": {"0.q_proj.weight": "1", "0.v_proj.weight": "2"}})");
  Succeed({"quantize", "m", "-o", "q", "--format=nvfp4"});
  EXPECT_EQ(First("q", "0.q_proj.weight_global_scale"), 2688 / 4);
  EXPECT_EQ(First("q", "0.v_proj.weight_global_scale"), 2688 / 4);
  EXPECT_EQ(First("q", "0.o_proj.weight_global_scale"), 2688 / 2);
  EXPECT_EQ(First("q", "1.k_proj.weight_global_scale"), 2688 / 8);
}

TEST_F(Formats, KeepTheLargestValuesOfATypeFinite) {
  const std::pair<DType, double> largest[] = {{DType::kFloat16, 65504},
                                              {DType::kBFloat16, 0x1.FEp127},
                                              {DType::kFloat32, std::numeric_limits<float>::max()}};
  for (const auto& [dtype, value] : largest) {
    Save("in", {{"a.weight", Filled({1, 32}, -value, dtype)}});
    for (const Words& flags : {Words{"nvfp4", "search"}, {"fp8", "nearest"}, {"fp8", "rceil"}}) {
      Succeed({"quantize", "in", "-o", "q", "--format", flags[0], "--rounding", flags[1]});
      Succeed({"dequantize", "q", "-o", "back"});
      EXPECT_NEAR(First("back", "a.weight") / value, -0.8, 0.21)
          << DTypeName(dtype) << " " << flags[0];
    }
  }
}

TEST_F(Formats, ATypeMustHoldWhatIsDecoded) {
  const auto save = [](double code, double scale) {
    Save("m/model.safetensors", {{"a.weight", Filled({2, 2}, code, DType::kFloat8E4M3)},
                                 {"a.weight_scale_inv", Filled({1, 1}, scale)}});
    WriteFile("m/config.json", R"({"dtype": "float16"})");
    Succeed({"dequantize", "m", "-o", "back"});
    return Load("back", "a.weight").dtype();
  };
  EXPECT_EQ(save(1, 1000), DType::kFloat16);
  EXPECT_EQ(save(448, 1e-9), DType::kFloat32);
  EXPECT_EQ(save(448, 1000), DType::kFloat32);
  ExpectFailure({"dequantize", "m", "-o", "x", "--dtype=f16"}, 1, "too large for --dtype float16");
}

TEST_F(Formats, DequantizeLeavesNothingThatSaysQuantized) {
  const Tensor one = Filled({}, 1);
  Save("m/model.safetensors", {{"a.weight", Filled({2, 8}, 0x22, DType::kUInt8)},
                               {"a.weight_scale", Filled({2, 1}, 3, DType::kFloat8E4M3)},
                               {"a.weight_scale_2", Filled({}, 0.5)},
                               {"a.input_scale", one},
                               {"b.input_scale", one}});
  WriteFile("m/config.json", R"({"quantization_config": {"quant_method": "modelopt"}})");
  WriteFile("m/hf_quant_config.json", "{}");
  EXPECT_THAT(Succeed({"dequantize", "m", "-o", "back", "--dtype=bf16"}),
              AllOf(HasSubstr("nvfp4 to BF16"), HasSubstr("removed: it is for quantizing")));
  EXPECT_EQ(First("back", "a.weight"), 1.5);
  EXPECT_EQ(Ok(SafetensorsCheckpoint::Open("back")).Entries().size(), 2);
  EXPECT_THAT(ListFiles("back"), ElementsAre(".stridewise", "config.json", "model.safetensors"));
  EXPECT_EQ(ReadFile("back/config.json"), "{}");
}

TEST_F(Formats, AModelsOwnInputScaleSurvives) {
  Save("m/model.safetensors", {{"a.weight", Wave({2, 32})}, {"a.input_scale", Filled({}, 3)}});
  WriteFile("m/config.json", "{}");
  Succeed({"quantize", "m", "-o", "q", "--format=fp8_128x128"});
  Succeed({"dequantize", "q", "-o", "back"});
  EXPECT_EQ(First("back", "a.input_scale"), 3);
}

TEST_F(Formats, DequantizeReadsWhatTheLibrarySaved) {
  const MxTensor columns =
      Ok(QuantizeMx(Serial(), Wave({40, 6}), MxOptions::For(kNvFp4), MxDirection::kColumnwise));
  SW_ASSERT_OK(SaveWeights(Serial(), "in", {{"w", columns}, {"step", Wave({1}, DType::kInt32)}}));
  Succeed({"dequantize", "in", "-o", "back", "--dtype=f32"});
  EXPECT_EQ(Bytes(Load("back", "w")), Bytes(Ok(DequantizeMx(Serial(), columns))));
  EXPECT_THAT(Ok(SafetensorsFile::Open("back")).metadata(), ElementsAre());

  const MxTensor swizzled = Ok(ConvertMxScales(Serial(), columns, MxScaleLayout::kSwizzled));
  SW_ASSERT_OK(SaveWeights(Serial(), "in", {{"w", swizzled}}));
  ExpectFailure({"dequantize", "in", "-o", "x"}, 1, "save it with compact scales");
}

TEST_F(Formats, ADryRunGivesThePlanAndWritesNothing) {
  SaveModel();
  EXPECT_THAT(Succeed({"quantize", "m", "--dry-run", "--format=nvfp4"}),
              AllOf(HasSubstr("Would quantize 1 of 3 tensors to nvfp4 (search)."),
                    HasSubstr("multiple of 16"), HasSubstr("Nothing was written")));
  // The embedding, the odd weight, and 4 x 64 codes with a float for each row.
  EXPECT_THAT(Succeed({"quantize", "m", "-o", "q", "--dry-run", "--json", "--format=fp8_row",
                       "--exclude=odd"}),
              AllOf(ContainsRegex("output_bytes\": ?1048"), Not(HasSubstr("relative_error"))));
  EXPECT_THAT(ListFiles(), ElementsAre("m"));
  ExpectFailure({"dequantize", "m", "--dry-run"}, 1, "not quantized");
}

TEST_F(Formats, HaveTheirOwnRoundings) {
  ExpectFailure({"quantize", "a", "-o", "b", "--rounding=search"}, 2,
                "--rounding for mxfp8 must be rceil, floor, ceil or even, not 'search'");
  ExpectFailure({"quantize", "a", "-o", "b", "--rounding=up"}, 2, "nearest or search, not 'up'");
  ExpectFailure({"dequantize", "a", "-o", "b", "--rounding=even"}, 2, "is for quantize");
  ExpectFailure({"inspect", "a", "--dry-run"}, 2, "is for quantize and dequantize");
  Save("in", {{"a.weight", Filled({1, 32}, 7.5)}});
  for (const auto& [rounding, value] : {std::pair("floor", 6), {"rceil", 8}, {"search", 8}}) {
    Succeed({"quantize", "in", "-o", "q", "--format=mxfp4", "--rounding", rounding});
    Succeed({"dequantize", "q", "-o", "back"});
    EXPECT_EQ(First("back", "a.weight"), value) << rounding;
  }
}

}  // namespace
}  // namespace stridewise::cli

#include "stridewise/core/checkpoint/weights.h"

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise {
namespace {

using namespace stridewise::testing;  // NOLINT(google-build-using-namespace)
using ::testing::ElementsAre;
using ::testing::Key;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

using Tensors = std::vector<std::pair<std::string, Tensor>>;

class Weights : public ScratchFolder {
 protected:
  Tensor Blank(IntSpan sizes, DType dtype) const { return Ok(Zeros(context_, sizes, dtype)); }

  absl::StatusOr<NamedWeights> Map(const Path& path, Recognize recognize = Recognize::kAll) const {
    return MapWeights(context_, Ok(SafetensorsCheckpoint::Open(path)), recognize);
  }

  // The name and format of the first MxTensor of such a file, or "none".
  std::string Recognized(const Tensors& tensors, const SafetensorsMetadata& metadata = {}) const {
    EXPECT_TRUE(WriteSafetensors(context_, "in", tensors, metadata).ok());
    for (const auto& [name, weight] : Ok(Map("in"))) {
      const auto* mx = std::get_if<MxTensor>(&weight);
      if (mx == nullptr) continue;
      EXPECT_TRUE(mx->Check().ok()) << mx->Check();
      return absl::StrCat(name, " ", mx->format);
    }
    return "none";
  }

  const Context context_{{.threads = 1}};
};

// Users keep these files, so the names and the record must stay as they are.
TEST_F(Weights, AreSavedUnderTheNamesOfOtherLibraries) {
  const Tensor values = Blank({4, 32}, DType::kFloat32);
  const auto in = [&](const BlockFormat& format, MxDirection direction = MxDirection::kRowwise) {
    return Ok(QuantizeMx(context_, values, MxOptions::For(format), direction));
  };
  SW_ASSERT_OK(SaveWeights(context_, "w",
                           {{"a", in(kMxFp4)},
                            {"b", in(kNvFp4)},
                            {"c", in(kNvFp4Divided)},
                            {"d", in(Fp8Format(kBlockRow), MxDirection::kColumnwise)}}));
  const SafetensorsFile file = Ok(SafetensorsFile::Open("w"));
  using E = SafetensorsEntry;
  EXPECT_THAT(file.entries(),
              UnorderedElementsAre(E{"a_packed", "U8", {4, 16}}, E{"a_scale", "U8", {4, 1}},
                                   E{"b", "U8", {4, 16}}, E{"b_scale", "F8_E4M3", {4, 2}},
                                   E{"b_scale_2", "F32", {}}, E{"c_packed", "U8", {4, 16}},
                                   E{"c_scale", "F8_E4M3", {4, 2}}, E{"c_global_scale", "F32", {1}},
                                   E{"d", "F8_E4M3", {4, 32}}, E{"d_scale", "F32", {1, 32}}));
  EXPECT_THAT(file.metadata(),
              ElementsAre(Pair("stridewise.quantized.a", "mxfp4 rowwise compact"),
                          Pair("stridewise.quantized.b", "nvfp4 rowwise compact"),
                          Pair("stridewise.quantized.c", "nvfp4_divided rowwise compact"),
                          Pair("stridewise.quantized.d", "fp8_row columnwise compact")));
  EXPECT_THAT(Ok(Map("w", Recognize::kSaved)),
              UnorderedElementsAre(Key("a"), Key("b"), Key("c"), Key("d")));
  EXPECT_EQ(Ok(Map("w", Recognize::kNone)).size(), 10);
}

TEST_F(Weights, AreMappedOrCopied) {
  const MxTensor mx = Ok(QuantizeMx(context_, Blank({4, 32}, DType::kFloat32)));
  SW_ASSERT_OK(SaveWeights(context_, "w", {{"a", mx}}));
  EXPECT_FALSE(std::get<MxTensor>(Ok(Map("w"))[0].second).data.CheckWritable().ok());
  const NamedWeights copies = Ok(ReadWeights(context_, Ok(SafetensorsCheckpoint::Open("w"))));
  SW_EXPECT_OK(std::get<MxTensor>(copies[0].second).data.CheckWritable());
}

TEST_F(Weights, APartMayNotTakeAnotherName) {
  const MxTensor mx = Ok(QuantizeMx(context_, Blank({4, 32}, DType::kFloat32)));
  EXPECT_THAT(SaveWeights(context_, "w", {{"a", mx}, {"a_scale", mx.scales}}),
              Fails(kInvalidArgument, R"(tensor "a": it needs the name of tensor "a_scale")"));
  EXPECT_THAT(ListFiles(), ElementsAre());
}

TEST_F(Weights, ARecordThatDoesNotFitIsAnError) {
  const auto load = [&](const char* record) {
    EXPECT_TRUE(WriteSafetensors(context_, "w", {{"a", Blank({4, 32}, DType::kFloat8E4M3)}},
                                 {{"stridewise.quantized.a", record}})
                    .ok());
    return Map("w", Recognize::kSaved).status();
  };
  EXPECT_THAT(load("mxfp8 rowwise compact"), Fails(kInvalidArgument, R"("a_scale" of U8 (4, 1))"));
  EXPECT_THAT(load("mxfp6 rowwise compact"), Fails(kInvalidArgument, "no such format"));
  EXPECT_EQ(Ok(Map("w", Recognize::kNone)).size(), 1);
}

TEST_F(Weights, TheSizesOfTheScalesGiveTheBlock) {
  const Tensor codes = Blank({130, 288}, DType::kFloat8E4M3);
  const auto with = [&](IntSpan sizes, DType dtype = DType::kFloat32) {
    return Recognized({{"w", codes}, {"w_scale", Blank(sizes, dtype)}});
  };
  EXPECT_EQ(with({}), "w fp8_tensor");
  EXPECT_EQ(with({1}, DType::kBFloat16), "w fp8_tensor");
  EXPECT_EQ(with({130}), "w fp8_row");
  EXPECT_EQ(with({130, 1}, DType::kFloat16), "w fp8_row");
  EXPECT_EQ(with({2, 3}), "w fp8_128x128");
  EXPECT_EQ(with({2, 1, 3, 1}), "w fp8_128x128");
  EXPECT_EQ(with({2, 3}, DType::kFloat8E8M0), "w fp8_128x128_ue8m0");
  EXPECT_EQ(with({130, 3}), "w fp8_1x128");
  EXPECT_EQ(with({130, 9}, DType::kUInt8), "w mxfp8");
  EXPECT_EQ(with({130, 9}), "none");
  EXPECT_EQ(with({3, 5}), "none");
  EXPECT_EQ(with({1, 130}), "none");
  EXPECT_EQ(with({2, 3}, DType::kInt32), "none");
  WriteFile("config.json", R"({"quantization_config": {"weight_block_size": [96, 96]}})");
  EXPECT_EQ(with({2, 3}), "none");
  WriteFile("config.json", R"({"quantization_config": {"weight_block_size": [96.0, "96"]}})");
  EXPECT_EQ(with({2, 3}), "none");
  WriteFile("config.json", R"({"quantization_config": {"weight_block_size": [128, 128]}})");
  EXPECT_EQ(with({2, 3}), "w fp8_128x128");
}

TEST_F(Weights, WhatChangesTheMeaningOfCodesKeepsThemApart) {
  const Tensor one = Blank({}, DType::kFloat32);
  const Tensors nvfp4 = {{"m.weight", Blank({2, 8}, DType::kUInt8)},
                         {"m.weight_scale", Blank({2, 1}, DType::kFloat8E4M3)},
                         {"m.weight_scale_2", one}};
  EXPECT_EQ(Recognized(nvfp4), "m.weight nvfp4");
  EXPECT_EQ(Recognized({nvfp4[0], nvfp4[1]}), "none");
  EXPECT_EQ(Recognized(nvfp4, {{"_quantization_metadata", "{}"}}), "none");
  for (const char* name : {"m.pre_quant_scale", "m.weight_zero_point", "m.comfy_quant",
                           "m.weight_global_scale", "m.weight_g_idx"}) {
    EXPECT_EQ(Recognized({nvfp4[0], nvfp4[1], nvfp4[2], {name, one}}), "none") << name;
  }
}

TEST_F(Weights, GptOssKeepsANameThatClaimsNoOrientation) {
  const Tensor blocks = Blank({2, 3, 4, 16}, DType::kUInt8);
  const Tensor scales = Blank({2, 3, 4}, DType::kUInt8);
  EXPECT_EQ(Recognized({{"e_blocks", blocks}, {"e_scales", scales}}), "e_blocks mxfp4");
  EXPECT_EQ(Recognized({{"e.blocks", blocks}, {"e.scales", scales}}), "e mxfp4");
  EXPECT_THAT(std::get<MxTensor>(Ok(Map("in"))[0].second).sizes(), ElementsAre(2, 3, 128));
}

TEST_F(Weights, PartsMayLieInDifferentShardsAndTheIndexDecides) {
  const Tensor scale = Blank({1}, DType::kFloat32);
  SW_ASSERT_OK(WriteSafetensors(
      context_, "1", {{"w", Blank({2, 2}, DType::kFloat8E4M3)}, {"b", Blank({5}, DType::kBool)}}));
  SW_ASSERT_OK(WriteSafetensors(context_, "2", {{"w_scale_inv", scale}, {"b", scale}}));
  WriteFile("model.safetensors.index.json",
            R"({"weight_map": {"w": "1", "b": "2", "w_scale_inv": "2"}})");
  const NamedWeights weights = Ok(ReadWeights(context_, Ok(SafetensorsCheckpoint::Open("."))));
  ASSERT_THAT(weights, ElementsAre(Key("w"), Key("b")));
  EXPECT_EQ(std::get<Tensor>(weights[1].second).dtype(), DType::kFloat32);
}

}  // namespace
}  // namespace stridewise

// The forms of PTX's instructions for textures and surfaces, most of which CUDA C++ has no function
// for. The expected values are worked out by hand: from PTX's manual and the runtime's header, and
// where those are silent from the specifications of OpenGL and Direct3D.

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include "cuda/cudart/tests/fixture.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stridewise::cuda::cudart {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using Words = std::array<uint32_t, 4>;
using Floats = std::array<float, 4>;

template <typename T = float>
void Upload(cudaArray_t array, const std::vector<T>& values) {
  cudaChannelFormatDesc channels;
  cudaMemcpy3DParms copy = {};
  EXPECT_CUDA(cudaArrayGetInfo(&channels, &copy.extent, nullptr, array));
  copy.extent.height = std::max<size_t>(copy.extent.height, 1);
  copy.extent.depth = std::max<size_t>(copy.extent.depth, 1);
  const size_t pitch = copy.extent.width * (channels.x + channels.y + channels.z + channels.w) / 8;
  ASSERT_GE(values.size() * sizeof(T), pitch * copy.extent.height * copy.extent.depth);
  copy.srcPtr = {const_cast<T*>(values.data()), pitch, pitch, copy.extent.height};
  copy.dstArray = array;
  copy.kind = cudaMemcpyHostToDevice;
  EXPECT_CUDA(cudaMemcpy3D(&copy));
}

std::vector<float> CountingFrom(float first) {
  std::vector<float> values(256);
  std::iota(values.begin(), values.end(), first);
  return values;
}

class ImageTest : public CudartTest {
 protected:
  template <typename T = float>
  void MakeArray(cudaChannelFormatDesc channels, cudaExtent extent, const std::vector<T>& values,
                 unsigned flags = 0) {
    resource_.resType = cudaResourceTypeArray;
    EXPECT_CUDA(cudaMalloc3DArray(&resource_.res.array.array, &channels, extent, flags));
    if (!values.empty()) Upload(resource_.res.array.array, values);
  }

  // Of floats that count from 1.
  void MakeArray(cudaExtent extent, unsigned flags = 0) {
    MakeArray(cudaCreateChannelDesc<float>(), extent, CountingFrom(1), flags);
  }

  // The texels of level n count from 1000 n.
  void MakeMipmap(cudaExtent extent, unsigned flags = 0) {
    const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
    resource_.resType = cudaResourceTypeMipmappedArray;
    EXPECT_CUDA(cudaMallocMipmappedArray(&mipmap(), &channels, extent, 99, flags));
    cudaArray_t level = nullptr;
    for (int n = 0; cudaGetMipmappedArrayLevel(&level, mipmap(), n) == cudaSuccess; ++n)
      Upload(level, CountingFrom(1000.0F * static_cast<float>(n)));
    options_.normalizedCoords = 1;
    options_.maxMipmapLevelClamp = 99;
  }

  cudaMipmappedArray_t& mipmap() { return resource_.res.mipmap.mipmap; }

  std::string Create() {
    cudaCreateTextureObject(&object_, &resource_, &options_, view_.width == 0 ? nullptr : &view_);
    return Taken();
  }

  // The code has the object in `it` and in the parameter `given`. It leaves results in r0 to r3,
  // which `$` stands for. Returns the finding.
  std::string Run(std::string code, int threads = 1) {
    for (size_t at; (at = code.find('$')) != std::string::npos;)
      code.replace(at, 1, "{r0, r1, r2, r3}");
    const bool independent = !declarations_.empty();
    const std::string text =
        std::string(".version 8.1\n.target sm_80") + (independent ? ", texmode_independent" : "") +
        "\n.address_size 64\n" + declarations_ +
        "\n.entry Use(.param .u64 out, .param .u64 object" +
        (independent ? ", .param .texref given" : "") +
        ") { .reg .b32 r<5>; .reg .b16 h<4>; .reg .b64 it, to; .reg .pred p; "
        "ld.param.u64 it, [object]; mov.v4.b32 {r0, r1, r2, r3}, {0, 0, 0, 0};\n" +
        code + "\nld.param.u64 to, [out]; st.v4.b32 [to], {r0, r1, r2, r3}; }";
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    cudaLibraryGetKernel(&kernel, library, "Use");
    void* arguments[] = {&managed_, &object_, &object_};
    cudaLaunchKernel(kernel, 1, threads, arguments, 0, nullptr);
    return Taken();
  }

  Words WordsOf(const std::string& code) {
    EXPECT_EQ(Run(code), "") << code;
    return std::bit_cast<Words>(std::array{managed_[0], managed_[1], managed_[2], managed_[3]});
  }

  // These three make the texture first.
  Words Ask(const std::string& code) {
    EXPECT_EQ(Create(), "");
    return WordsOf(code);
  }
  Floats Texel(const std::string& code) { return std::bit_cast<Floats>(Ask(code)); }
  float Red(const std::string& code) { return Texel(code)[0]; }

  void MakeSurface() { EXPECT_CUDA(cudaCreateSurfaceObject(&object_, &resource_)); }

  cudaResourceDesc resource_ = {};
  cudaTextureDesc options_ = {};
  cudaResourceViewDesc view_ = {};
  unsigned long long object_ = 0;
  std::string declarations_;
};

TEST_F(ImageTest, EachLevelOfAMipmapIsHalfTheOneBefore) {
  const auto sizes = [&](cudaExtent extent, unsigned flags) {
    MakeMipmap(extent, flags);
    std::vector<size_t> all;
    cudaArray_t level = nullptr;
    for (int n = 0; cudaGetMipmappedArrayLevel(&level, mipmap(), n) == cudaSuccess; ++n) {
      EXPECT_CUDA(cudaArrayGetInfo(nullptr, &extent, nullptr, level));
      all.push_back(100 * extent.width + 10 * extent.height + extent.depth);
    }
    return all;
  };
  EXPECT_THAT(sizes({9, 0, 0}, 0), ElementsAre(900, 400, 200, 100));
  EXPECT_THAT(sizes({2, 7, 5}, 0), ElementsAre(275, 132, 111));
  EXPECT_THAT(sizes({4, 2, 3}, cudaArrayLayered), ElementsAre(423, 213, 113));
  cudaArray_t level = nullptr;
  EXPECT_CUDA(cudaGetMipmappedArrayLevel(&level, mipmap(), 1));
  cudaFreeArray(level);
  EXPECT_THAT(Taken(), HasSubstr("is a level of a mipmapped array"));
  options_.normalizedCoords = 0;
  EXPECT_THAT(Create(), HasSubstr("needs normalizedCoords"));
  options_.normalizedCoords = 1;
  EXPECT_EQ(Create(), "");
  EXPECT_CUDA(cudaFreeMipmappedArray(mipmap()));
  EXPECT_THAT(Run("tex.a2d.v4.f32.f32 $, [it, {0, 0.0, 0.0, 0.0}];"), StartsWith("use-after-free"));
  cudaArrayGetInfo(nullptr, nullptr, nullptr, level);
  EXPECT_THAT(Taken(), HasSubstr("the array has been destroyed"));
}

TEST_F(ImageTest, ALevelIsBiasedClampedAndFiltered) {
  MakeMipmap({8, 8, 0});
  const auto at = [&](const std::string& level) {
    return Red("tex.level.2d.v4.f32.f32 $, [it, {0.75, 0.5}], " + level + ";");
  };
  EXPECT_THAT((std::array{at("-1.0"), at("0.4"), at("0.6"), at("2.0"), at("9.0")}),
              ElementsAre(38, 38, 1011, 2003, 3000));
  EXPECT_EQ(Red("tex.level.2d.v4.f32.s32 $, [it, {1, 2}], 1;"), 1009);
  options_.mipmapFilterMode = cudaFilterModeLinear;
  EXPECT_EQ(at("1.25"), 0.75 * 1011 + 0.25 * 2003);
  options_.filterMode = cudaFilterModeLinear;  // At (2.5, 1.5) in level 1, and (1, 0.5) in level 2.
  EXPECT_EQ(at("1.25"), 0.75 * 1008.5 + 0.25 * 2002);
  options_.mipmapLevelBias = 1;
  options_.minMipmapLevelClamp = 1;
  options_.maxMipmapLevelClamp = 2.5;
  EXPECT_THAT((std::array{at("-5.0"), at("1.0"), at("2.0")}), ElementsAre(1008.5, 2002, 2501));
  EXPECT_EQ(Red("tex.base.2d.v4.f32.f32 $, [it, {0.75, 0.5}];"), 33.5);
}

TEST_F(ImageTest, TheLongerGradientChoosesTheLevel) {
  MakeMipmap({16, 8, 0});
  const auto with = [&](const std::string& gradients) {
    return Red("tex.grad.2d.v4.f32.f32 $, [it, {0.0, 0.0}], " + gradients + ";");
  };
  EXPECT_EQ(with("{0.0, 0.0}, {0.0, 0.0}"), 0);
  EXPECT_EQ(with("{0.25, 0.0}, {0.0, 0.25}"), 2000);
  EXPECT_EQ(with("{0.0625, 0.0}, {0.0, -0.25}"), 1000);
  options_.mipmapFilterMode = cudaFilterModeLinear;
  EXPECT_EQ(with("{0.125, 0.25}, {0.0, 0.0}"), 1500);  // Two texels each way.

  // Two probes in level 1, each a sixth of the gradient from the centre, of which one is clamped.
  options_.filterMode = cudaFilterModeLinear;
  options_.maxAnisotropy = 2;
  options_.addressMode[0] = options_.addressMode[1] = cudaAddressModeClamp;
  EXPECT_EQ(Red("tex.grad.2d.v4.f32.f32 $, [it, {0.0625, 0.0}], {0.25, 0.0}, {0.0, 0.125};"),
            1000 + 85.0 / 256 / 2);

  // A face spans 2 at a distance of 1, so these are 4 and 2 of its 4 texels.
  MakeMipmap({4, 4, 6}, cudaArrayCubemap);
  options_.maxAnisotropy = 0;
  options_.filterMode = cudaFilterModePoint;
  const std::string cube =
      "tex.grad.cube.v4.f32.f32 $, [it, {-2.0, 1.0, -1.0, 0.0}], {0.0, 0.0, 0.0, 0.0}, ";
  EXPECT_EQ(Red(cube + "{0.0, 4.0, 0.0, 0.0};"), 2001);
  EXPECT_EQ(Red(cube + "{0.0, 0.0, 2.0, 0.0};"), 1004);
  EXPECT_EQ(Red(cube + "{-8.0, 4.0, -4.0, 0.0};"), 21);  // Along the direction itself.
}

TEST_F(ImageTest, OnlyALevelThatIsReadNeedsValues) {
  const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
  MakeMipmap({1, 0, 0});
  EXPECT_CUDA(cudaMallocMipmappedArray(&mipmap(), &channels, {2, 0, 0}, 2));
  cudaArray_t level = nullptr;
  EXPECT_CUDA(cudaGetMipmappedArrayLevel(&level, mipmap(), 0));
  Upload(level, {7, 8});
  options_.mipmapFilterMode = cudaFilterModeLinear;
  EXPECT_EQ(Red("tex.level.1d.v4.f32.f32 $, [it, {0.5}], 0.0;"), 8);
  EXPECT_THAT(Run("tex.level.1d.v4.f32.f32 $, [it, {0.5}], 0.1;"),
              HasSubstr("unwritten global memory"));
}

TEST_F(ImageTest, ASeamlessFilterReadsTheNextFace) {
  MakeArray({2, 2, 6}, cudaArrayCubemap);  // A texel is 1 + s + 2 t + 4 face.
  options_.filterMode = cudaFilterModeLinear;
  const auto towards = [&](const std::string& direction) {
    return Red("tex.cube.v4.f32.f32 $, [it, {" + direction + ", 0.0}];");
  };
  EXPECT_EQ(towards("1.0, 0.5, 1.0"), 18);
  options_.seamlessCubemap = 1;
  EXPECT_EQ(towards("1.0, 0.5, 1.0"), (18 + 1) / 2.0);
  EXPECT_EQ(towards("-0.5, -1.0, -1.0"), (24 + 15) / 2.0);
  EXPECT_EQ(towards("-1.0, 1.0, 0.5"), (11 + 6) / 2.0);
  EXPECT_THAT(towards("1.0, 1.0, 1.0"), FloatEq((18 + 1 + 12) / 3.0F));
  EXPECT_THAT(Texel("tld4.r.cube.v4.f32.f32 $, [it, {1.0, 0.0, 1.0, 0.0}];"),
              ElementsAre(20, 3, 1, 18));
}

TEST_F(ImageTest, AnOffsetCountsTexelsAndComesBeforeTheEdge) {
  MakeArray({4, 3, 2});
  EXPECT_EQ(Red("tex.3d.v4.f32.s32 $, [it, {3, 0, 0, 0}], {-2, 7, 1, 0};"), 1 + 1 + 8 + 12);
  MakeArray({4, 3, 0});
  EXPECT_THAT(Texel("tld4.r.2d.v4.f32.f32 $, [it, {1.0, 1.0}], {2, 1};"),
              ElementsAre(11, 12, 8, 7));
  EXPECT_THAT(Run("tex.2d.v4.f32.s32 $, [it, {0, 0}], {0, 8};"),
              HasSubstr("an offset of 8 texels"));
  MakeMipmap({8, 0, 0});
  EXPECT_EQ(Red("tex.level.1d.v4.f32.f32 $, [it, {0.25}], 1.0, {-2};"), 1003);  // It wraps.
}

TEST_F(ImageTest, ResultsMayBeHalvesAndAreAlwaysResident) {
  MakeArray<float>(cudaCreateChannelDesc<float4>(), {1, 0, 0}, {1, -2.5, 1 + 0x3p-11, 1e5});
  EXPECT_THAT(Ask("tex.1d.v2.f16x2.s32 {r0, r1}|p, [it, {0}]; selp.b32 r2, 7, 8, p;"),
              ElementsAre(0xC1003C00, 0x7C003C02, 7, 0));
  EXPECT_THAT(Ask("tex.1d.v4.f16.s32 {h0, h1, h2, h3}, [it, {0}]; mov.b32 r0, {h3, h2}; mov.b32 "
                  "r1, {h1, h0};"),
              ElementsAre(0x3C027C00, 0x3C00C100, 0, 0));
}

TEST_F(ImageTest, SrgbIsMadeLinearBeforeItIsFiltered) {
  MakeArray<uint8_t>(cudaCreateChannelDesc<uchar4>(), {2, 0, 0}, {10, 128, 188, 128, 255, 0, 0, 0});
  options_.sRGB = 1;
  EXPECT_THAT(Create(), StartsWith("unsupported"));
  options_.readMode = cudaReadModeNormalizedFloat;
  EXPECT_THAT(Texel("tex.1d.v4.f32.f32 $, [it, {0.5}];"),
              ElementsAre(FloatNear(0.0030353, 1e-7), FloatNear(0.2158605, 1e-6),
                          FloatNear(0.5028865, 1e-6), 128 / 255.0F));
  options_.filterMode = cudaFilterModeLinear;
  EXPECT_THAT(Red("tex.1d.v4.f32.f32 $, [it, {1.0}];"), FloatNear(0.5015176, 1e-6));
}

TEST_F(ImageTest, AViewHasItsOwnFormatLevelsAndLayers) {
  MakeMipmap({8, 0, 4}, cudaArrayLayered);
  view_ = {cudaResViewFormatNone, 8, 0, 4, 1, 2, 1, 2, {}};
  EXPECT_EQ(Red("tex.a1d.v4.f32.f32 $, [it, {0, 0.5}];"), 1000 + 4 + 2);
  EXPECT_EQ(Red("tex.level.a1d.v4.f32.f32 $, [it, {9, 0.5}], 9.0;"), 2000 + 4 + 1);
  EXPECT_THAT(Ask("txq.width.b32 r0, [it]; txq.array_size.b32 r1, [it]; txq.num_mipmap_levels.b32 "
                  "r2, [it];"),
              ElementsAre(4, 2, 2, 0));
  view_.format = cudaResViewFormatSignedShort2;  // 1004 is 0x447B0000.
  EXPECT_THAT(Ask("tex.a1d.v4.s32.s32 $, [it, {0, 0}];"), ElementsAre(0, 0x447B, 0, 0));

  cudaResourceDesc resource = {};
  cudaTextureDesc options = {};
  cudaResourceViewDesc view = {};
  EXPECT_CUDA(cudaGetTextureObjectResourceDesc(&resource, object_));
  EXPECT_CUDA(cudaGetTextureObjectTextureDesc(&options, object_));
  EXPECT_CUDA(cudaGetTextureObjectResourceViewDesc(&view, object_));
  EXPECT_EQ(resource.res.mipmap.mipmap, mipmap());
  EXPECT_EQ(options.maxMipmapLevelClamp, 99);
  EXPECT_EQ(view.lastLayer, 2);

  view_.lastMipmapLevel = 4;
  EXPECT_THAT(Create(), HasSubstr("the levels from 1 to 4, and the array has 4"));
  view_.width = 4;
  EXPECT_THAT(Create(), HasSubstr("must have 8 by 1 by 4 texels"));
  view_.format = cudaResViewFormatHalf1;
  EXPECT_THAT(Create(), HasSubstr("texels of 2 bytes, and the array of 4"));
  view_.format = cudaResViewFormatUnsignedBlockCompressed1;
  EXPECT_THAT(Create(), HasSubstr("needs an array of 2 unsigned channels"));
  view_.format = cudaResViewFormatUnsignedBlockCompressed7;
  EXPECT_THAT(Create(), HasSubstr("BC7 is not supported"));
}

TEST_F(ImageTest, CompressedBlocksAreDecoded) {
  // The block is the last of four, and `place` counts its texels.
  const auto texel = [&](cudaResourceViewFormat format, std::vector<uint32_t> block, int place) {
    const bool small = block.size() == 2;
    block.insert(block.begin(), 3 * block.size(), 0);
    MakeArray(small ? cudaCreateChannelDesc<uint2>() : cudaCreateChannelDesc<uint4>(), {2, 2, 0},
              block);
    view_ = {format, 8, 8, 0, 0, 0, 0, 0, {}};
    return Texel("tex.2d.v4.f32.s32 $, [it, {" + std::to_string(4 + place % 4) + ", " +
                 std::to_string(4 + place / 4) + "}];");
  };
  const auto is = [](float r, float g, float b, float a) {
    return ElementsAre(FloatEq(r), FloatEq(g), FloatEq(b), FloatEq(a));
  };
  // Texels 4 to 7 make the choices 0 to 3, between red and cyan or the other way round.
  constexpr uint32_t kDescending = 0x07FFF800, kAscending = 0xF80007FF, kChoices = 0xE400;
  constexpr auto kBc1 = cudaResViewFormatUnsignedBlockCompressed1;
  EXPECT_THAT(texel(kBc1, {kDescending, kChoices}, 5), is(0, 1, 1, 1));
  EXPECT_THAT(texel(kBc1, {kDescending, kChoices}, 6), is(2 / 3.0, 1 / 3.0, 1 / 3.0, 1));
  EXPECT_THAT(texel(kBc1, {kAscending, kChoices}, 6), is(0.5, 0.5, 0.5, 1));
  EXPECT_THAT(texel(kBc1, {kAscending, kChoices}, 7), is(0, 0, 0, 0));
  EXPECT_THAT(
      texel(cudaResViewFormatUnsignedBlockCompressed2, {0x60000000, 0, kAscending, kChoices}, 7),
      is(2 / 3.0, 1 / 3.0, 1 / 3.0, 0.4));
  // Texel n makes the choice n, up to 7.
  constexpr uint32_t kLow = 0xC6880000, kHigh = 0xFA;
  EXPECT_THAT(texel(cudaResViewFormatUnsignedBlockCompressed3,
                    {kLow | 0x00FF, kHigh, kDescending, kChoices}, 4),
              is(1, 0, 0, 4 / 7.0));
  constexpr auto kBc4 = cudaResViewFormatUnsignedBlockCompressed4;
  EXPECT_THAT(texel(kBc4, {kLow | 0x6633, kHigh}, 3), is(0.28, 0, 0, 0));
  EXPECT_THAT(texel(kBc4, {kLow | 0x6633, kHigh}, 7), is(1, 0, 0, 0));
  EXPECT_THAT(texel(cudaResViewFormatSignedBlockCompressed5,
                    {kLow | 0x7F00, kHigh, kLow | 0x807F, kHigh}, 6),
              is(-1, -3 / 7.0, 0, 0));
}

TEST_F(ImageTest, EachQueryIsAnswered) {
  const auto ask = [&](const std::string& opcode, const std::vector<std::string>& queries) {
    std::string code;
    for (size_t i = 0; i < queries.size(); ++i)
      code += opcode + "." + queries[i] + ".b32 r" + std::to_string(i) +
              (opcode == "txq.level" ? ", [it], 1;" : ", [it];");
    return opcode == "suq" ? WordsOf(code) : Ask(code);
  };
  MakeMipmap({8, 4, 6});
  options_.filterMode = cudaFilterModeLinear;
  options_.addressMode[0] = cudaAddressModeMirror;
  options_.addressMode[1] = cudaAddressModeClamp;
  options_.addressMode[2] = cudaAddressModeBorder;
  EXPECT_THAT(ask("txq", {"width", "height", "depth", "num_mipmap_levels"}),
              ElementsAre(8, 4, 6, 4));
  EXPECT_THAT(ask("txq.level", {"width", "height", "depth"}), ElementsAre(4, 2, 3, 0));
  EXPECT_THAT(ask("txq", {"addr_mode_0", "addr_mode_1", "addr_mode_2", "filter_mode"}),
              ElementsAre(1, 3, 4, 1));
  EXPECT_THAT(
      ask("txq", {"normalized_coords", "force_unnormalized_coords", "num_samples", "array_size"}),
      ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(ask("txq", {"channel_data_type", "channel_order"}),
              ElementsAre(0x10DE, 0x10B0, 0, 0));
  EXPECT_THAT(Run("txq.level.width.b32 r0, [it], 4;"), HasSubstr("has no level 4"));
  const std::string kinds =
      "istypep.texref p, it; selp.b32 r0, 1, 0, p; istypep.samplerref p, it; selp.b32 r1, 1, 0, p; "
      "istypep.surfref p, it; selp.b32 r2, 1, 0, p; istypep.texref p, 0; selp.b32 r3, 1, 0, p;";
  EXPECT_THAT(WordsOf(kinds), ElementsAre(1, 0, 0, 0));

  MakeArray<int>(cudaCreateChannelDesc<short2>(), {2, 2, 12}, {},
                 cudaArrayCubemap | cudaArrayLayered);
  options_.readMode = cudaReadModeNormalizedFloat;
  EXPECT_THAT(ask("txq", {"channel_data_type", "channel_order", "array_size", "num_mipmap_levels"}),
              ElementsAre(0x10D1, 0x10B2, 2, 0));
  MakeArray<int>(cudaCreateChannelDesc<uchar4>(), {2, 0, 3}, {}, cudaArrayLayered);
  MakeSurface();
  EXPECT_THAT(ask("suq", {"channel_data_type", "channel_order", "array_size", "memory_layout"}),
              ElementsAre(0x10DA, 0x10B5, 3, 0));
  EXPECT_THAT(WordsOf(kinds), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(Run("txq.width.b32 r0, [it];"), HasSubstr("a surface is used as a texture"));
}

TEST_F(ImageTest, ASamplerOfThePtxTakesThePlaceOfTheTextures) {
  declarations_ =
      ".global .samplerref plain; .global .texref unbound; .global .samplerref soft = "
      "{filter_mode = linear, addr_mode_0 = clamp_ogl, force_unnormalized_coords = 1};";
  MakeArray({4, 0, 0});
  options_.normalizedCoords = 1;
  options_.addressMode[0] = cudaAddressModeClamp;
  options_.borderColor[0] = 10;
  EXPECT_EQ(Red("tex.1d.v4.f32.f32 $, [given, plain, {1.5}];"), 3);
  EXPECT_EQ(Red("tex.1d.v4.f32.f32 $, [it, soft, {1.25}];"), 1.75);
  EXPECT_EQ(Red("tex.1d.v4.f32.f32 $, [it, soft, {9.0}];"), 7);
  EXPECT_THAT(Ask("txq.filter_mode.b32 r0, [soft]; txq.addr_mode_0.b32 r1, [soft]; "
                  "txq.force_unnormalized_coords.b32 r2, [soft]; mov.u64 to, soft; "
                  "istypep.samplerref p, to; selp.b32 r3, 1, 0, p;"),
              ElementsAre(1, 2, 1, 1));
  EXPECT_THAT(Run("tex.1d.v4.f32.f32 $, [it, it, {0.0}];"),
              HasSubstr("a texture is used as a sampler"));
  EXPECT_THAT(Run("tex.1d.v4.f32.f32 $, [unbound, soft, {0.0}];"), HasSubstr("bound to nothing"));
}

TEST_F(ImageTest, NoTextureHasDepthsOrSamples) {
  MakeArray({2, 2, 0});
  EXPECT_EQ(Create(), "");
  for (const char* code : {"tex.2d.v4.f32.f32 $, [it, {0.0, 0.0}], r0;",
                           "tld4.r.2d.v4.f32.f32 $, [it, {0.0, 0.0}], {1, 1}, r0;"}) {
    EXPECT_THAT(Run(code), HasSubstr("a comparison needs a depth texture"));
  }
  EXPECT_THAT(Run("tex.2dms.v4.f32.s32 $, [it, {0, 0, 0, 0}];"),
              HasSubstr("a plain image is used as a multisampled one"));
}

TEST_F(ImageTest, AFormattedStoreConvertsEachChannel) {
  const auto stored = [&](cudaChannelFormatDesc channels, const std::string& values) {
    MakeArray(channels, {4, 2, 0}, std::vector<int>(32));
    MakeSurface();
    const int nbytes = (channels.x + channels.y + channels.z + channels.w) / 8;
    return WordsOf(
        values + " sust.p.2d.v4.b32.trap [it, {2, 1}], $; suld.b.2d.v2.b32.trap {r0, r1}, [it, {" +
        std::to_string(2 * nbytes) + ", 1}]; mov.b32 r2, 0; mov.b32 r3, 0;");
  };
  const std::string integers = "mov.v4.b32 $, {5, -3, 300, -200};";
  const std::string floats = "mov.v4.f32 $, {0.5, -0.25, 7.0, 0.4};";
  const auto are = [](uint32_t first, uint32_t second) { return ElementsAre(first, second, 0, 0); };
  EXPECT_THAT(stored(cudaCreateChannelDesc<char4>(), integers), are(0x807FFD05, 0));
  EXPECT_THAT(stored(cudaCreateChannelDesc<ushort2>(), integers), are(0xFFFF0005, 0));
  EXPECT_THAT(stored(cudaCreateChannelDesc<int2>(), integers), are(5, 0xFFFFFFFD));
  EXPECT_THAT(stored(cudaCreateChannelDescHalf4(), floats), are(0xB4003800, 0x36664700));
  EXPECT_THAT(stored({8, 8, 8, 8, cudaChannelFormatKindUnsignedNormalized8X4}, floats),
              are(0x66FF0080, 0));
  EXPECT_THAT(stored({16, 16, 0, 0, cudaChannelFormatKindSignedNormalized16X2}, floats),
              are(0xE0004000, 0));
  EXPECT_THAT(stored({10, 10, 10, 2, static_cast<cudaChannelFormatKind>(31)}, floats),
              are(0x7FF00200, 0));
  EXPECT_THAT(Texel("tex.2d.v4.f32.s32 $, [it, {2, 1}];"),
              ElementsAre(512 / 1023.0F, 0, 1, 1 / 3.0F));
}

TEST_F(ImageTest, AFormattedStoreIsChecked) {
  MakeArray(cudaCreateChannelDesc<int2>(), {2, 0, 0}, std::vector<int>(4));
  MakeSurface();
  const std::string half = "sust.p.1d.b32.clamp [it, {5}], {9}; ";
  EXPECT_THAT(WordsOf(half + "suld.b.1d.b32.trap {r0}, [it, {8}];"), ElementsAre(9, 0, 0, 0));
  EXPECT_THAT(Run("suld.b.1d.b32.trap {r0}, [it, {12}];"), HasSubstr("unwritten global memory"));
  EXPECT_THAT(Run("suld.b.1d.b32.trap {r4}, [it, {12}]; sust.p.1d.b32.trap [it, {0}], {r4};"),
              HasSubstr("stores the value to a surface"));
  EXPECT_THAT(Run("sust.p.1d.v2.b32.trap [it, {2}], {1, 2};"), StartsWith("out-of-bounds"));
  EXPECT_THAT(Run("mov.b32 r4, %tid.x; sust.p.1d.v2.b32.trap [it, {0}], {r4, r4};", 2),
              StartsWith("race"));
}

TEST_F(ImageTest, AReductionIsAtomic) {
  // Each of 64 threads brings its index less 2, and the texels start as 5 and 0.
  const auto reduced = [&](cudaChannelFormatDesc channels, const std::string& form, const char* x) {
    MakeArray<int>(channels, {2, 0, 0}, {5, 0, 5, 0});
    MakeSurface();
    const bool wide = form.ends_with("64");
    const std::string finding =
        Run("mov.b32 r4, %tid.x; sub.s32 r4, r4, 2; cvt.s64.s32 to, r4; sured." + form +
                ".zero [it, {" + x + (wide ? "}], to;" : "}], r4;"),
            64);
    EXPECT_EQ(finding, "");
    const Words words = WordsOf("suld.b.1d.v2.b32.trap {r0, r1}, [it, {0}];");
    return std::array{static_cast<int>(words[0]), static_cast<int>(words[1])};
  };
  const cudaChannelFormatDesc ints = cudaCreateChannelDesc<int>();
  EXPECT_THAT(reduced(ints, "b.add.1d.u32", "4"), ElementsAre(5, 1888));
  EXPECT_THAT(reduced(ints, "b.add.1d.u32", "8"), ElementsAre(5, 0));
  EXPECT_THAT(reduced(ints, "b.max.1d.s32", "0"), ElementsAre(61, 0));
  EXPECT_THAT(reduced(ints, "b.max.1d.u32", "0"), ElementsAre(-1, 0));
  EXPECT_THAT(reduced(ints, "b.min.1d.s64", "0"), ElementsAre(-2, -1));
  EXPECT_THAT(reduced(ints, "b.and.1d.b32", "0"), ElementsAre(0, 0));
  EXPECT_THAT(reduced(ints, "p.or.1d.b32", "1"), ElementsAre(5, -1));
  EXPECT_THAT(reduced(ints, "p.min.1d.b32", "1"), ElementsAre(5, -2));
  EXPECT_THAT(reduced(cudaCreateChannelDesc<unsigned>(), "p.min.1d.b32", "0"), ElementsAre(0, 0));
  EXPECT_THAT(reduced(cudaCreateChannelDesc<int2>(), "p.max.1d.b64", "0"), ElementsAre(61, 0));
  EXPECT_THAT(Run("sured.p.add.1d.b32.trap [it, {0}], 1;"), HasSubstr("integers of 4 bytes"));
  EXPECT_THAT(Run("sured.b.add.1d.u32.trap [it, {0}], 1; suld.b.1d.b32.trap {r4}, [it, {0}];", 64),
              StartsWith("race"));
  MakeArray<int>(ints, {2, 0, 0}, {});
  MakeSurface();
  EXPECT_THAT(Run("sured.b.add.1d.u32.trap [it, {0}], 1;"), HasSubstr("unwritten global memory"));
}

}  // namespace
}  // namespace stridewise::cuda::cudart

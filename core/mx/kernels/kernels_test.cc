// Exhaustive comparisons of the MX kernels with the reference.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "stridewise/core/mx/kernels/kernels.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/testing/matches_reference.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;

Work Quantizing(const Tensor& values, MxOptions options) {
  return [=](const Context& context) {
    const MxTensor mx = Ok(QuantizeMx(context, values, options));
    return std::vector{mx.scales, mx.data};
  };
}

// For each of `leaders`, blocks that start with it and go through every 16-bit pattern that cannot
// change its scale: those of smaller magnitude, and NaNs.
std::vector<int16_t> UnderEachLeader(const std::vector<int>& leaders, int infinity) {
  std::vector<int16_t> bits;
  for (int leader : leaders) {
    for (int pattern = 0; pattern < 0x10000; ++pattern) {
      if ((pattern & 0x7FFF) > leader && (pattern & 0x7FFF) <= infinity) continue;
      if (bits.size() % kMxBlockSize == 0) bits.push_back(static_cast<int16_t>(leader));
      bits.push_back(static_cast<int16_t>(pattern));
    }
    while (bits.size() % kMxBlockSize != 0) bits.push_back(0);
  }
  return bits;
}

TEST(MxKernels, QuantizesEveryBFloat16UnderEveryScale) {
  // The largest value that each scale admits: significand 1.75 in every binade, the largest finite
  // value, and infinity. A larger value cannot occur under that scale.
  std::vector<int> leaders = {0x7F7F, 0x7F80};
  for (int exponent = 0; exponent < 255; ++exponent) leaders.push_back(exponent << 7 | 0x60);
  const Tensor values = FromBits(UnderEachLeader(leaders, 0x7F80), kBFloat16);
  for (const auto& [element, scales] :
       {std::pair{MxElement::kE4M3, 249U}, {MxElement::kE5M2, 242U}}) {
    const std::string seen = StorageBytes(ExpectMatchesReference(Quantizing(values, {element}))[0]);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), scales);
  }
}

TEST(MxKernels, QuantizesEveryBFloat16ToFourBits) {
  // The largest element has the significand 1.5, and under kFloor larger ones saturate.
  std::vector<int> leaders = {0x7F7F, 0x7F80};
  for (int exponent : {0, 1, 2, 3, 4, 5, 6, 7, 8, 126, 127, 128, 252, 253, 254}) {
    for (int mantissa : {0x40, 0x7F}) leaders.push_back(exponent << 7 | mantissa);
  }
  const Tensor values = FromBits(UnderEachLeader(leaders, 0x7F80), kBFloat16);
  for (MxRounding rounding : {MxRounding::kRceil, MxRounding::kFloor}) {
    ExpectMatchesReference(Quantizing(values, {MxElement::kE2M1, rounding}));
  }
}

TEST(MxKernels, QuantizesEveryFloat16UnderEveryScale) {
  std::vector<int> leaders = {0x7BFF, 0x7C00};
  for (int exponent = 0; exponent < 31; ++exponent) leaders.push_back(exponent << 10 | 0x300);
  for (int shift = 1; shift < 10; ++shift) leaders.push_back(0x700 >> shift);
  const Tensor values = FromBits(UnderEachLeader(leaders, 0x7C00), kFloat16);
  for (MxElement element : {MxElement::kE4M3, MxElement::kE5M2}) {
    ExpectMatchesReference(Quantizing(values, {element}));
  }
}

TEST(MxKernels, ChoosesTheScaleForEveryMaximumInEveryMode) {
  // Every bfloat16, and the floats just beside it, at each position of a block in turn.
  std::vector<int32_t> bits(size_t{3} * 0x8000 * kMxBlockSize);
  for (size_t block = 0; block < bits.size() / kMxBlockSize; ++block) {
    const uint32_t low = std::array{0, 1, 0xFFFF}[block % 3];
    bits[block * kMxBlockSize + block % kMxBlockSize] =
        static_cast<int32_t>(block / 3 << 16 | low | block % 2 << 31);
  }
  const Tensor values = FromBits(bits, kFloat32);
  for (MxElement element : {MxElement::kE4M3, MxElement::kE5M2}) {
    for (MxRounding rounding :
         {MxRounding::kRceil, MxRounding::kFloor, MxRounding::kCeil, MxRounding::kEven}) {
      ExpectMatchesReference(Quantizing(values, {element, rounding, MxNonFinite::kWholeBlock}));
    }
  }
}

TEST(MxKernels, DequantizesEveryCodeUnderEveryScale) {
  const Tensor bytes = Counting({256}, kUInt8);
  for (DType element : {kFloat8E4M3, kFloat8E5M2, kUInt8}) {
    const Tensor scales = Ok(Ok(bytes.View({256, 1})).Expand({256, element == kUInt8 ? 16 : 8}));
    const MxTensor mx{Ok(Ok(bytes.ViewAsDType(element)).Expand({256, 256})), scales};
    for (DType dtype : {kFloat32, kBFloat16, kFloat16}) {
      ExpectMatchesReference([&](const Context& context) {
        return std::vector{Ok(DequantizeMx(context, mx, dtype))};
      });
    }
  }
}

// A run that has only normal codes and zeros takes a path of its own.
TEST(MxKernels, DequantizesEveryCodeAmongPlainOnes) {
  constexpr int64_t kRun = 128;
  std::vector<uint8_t> codes(256 * kRun, 0x41);
  for (int code = 0; code < 256; ++code) codes[code * kRun + code % kRun] = code;
  std::vector<uint8_t> scales(codes.size());
  for (int least : {0, 9, 10, 16, 17, 120, 237, 238, 244, 245, 253}) {
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = least + i % 3;
    for (DType element : {kFloat8E4M3, kFloat8E5M2}) {
      const Tensor data = Ok(FromBits(codes, element).View({1, -1}));
      const Tensor each = Ok(FromBits(scales, kUInt8).View({1, -1}));
      const MxTensor rowwise{data, Ok(each.Narrow(1, 0, data.numel() / kMxBlockSize))};
      const MxTensor columnwise{data, each, MxDirection::kColumnwise};
      for (DType dtype : {kFloat32, kBFloat16, kFloat16}) {
        ExpectMatchesReference([&](const Context& context) {
          return std::vector{Ok(DequantizeMx(context, rowwise, dtype)),
                             Ok(DequantizeMx(context, columnwise, dtype))};
        });
      }
    }
  }
}

TEST(MxKernels, ThoseCompiledForMxRefuseAnotherFormatByName) {
  const MxOptions other = MxOptions::For(kNvFp4);
  const auto refusal = Fails(absl::StatusCode::kUnimplemented, "not for nvfp4");
  const Context& context = TestContext();
  EXPECT_THAT(context.Run(kQuantizeMxKernel, {{}, {}, {}, {}, kFloat32, other}), refusal);
  EXPECT_THAT(context.Run(kDequantizeMxKernel, {{}, {}, {}, {}, kFloat32, kNvFp4}), refusal);
  RaggedMxArgs ragged{};
  ragged.options = other;
  EXPECT_THAT(context.Run(kRaggedMxKernel, ragged), refusal);
}

// Larger than a strip of any kind, which no case of a property is in both dimensions.
TEST(BlockKernels, MatchTheReferenceAcrossStrips) {
  std::mt19937 random(1);
  std::vector<float> values(int64_t{144} * 2192);
  for (float& value : values) value = std::cauchy_distribution<float>()(random);
  const Tensor floats = Ok(FromValues<float>(TestContext(), {144, 2192}, values));
  const Tensor wide = Ok(Cast(TestContext(), floats, kBFloat16));
  for (const BlockFormat& format : {kNvFp4, Fp8Format(kBlock1x128), Fp8Format(kBlock128x128),
                                    Fp8Format(kBlockRow), Fp8Format(kBlockMatrix)}) {
    for (const Tensor& x : {wide, Ok(floats.Transpose(0, 1))}) {
      ExpectMatchesReference([&](const Context& context) {
        const auto [rows, columns] = Ok(QuantizeMxBothWays(context, x, MxOptions::For(format)));
        return std::vector{rows.scales,
                           rows.data,
                           columns.scales,
                           columns.data,
                           Ok(DequantizeMx(context, rows, kBFloat16)),
                           Ok(DequantizeMx(context, columns, kBFloat16))};
      });
    }
  }
}

// Larger than a turned part in both dimensions. With 1,090 rows, columnwise MX blocks cannot be
// turned.
TEST(BlockKernels, QuantizeATransposeAcrossParts) {
  std::mt19937 random(1);
  std::vector<float> values(int64_t{288} * 1120);
  for (float& value : values) value = std::cauchy_distribution<float>()(random);
  const Tensor floats = Ok(FromValues<float>(TestContext(), {288, 1120}, values));
  for (const BlockFormat& format :
       {kMxFp8, kMxFp4, kNvFp4, Fp8Format(kBlock1x128), Fp8Format(kBlock128x128)}) {
    const auto layout = format.microscaled() ? MxScaleLayout::kSwizzled : MxScaleLayout::kCompact;
    for (const int64_t rows : {1120, 1090}) {
      const Tensor x = Ok(Ok(floats.Transpose(0, 1)).Narrow(0, 0, rows));
      ExpectMatchesReference([&](const Context& context) {
        const MxTensor compact = Ok(QuantizeMx(context, x, MxOptions::For(format)));
        const auto [along, down] =
            Ok(QuantizeMxBothWays(context, x, MxOptions::For(format), layout));
        return std::vector{compact.scales, compact.data, along.scales,
                           along.data,     down.scales,  down.data};
      });
    }
  }
}

TEST(MxKernels, RequantizesAsThroughFloat32) {
  for (const BlockFormat& format : {kMxFp8, kMxFp4, MxOptions{MxElement::kE5M2}.format()}) {
    SCOPED_TRACE(DTypeName(format.data_type()));
    // The strips of the lower rows have scales under which bfloat16 would lose bits.
    std::vector<uint8_t> scales(70 * 35);
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = i % 5 + (i < 32 * 35 ? 16 : 4);
    const MxTensor mx{RandomBits({70, 1120 / format.elements_per_byte()}, format.data_type()),
                      Ok(FromBits(scales, kFloat8E8M0).View({70, 35})), MxDirection::kRowwise,
                      MxScaleLayout::kCompact, format};
    const MxOptions options = MxOptions::For(format);
    const std::vector<Tensor> got = ExpectMatchesReference([&](const Context& context) {
      const MxTensor result = Ok(RequantizeMx(context, mx, options));
      return std::vector{result.data, result.scales};
    });
    const MxTensor wanted = Ok(QuantizeMx(TestContext(), Ok(DequantizeMx(TestContext(), mx)),
                                          options, MxDirection::kColumnwise));
    EXPECT_TRUE(StorageBytes(got[0]) == StorageBytes(wanted.data));
    EXPECT_TRUE(StorageBytes(got[1]) == StorageBytes(wanted.scales));
  }
}

TEST(MxKernels, RequantizesOtherFormatsAcrossParts) {
  std::vector<float> floats(2 * 150 * 608);
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = std::sin(i * 0.37F) * (i % 1013);
  const Tensor values = Ok(FromValues<float>(TestContext(), {2, 150, 608}, floats));
  MxOptions each = MxOptions::For(kNvFp4Divided);
  each.per_matrix = true;
  MxOptions given = MxOptions::For(kNvFp4);
  given.amax = 300;
  for (const MxOptions& options :
       {MxOptions::For(kNvFp4), each, given, MxOptions{MxElement::kE2M1, MxRounding::kSearch},
        MxOptions::For(Fp8Format(kBlock1x128)), MxOptions::For(Fp8Format(kBlock128x128))}) {
    SCOPED_TRACE(*BlockFormatName(options.format()));
    const MxScaleLayout layout =
        options.format().microscaled() ? MxScaleLayout::kSwizzled : MxScaleLayout::kCompact;
    const MxTensor mx =
        Ok(QuantizeMx(TestContext(), values, options, MxDirection::kRowwise, layout));
    const auto parts = [](const MxTensor& form) {
      return std::vector{form.data, form.scales, form.tensor_scale.value_or(form.scales)};
    };
    const std::vector<Tensor> got = ExpectMatchesReference([&](const Context& context) {
      return parts(Ok(RequantizeMx(context, mx, options, MxDirection::kColumnwise, layout)));
    });
    const std::vector<Tensor> wanted =
        parts(Ok(QuantizeMx(TestContext(), Ok(DequantizeMx(TestContext(), mx)), options,
                            MxDirection::kColumnwise, layout)));
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(StorageBytes(got[i]) == StorageBytes(wanted[i])) << i;
  }
}

TEST(MxKernels, RequantizesEveryCodeAtEveryDistance) {
  for (const MxElement element : {MxElement::kE4M3, MxElement::kE5M2, MxElement::kE2M1}) {
    // Row 0 has each column's largest code. Row r has all codes, r - 1 binades lower.
    const BlockFormat format = MxFormat(element);
    const int finite = element == MxElement::kE4M3 ? 127 : element == MxElement::kE5M2 ? 124 : 128;
    const int64_t bytes = 1280;
    const int64_t blocks = bytes * format.elements_per_byte() / kMxBlockSize;
    std::vector<uint8_t> codes(32 * bytes);
    std::vector<uint8_t> scales(32 * blocks);
    for (size_t i = 0; i < codes.size(); ++i) {
      codes[i] = i < bytes ? finite - 1 - i / 128 : i % 128 % finite + i % 3 / 2 * 128;
    }
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = 131 - std::max<size_t>(i / blocks, 1);
    const MxTensor mx{Ok(FromBits(codes, format.data_type()).View({32, bytes})),
                      Ok(FromBits(scales, kFloat8E8M0).View({32, blocks})), MxDirection::kRowwise,
                      MxScaleLayout::kCompact, format};
    for (const MxRounding rounding :
         {MxRounding::kRceil, MxRounding::kFloor, MxRounding::kCeil, MxRounding::kEven}) {
      ExpectMatchesReference([&](const Context& context) {
        const MxTensor result = Ok(RequantizeMx(context, mx, {element, rounding}));
        return std::vector{result.data, result.scales};
      });
    }
  }
}

TEST(MxKernels, QuantizesColumnsAcrossSlabs) {
  const std::vector<int16_t> bits = UnderEachLeader({0x0560, 0x3FE0, 0x7EE0, 0x7F80}, 0x7F80);
  const Tensor blocks = Ok(FromBits(bits, kBFloat16).View({-1, kMxBlockSize}));
  for (DType dtype : {kBFloat16, kFloat32}) {
    const Tensor wide = Ok(Cast(TestContext(), Ok(blocks.Transpose(0, 1)), dtype));
    const Tensor values = Ok(Contiguous(TestContext(), wide));
    ExpectMatchesReference([&](const Context& context) {
      const MxTensor mx = Ok(QuantizeMx(context, values, {}, MxDirection::kColumnwise));
      return std::vector{mx.scales, mx.data};
    });
  }
}

}  // namespace
}  // namespace stridewise::testing

// Exhaustive comparisons with the reference backend, on every SIMD target of this processor.

#include "stridewise/core/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "stridewise/core/cpu/reference_backend.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;
using Work = std::function<std::vector<Tensor>(const Context&)>;

std::string StorageBytes(const Tensor& tensor) {
  const ReadPin pin = Ok(tensor.storage().PinRead());
  return {reinterpret_cast<const char*>(pin.data()),
          static_cast<size_t>(tensor.storage().nbytes())};
}

// Returns the reference's results.
std::vector<Tensor> ExpectMatchesReference(const Work& run) {
  static const Context reference({.backend = ReferenceBackend()});
  static const Context cached({.threads = 1});
  static const Context streaming({.threads = 3, .backend = CpuBackend({1, 1})});
  const std::vector<Tensor> want = run(reference);
  for (int64_t target : CpuTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const Context* context : {&cached, &streaming}) {
      const std::vector<Tensor> got = run(*context);
      for (size_t i = 0; i < want.size(); ++i) {
        const std::string a = StorageBytes(got[i]);
        const std::string b = StorageBytes(want[i]);
        EXPECT_TRUE(a == b) << "result " << i << " differs at byte "
                            << std::ranges::mismatch(a, b).in1 - a.begin() << " on "
                            << hwy::TargetName(target) << (context == &cached ? "" : ", streaming");
      }
    }
  }
  return want;
}

template <typename Bits>
Tensor FromBits(const std::vector<Bits>& bits, DType dtype) {
  return Ok(Ok(FromValues<Bits>(TestContext(), {std::ssize(bits)}, bits)).ViewAsDType(dtype));
}

Tensor RandomBits(IntSpan sizes, DType dtype) {
  std::vector<uint8_t> bytes(Ok(Layout::RowMajor(sizes)).numel() * ElementSize(dtype));
  std::ranges::generate(bytes, std::minstd_rand(bytes.size()));
  return Ok(FromBits(bytes, dtype).View(sizes));
}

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

TEST(CpuBackend, QuantizesEveryBFloat16UnderEveryScale) {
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

TEST(CpuBackend, QuantizesEveryBFloat16ToFourBits) {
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

TEST(CpuBackend, QuantizesEveryFloat16UnderEveryScale) {
  std::vector<int> leaders = {0x7BFF, 0x7C00};
  for (int exponent = 0; exponent < 31; ++exponent) leaders.push_back(exponent << 10 | 0x300);
  for (int shift = 1; shift < 10; ++shift) leaders.push_back(0x700 >> shift);
  const Tensor values = FromBits(UnderEachLeader(leaders, 0x7C00), kFloat16);
  for (MxElement element : {MxElement::kE4M3, MxElement::kE5M2}) {
    ExpectMatchesReference(Quantizing(values, {element}));
  }
}

TEST(CpuBackend, ChoosesTheScaleForEveryMaximumInEveryMode) {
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

TEST(CpuBackend, DequantizesEveryCodeUnderEveryScale) {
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
TEST(CpuBackend, DequantizesEveryCodeAmongPlainOnes) {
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

TEST(CpuBackend, QuantizesColumnsAcrossSlabs) {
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

TEST(CpuBackend, CastsBetweenEveryPairOfTypes) {
  std::vector<int16_t> every_half(0x10000);
  std::iota(every_half.begin(), every_half.end(), 0);
  std::vector<int32_t> near_ties;
  for (uint32_t high = 0; high < 0x10000; ++high) {
    for (uint32_t low : {0, 1, 0x1000, 0x3000, 0x8000, 0xFFFF}) {
      near_ties.push_back(static_cast<int32_t>(high << 16 | low));
    }
  }
  for (DType from : kAllDTypes) {
    const Tensor src = ElementSize(from) <= 2 ? FromBits(every_half, from)
                       : from == kFloat32     ? FromBits(near_ties, from)
                                              : RandomBits({50'001}, from);
    for (DType to : kAllDTypes) {
      SCOPED_TRACE(absl::StrCat(from, " to ", to));
      ExpectMatchesReference(
          [&](const Context& context) { return std::vector{Ok(Cast(context, src, to))}; });
    }
  }
}

// Larger than a tile, which the properties seldom are.
TEST(CpuBackend, TransposesAcrossTilesAtEveryAlignment) {
  for (DType dtype : {kUInt8, kInt16, kFloat32, kFloat64}) {
    const Tensor src = Ok(RandomBits({1100, 37}, dtype).Transpose(0, 1));
    const Tensor tall = Ok(RandomBits({330, 1030}, dtype).Transpose(0, 1));
    for (const auto& [pitch, offset] : {std::pair{1152, 0}, {1152, 3}, {1101, 0}}) {
      SCOPED_TRACE(absl::StrCat(dtype, ", pitch ", pitch, ", offset ", offset));
      ExpectMatchesReference([&](const Context& context) {
        std::vector<Tensor> results;
        for (const Tensor& from : {src, Ok(src.Flip({0})), Ok(src.Flip({1})), tall}) {
          const Tensor buffer = Ok(Zeros(context, {from.sizes()[0], pitch}, dtype));
          SW_EXPECT_OK(Copy(context, Ok(buffer.Narrow(1, offset, from.sizes()[1])), from));
          results.push_back(buffer);
        }
        return results;
      });
    }
  }
}

// Each shape takes several tiles or pieces, and the offset moves both sides off their cache lines.
TEST(CpuBackend, PermutesRunsOfSeveralDimensions) {
  struct Case {
    DType dtype;
    IntVector sizes;
    IntVector dims;
  };
  const Case cases[] = {
      {kFloat64, {9, 11, 7, 10, 13}, {4, 3, 2, 1, 0}},
      {kFloat32, {4, 8, 4, 8, 16, 8}, {5, 3, 1, 4, 0, 2}},
      {kInt16, {2, 24, 33, 35}, {0, 2, 3, 1}},  // Short rows that join in the destination.
      {kUInt8, {8300, 65}, {1, 0}},
      {kUInt8, {70, 1027}, {1, 0}},       // A last tile with less than a line of rows.
      {kInt16, {140, 21, 2}, {1, 0, 2}},  // Pairs move as one element.
      {kUInt8, {21, 140, 503}, {1, 0, 2}},
      {kUInt8, {35, 1030, 17}, {1, 0, 2}},
      {kFloat32, {3, 5, 32, 6, 32}, {1, 3, 0, 2, 4}},
      {kUInt8, {2, 4200, 3}, {0, 2, 1}},
      {kUInt8, {2, 4, 4200}, {0, 2, 1}},
      {kInt16, {320, 4}, {1, 0}},
      {kFloat32, {3, 321}, {1, 0}},
  };
  for (const Case& c : cases) {
    const int64_t count = Ok(Layout::RowMajor(c.sizes)).numel();
    for (int64_t offset : {0, 3}) {
      SCOPED_TRACE(absl::StrCat(c.dtype, FormatInts(c.sizes), ", offset ", offset));
      const Tensor memory = Ok(RandomBits({count + offset}, c.dtype).Narrow(0, offset, count));
      const Tensor src = Ok(Ok(memory.View(c.sizes)).Permute(c.dims));
      ExpectMatchesReference([&](const Context& context) {
        const Tensor buffer = Ok(Zeros(context, {count + 64}, c.dtype));
        SW_EXPECT_OK(Copy(context, Ok(Ok(buffer.Narrow(0, offset, count)).View(src.sizes())), src));
        return std::vector{buffer};
      });
    }
  }
}

// Each width has a kernel of its own on some target. The long bag spans several windows of rows.
TEST(CpuBackend, PoolsRowsOfEveryCommonWidth) {
  constexpr int64_t kRows = 50;
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(kRows * 256);
  std::ranges::generate(values, [&] { return normal(engine); });
  std::vector<int64_t> rows(400);
  std::ranges::generate(rows, [&] { return static_cast<int64_t>(engine() % (kRows + 1)) - 1; });
  const Context& host = TestContext();
  const Tensor weights = Ok(FromValues<float>(host, {kRows, 256}, values));
  const Tensor indices = Ok(FromValues<int64_t>(host, {400}, rows));
  const Tensor offsets = Ok(FromValues<int64_t>(host, {5}, {0, 1, 1, 390, 400}));
  const Tensor factors = Ok(Ok(weights.View({-1})).Narrow(0, 0, 400));
  using enum EmbeddingFormat;
  for (const EmbeddingFormat format : {kInt8, kInt4, kInt2}) {
    for (const int64_t dim : {32, 64, 128, 256}) {
      SCOPED_TRACE(absl::StrCat(EmbeddingFormatName(format), " x ", dim));
      const auto tables = Ok(QuantizeEmbeddings(host, {Ok(weights.Narrow(1, 0, dim))}, {format}));
      ExpectMatchesReference([&](const Context& context) -> std::vector<Tensor> {
        return {Ok(LookupEmbeddings(context, tables, indices, offsets)),
                Ok(LookupEmbeddings(context, tables, indices, offsets,
                                    {.per_sample_weights = factors}))};
      });
    }
  }
}

}  // namespace
}  // namespace stridewise::testing

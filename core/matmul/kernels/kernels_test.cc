// The blocked kernel on every SIMD target, at sizes that take several blocks, slabs and panels.

#include "stridewise/core/matmul/matmul.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "hwy/targets.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/core/matmul/kernels/kernels.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

using enum DType;

const Context& Reference() {
  static const Context context({.backend = ReferenceBackend()});
  return context;
}

// Every format holds these, and every order sums them exactly.
Tensor SmallIntegers(IntSpan sizes, DType dtype, std::mt19937& random) {
  std::vector<float> values(sizes[0] * sizes[1]);
  for (float& value : values) value = static_cast<float>(random() % 9) - 4;
  return Ok(Cast(TestContext(), Ok(FromValues<float>(TestContext(), sizes, values)), dtype));
}

// 0 stands for the processor's own choice, which alone reaches real bfloat16 dot instructions.
template <typename Check>
void ForEachKernel(const Check& check) {
  std::vector<int64_t> targets = CpuTargets();
  targets.push_back(0);
  for (int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    for (bool dot : {false, true}) {
      SCOPED_TRACE(::testing::Message() << hwy::TargetName(target) << (dot ? ", paired" : ""));
      check(Context({.threads = dot ? 3 : 1, .backend = CpuBackend({.bf16_dot = dot})}));
    }
  }
}

void ExpectSameValues(const std::vector<double>& got, const std::vector<double>& wanted,
                      DType dtype) {
  ASSERT_EQ(got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_TRUE(got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])))
        << DTypeName(dtype) << " element " << i << ": " << got[i] << " for " << wanted[i];
  }
}

TEST(BlockedMatmul, AgreesWithTheReferenceAcrossBlocks) {
  std::mt19937 random(1);
  for (const auto& [rows, depth, cols] : std::vector<std::array<int64_t, 3>>{
           {300, 33, 70}, {256, 289, 64}, {3, 130, 4200}, {32, 2101, 66}, {530, 65, 2}}) {
    const Tensor a = SmallIntegers({rows, depth}, kBFloat16, random);
    const Tensor b = SmallIntegers({depth, cols}, kBFloat16, random);
    const Tensor column_major = Ok(Contiguous(TestContext(), Ok(b.Transpose(0, 1))));
    const MxTensor mx =
        Ok(QuantizeMx(TestContext(), b, {}, MxDirection::kColumnwise, MxScaleLayout::kSwizzled));
    const std::vector<double> wanted = Values(Ok(Matmul(Reference(), a, b, kFloat32)));
    ForEachKernel([&](const Context& context) {
      for (const MatmulOperand& right : {Transposed(column_major), MatmulOperand(mx)}) {
        EXPECT_TRUE(Values(Ok(Matmul(context, a, right, kFloat32))) == wanted)
            << FormatInts(a.sizes());
      }
    });
  }
}

TEST(BlockedMatmul, DecodesEveryCodeUnderEveryScale) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  const Tensor all = Ok(FromValues<uint8_t>(TestContext(), {256, 1, 1}, bytes));
  const Tensor one = Ok(FromValues<float>(TestContext(), {1, 1}, {1}));
  for (DType dtype : {kFloat8E4M3, kFloat8E5M2, kUInt8}) {
    // Matrix s of the stack is one row of all codes, under scale s.
    const Tensor codes = Ok(Ok(Ok(all.Transpose(0, 2)).ViewAsDType(dtype)).Expand({256, 1, 256}));
    const MxTensor mx{codes, Ok(all.Expand({256, 1, dtype == kUInt8 ? 16 : 8}))};
    const std::vector<double> wanted = Values(Ok(DequantizeMx(Reference(), mx)));
    ForEachKernel([&](const Context& context) {
      ExpectSameValues(Values(Ok(Matmul(context, one, mx))), wanted, dtype);
    });
  }
}

// Whole squares of weights take a path of their own, and plain codes another within it. Each column
// holds one unusual code, which the identity on the left brings out.
TEST(BlockedMatmul, DecodesEveryCodeInSquaresOfWeights) {
  constexpr int64_t kDepth = 128;
  std::vector<float> ones(kDepth * kDepth);
  for (int64_t i = 0; i < kDepth; ++i) ones[i * kDepth + i] = 1;
  const Tensor identity = Ok(
      Cast(TestContext(), Ok(FromValues<float>(TestContext(), {kDepth, kDepth}, ones)), kBFloat16));
  for (DType dtype : {kFloat8E4M3, kFloat8E5M2, kUInt8}) {
    const int64_t bytes = dtype == kUInt8 ? kDepth / 2 : kDepth;
    std::vector<uint8_t> codes(256 * bytes, 0x41);
    for (int code = 0; code < 256; ++code) codes[code * bytes + code * 7 % bytes] = code;
    const Tensor weights =
        Ok(Ok(FromValues<uint8_t>(TestContext(), {256, bytes}, codes)).ViewAsDType(dtype));
    const Tensor column_major =
        Ok(Ok(Contiguous(TestContext(), Ok(weights.Transpose(0, 1)))).Transpose(0, 1));
    for (int least : {17, 20, 125, 235, 237, 244}) {
      std::vector<uint8_t> each(4 * 256);
      for (size_t i = 0; i < each.size(); ++i) each[i] = least + i % 3;
      const Tensor scales = Ok(FromValues<uint8_t>(TestContext(), {256, 4}, each));
      for (const Tensor& data : {weights, column_major}) {
        const MxTensor mx{data, scales};
        const Tensor decoded = Ok(DequantizeMx(Reference(), mx));
        const std::vector<double> wanted =
            Values(Ok(Matmul(Reference(), identity, Transposed(decoded), kFloat32)));
        ForEachKernel([&](const Context& context) {
          ExpectSameValues(Values(Ok(Matmul(context, identity, Transposed(mx), kFloat32))), wanted,
                           dtype);
        });
      }
    }
  }
}

TEST(BlockedMatmul, GivesFewRowsTheBitsThatManyGet) {
  std::mt19937 random(1);
  const auto normal = [&](int64_t rows, int64_t cols, DType dtype) {
    std::vector<float> values(rows * cols);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    const Tensor floats = Ok(FromValues<float>(TestContext(), {rows, cols}, values));
    return Ok(Cast(TestContext(), floats, dtype));
  };
  for (const auto& [depth, cols] : {std::pair{599, 117}, {5, 47}, {4131, 41}, {299, 523}}) {
    for (const DType dtype : {kFloat32, kBFloat16}) {
      const Tensor a = normal(40, depth, dtype);
      for (const Tensor& b :
           {normal(depth, cols, dtype), Ok(normal(cols, depth, dtype).Transpose(0, 1))}) {
        ForEachKernel([&](const Context& context) {
          const Tensor all = Ok(Matmul(context, a, b));
          for (const int64_t rows : {1, 2, 4, 7, 8}) {
            EXPECT_TRUE(Values(Ok(Matmul(context, Ok(a.Narrow(0, 0, rows)), b))) ==
                        Values(Ok(all.Narrow(0, 0, rows))))
                << rows << " rows, strides " << FormatInts(b.strides());
          }
        });
      }
    }
  }
}

// Up to 12 rows read quantized weights through float16, and stop doing so at a NaN or a vast scale.
TEST(BlockedMatmul, FewRowsOfQuantizedWeightsGiveTheBitsOfMany) {
  constexpr int64_t kDepth = 4256;
  std::mt19937 random(1);
  std::vector<float> values(200 * kDepth);
  for (float& value : values) value = std::cauchy_distribution<float>()(random);
  const Tensor a =
      Ok(FromValues<float>(TestContext(), {13, kDepth}, absl::MakeSpan(values).last(13 * kDepth)));
  values[70 * kDepth + 1500] = NAN;
  values[130 * kDepth + 3000] = 3e38F;
  const Tensor weights = Ok(FromValues<float>(TestContext(), {200, kDepth}, values));
  for (const BlockFormat& format :
       {kMxFp8, MxOptions{MxElement::kE5M2}.format(), kMxFp4, kNvFp4, Fp8Format(kBlock1x128),
        Fp8Format(kBlock128x128), Fp8Format(kBlockRow)}) {
    // A NaN would become the tensor scale of NVFP4.
    const Tensor taken = Ok(weights.Narrow(0, 0, format.has_tensor_scale() ? 67 : 200));
    const MxTensor b = Ok(QuantizeMx(TestContext(), taken, MxOptions::For(format)));
    ForEachKernel([&](const Context& context) {
      for (const DType dtype : {kFloat32, kBFloat16}) {
        const Tensor all = Ok(Matmul(context, a, Transposed(b), dtype));
        for (const int64_t rows : {1, 2, 7}) {
          ExpectSameValues(
              Values(Ok(Matmul(context, Ok(a.Narrow(0, 0, rows)), Transposed(b), dtype))),
              Values(Ok(all.Narrow(0, 0, rows))), dtype);
        }
      }
    });
  }
}

// The same elements, none of which is next to another. Only the general path reads those.
Tensor Scattered(const Tensor& x) {
  const Tensor wide = Ok(Zeros(TestContext(), {x.sizes()[0], x.sizes()[1], 2}, x.dtype()));
  const Tensor scattered = Ok(wide.Select(2, 0));
  EXPECT_TRUE(Copy(TestContext(), scattered, x).ok());
  return scattered;
}

TEST(BlockedMatmul, PackedWeightsGiveTheBitsOfScatteredOnes) {
  std::mt19937 random(1);
  const auto cauchy = [&](int64_t rows, int64_t cols) {
    std::vector<float> values(rows * cols);
    for (float& value : values) value = std::cauchy_distribution<float>()(random);
    const Tensor floats = Ok(FromValues<float>(TestContext(), {rows, cols}, values));
    return Ok(Cast(TestContext(), floats, kBFloat16));
  };
  for (const auto& [depth, cols] : {std::pair{1312, 85}, {96, 13}, {333, 200}, {7, 70}}) {
    const Tensor a = cauchy(9, depth);
    const Tensor w = cauchy(cols, depth);
    const Tensor fp8 = Ok(Cast(TestContext(), w, kFloat8E4M3));
    std::vector<std::pair<MatmulOperand, MatmulOperand>> pairs = {
        {Transposed(w), Transposed(Scattered(w))},
        {Ok(Contiguous(TestContext(), Ok(w.Transpose(0, 1)))), Transposed(Scattered(w))},
        {Transposed(fp8), Transposed(Scattered(fp8))}};
    for (const BlockFormat& format :
         {kMxFp8, kMxFp4, kNvFp4, Fp8Format(kBlockRow), Fp8Format(kBlock128x128, kFloat8E8M0)}) {
      if (format.microscaled() && depth % 32 != 0) continue;
      const MxTensor packed = Ok(QuantizeMx(TestContext(), w, MxOptions::For(format)));
      MxTensor scattered = packed;
      scattered.data = Scattered(packed.data);
      pairs.emplace_back(Transposed(packed), Transposed(scattered));
    }
    ForEachKernel([&](const Context& context) {
      for (const auto& [packed, scattered] : pairs) {
        const Tensor all = Ok(Matmul(context, a, scattered, kFloat32));
        for (const int64_t rows : {1, 2, 3, 4, 9}) {
          ExpectSameValues(Values(Ok(Matmul(context, Ok(a.Narrow(0, 0, rows)), packed, kFloat32))),
                           Values(Ok(all.Narrow(0, 0, rows))), packed.data().dtype());
        }
      }
    });
  }
}

TEST(BlockedMatmul, MultipliesAStackOfMoreThanOneRun) {
  std::mt19937 random(1);
  const Tensor a = Ok(SmallIntegers({1100 * 2, 32}, kBFloat16, random).View({1100, 2, 32}));
  const Tensor b = Ok(SmallIntegers({1100 * 3, 32}, kBFloat16, random).View({1100, 3, 32}));
  const MxTensor mx = Ok(QuantizeMx(TestContext(), b));
  const Tensor got = Ok(Matmul(TestContext(), a, Transposed(mx), kFloat32));
  for (int64_t i = 0; i < 1100; i += 73) {
    const Tensor wanted =
        Ok(Matmul(Reference(), Ok(a.Select(0, i)), Transposed(Ok(b.Select(0, i))), kFloat32));
    EXPECT_EQ(Values(Ok(got.Select(0, i))), Values(wanted)) << i;
  }
}

TEST(BlockedMatmul, SharesOnePlanAmongTheMatricesOfAStack) {
  std::mt19937 random(1);
  // A narrow result is computed transposed, and a tall one in several blocks.
  for (const auto& [rows, cols] : {std::pair(5, 3), std::pair(3, 5), std::pair(300, 70)}) {
    const Tensor a = Ok(SmallIntegers({6 * rows, 12}, kFloat32, random).View({6, rows, 12}));
    const Tensor b = Ok(SmallIntegers({6 * 12, cols}, kFloat32, random).View({6, 12, cols}));
    EXPECT_EQ(Values(Ok(Matmul(TestContext(), a, b))), Values(Ok(Matmul(Reference(), a, b))));
  }
}

TEST(BlockedMatmul, SharesRunsOfSmallProductsAmongThreads) {
  std::mt19937 random(1);
  const Tensor a = Ok(SmallIntegers({1001 * 3, 4}, kFloat32, random).View({1001, 3, 4}));
  const Tensor b = Ok(SmallIntegers({1001 * 4, 5}, kFloat32, random).View({1001, 4, 5}));
  const Context threaded({.threads = 3, .backend = CpuBackend({.task_bytes = 1})});
  EXPECT_EQ(Values(Ok(Matmul(threaded, a, b))), Values(Ok(Matmul(Reference(), a, b))));
}

TEST(BlockedMatmul, GivesTheSameBitsOnAnyNumberOfThreads) {
  std::mt19937 random(2);
  std::vector<float> values(int64_t{400} * 400);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  const Tensor x = Ok(FromValues<float>(TestContext(), {400, 400}, values));
  const std::vector<double> serial = Values(Ok(Matmul(Context({.threads = 1}), x, x)));
  for (int threads : {2, 7}) {
    EXPECT_TRUE(Values(Ok(Matmul(Context({.threads = threads}), x, x))) == serial);
  }
}

}  // namespace
}  // namespace stridewise::testing

// Matrix products on the host executor. device_products_keep_their_bound draws many more.

#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/tests/device_fixture.h"

namespace stridewise::cuda {
namespace {

using namespace stridewise::testing;
using enum DType;
using enum MxDirection;
using ::testing::ElementsAre;
using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

MATCHER(IsSameNumber, "") {
  const auto [a, b] = arg;
  return a == b || (std::isnan(a) && std::isnan(b));
}

class Products : public OnDevice {
 protected:
  using OnDevice::Up;
  MxTensor Up(MxTensor mx) const {
    mx.data = Up(mx.data);
    mx.scales = Up(mx.scales);
    if (mx.tensor_scale) mx.tensor_scale = Up(*mx.tensor_scale);
    return mx;
  }

  // Small integers, which every format holds and whose sums are exact.
  static Tensor Small(IntSpan sizes, DType dtype = kBFloat16) {
    std::vector<float> values(Ok(Layout::RowMajor(sizes)).numel());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 251 % 7) - 3;
    return Ok(Cast(TestContext(), Ok(FromValues<float>(TestContext(), sizes, values)), dtype));
  }

  static Tensor Ends(const std::vector<int32_t>& ends) {
    return Ok(FromValues<int32_t>(TestContext(), {std::ssize(ends)}, ends));
  }

  // Every byte in turn, `repeat` times each.
  static Tensor Bytes(IntSpan sizes, DType dtype, int first = 0, int repeat = 1) {
    std::vector<uint8_t> bytes(Ok(Layout::RowMajor(sizes)).numel());
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(first + i / repeat);
    return Ok(Ok(FromValues<uint8_t>(TestContext(), sizes, bytes)).ViewAsDType(dtype));
  }

  // Multiplies rows of ones by the transpose of `weights`, each of whose rows repeats one value.
  void ExpectEachKernelSums(const MxTensor& weights) {
    const int64_t depth = weights.sizes()[1];
    for (const auto& [rows, dtype, kernel] :
         {std::tuple(1, kBFloat16, "multiply_few_rows"), std::tuple(33, kBFloat16, "multiply_wide"),
          std::tuple(33, kFloat16, "multiply_any")}) {
      const Tensor x = Ok(Empty(TestContext(), {rows, depth}, dtype));
      SW_ASSERT_OK(Fill(TestContext(), x, 1.0 / 32));
      const Tensor got = Ok(Matmul(device_, Up(x), Transposed(Up(weights)), kFloat32));
      EXPECT_THAT(Launches(), ElementsAre(kernel));
      const Tensor wanted = Ok(Matmul(reference_, x, Transposed(weights), kFloat32));
      EXPECT_THAT(Values(Down(got)), Pointwise(IsSameNumber(), Values(wanted))) << kernel;
    }
  }

  const Context reference_{{.threads = 1, .backend = ReferenceBackend()}};
};

TEST_F(Products, DecodeEveryCode) {
  for (const DType dtype : {kFloat8E4M3, kFloat8E5M2, kUInt8}) {
    const Tensor codes =
        Bytes({256, dtype == kUInt8 ? 16 : 32}, dtype, 0, dtype == kUInt8 ? 16 : 32);
    ExpectEachKernelSums({codes, Bytes({256, 1}, kFloat8E8M0, 120, 16)});
  }
}

TEST_F(Products, DecodeEveryScale) {
  const Tensor large = Bytes({256, 32}, kFloat8E4M3, 0x78, 1 << 13);
  ExpectEachKernelSums({large, Bytes({256, 1}, kFloat8E8M0)});
  ExpectEachKernelSums({Bytes({256, 16}, kUInt8, 0x33, 1 << 12), Bytes({256, 2}, kFloat8E4M3, 0, 2),
                        kRowwise, MxScaleLayout::kCompact, kNvFp4,
                        Ok(FromValues<float>(TestContext(), {}, {0.25}))});
}

TEST_F(Products, RunEachPassOfAnExpertLayerWithoutWaiting) {
  const Tensor ends = Ends({5, 5, 140, 171});
  const Tensor x = Small({180, 160});
  const Tensor dy = Small({180, 32});
  const MxPair w = Ok(QuantizeMxBothWays(TestContext(), Small({4, 32, 160})));
  const auto step = [&](const Context& context, const auto& move) {
    const Tensor offs = move(ends);
    const RaggedMx received =
        Ok(QuantizeMxRagged(context, move(x), offs, {}, {kRowwise}, MxScaleLayout::kSwizzled));
    const RaggedMx tokens = Ok(RequantizeMxRagged(context, received, {}, MxScaleLayout::kSwizzled));
    const RaggedMx grads =
        Ok(QuantizeMxRagged(context, move(dy), offs, {}, {kRowwise, kColumnwise}));
    return std::vector{Ok(GroupedMm(context, tokens, Transposed(move(w.rowwise)), offs, kFloat32)),
                       Ok(GroupedMm(context, grads, move(w.columnwise), offs, kFloat32)),
                       Ok(GroupedMm(context, Transposed(grads), tokens, offs, kFloat32))};
  };
  const std::vector<Tensor> got = step(device_, [&](const auto& here) { return Up(here); });
  EXPECT_THAT(Launches(),
              ElementsAre("fill", "plan_ragged", "quantize_tiles", "fill", "plan_ragged",
                          "requantize_tiles", "fill", "fill", "plan_ragged", "quantize_tiles",
                          "plan_products", "multiply_any", "plan_products", "multiply_wide",
                          "plan_products", "multiply_wide"));
  EXPECT_EQ(waits_, 0);
  const std::vector<Tensor> on_host = step(reference_, [](const auto& here) { return here; });
  const Tensor plain = Small({4, 32, 160});
  const Tensor wanted[] = {Ok(GroupedMm(reference_, x, Transposed(plain), ends, kFloat32)),
                           Ok(GroupedMm(reference_, dy, plain, ends, kFloat32)),
                           Ok(GroupedMm(reference_, Transposed(dy), x, ends, kFloat32))};
  for (int pass = 0; pass < 3; ++pass) {
    EXPECT_EQ(Values(Down(got[pass])), Values(wanted[pass])) << pass;
    EXPECT_EQ(Values(on_host[pass]), Values(wanted[pass])) << pass;
  }
}

TEST_F(Products, CoverSeveralBandsOfTiles) {
  const Tensor a = Small({9 * 128 + 1, 16});
  const Tensor b = Small({16, 272});
  EXPECT_EQ(Values(Down(Ok(Matmul(device_, Up(a), Up(b))))), Values(Ok(Matmul(reference_, a, b))));
}

TEST_F(Products, ApplyScalesAndBias) {
  const Tensor a = Small({3, 48}, kFloat8E4M3);
  const Tensor b = Ok(Small({5, 48}, kFloat8E5M2).Transpose(0, 1));
  const Tensor rows = Counting({3, 1});
  const Tensor cols = Counting({1, 5});
  const Tensor bias = Counting({5});
  const Tensor got = Ok(ScaledMm(device_, Up(a), Up(b), Up(rows), Up(cols), {Up(bias), kFloat32}));
  EXPECT_EQ(Values(Down(got)),
            Values(Ok(ScaledMm(reference_, a, b, rows, cols, {bias, kFloat32}))));
}

TEST_F(Products, WriteIntoAGivenResult) {
  const Tensor a = Small({3, 32}, kFloat8E4M3);
  const Tensor b = Small({32, 5}, kFloat8E4M3);
  const Tensor stack = Ok(Up(b).Unsqueeze(0));
  const Tensor one = Up(Ok(FromValues<float>(TestContext(), {}, {1})));
  const GroupedTensor rows = Ok(GroupedTensor::FromTensors(device_, {Up(a)}));
  const auto expect = [&](const auto& multiply) {
    const Tensor out = Ok(Ok(Zeros(device_, {5, 3}, kFloat32)).Transpose(0, 1));
    SW_ASSERT_OK(multiply(out));
    EXPECT_EQ(Values(Down(out)), Values(Ok(Matmul(reference_, a, b, kFloat32))));
  };
  expect([&](const Tensor& out) { return MatmulInto(device_, out, Up(a), Up(b)); });
  expect([&](const Tensor& out) { return ScaledMmInto(device_, out, Up(a), Up(b), one, one); });
  expect(
      [&](const Tensor& out) { return GroupedMmInto(device_, out, Up(a), stack, Up(Ends({3}))); });
  expect([&](const Tensor& out) {
    const GroupedTensor result = Ok(GroupedTensor::FromTensors(device_, {out}));
    SW_RETURN_IF_ERROR(GroupedMmInto(device_, result, rows, stack));
    return Copy(device_, out, Ok(result.Member(0)));
  });
  expect([&](const Tensor& out) {
    return GroupedMmWeightGradInto(
        device_, Ok(out.Unsqueeze(0)),
        Ok(GroupedTensor::FromTensors(device_, {Ok(Up(a).Transpose(0, 1))})),
        Ok(GroupedTensor::FromTensors(device_, {Up(b)})));
  });
}

TEST_F(Products, KeepAnInfinityThatMeetsAFloat16) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto of = [&](DType dtype, IntSpan sizes, const std::vector<float>& values) {
    return Up(Ok(Cast(TestContext(), Ok(FromValues<float>(TestContext(), sizes, values)), dtype)));
  };
  const Tensor got = Ok(Matmul(device_, of(kFloat16, {3, 1}, {1, -kInfinity, 0}),
                               of(kBFloat16, {1, 2}, {kInfinity, 2})));
  EXPECT_THAT(Values(Down(got)),
              ElementsAre(kInfinity, 2, -kInfinity, -kInfinity, NanSensitiveDoubleEq(NAN), 0));
}

TEST_F(Products, ReportBadEndsAtTheNextSynchronize) {
  const Tensor x = Up(Small({64, 32}));
  const Tensor w = Up(Small({2, 32, 16}));
  SW_ASSERT_OK(GroupedMm(device_, x, w, Up(Ends({9, 65}))));
  SW_ASSERT_OK(GroupedMm(device_, x, w, Up(Ends({9, 3}))));
  EXPECT_THAT(device_.Synchronize(), Fails(kInvalidArgument, "grouped_mm: member 1 ends at 65"));
  SW_ASSERT_OK(
      GroupedMm(device_, Ok(QuantizeMx(device_, x, {}, kColumnwise)), w, Up(Ends({9, 64}))));
  EXPECT_THAT(device_.Synchronize(), Fails(kInvalidArgument, "at multiples of 32"));

  EXPECT_THAT(GroupedMm(device_, x, w, Up(Ends({9}))),
              Fails(kInvalidArgument, "1 ends do not fit 2"));
  const RaggedMx members = Ok(QuantizeMxRagged(device_, x, Up(Ends({9, 64}))));
  EXPECT_THAT(GroupedMm(device_, members, w, Up(Ends({9, 64}))),
              Fails(kInvalidArgument, "the ragged group's own ends"));
  const Tensor endless = Ok(Up(Small({1, 1})).Expand({1, int64_t{1} << 31}));
  EXPECT_THAT(Matmul(device_, endless, Transposed(endless)), Fails(kInvalidArgument, "below 2^31"));
}

TEST_F(Products, RequantizeAGroupInOneKernelWithNoTemporary) {
  const GroupLayout layout = Ok(GroupLayout::VaryingFirst({100, 0, 156}, 256));
  // The two forms take half of this, and the values as float32 would take all of it.
  const Context tight = ExecutorContext(
      {.memory_bytes = 4 * layout.numel(),
       .on_launch = [this](absl::string_view name) { launches_.emplace_back(name); }});
  const MxBuffers here =
      *Ok(QuantizeMx(TestContext(), Ok(GroupedTensor::Wrap(layout, Small({256, 256})))))
           .mx(kRowwise);
  const GroupedTensor group = Ok(GroupedTensor::WrapMx(
      layout, MxBuffers{Ok(ToDevice(tight, here.data)), Ok(ToDevice(tight, here.scales))}));
  const uint64_t version = group.mx(kRowwise)->data.storage().version();
  SW_ASSERT_OK(RequantizeMxColumnwise(tight, group));
  EXPECT_THAT(Launches(), ElementsAre("requantize_tiles"));
  EXPECT_EQ(group.mx(kRowwise)->data.storage().version(), version);
  SW_EXPECT_OK(tight.Synchronize());
}

}  // namespace
}  // namespace stridewise::cuda

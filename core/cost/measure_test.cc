#include "stridewise/core/cost/measure.h"

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/cost/test_specs.h"
#include "stridewise/core/kernel/backend.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/testing/counting_allocator.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::cost {
namespace {

// Notes the products that it is asked for, and the first value of each operand.
class Spy final : public Backend {
 public:
  absl::Status Run(const KernelCall& call, ThreadPool&) const override {
    const auto* args = call.As<MatmulArgs>();
    if (args == nullptr) return {};
    for (const MatmulProduct& product : absl::MakeSpan(args->products, args->count)) {
      products.push_back(product);
      values.insert(values.end(), {product.a.At(0, 0), product.b.At(0, 0)});
    }
    return {};
  }

  mutable std::vector<MatmulProduct> products;
  mutable std::vector<float> values;
};

TEST(Measure, HandsTheKernelTheFirstDevicesRealStrides) {
  const auto spy = std::make_shared<Spy>();
  const ScaledMmOp op{RowMajor({5, 128}, kE4M3, {Shard(1)}),
                      ColumnMajor(128, 48, kE4M3, {Shard(0)}), Scaling::kMx};
  EXPECT_EQ(Ok(Measure(Context({.backend = spy}), op, MeshOf({2}), {.seconds = 0})).runs, 1);
  ASSERT_EQ(spy->products.size(), 1);
  const MatmulProduct& product = spy->products[0];
  EXPECT_THAT((IntVector{product.rows, product.depth, product.cols, product.a.row_stride,
                         product.b.row_stride, product.b.col_stride}),
              ::testing::ElementsAre(5, 64, 48, 64, 1, 64));
  for (float value : spy->values) EXPECT_TRUE(value >= 1 && value < 2) << value;
}

TEST(Measure, SpreadsTokensOverExperts) {
  const auto spy = std::make_shared<Spy>();
  SW_ASSERT_OK(Measure(Context({.backend = spy}),
                       GroupedMmOp{RowMajor({10, 8}, kBf16), RowMajor({4, 8, 8}, kBf16)}, Mesh(),
                       {.seconds = 0}));
  IntVector rows;
  for (const MatmulProduct& product : spy->products) rows.push_back(product.rows);
  EXPECT_THAT(rows, ::testing::ElementsAre(2, 3, 2, 3));
}

TEST(Measure, UsesTheContextsMemoryAndGivesItBack) {
  const auto allocator = std::make_shared<CountingAllocator>();
  const Context context({.threads = 1, .allocator = allocator});
  const CopyOp copy{RowMajor({64}, kBf16)};
  const Measurement measured = Ok(Measure(context, copy, Mesh(), {.seconds = 1e3}));
  EXPECT_EQ(measured.runs, 1000);
  EXPECT_LE(measured.fastest_us, measured.median_us);
  allocator->FailAfter(1);
  EXPECT_THAT(Measure(context, copy), Fails(kResourceExhausted, "measure: restore"));
  EXPECT_EQ(allocator->live_bytes(), 0);
}

TEST(Measure, RefusesWorkPastItsLimits) {
  EXPECT_THAT(Measure(TestContext(), CopyOp{RowMajor({1 << 30, 4}, kBf16)}),
              Fails(kResourceExhausted, "bytes exceed the limit"));
  const TensorSpec ones = Strided({1 << 10, 1 << 30}, {0, 0}, kBf16);
  EXPECT_THAT(Measure(TestContext(), MatmulOp{ones, Strided({1 << 30, 1 << 10}, {0, 0}, kBf16)}),
              Fails(kResourceExhausted, "FLOPs exceed the limit"));
  EXPECT_THAT(Measure(TestContext(), CopyOp{RowMajor({1}, kBf16)}, Mesh(),
                      {.seconds = std::numeric_limits<double>::quiet_NaN()}),
              Fails(kInvalidArgument, "nan seconds"));
}

TEST(Measure, RefusesMemoryThatTheHostCannotFill) {
  struct Remote final : Allocator {
    absl::StatusOr<Buffer> Allocate(int64_t) override { return absl::InternalError("allocated"); }
    Device device() const override { return {Device::Kind::kCuda}; }
  };
  EXPECT_THAT(
      Measure(Context({.allocator = std::make_shared<Remote>()}), CopyOp{RowMajor({1}, kBf16)}),
      Fails(kInvalidArgument, "not cuda:0"));
}

TEST(MeasureDevice, GivesEveryPrecisionAndKernelARate) {
  const DeviceProfile here =
      Ok(MeasureDevice(TestContext(), {.seconds = 0, .probe_bytes = 1 << 18, .probe_side = 64}));
  SW_EXPECT_OK(here.Check());
  EXPECT_EQ(here.rules, LayoutRules::kCpu);
  for (double tflops : here.tflops.values) EXPECT_GT(tflops, 0);
  for (const Efficiency& efficiency : here.kernels.values) EXPECT_GT(efficiency.memory, 0);
  EXPECT_THAT(MeasureDevice(TestContext(), {.probe_side = 100}),
              Fails(kInvalidArgument, "not 100"));
  EXPECT_THAT(MeasureDevice(TestContext(), {.probe_bytes = 1}), Fails(kInvalidArgument, "not 1"));
}

}  // namespace
}  // namespace stridewise::cost

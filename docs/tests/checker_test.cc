// The block of docs/checking-kernels.md, with a kernel that keeps its contract.

#include <cmath>
#include <cstdint>

#include "gtest/gtest.h"
#include "stridewise/core/testing/status_matchers.h"
#include "stridewise/proptest/layouts/kernel.h"

namespace {

void RmsNorm(const float* x, int64_t x_stride, const float* weight, float* y, int64_t y_stride,
             int64_t rows, int64_t n) {
  for (int64_t i = 0; i < rows; ++i) {
    float norm = 1e-3F;
    for (int64_t j = 0; j < n; ++j) norm = std::hypot(norm, x[i * x_stride + j]);
    const float scale = std::sqrt(static_cast<float>(n)) / norm;
    for (int64_t j = 0; j < n; ++j) y[i * y_stride + j] = x[i * x_stride + j] * scale * weight[j];
  }
}

}  // namespace

#include "stridewise/docs/checking-kernels_1.inc"

namespace stridewise::layouts {
namespace {

TEST(Manual, CheckingKernels) {
  const Report report = testing::Ok(CheckLayouts(RegisteredKernels().at(0)));
  EXPECT_TRUE(report.ok()) << FormatReport(report);
}

}  // namespace
}  // namespace stridewise::layouts

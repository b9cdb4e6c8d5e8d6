// Holds each fast path to what the executor counts of it. These are counts of PTX, and not times:
// docs/benchmarks.md lists them, and says how they bear on speed.

#include "stridewise/cuda/counts.h"

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "stridewise/core/stridewise.h"
#include "stridewise/core/testing/testing.h"
#include "stridewise/cuda/executor.h"

namespace stridewise::cuda {
namespace {

using namespace stridewise::testing;
using enum DType;
using enum MxDirection;

// The most that a kernel may have. No path has a bank conflict, unless it says so.
struct Limits {
  double loads;  // Bytes of sectors for each byte used.
  double stores;
  double instructions;   // For each byte.
  double conflicts = 0;  // For each pass of shared memory.
};

class FastPaths : public ::testing::Test {
 protected:
  Tensor Filled(IntSpan sizes, DType dtype = kBFloat16) const {
    const Tensor tensor = Ok(Empty(device_, sizes, dtype));
    SW_EXPECT_OK(Fill(device_, tensor, 0.75));
    return tensor;
  }

  template <typename Work>
  void Expect(const std::string& path, const std::string& kernel, Limits most, const Work& work) {
    SW_ASSERT_OK(device_.Synchronize());
    counts_.clear();
    SW_ASSERT_OK(work());
    SW_ASSERT_OK(device_.Synchronize());
    ASSERT_TRUE(counts_.contains(kernel)) << path;
    const Counts& got = counts_[kernel];
    const double conflicts = static_cast<double>(got.bank_conflicts) /
                             static_cast<double>(std::max<uint64_t>(got.shared_passes, 1));
    std::cout << absl::StrFormat("| %s | `%s` | %.2f | %.2f | %.2f | %.2f |\n", path, kernel,
                                 got.loads.Amplification(), got.stores.Amplification(), conflicts,
                                 got.InstructionsPerByte());
    EXPECT_LE(got.loads.Amplification(), most.loads) << path;
    EXPECT_LE(got.stores.Amplification(), most.stores) << path;
    EXPECT_LE(got.InstructionsPerByte(), most.instructions) << path;
    EXPECT_LE(conflicts, most.conflicts) << path;
  }

  std::map<std::string, Counts> counts_;
  const Context device_ = ExecutorContext(
      {.architecture = 90, .on_counts = [this](absl::string_view kernel, const Counts& counts) {
         counts_[std::string(kernel)] += counts;
       }});
  const Tensor x_ = Filled({256, 256});
  const Tensor turned_ = Ok(x_.Transpose(0, 1));
};

TEST_F(FastPaths, OfCopies) {
  const std::vector<Tensor> members = {Filled({1}), Filled({32767}), Filled({32768})};
  Expect("copy", "move", {1, 1, 1.3}, [&] { return Clone(device_, x_); });
  Expect("transpose", "transpose_16", {1, 1, 3}, [&] { return Contiguous(device_, turned_); });
  Expect("cast", "cast_floats_32", {1, 1, 5.1}, [&] { return Cast(device_, x_, kFloat32); });
  Expect("add", "binary_floats_16", {1, 1, 5}, [&] { return Add(device_, x_, x_); });
  Expect("flatten", "move_many", {1.1, 1, 1.2},
         [&] { return FlattenDenseTensors(device_, {x_, x_}); });
  Expect("flatten after an odd size", "move_many", {3.1, 1.05, 2.8},
         [&] { return FlattenDenseTensors(device_, members); });
}

TEST_F(FastPaths, OfBlockFormats) {
  const MxPair pair = Ok(QuantizeMxBothWays(device_, x_));
  const auto quantize = [&](const Tensor& values, BlockFormat format, MxDirection direction) {
    return [=, this] { return QuantizeMx(device_, values, MxOptions::For(format), direction); };
  };
  Expect("to MXFP8", "quantize_rows_16", {2.05, 1.05, 5.3}, quantize(x_, kMxFp8, kRowwise));
  Expect("to MXFP8, columnwise", "quantize_tiles", {2.05, 1.05, 5.5},
         quantize(x_, kMxFp8, kColumnwise));
  Expect("to MXFP8, from a transpose", "quantize_tiles", {1, 1.5, 6},
         quantize(turned_, kMxFp8, kRowwise));
  Expect("to MXFP4", "quantize_tiles", {2.05, 1.2, 8.9}, quantize(x_, kMxFp4, kRowwise));
  Expect("to NVFP4", "quantize_squares", {2.05, 1.15, 18.8, 0.45}, quantize(x_, kNvFp4, kRowwise));
  Expect("to FP8 in 1 x 128", "quantize_squares", {2.05, 1.05, 7.1},
         quantize(x_, Fp8Format(kBlock1x128), kRowwise));
  Expect("requantize", "requantize_tiles", {1.15, 1.05, 9.4},
         [&] { return RequantizeMx(device_, pair.rowwise); });
  Expect("from MXFP8", "dequantize_rows_16", {1.15, 1, 5},
         [&] { return DequantizeMx(device_, pair.rowwise, kBFloat16); });
  Expect("from MXFP8, columnwise", "dequantize_tiles_16", {1.05, 1, 5.4},
         [&] { return DequantizeMx(device_, pair.columnwise, kBFloat16); });
}

TEST_F(FastPaths, OfProducts) {
  constexpr int64_t kDepth = 2048;
  const Tensor w = Filled({256, kDepth});
  const Tensor x = Filled({128, kDepth});
  const Tensor few = Ok(x.Narrow(0, 0, 16));
  const auto packed = [&](const Tensor& values, BlockFormat format) {
    return Ok(QuantizeMx(device_, values, MxOptions::For(format)));
  };
  const auto down = [&](int64_t cols) {
    return Ok(QuantizeMx(device_, Filled({kDepth, cols}), {}, kColumnwise));
  };
  const auto times = [&](const MatmulOperand& a, const MatmulOperand& b) {
    return [=, this] { return Matmul(device_, a, b, kBFloat16); };
  };
  Expect("16 tokens, bfloat16", "multiply_few_rows", {2.05, 1, 1}, times(few, Transposed(w)));
  Expect("16 tokens, MXFP8", "multiply_few_rows", {1.65, 1, 4.7},
         times(few, Transposed(packed(w, kMxFp8))));
  Expect("16 tokens, MXFP4", "multiply_few_rows", {2, 1, 6},
         times(few, Transposed(packed(w, kMxFp4))));
  Expect("16 tokens, NVFP4", "multiply_few_rows", {1.95, 1, 6.4},
         times(few, Transposed(packed(w, kNvFp4))));
  Expect("128 tokens, bfloat16", "multiply_wide", {2.05, 1, 4.4}, times(x, Transposed(w)));
  Expect("128 tokens, MXFP8", "multiply_wide", {2, 1, 10.1},
         times(x, Transposed(packed(w, kMxFp8))));
  Expect("weight gradient, MXFP8", "multiply_wide", {1, 1, 13.6},
         times(Transposed(down(128)), down(256)));
  Expect("128 tokens, FP8 blocks", "multiply_any", {1.15, 1, 18.4},
         times(packed(x, Fp8Format(kBlock1x128)), Transposed(packed(w, Fp8Format(kBlock128x128)))));
}

}  // namespace
}  // namespace stridewise::cuda

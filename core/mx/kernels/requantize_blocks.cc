#include "stridewise/core/mx/kernels/requantize_blocks.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "stridewise/core/base/status.h"
#include "stridewise/core/kernel/per_thread.h"
#include "stridewise/core/mx/kernels/blocks.h"
#include "stridewise/core/mx/kernels/strips.h"

namespace stridewise::cpu {
namespace {

using Matrix = RequantizeMxMatricesArgs::Matrix;

// It holds whole blocks in both directions, and whole tiles of swizzled scales.
constexpr TileShape kPart = {128, 512};
// Keeps the rows out of each other's cache sets.
constexpr int64_t kPitch = (kPart.cols + 16) * sizeof(float);

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
constexpr CpuTuning kAlone = {.task_bytes = kNever, .streaming_bytes = kNever};

struct alignas(64) Scratch {
  std::byte values[kPart.rows * kPitch];
};

// Calls `use(part)` for each part, which has values and a columnwise form.
template <typename Use>
absl::Status ForEachDecodedPart(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                                ThreadPool& pool, const Use& use) {
  const BlockFormat format = args.options.format();
  std::atomic<bool> failed = false;
  const auto visit = [&](const Matrix& matrix, const Strip& strip) {
    auto* const scratch = internal::PerThread<Scratch>();
    if (scratch == nullptr) return failed.store(true);
    const auto [rows, cols] = strip.shape;
    const auto in = PartOf(matrix.rowwise, format, MxDirection::kRowwise, strip.row, strip.col);
    const DequantizeMxMatricesArgs::Matrix coded{rows,
                                                 cols,
                                                 scratch->values,
                                                 kPitch,
                                                 sizeof(float),
                                                 {in.codes, in.row_stride, in.col_stride, in.scales,
                                                  in.scale_map, matrix.rowwise.tensor_scale},
                                                 {}};
    DequantizeBlocks({&coded, 1, DType::kFloat32, format}, kAlone, pool);
    use(Matrix{rows,
               cols,
               scratch->values,
               kPitch,
               sizeof(float),
               {},
               PartOf(matrix.columnwise, format, MxDirection::kColumnwise, strip.row, strip.col),
               matrix.amax});
  };
  const QuantizeMxMatricesArgs work{args.matrices, args.count, DType::kFloat32, args.options};
  ForEachStrip(work, tuning, pool, [](const Matrix&) { return kPart; }, visit);
  return failed ? absl::ResourceExhaustedError("no memory for the decoded values")
                : absl::OkStatus();
}

}  // namespace

absl::Status RequantizeBlocks(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                              ThreadPool& pool) {
  if (args.options.uses_amax() && args.options.amax == 0) {
    SW_RETURN_IF_ERROR(ForEachDecodedPart(args, tuning, pool, [&](const Matrix& part) {
      LargestMagnitudes({&part, 1, DType::kFloat32, /*finite_only=*/true}, kAlone, pool);
    }));
  }
  return ForEachDecodedPart(args, tuning, pool, [&](const Matrix& part) {
    QuantizeBlocks({&part, 1, DType::kFloat32, args.options}, kAlone, pool);
  });
}

}  // namespace stridewise::cpu

// Products whose elements no 16-bit float holds: float32, and FP8 under a float32 scale that
// changes with every term. They are multiplied in float32, without tensor cores.

#include <cstdint>

#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/kernels/matmul/results.cuh"

namespace stridewise::cuda {
namespace {

constexpr int kStepDepth = 16;
constexpr int kSide = kFloatTile.rows;
constexpr int kOwn = ResultColumns::kCount;  // A thread has a square of so many sums.
static_assert(kFloatTile.cols == kSide && kSide * kSide == kTileThreads * kOwn * kOwn);

using Step = float[kStepDepth][kSide + 4];

__device__ __noinline__ float Decoded(const MatmulInput& input, uint32_t line, uint32_t k) {
  return input.At(line, k);
}

__device__ void Stage(const MatmulInput& input, bool along_sum, uint32_t first_line, int64_t lines,
                      uint32_t first_k, int64_t depth, Step& step) {
#pragma unroll
  for (int n = 0; n < kSide * kStepDepth; n += kTileThreads) {
    const uint32_t i = n + threadIdx.x;
    const uint32_t down = along_sum ? i / kStepDepth : i % kSide;
    const uint32_t across = along_sum ? i % kStepDepth : i / kSide;
    const uint32_t line = first_line + down;
    const uint32_t k = first_k + across;
    step[across][down] =
        line >= lines || k >= depth ? 0
        : input.dtype == DType::kFloat32
            ? LoadFloat(input.data + line * input.row_stride + k * input.col_stride)
            : Decoded(input, line, k);
  }
}

__global__ void __launch_bounds__(kTileThreads, 2)
    MultiplyFloats(const __grid_constant__ MatmulParams p) {
  __shared__ __align__(16) Step a;
  __shared__ __align__(16) Step b;
  const ResultTile tile = FindResultTile<kFloatTile>(p);
  if (tile.job == nullptr) return;
  const MatmulJob& job = *tile.job;
  const int row = threadIdx.x / (kSide / kOwn) * kOwn;
  const int col = threadIdx.x % (kSide / kOwn) * kOwn;
  const bool idle = tile.row + row >= job.rows || tile.col + col >= job.cols;

  float totals[kOwn][kOwn] = {};
#pragma unroll 1
  for (uint32_t first = 0; first < job.depth; first += kStepDepth) {
    Stage(job.a, p.a.along_sum, tile.row, job.rows, first, job.depth, a);
    Stage(job.b, p.b.along_sum, tile.col, job.cols, first, job.depth, b);
    __syncthreads();
    if (!idle) {
      float sums[kOwn][kOwn] = {};
#pragma unroll 4
      for (int k = 0; k < kStepDepth; ++k) {
        const auto x = reinterpret_cast<const float4&>(a[k][row]);
        const auto y = reinterpret_cast<const float4&>(b[k][col]);
        const float left[] = {x.x, x.y, x.z, x.w};
        const float right[] = {y.x, y.y, y.z, y.w};
#pragma unroll
        for (int n = 0; n < kOwn * kOwn; ++n) {
          sums[n / kOwn][n % kOwn] =
              fmaf(left[n / kOwn], right[n % kOwn], sums[n / kOwn][n % kOwn]);
        }
      }
#pragma unroll
      for (int n = 0; n < kOwn * kOwn; ++n) totals[n / kOwn][n % kOwn] += sums[n / kOwn][n % kOwn];
    }
    __syncthreads();
  }
  const ResultColumns columns(p, job, tile.col + col);
#pragma unroll
  for (int r = 0; r < kOwn; ++r) {
    columns.Store(tile.row + row + r, {totals[r][0], totals[r][1], totals[r][2], totals[r][3]});
  }
}

}  // namespace

void SetFloatFunctions(ThisBuild, MatmulFunctions& functions) {
  functions.floats = {"multiply_floats", MultiplyFloats};
}

}  // namespace stridewise::cuda

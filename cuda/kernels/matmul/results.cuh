// Which part of a result a block computes, and how its sums become that part.

#ifndef STRIDEWISE_CUDA_KERNELS_MATMUL_RESULTS_CUH_
#define STRIDEWISE_CUDA_KERNELS_MATMUL_RESULTS_CUH_

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/matmul/params.h"

namespace stridewise::cuda {

struct ResultTile {
  const MatmulJob* job;  // Null if the grid has more blocks than there are tiles.
  uint32_t row;
  uint32_t col;
};

// All threads call it.
template <TileSides kSides>
__device__ ResultTile FindResultTile(const MatmulParams& p) {
  uint32_t tile = blockIdx.x;
  const MatmulJob* job = &p.only;
  if (p.jobs != nullptr) {
    if (tile >= __ldg(p.starts + p.job_count)) return {};
    const int index = FindJob(p.starts, p.job_count, tile);
    job = p.jobs + index;
    tile -= __ldg(p.starts + index);
  }
  // Blocks go down a band of tiles before they go across, so that those which run together share
  // their operands in the cache.
  constexpr uint32_t kBand = 8;
  const uint32_t across = (static_cast<uint32_t>(job->cols) + kSides.cols - 1) / kSides.cols;
  const uint32_t down = (static_cast<uint32_t>(job->rows) + kSides.rows - 1) / kSides.rows;
  const uint32_t first = tile / across / kBand * kBand;
  const uint32_t height = min(down - first, kBand);
  tile -= first * across;
  return {job, (first + tile % height) * kSides.rows, tile / height * kSides.cols};
}

// The scale of an element lies at the sum of these two from the first.
__device__ inline int64_t LineTerm(const MxScaleMap& map, const Reading& reading, uint32_t line) {
  line >>= reading.line_shift;
  return reading.blocks_in_lines ? map.LineOffset(line) : map.BlockOffset(line);
}
__device__ inline int64_t DepthTerm(const MxScaleMap& map, const Reading& reading, uint32_t k) {
  k >>= reading.depth_shift;
  return reading.blocks_in_lines ? map.BlockOffset(k) : map.LineOffset(k);
}

__device__ inline float LoadFloat(const std::byte* address) {
  return __uint_as_float(static_cast<uint32_t>(LoadBits(address, sizeof(float))));
}

// Writes four neighbouring columns of a result, a row at a time.
class ResultColumns {
 public:
  static constexpr int kCount = 4;

  __device__ ResultColumns(const MatmulParams& p, const MatmulJob& job, uint32_t col)
      : p_(p), job_(job), col_(col), count_(CountBefore(job.cols, col, kCount)) {
#pragma unroll
    for (int c = 0; c < kCount; ++c) scales_[c] = c < count_ ? SumScale(job.b, p.b, col + c) : 1;
  }

  __device__ void Store(uint32_t row, float4 four) const {
    if (row >= job_.rows || count_ == 0) return;
    const float of_row = SumScale(job_.a, p_.a, row);
    float sums[kCount] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
      sums[c] *= of_row * scales_[c];
      if (!p_.epilogue.empty() && c < count_) sums[c] = Finish(p_.epilogue, sums[c], row, col_ + c);
    }
    const int size = ValueSize(p_.out_dtype);
    const uint4 packed =
        size == 4 ? PackFloats(sums)
        : p_.out_dtype == DType::kBFloat16
            ? uint4{EncodePair<BFloat16>(sums[0], sums[1]), EncodePair<BFloat16>(sums[2], sums[3])}
            : uint4{EncodePair<Float16>(sums[0], sums[1]), EncodePair<Float16>(sums[2], sums[3])};
    StoreRun(job_.out + row * job_.out_row_stride + col_ * job_.out_col_stride, count_,
             {job_.out_col_stride, size, kCount * size}, packed);
  }

 private:
  // The scale that is the same all along a line.
  __device__ float SumScale(const MatmulInput& input, const Reading& reading, uint32_t line) const {
    if (job_.depth == 0) return 1;
    if (reading.tensor_scale) {
      return input.format.WithTensorScale(1.0F, LoadFloat(input.tensor_scale));
    }
    if (reading.scaling != Scaling::kSums) return 1;
    const std::byte* const scale = input.scales + LineTerm(input.scale_map, reading, line);
    if (input.format.scale_type == DType::kFloat32) return LoadFloat(scale);
    return Float8E8M0{Load<uint8_t>(scale)}.ToFloat();
  }

  static __device__ __noinline__ float Finish(const MatmulEpilogue& epilogue, float sum,
                                              uint32_t row, uint32_t col) {
    return epilogue.Apply(sum, row, col);
  }

  const MatmulParams& p_;
  const MatmulJob& job_;
  const uint32_t col_;
  const int count_;
  float scales_[kCount];
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MATMUL_RESULTS_CUH_

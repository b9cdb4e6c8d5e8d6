// A lane's share of the values of a tile: strips of 16 neighbours, whose 8-bit codes are one
// vector.

#ifndef STRIDEWISE_CUDA_KERNELS_MX_TILE_PART_CUH_
#define STRIDEWISE_CUDA_KERNELS_MX_TILE_PART_CUH_

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/codes.cuh"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/mx/tile.cuh"

namespace stridewise::cuda {

inline constexpr int kStrip = 16;
using Strip = float[kStrip];

// A short strip ends in zeros. `kSize` is that of `dtype`.
template <int kSize, int kStrips, int kLength>
__device__ void LoadStripsOf(const Run (&strips)[kStrips], int64_t stride, DType dtype,
                             float (&values)[kStrips][kLength]) {
  constexpr int kPerVector = kVectorBytes / kSize;
  constexpr int kVectors = kLength / kPerVector;
  Run runs[kStrips * kVectors];
#pragma unroll
  for (int i = 0; i < kStrips * kVectors; ++i) {
    const Run& strip = strips[i / kVectors];
    const int skipped = i % kVectors * kPerVector;
    runs[i] = {strip.first + skipped * stride, max(0, min(strip.count - skipped, kPerVector))};
  }
  uint4 held[kStrips * kVectors];
  LoadRuns(runs, {stride, kSize, kVectorBytes}, held);
#pragma unroll
  for (int i = 0; i < kStrips * kVectors; ++i) {
    DecodeValues<kPerVector>(held[i], dtype, &values[i / kVectors][i % kVectors * kPerVector]);
  }
}

// The branch lets the compiler decode with a constant type.
template <int kSize, int kStrips, int kLength>
__device__ void LoadStrips(const Run (&strips)[kStrips], int64_t stride, DType dtype,
                           float (&values)[kStrips][kLength]) {
  if constexpr (kSize == 4) {
    LoadStripsOf<kSize>(strips, stride, DType::kFloat32, values);
  } else if (dtype == DType::kBFloat16) {
    LoadStripsOf<kSize>(strips, stride, DType::kBFloat16, values);
  } else {
    LoadStripsOf<kSize>(strips, stride, DType::kFloat16, values);
  }
}

// In a tile, 4 lanes lie across and 8 down, and each has a strip in 4 rows. Those are 8 apart, or
// neighbours if the values are transposed.
inline constexpr int kLanesAcross = kMxTileCols / kStrip;
inline constexpr int kLanesDown = kWarpLanes / kLanesAcross;
inline constexpr int kTileStrips = kMxTileRows / kLanesDown;

struct TilePart {
  __device__ int64_t Row(int i) const { return row + i * row_gap; }
  __device__ int Count(int i) const { return Row(i) < rows ? count : 0; }

  template <typename Element>
  __device__ std::byte* Codes(const MxMatrixBytes<std::byte>& out, int i) const {
    return out.codes + Row(i) * out.row_stride + col * kCodeBits<Element> / 8 * out.col_stride;
  }

  int64_t row;  // Of the first strip.
  int row_gap;
  int64_t col;
  int64_t rows;  // Of the matrix.
  int count;     // The columns that exist.
  Strip values[kTileStrips];
};

// The lane's 4 values of each column are one run.
template <int kSize>
__device__ void LoadTransposedOf(const MxJob& job, int rows, DType dtype, TilePart& part) {
  Run runs[kStrip];
#pragma unroll
  for (int c = 0; c < kStrip; ++c) {
    runs[c] = {job.values + part.row * kSize + (part.col + c) * job.col_stride,
               c < part.count ? rows : 0};
  }
  uint4 held[kStrip];
  LoadRuns(runs, {kSize, kSize, kTileStrips * kSize}, held);
#pragma unroll
  for (int c = 0; c < kStrip; ++c) {
    float column[kTileStrips];
    DecodeValues<kTileStrips>(held[c], dtype, column);
#pragma unroll
    for (int i = 0; i < kTileStrips; ++i) part.values[i][c] = column[i];
  }
}

__device__ inline void PlacePart(const MxTile& tile, bool transposed, TilePart& part) {
  const MxJob& job = *tile.job;
  part.row = tile.row + LaneId() / kLanesAcross * (transposed ? kTileStrips : 1);
  part.row_gap = transposed ? 1 : kLanesDown;
  part.col = tile.col + LaneId() % kLanesAcross * kStrip;
  part.rows = job.rows;
  part.count = CountBefore(job.cols, part.col, kStrip);
}

// The values of the job's rowwise form, in which a strip lies within one block.
template <typename Element>
__device__ void DecodePart(const MxTile& tile, bool spare, const BlockFormat& format,
                           TilePart& part) {
  constexpr int kBits = kCodeBits<Element>;
  const MxMatrixBytes<std::byte> in = tile.job->rowwise;
  const int row_shift = __ffsll(format.block.rows) - 1;
  const int col_shift = __ffsll(format.block.cols) - 1;
  PlacePart(tile, /*transposed=*/false, part);
  Run runs[kTileStrips];
  float scales[kTileStrips];
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    runs[i] = {part.Codes<Element>(in, i), spare ? 0 : part.Count(i) * kBits / 8};
    const int64_t offset = in.scale_map.Offset(part.Row(i) >> row_shift, part.col >> col_shift);
    scales[i] = runs[i].count == 0 ? 1 : format.Multiplier(in.scales + offset, in.tensor_scale);
  }
  uint4 held[kTileStrips];
  LoadRuns(runs, {in.col_stride, 1, kStrip * kBits / 8}, held);
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    Decode<Element, kStrip>(held[i], part.values[i]);
#pragma unroll
    for (float& value : part.values[i]) value *= scales[i];
  }
}

// Spare rows are not read, and count as zeros.
__device__ inline void LoadPart(const MxTile& tile, bool spare, DType dtype, TilePart& part) {
  const MxJob& job = *tile.job;
  const bool transposed = IsTransposed(job, dtype);
  PlacePart(tile, transposed, part);
  if (transposed) {
    const int rows = spare ? 0 : CountBefore(job.rows, part.row, kTileStrips);
    if (dtype == DType::kFloat32) return LoadTransposedOf<4>(job, rows, DType::kFloat32, part);
    if (dtype == DType::kBFloat16) return LoadTransposedOf<2>(job, rows, DType::kBFloat16, part);
    return LoadTransposedOf<2>(job, rows, DType::kFloat16, part);
  }
  Run strips[kTileStrips];
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    strips[i] = {job.values + part.Row(i) * job.row_stride + part.col * job.col_stride,
                 spare ? 0 : part.Count(i)};
  }
  if (dtype == DType::kFloat32) return LoadStrips<4>(strips, job.col_stride, dtype, part.values);
  LoadStrips<2>(strips, job.col_stride, dtype, part.values);
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MX_TILE_PART_CUH_

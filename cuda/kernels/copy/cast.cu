// The kernels that convert elements.

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/convert.cuh"
#include "stridewise/cuda/kernels/copy/kernels.h"
#include "stridewise/cuda/kernels/copy/params.h"
#include "stridewise/cuda/kernels/copy/transpose_tile.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"

namespace stridewise::cuda {
namespace {

template <int kCount>
__device__ uint4 CastRun(const uint4& packed, DType from, DType to) {
  float values[kCount];
  if (from == DType::kFloat8E4M3) {
    Decode<Float8E4M3, kCount, true>(packed, values);
  } else if (from == DType::kFloat8E5M2) {
    Decode<Float8E5M2, kCount, true>(packed, values);
  } else {
    DecodeValues<kCount, true>(packed, from, values);
  }
  if (to == DType::kFloat8E4M3) return Encode<Float8E4M3, kCount>(values);
  if (to == DType::kFloat8E5M2) return Encode<Float8E5M2, kCount>(values);
  return EncodeValues<kCount>(values, to);
}

// Between float32, the 16-bit floats, E4M3 and E5M2. kCount elements are a vector of the wider
// type, so that neighbouring lanes touch neighbouring bytes on both sides.
template <int kCount>
__global__ void __launch_bounds__(kThreads) CastFloats(const __grid_constant__ RunParams p) {
  Place<2> places[kCopyItems];
  Locate(p.walk, FirstItem<kCopyItems>(), kThreads, places);
  Run runs[kCopyItems];
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    runs[i] = {p.src + places[i].offsets[1],
               places[i].valid ? CountBefore(p.src_length, places[i].inner * kCount, kCount) : 0};
  }
  uint4 held[kCopyItems];
  LoadRuns(runs, {p.src_stride, p.src_type.size, kCount * p.src_type.size}, held);
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    StoreRun(p.dst + places[i].offsets[0], runs[i].count,
             {p.dst_stride, p.dst_type.size, kCount * p.dst_type.size},
             CastRun<kCount>(held[i], p.src_type.dtype, p.dst_type.dtype));
  }
}

__global__ void __launch_bounds__(kThreads) CastAny(const __grid_constant__ RunParams p) {
  Place<2> places[kCopyItems];
  Locate(p.walk, FirstItem<kCopyItems>(), kThreads, places);
  uint64_t held[kCopyItems];
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    held[i] = places[i].valid ? LoadBits(p.src + places[i].offsets[1], p.src_type.size) : 0;
  }
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    if (!places[i].valid) continue;
    StoreBits(p.dst + places[i].offsets[0], p.dst_type.size,
              ConvertAnyBits(held[i], p.src_type.dtype, p.dst_type.dtype));
  }
}

// For any types, strides and addresses: a lane moves one element, but both sides stay coalesced.
__global__ void __launch_bounds__(kThreads)
    TransposeAny(const __grid_constant__ TransposeParams p) {
  constexpr int kSide = kNarrowTransposeSide;
  constexpr int kItems = kSide / kWarps;
  __shared__ __align__(16) uint64_t tile[kSide][kSide + 1];

  const TransposeTile at = FindTransposeTile(p, kSide);
  const int lane = LaneId();
  const int warp = static_cast<int>(threadIdx.x / kWarpLanes);
  uint64_t held[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int row = warp + i * kWarps;
    held[i] =
        row < at.rows && lane < at.cols
            ? LoadBits(at.src + row * p.src_row_stride + lane * p.src_col_stride, p.src_type.size)
            : 0;
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) tile[warp + i * kWarps][lane] = held[i];
  __syncthreads();

  if (lane >= at.rows) return;
#pragma unroll 1
  for (int col = warp; col < at.cols; col += kWarps) {
    StoreBits(at.dst + lane * p.dst_row_stride + col * p.dst_col_stride, p.dst_type.size,
              ConvertAnyBits(tile[lane][col], p.src_type.dtype, p.dst_type.dtype));
  }
}

}  // namespace

void SetCastFunctions(ThisBuild, CopyFunctions& functions) {
  functions.cast_floats[0] = {"cast_floats_16", CastFloats<8>};
  functions.cast_floats[1] = {"cast_floats_32", CastFloats<4>};
  functions.cast_any = {"cast_any", CastAny};
  functions.transpose_any = {"transpose_any", TransposeAny};
}

}  // namespace stridewise::cuda

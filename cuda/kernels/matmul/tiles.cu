// Products on tensor cores, by tiles.
//
// In each step, a block multiplies 32 terms of its tile from shared memory. Meanwhile the strips of
// the next step are on their way into registers, where they are decoded once for all eight warps.
// Formats and directions are uniform branches around that, and not further kernels.

#include <cstddef>
#include <cstdint>

#include "cute/arch/copy_sm75.hpp"
#include "cute/swizzle.hpp"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/kernels/matmul/results.cuh"
#include "stridewise/cuda/kernels/matmul/strips.cuh"

namespace stridewise::cuda {
namespace {

constexpr int kStepDepth = 32;
constexpr int kWarpsAcross = 4;
constexpr int kWarpRows = 64;

// One operand's lines, from global memory through shared memory to a warp's fragments. Shared
// memory holds vectors of 8 elements in the direction of the strips, swizzled so that neither the
// stores nor ldmatrix meet a bank conflict.
template <int kLines, bool kAny>
class Side {
 public:
  static constexpr int kVectors = kLines * kStepDepth / 8;

  __device__ Side(const MatmulInput& input, const Reading& reading, uint32_t first_line,
                  int64_t lines, int warp_line)
      : input_(input), reading_(reading), lines_(static_cast<uint32_t>(lines)) {
    const bool along = reading.along_sum;
    const uint32_t run = along ? kStepDepth / kStripLength : kLines / kStripLength;
    const uint32_t within = threadIdx.x % run * kStripLength;
    const uint32_t line = along ? threadIdx.x / run : within;
    line_ = first_line + line;
    k_ = along ? within : threadIdx.x / run;
    stored_ = Vector(line, k_);
    // Each eight lanes name the rows of one 8 x 8 quarter of a 16 x 16 square.
    const int lane = LaneId();
    loaded_ = Vector(warp_line + lane / 8 % 2 * 8 + (along ? lane % 8 : 0),
                     lane / 16 * 8 + (along ? 0 : lane % 8));
  }

  __device__ void Load(uint32_t first_k, uint32_t depth) {
    const bool along = reading_.along_sum;
    const int paired = reading_.encoding == Encoding::kNibbles ? 1 : 0;
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      const uint32_t line = line_ + (along ? i * kLines / kStrips : 0);
      const uint32_t k = first_k + k_ + (along ? 0 : i * kStepDepth / kStrips);
      raw_[i] = {};
      if (line >= lines_ || k >= depth) continue;
      const std::byte* const data = input_.data +
                                    (line >> (along ? 0 : paired)) * input_.row_stride +
                                    (k >> (along ? paired : 0)) * input_.col_stride;
      const int count = min(along ? depth - k : lines_ - line, uint32_t{kStripLength});
      const std::byte* const scale = reading_.strip_bytes() == 32 ? nullptr : ScaleAt(line, k);
      raw_[i] = LoadStrip<kAny>(reading_, data, along ? input_.col_stride : input_.row_stride,
                                count, scale, input_.scale_map);
    }
  }

  // 1 unless the scales are for partial sums.
  __device__ float PartialScale(uint32_t line, uint32_t k) const {
    if (reading_.scaling != Scaling::kPartialSums || line >= lines_) return 1;
    return LoadFloat(ScaleAt(line, k));
  }

  __device__ void Store(uint4* vectors, int part) const {
#pragma unroll
    for (int i = 0; i < kStrips; ++i) {
      Pairs p;
      DecodeStrip<kAny, true>(reading_, raw_[i], part, p);
      uint4* const half = vectors + i * kVectors / kStrips;
      half[stored_] = {p[0], p[1], p[2], p[3]};
      half[stored_ ^ 1] = {p[4], p[5], p[6], p[7]};
    }
  }

  // The warp's lines, 16 at a time, for the first or the second 16 terms of a step.
  template <int kCount>
  __device__ void Fragments(const uint4* vectors, int second, uint4 (&out)[kCount]) const {
    const auto at = [&](int index) -> const cute::uint128_t& {
      return reinterpret_cast<const cute::uint128_t&>(vectors[index]);
    };
    if (reading_.along_sum) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        cute::SM75_U32x4_LDSM_N::copy(at((loaded_ ^ 2 * second) + i * 16 * kStepDepth / 8),
                                      out[i].x, out[i].y, out[i].z, out[i].w);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        cute::SM75_U16x8_LDSM_T::copy(at((loaded_ ^ 2 * i) + second * kVectors / 2), out[i].x,
                                      out[i].y, out[i].z, out[i].w);
      }
    }
  }

 private:
  static constexpr int kStrips = kLines * kStepDepth / kStripLength / kTileThreads;

  __device__ int Vector(int line, int k) const {
    if (reading_.along_sum) return cute::Swizzle<2, 0, 3>::apply(line * (kStepDepth / 8) + k / 8);
    using ByTerm = cute::Swizzle<3, 0, kLines == 128 ? 4 : 5>;
    return ByTerm::apply(cute::Swizzle<1, 0, 3>::apply(k * (kLines / 8) + line / 8));
  }

  __device__ const std::byte* ScaleAt(uint32_t line, uint32_t k) const {
    return input_.scales + LineTerm(input_.scale_map, reading_, line) +
           DepthTerm(input_.scale_map, reading_, k);
  }

  const MatmulInput& input_;
  const Reading& reading_;
  const uint32_t lines_;
  uint32_t line_;  // Of this thread's first strip.
  uint32_t k_;
  int stored_;
  int loaded_;
  RawStrip raw_[kStrips];
};

// A warp's sums, in squares of 16 x 8. A lane has two neighbours in each of two rows that are 8
// apart.
template <int kCols>
struct Sums {
  static constexpr int kDown = kWarpRows / 16;
  static constexpr int kAcross = kCols / 8;
  // The padding keeps a store from meeting a bank conflict.
  using Slab = float[16][kCols + 8];

  __device__ static int Row(int i, int e) { return 16 * i + e / 2 * 8 + LaneId() / 4; }
  __device__ static int Col(int j, int e) { return 8 * j + LaneId() % 4 * 2 + e % 2; }

  template <typename Visit>
  __device__ static void ForEach(const Visit& visit) {
#pragma unroll
    for (int n = 0; n < kDown * kAcross * 4; ++n) visit(n / 4 / kAcross, n / 4 % kAcross, n % 4);
  }

  // Through the warp's own `slab`, so that neighbouring lanes write neighbouring columns.
  __device__ void Store(const MatmulParams& p, const MatmulJob& job, uint32_t row, uint32_t col,
                        Slab& slab) const {
    constexpr int kLanesAcross = kCols / ResultColumns::kCount;
    const int own = LaneId() % kLanesAcross * ResultColumns::kCount;
    const ResultColumns columns(p, job, col + own);
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      if (row + 16 * i >= job.rows) break;
#pragma unroll
      for (int n = 0; n < kAcross * 4; n += 2) {
        reinterpret_cast<float2&>(slab[Row(0, n % 4)][Col(n / 4, 0)]) = {at[i][n / 4][n % 4],
                                                                         at[i][n / 4][n % 4 + 1]};
      }
      __syncwarp();
#pragma unroll 1
      for (int r = LaneId() / kLanesAcross; r < 16; r += kWarpLanes / kLanesAcross) {
        columns.Store(row + 16 * i + r, reinterpret_cast<const float4&>(slab[r][own]));
      }
      __syncwarp();
    }
  }

  float at[kDown][kAcross][4] = {};
};

// With kAny, strips may be short, strided or misaligned, float16 may come in two parts, and scales
// may be for partial sums. Without it, the registers go to a wider tile.
template <bool kAny>
__global__ void __launch_bounds__(kTileThreads, 1)
    MultiplyTiles(const __grid_constant__ MatmulParams p) {
  constexpr TileSides kSides = kAny ? kAnyTile : kWideTile;
  constexpr int kWarpCols = kSides.cols / kWarpsAcross;
  using Left = Side<kSides.rows, kAny>;
  using Right = Side<kSides.cols, kAny>;
  using WarpSums = Sums<kWarpCols>;
  struct Step {
    uint4 a[Left::kVectors];
    uint4 b[Right::kVectors];
  };
  __shared__ union {
    Step steps[2];
    typename WarpSums::Slab slabs[kTileThreads / kWarpLanes];
  } shared;

  const ResultTile tile = FindResultTile<kSides>(p);
  if (tile.job == nullptr) return;
  const MatmulJob& job = *tile.job;
  const int warp = static_cast<int>(threadIdx.x / kWarpLanes);
  const int warp_row = warp / kWarpsAcross * kWarpRows;
  const int warp_col = warp % kWarpsAcross * kWarpCols;
  const bool idle = tile.row + warp_row >= job.rows || tile.col + warp_col >= job.cols;
  Left a(job.a, p.a, tile.row, job.rows, warp_row);
  Right b(job.b, p.b, tile.col, job.cols, warp_col);

  const auto has = [&](auto field, auto value) {
    return p.a.*field == value || p.b.*field == value;
  };
  const int parts_shift = kAny && has(&Reading::encoding, Encoding::kFloat16Parts) ? 1 : 0;
  const bool partial = kAny && has(&Reading::scaling, Scaling::kPartialSums);
  const auto depth = static_cast<uint32_t>(job.depth);
  const int steps = static_cast<int>((depth + kStepDepth - 1) / kStepDepth) << parts_shift;
  WarpSums sums;
  WarpSums totals;
#pragma unroll 1
  for (int next = 0; next <= steps; ++next) {
    const uint32_t k = (next >> parts_shift) * kStepDepth;
    if (next < steps) {
      a.Load(k, depth);
      b.Load(k, depth);
    }
    if (next > 0 && !idle) {
      const Step& step = shared.steps[(next - 1) % 2];
#pragma unroll
      for (int second = 0; second < 2; ++second) {
        uint4 left[WarpSums::kDown];
        uint4 right[WarpSums::kAcross / 2];
        a.Fragments(step.a, second, left);
        b.Fragments(step.b, second, right);
        WithAtom(p.float16, [&](auto atom) {
#pragma unroll
          for (int n = 0; n < WarpSums::kDown * WarpSums::kAcross; ++n) {
            const int i = n / WarpSums::kAcross;
            const int j = n % WarpSums::kAcross;
            const uint4& two = right[j / 2];
            AddProduct(atom, sums.at[i][j], left[i], j % 2 == 0 ? two.x : two.y,
                       j % 2 == 0 ? two.z : two.w);
          }
        });
      }
    }
    if constexpr (kAny) {
      // Each thread fetches one line's scale, some steps before the warps need it.
      __shared__ float scales[2][kTileThreads];
      static_assert(kSides.rows + kSides.cols == kTileThreads);
      const int period = kPartialTerms / kStepDepth << parts_shift;
      if (partial && next > 0 && (next % period == 0 || next == steps) && !idle) {
        const float* const own = scales[(next - 1) / period % 2];
        WarpSums::ForEach([&](int i, int j, int e) {
          const float scale = own[warp_row + WarpSums::Row(i, e)] *
                              own[kSides.rows + warp_col + WarpSums::Col(j, e)];
          totals.at[i][j][e] = fmaf(sums.at[i][j][e], scale, totals.at[i][j][e]);
          sums.at[i][j][e] = next == steps ? totals.at[i][j][e] : 0;
        });
      }
      if (partial && next < steps && next % period == 0) {
        scales[next / period % 2][threadIdx.x] =
            threadIdx.x < kSides.rows ? a.PartialScale(tile.row + threadIdx.x, k)
                                      : b.PartialScale(tile.col + threadIdx.x - kSides.rows, k);
      }
    }
    if (next < steps) {
      a.Store(shared.steps[next % 2].a, next & parts_shift);
      b.Store(shared.steps[next % 2].b, next & parts_shift);
    }
    __syncthreads();
  }
  if (!idle) sums.Store(p, job, tile.row + warp_row, tile.col + warp_col, shared.slabs[warp]);
}

}  // namespace

void SetTileFunctions(ThisBuild, MatmulFunctions& functions) {
  functions.wide = {"multiply_wide", MultiplyTiles<false>};
  functions.any = {"multiply_any", MultiplyTiles<true>};
}

}  // namespace stridewise::cuda

// Products of a few tokens with many weights, whose time is that of reading the weights.
//
// Both operands run along the sum, and go from global memory through registers straight to the
// tensor cores. The weights take the instruction's side of 16 lines, and the tokens its side of 8.
// The order of a sum's terms is free, so each lane's strip serves as its share of four
// instructions, with no shuffle. The warps of a block take turns along the sum.

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/kernels/matmul/results.cuh"
#include "stridewise/cuda/kernels/matmul/strips.cuh"

namespace stridewise::cuda {
namespace {

constexpr int kLanesToLine = 4;
constexpr int kStepDepth = kLanesToLine * kStripLength;
constexpr int kTokenStrips = kFewRowsTile.rows / 8;
constexpr int kWeightStrips = kFewRowsTile.cols / 8;

// A lane's strips of one operand, in lines that are 8 apart. They are whole and aligned.
template <int kStrips>
class Lines {
 public:
  __device__ Lines(const MatmulInput& input, const Reading& reading, uint32_t first, int64_t lines)
      : input_(input), reading_(reading) {
    const uint32_t line = first + LaneId() / kLanesToLine;
    count_ = (CountBefore(lines, line, 8 * kStrips) + 7) / 8;
    data_ = input.data + line * input.row_stride;
    gap_ = 8 * input.row_stride;
    scales_ = input.scales + LineTerm(input.scale_map, reading, line);
    scale_gaps_[0] = LineTerm(input.scale_map, reading, 8);
    scale_gaps_[1] = LineTerm(input.scale_map, reading, 32);
  }

  // The strips from term `k` on. `step` is the first term of the warp's step, which exists.
  __device__ void Load(uint32_t step, uint32_t k, uint32_t depth, RawStrip (&raw)[kStrips]) const {
    const std::byte* const data = data_ + uint64_t{k / kStripLength} * reading_.strip_bytes();
    const std::byte* const scales =
        scales_ + DepthTerm(input_.scale_map, reading_, k < depth ? k : step);
    const auto scale = [&](int i) {
      return scales + i % 4 * scale_gaps_[0] + i / 4 * scale_gaps_[1];
    };
    const int count = k < depth ? count_ : 0;
#pragma unroll
    for (int i = 0; i < kStrips; ++i) raw[i] = {};
    // Each branch stands outside its loop, so that all the loads follow each other.
    const auto load_as = [&](Encoding encoding) {
      const Reading unscaled = {encoding, Scaling::kNone};
#pragma unroll
      for (int i = 0; i < kStrips; ++i) {
        if (i >= count) continue;
        raw[i] = LoadStrip<false>(unscaled, data + i * gap_, 0, kStripLength, nullptr, {});
      }
    };
    if (reading_.strip_bytes() == 32) return load_as(Encoding::kHalves);
    reading_.encoding == Encoding::kBytes ? load_as(Encoding::kBytes) : load_as(Encoding::kNibbles);
    if (reading_.scaling == Scaling::kStrips) {
#pragma unroll
      for (int i = 0; i < kStrips; ++i) {
        if (i < count) raw[i].second.x = cuda::Load<uint8_t>(scale(i));
      }
    } else if (reading_.scaling == Scaling::kPartialSums) {
#pragma unroll
      for (int i = 0; i < kStrips; ++i) {
        if (i < count_) raw[i].second.x = cuda::Load<uint32_t>(scale(i));
      }
    }
  }

  __device__ const Reading& reading() const { return reading_; }

  __device__ float PartialScale(const RawStrip& raw) const {
    return reading_.scaling == Scaling::kPartialSums ? __uint_as_float(raw.second.x) : 1;
  }

 private:
  const MatmulInput& input_;
  const Reading& reading_;
  int count_;  // Of the strips whose lines exist.
  const std::byte* data_;
  int64_t gap_;
  const std::byte* scales_;
  int64_t
      scale_gaps_[2];  // Swizzled scales advance in one way within 32 lines, and another beyond.
};

// Element e of square (i, j) is of weight line 16 * i + 8 * (e / 2) + lane / 4, and of token
// 8 * j + 2 * (lane % 4) + e % 2.
using Sums = float[kWeightStrips / 2][kTokenStrips][4];

// kGeneral allows float16 tokens in two parts, and scales for partial sums.
template <bool kGeneral>
__device__ void AddStep(bool float16, const Lines<kTokenStrips>& a, const Lines<kWeightStrips>& b,
                        const RawStrip (&raw_tokens)[kTokenStrips],
                        const RawStrip (&raw_weights)[kWeightStrips], int part, bool many_tokens,
                        Sums& sums) {
  Pairs tokens[kTokenStrips];
  float token_scales[kTokenStrips][2] = {};
#pragma unroll
  for (int j = 0; j < kTokenStrips; ++j) {
    DecodeStrip<kGeneral, false>(a.reading(), raw_tokens[j], part, tokens[j]);
    if constexpr (kGeneral) {
      const float own = a.PartialScale(raw_tokens[j]);
      token_scales[j][0] = __shfl_sync(kAllLanes, own, LaneId() % 4 * 2 * kLanesToLine);
      token_scales[j][1] = __shfl_sync(kAllLanes, own, (LaneId() % 4 * 2 + 1) * kLanesToLine);
    }
  }
#pragma unroll
  for (int i = 0; i < kWeightStrips / 2; ++i) {
    Pairs upper;
    Pairs lower;
    DecodeStrip<false, false>(b.reading(), raw_weights[2 * i], 0, upper);
    DecodeStrip<false, false>(b.reading(), raw_weights[2 * i + 1], 0, lower);
#pragma unroll
    for (int j = 0; j < kTokenStrips; ++j) {
      if (j > 0 && !many_tokens) continue;
      float partial[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) partial[e] = kGeneral ? 0 : sums[i][j][e];
      WithAtom(float16, [&](auto atom) {
#pragma unroll
        for (int n = 0; n < kStripPairs; n += 2) {
          AddProduct(atom, partial, {upper[n], lower[n], upper[n + 1], lower[n + 1]}, tokens[j][n],
                     tokens[j][n + 1]);
        }
      });
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const float scale = b.PartialScale(raw_weights[2 * i + e / 2]) * token_scales[j][e % 2];
        sums[i][j][e] = kGeneral ? fmaf(partial[e], scale, sums[i][j][e]) : partial[e];
      }
    }
  }
}

// With the weights' encoding as a constant, a step is straight code.
template <bool kGeneral, Encoding kWeights>
__device__ void AddSteps(const MatmulParams& p, const ResultTile& tile, int warp, Sums& sums) {
  const MatmulJob& job = *tile.job;
  Reading of_weights = p.b;
  of_weights.encoding = kWeights;
  const Lines<kTokenStrips> a(job.a, p.a, tile.row, job.rows);
  const Lines<kWeightStrips> b(job.b, of_weights, tile.col, job.cols);
  const bool float16 = !kGeneral && kWeights == Encoding::kHalves && p.float16;
  const bool many_tokens = tile.row + 8 < job.rows;
  const int parts = kGeneral && p.a.encoding == Encoding::kFloat16Parts ? 2 : 1;
  const auto depth = static_cast<uint32_t>(job.depth);
#pragma unroll 1
  for (uint32_t step = warp * kStepDepth; step < depth; step += kWarps * kStepDepth) {
    const uint32_t k = step + LaneId() % kLanesToLine * kStripLength;
    RawStrip weights[kWeightStrips];
    RawStrip tokens[kTokenStrips];
    b.Load(step, k, depth, weights);
    a.Load(step, k, depth, tokens);
#pragma unroll 1
    for (int part = 0; part < parts; ++part) {
      AddStep<kGeneral>(float16, a, b, tokens, weights, part, many_tokens, sums);
    }
  }
}

template <bool kGeneral>
__global__ void __launch_bounds__(kThreads, kGeneral ? 2 : 3)
    MultiplyFewRows(const __grid_constant__ MatmulParams p) {
  // The padding keeps the stores from meeting a bank conflict.
  __shared__ __align__(16) float parts[kWarps][kFewRowsTile.rows][kFewRowsTile.cols + 4];
  const ResultTile tile = FindResultTile<kFewRowsTile>(p);
  if (tile.job == nullptr) return;
  const MatmulJob& job = *tile.job;
  const int warp = static_cast<int>(threadIdx.x / kWarpLanes);
  Sums sums = {};
  if (p.b.encoding == Encoding::kBytes) {
    AddSteps<kGeneral, Encoding::kBytes>(p, tile, warp, sums);
  } else if (p.b.encoding == Encoding::kNibbles) {
    AddSteps<kGeneral, Encoding::kNibbles>(p, tile, warp, sums);
  } else {
    AddSteps<kGeneral, Encoding::kHalves>(p, tile, warp, sums);
  }

#pragma unroll
  for (int n = 0; n < kWeightStrips / 2 * kTokenStrips * 4; ++n) {
    const int i = n / 4 / kTokenStrips;
    const int j = n / 4 % kTokenStrips;
    const int e = n % 4;
    parts[warp][8 * j + LaneId() % 4 * 2 + e % 2][16 * i + e / 2 * 8 + LaneId() / 4] =
        sums[i][j][e];
  }
  __syncthreads();
  constexpr int kThreadsAcross = kFewRowsTile.cols / ResultColumns::kCount;
  const int col = threadIdx.x % kThreadsAcross * ResultColumns::kCount;
  const ResultColumns columns(p, job, tile.col + col);
#pragma unroll 1
  for (int row = threadIdx.x / kThreadsAcross; row < kFewRowsTile.rows;
       row += kThreads / kThreadsAcross) {
    float4 total = {};
#pragma unroll
    for (const auto& part : parts) {
      const auto four = reinterpret_cast<const float4&>(part[row][col]);
      total = {total.x + four.x, total.y + four.y, total.z + four.z, total.w + four.w};
    }
    columns.Store(tile.row + row, total);
  }
}

}  // namespace

void SetFewRowsFunctions(ThisBuild, MatmulFunctions& functions) {
  functions.few_rows[0] = {"multiply_few_rows", MultiplyFewRows<false>};
  functions.few_rows[1] = {"multiply_few_rows_general", MultiplyFewRows<true>};
}

}  // namespace stridewise::cuda

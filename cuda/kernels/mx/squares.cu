// Quantizing and dequantizing in any block format. A square's blocks are its cells. Each has
// entries in shared memory, where the threads that hold its elements meet.

#include <cstddef>
#include <cstdint>

#include "stridewise/core/numeric/scale_rules.h"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/codes.cuh"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/mx/tile.cuh"
#include "stridewise/cuda/kernels/mx/tile_part.cuh"

namespace stridewise::cuda {
namespace {

constexpr int kMaxCells = kSquareSide * kSquareSide / 16;

// Of this block of threads.
__device__ MxTile FindSquare(const MxTilesParams& p) {
  uint32_t square = blockIdx.x;
  const MxJob* job = &p.only;
  if (p.jobs != nullptr) {
    const int index = FindJob(p.starts, p.job_count, square);
    job = p.jobs + index;
    square -= __ldg(p.starts + index);
  }
  const auto across = static_cast<uint32_t>(SquareCount(1, job->cols));
  return {job, int64_t{square / across} * kSquareSide, int64_t{square % across} * kSquareSide};
}

__device__ void LoadOwnPart(const MxTilesParams& p, const MxTile& square, TilePart& part) {
  constexpr int kAcross = kSquareSide / kMxTileCols;
  const int warp = static_cast<int>(threadIdx.x / kWarpLanes);
  const MxTile tile{square.job, square.row + warp / kAcross * kMxTileRows,
                    square.col + warp % kAcross * kMxTileCols};
  if (square.job->values != nullptr) return LoadPart(tile, /*spare=*/false, p.value_dtype, part);
  VisitElement(p.options.element, [&]<typename Element>(Element) {
    DecodePart<Element>(tile, /*spare=*/false, p.options.format(), part);
  });
}

class Cells {
 public:
  // A block, by its place in the matrix's grid.
  struct Place {
    int64_t row;
    int64_t col;
    bool exists;
    bool starts_here;  // False in all but the first square of a larger block.
  };

  __device__ Cells(const MxTile& square, BlockShape block) : square_(square) {
    row_shift_ = __ffsll(block.rows) - 1;
    col_shift_ = __ffsll(block.cols) - 1;
    down_ = min(row_shift_, kSideShift);
    across_ = min(col_shift_, kSideShift);
  }

  __device__ int count() const { return kSquareSide * kSquareSide >> (down_ + across_); }

  // Whether neighbours in a row lie in different cells. Otherwise a strip lies within one.
  __device__ bool narrow() const { return across_ == 0; }

  __device__ int Of(int64_t row, int64_t col) const {
    return (static_cast<int>(row & (kSquareSide - 1)) >> down_ << (kSideShift - across_)) +
           (static_cast<int>(col & (kSquareSide - 1)) >> across_);
  }

  __device__ Place PlaceOf(int cell) const {
    const int64_t row = square_.row + (cell >> (kSideShift - across_) << down_);
    const int64_t col = square_.col + (cell << across_) % kSquareSide;
    return {row >> row_shift_, col >> col_shift_,
            row < square_.job->rows && col < square_.job->cols,
            row >> row_shift_ << row_shift_ == row && col >> col_shift_ << col_shift_ == col};
  }

  // The threads share the cells out in the same way at each call.
  template <typename Visit>
  __device__ void ForEachOwn(const Visit& visit) const {
#pragma unroll 1
    for (int cell = static_cast<int>(threadIdx.x); cell < count(); cell += kSquareThreads) {
      visit(cell);
    }
  }

 private:
  static constexpr int kSideShift = 7;
  static_assert(kSquareSide == 1 << kSideShift);

  MxTile square_;
  int row_shift_;  // The logarithms of a block's extents, and of those of its part in the square.
  int col_shift_;
  int down_;
  int across_;
};

__device__ std::byte* ScaleAt(const MxMatrixBytes<std::byte>& form, bool rowwise, Cells::Place at) {
  return form.scales + form.scale_map.Offset(rowwise ? at.row : at.col, rowwise ? at.col : at.row);
}

struct Largest {
  __device__ static uint32_t Combine(uint32_t a, uint32_t b) { return max(a, b); }
  __device__ static void Into(uint32_t* total, uint32_t x) { atomicMax(total, x); }
};

struct Sum {
  __device__ static uint32_t Combine(uint32_t a, uint32_t b) { return a + b; }
  __device__ static void Into(uint32_t* total, uint32_t x) { atomicAdd(total, x); }
};

// Sets each cell's total from `term(value, cell)` of its elements. All threads call it, and what
// they wrote before is seen by `term`.
template <typename Op, typename Term>
__device__ void Fold(const Cells& cells, const TilePart& part, uint32_t* totals, const Term& term) {
  cells.ForEachOwn([&](int cell) { totals[cell] = 0; });
  __syncthreads();
  const int step = cells.narrow() ? 1 : 0;
  // The rows of two neighbouring strips lie in one block of 16 x 1.
#pragma unroll
  for (int i = 0; i < kTileStrips; i += 2) {
    const int upper = cells.Of(part.Row(i), part.col);
    const int lower = cells.Of(part.Row(i + 1), part.col);
    uint32_t of_upper = 0;
    uint32_t of_lower = 0;
#pragma unroll
    for (int c = 0; c < kStrip; ++c) {
      const uint32_t a = term(part.values[i][c], upper + c * step);
      const uint32_t b = term(part.values[i + 1][c], lower + c * step);
      if (cells.narrow()) Op::Into(totals + upper + c, Op::Combine(a, b));
      of_upper = Op::Combine(of_upper, a);
      of_lower = Op::Combine(of_lower, b);
    }
    if (cells.narrow()) continue;
    Op::Into(totals + upper, of_upper);
    Op::Into(totals + lower, of_lower);
  }
  __syncthreads();
}

__device__ uint32_t Magnitude(float value) { return __float_as_uint(value) & ~kFloatSignBit; }

__global__ void __launch_bounds__(kSquareThreads)
    MeasureSquares(const __grid_constant__ SquaresParams p) {
  __shared__ uint32_t maxima[kSquareSide];
  const MxTile square = FindSquare(p.list);
  TilePart part;
  LoadOwnPart(p.list, square, part);
  const Cells cells(square, p.measured);
  const uint32_t limit = p.finite_only ? kFloatInfinityBits : kFloatSignBit;
  Fold<Largest>(cells, part, maxima, [limit](float value, int) {
    return Magnitude(value) < limit ? Magnitude(value) : 0;
  });
  cells.ForEachOwn([&](int cell) {
    const Cells::Place at = cells.PlaceOf(cell);
    if (!at.exists) return;
    atomicMax(reinterpret_cast<uint32_t*>(square.job->amax) + at.row + at.col,
              maxima[cell] > kFloatInfinityBits ? kFloatNanBits : maxima[cell]);
  });
}

struct CellTables {
  uint32_t totals[kMaxCells];
  uint32_t scales[kMaxCells];
  float factors[kMaxCells];
  // For a search.
  uint8_t chosen[kMaxCells];
  float tried[kMaxCells];
  float least[kMaxCells];
};

struct RuleTraits {
  bool divides;
  int candidates;
};

// From the maxima in `totals`.
__device__ __noinline__ RuleTraits ChooseScales(const MxTilesParams& p, float amax, Cells cells,
                                                CellTables& tables) {
  RuleTraits traits;
  VisitScaleRule(p.options, p.value_dtype, amax, [&]<typename Rule>(const Rule& rule) {
    traits = {rule.divides(), Rule::kCandidates};
    cells.ForEachOwn([&](int cell) {
      const BlockScale scale = rule.Choose(__uint_as_float(tables.totals[cell]));
      tables.scales[cell] = scale.bits;
      tables.chosen[cell] = static_cast<uint8_t>(scale.bits);
      tables.factors[cell] = tables.tried[cell] = scale.factor;
    });
  });
  return traits;
}

// Judges candidate `n` by the errors in `totals`, and offers the next.
__device__ __noinline__ void JudgeCandidate(const MxTilesParams& p, float amax, Cells cells, int n,
                                            CellTables& tables) {
  VisitScaleRule(p.options, p.value_dtype, amax, [&]<typename Rule>(const Rule& rule) {
    if constexpr (Rule::kCandidates > 1) {
      cells.ForEachOwn([&](int cell) {
        const auto [scale, weight] = rule.Nth(tables.chosen[cell], n);
        const float error = static_cast<float>(tables.totals[cell]) * weight;
        if (n == 0 || error < tables.least[cell]) {
          tables.least[cell] = error;
          tables.scales[cell] = scale.bits;
          tables.factors[cell] = scale.factor;
        }
        tables.tried[cell] = rule.Nth(tables.chosen[cell], n + 1).scale.factor;
      });
    }
  });
}

__device__ void QuantizeForm(const MxTilesParams& p, const MxTile& square, bool rowwise,
                             const TilePart& part, CellTables& tables) {
  const MxJob& job = *square.job;
  const MxMatrixBytes<std::byte> out = rowwise ? job.rowwise : job.columnwise;
  const BlockFormat format = p.options.format();
  const Cells cells(square,
                    format.BlockIn(rowwise ? MxDirection::kRowwise : MxDirection::kColumnwise));
  const auto* measured = reinterpret_cast<const uint32_t*>(job.amax);
  const float amax = format.has_tensor_scale() ? __uint_as_float(*measured) : 0;
  if (format.block.cols == kWholeExtent) {
    cells.ForEachOwn([&](int cell) {
      const Cells::Place at = cells.PlaceOf(cell);
      tables.totals[cell] = at.exists ? measured[at.row + at.col] : 0;
    });
  } else {
    Fold<Largest>(cells, part, tables.totals, [](float value, int) { return Magnitude(value); });
  }
  const RuleTraits rule = ChooseScales(p, amax, cells, tables);
#pragma unroll 1
  for (int n = 0; n < rule.candidates && p.options.rounding == MxRounding::kSearch; ++n) {
    Fold<Sum>(cells, part, tables.totals, [&](float value, int cell) {
      return E2M1Error(ApplyFactor(value, tables.tried[cell], rule.divides));
    });
    JudgeCandidate(p, amax, cells, n, tables);
  }
  cells.ForEachOwn([&](int cell) {
    const Cells::Place at = cells.PlaceOf(cell);
    if (!at.exists || !at.starts_here) return;
    StoreBits(ScaleAt(out, rowwise, at), static_cast<int>(format.scale_bytes()),
              tables.scales[cell]);
    if (out.tensor_scale == nullptr || at.row + at.col != 0) return;
    StoreBits(out.tensor_scale, sizeof(float),
              __float_as_uint(TensorScaleFor(p.options, p.value_dtype, amax)));
  });
  __syncthreads();

  const int step = cells.narrow() ? 1 : 0;
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    if (part.Count(i) == 0) continue;
    const float* factors = tables.factors + cells.Of(part.Row(i), part.col);
    Strip scaled;
#pragma unroll
    for (int c = 0; c < kStrip; ++c) {
      scaled[c] = ApplyFactor(part.values[i][c], factors[c * step], rule.divides);
    }
    VisitElement(format.element, [&]<typename Element>(Element) {
      StoreScaled<Element>(part.Codes<Element>(out, i), out.col_stride, part.count, scaled, true);
    });
  }
  __syncthreads();
}

// Either direction or both from one read. For sm_100, ptxas would spill to fit a second block.
__global__ void __launch_bounds__(kSquareThreads, SW_ARCH >= 1000 ? 1 : 0)
    QuantizeSquares(const __grid_constant__ SquaresParams p) {
  __shared__ CellTables tables;
  const MxTile square = FindSquare(p.list);
  TilePart part;
  LoadOwnPart(p.list, square, part);
#pragma unroll 1
  for (int form = square.job->values == nullptr ? 1 : 0; form < 2; ++form) {
    if ((form == 0 ? square.job->rowwise : square.job->columnwise).codes == nullptr) continue;
    QuantizeForm(p.list, square, form == 0, part, tables);
  }
}

// A thread's item is one vector of values: kCount elements.
template <typename Element, int kCount>
__device__ void DequantizeSquare(const MxTile& square, const MxMatrixBytes<std::byte>& in,
                                 const Cells& cells, const float* multipliers, DType dtype) {
  constexpr int kAcross = kSquareSide / kCount;
  constexpr int kDown = kSquareThreads / kAcross;
  constexpr int kItems = 4;
  constexpr int kPerByte = 8 / kCodeBits<Element>;
  const MxJob& job = *square.job;
  const int64_t col = square.col + threadIdx.x % kAcross * kCount;
  const int count = CountBefore(job.cols, col, kCount);
  const int64_t end = min(job.rows, square.row + kSquareSide);
  const int step = cells.narrow() ? 1 : 0;
#pragma unroll 1
  for (int64_t first = square.row + threadIdx.x / kAcross; first < end && count > 0;
       first += kDown * kItems) {
    Run runs[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int64_t row = first + i * kDown;
      runs[i] = {in.codes + row * in.row_stride + col / kPerByte * in.col_stride,
                 row < end ? count / kPerByte : 0};
    }
    uint4 held[kItems];
    LoadRuns(runs, {in.col_stride, 1, kCount / kPerByte}, held);
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int64_t row = first + i * kDown;
      const float* own = multipliers + cells.Of(row, col);
      StoreRun(job.values + row * job.row_stride + col * job.col_stride, row < end ? count : 0,
               {job.col_stride, kVectorBytes / kCount, kVectorBytes},
               Dequantize<Element, kCount>(held[i], [&](int c) { return own[c * step]; }, dtype));
    }
  }
}

template <int kCount>
__global__ void __launch_bounds__(kSquareThreads)
    DequantizeSquares(const __grid_constant__ SquaresParams p) {
  __shared__ float multipliers[kMaxCells];
  const MxTile square = FindSquare(p.list);
  const bool rowwise = square.job->rowwise.codes != nullptr;
  const MxMatrixBytes<std::byte> in = rowwise ? square.job->rowwise : square.job->columnwise;
  const BlockFormat format = p.list.options.format();
  const Cells cells(square,
                    format.BlockIn(rowwise ? MxDirection::kRowwise : MxDirection::kColumnwise));
  cells.ForEachOwn([&](int cell) {
    const Cells::Place at = cells.PlaceOf(cell);
    multipliers[cell] =
        at.exists ? format.Multiplier(ScaleAt(in, rowwise, at), in.tensor_scale) : 1;
  });
  __syncthreads();
  VisitElement(format.element, [&]<typename Element>(Element) {
    DequantizeSquare<Element, kCount>(square, in, cells, multipliers, p.list.value_dtype);
  });
}

}  // namespace

void SetSquareFunctions(ThisBuild, MxFunctions& functions) {
  functions.measure_squares = {"measure_squares", MeasureSquares};
  functions.quantize_squares = {"quantize_squares", QuantizeSquares};
  functions.dequantize_squares[0] = {"dequantize_squares_16", DequantizeSquares<8>};
  functions.dequantize_squares[1] = {"dequantize_squares_32", DequantizeSquares<4>};
}

}  // namespace stridewise::cuda

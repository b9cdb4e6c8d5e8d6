// Embedding lookup. Each sum is taken by one thread, in the order of the indices, so it has the
// CPU's bits. Neighbouring lanes take neighbouring pieces of a row.

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/embedding/kernels.h"
#include "stridewise/cuda/kernels/embedding/params.h"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/scan.cuh"

namespace stridewise::cuda {
namespace {

constexpr int kRowsInFlight = 4;
constexpr int kPieceElements = 16;
using Sums = float[kPieceElements];

// AddEmbeddingElement for a piece of an integer row.
template <int kBits>
__device__ void AddCodes(Sums& sums, float weight, const uint4& piece, uint32_t header) {
  const FloatPair stored = DecodePair<Float16>(header);
  const float scale = weight * stored.low;
  const float bias = weight * stored.high;
#pragma unroll
  for (int i = 0; i < kPieceElements; ++i) {
    const uint32_t code = WordOf(piece, i * kBits / 32) >> (i * kBits % 32) & ((1 << kBits) - 1);
    // Converting an integer runs at a quarter of the rate of adding.
    sums[i] = fmaf(scale, __uint_as_float(0x4B000000 | code) - 0x1p23F, sums[i] + bias);
  }
}

__device__ void AddPiece(Sums& sums, float weight, const uint4& piece, uint32_t header,
                         EmbeddingFormat format, EmbeddingFp8 fp8) {
  if (format == EmbeddingFormat::kInt8) return AddCodes<8>(sums, weight, piece, header);
  if (format == EmbeddingFormat::kInt4) return AddCodes<4>(sums, weight, piece, header);
  if (format == EmbeddingFormat::kInt2) return AddCodes<2>(sums, weight, piece, header);
  if (format == EmbeddingFormat::kFp8) {
#pragma unroll
    for (int i = 0; i < kPieceElements; ++i) {
      sums[i] = fmaf(weight, fp8.Decode(static_cast<uint8_t>(WordOf(piece, i / 4) >> i % 4 * 8)),
                     sums[i]);
    }
    return;
  }
  float values[8] = {};
  if (format == EmbeddingFormat::kFp32) {
    DecodeValues<4>(piece, DType::kFloat32, values);
  } else {
    Decode<Float16, 8>(piece, values);
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) sums[i] = fmaf(weight, values[i], sums[i]);
}

__global__ void __launch_bounds__(kThreads) Lookup(const __grid_constant__ LookupParams p) {
  const uint32_t warp = WarpInGrid();
  if (warp >= p.warps) return;
  const int job = FindJob(p.starts, p.job_count, warp);
  const EmbeddingBags bags = p.jobs[job].bags;
  const int64_t pieces = p.jobs[job].pieces;
  const int64_t item = int64_t{warp - __ldg(p.starts + job)} * kWarpLanes + LaneId();
  const int64_t bag = item / pieces;
  if (bag >= bags.count) return;
  const int64_t piece = item - bag * pieces;

  const LookupEmbeddingsArgs& args = p.args;
  const EmbeddingRows<const std::byte>& table = bags.table;
  const int piece_bytes = PieceBytes(table.format);
  const int header_bytes = EmbeddingHeaderBytes(table.format);
  // The last piece takes in a row's padding, and so stays a vector.
  const int bytes = table.dim == 0 ? 0 : CountBefore(table.pitch, piece * piece_bytes, piece_bytes);
  const int word = bytes % 4 == 0 ? 4 : 1;
  const int index_size = args.index_dtype == DType::kInt32 ? 4 : 8;

  const int64_t begin = bags.Start(bag);
  const int64_t end = bags.Start(bag + 1);
  int64_t bad = 0;
  Sums sums = {};
#pragma unroll 1
  for (int64_t first = begin; first < end; first += kRowsInFlight) {
    int64_t indices[kRowsInFlight];
    float weights[kRowsInFlight];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t position = min(first + i, end - 1);
      const uint64_t bits = LoadBits(args.indices + position * index_size, index_size);
      indices[i] = index_size == 4 ? static_cast<int32_t>(bits) : static_cast<int64_t>(bits);
      weights[i] =
          args.weights == nullptr
              ? 1
              : __uint_as_float(static_cast<uint32_t>(LoadBits(args.weights + position * 4, 4)));
    }
    Run runs[kRowsInFlight];
    Run header_runs[kRowsInFlight];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t row = first + i < end ? bags.Row(indices[i], bad) : EmbeddingBags::kPruned;
      runs[i] = header_runs[i] = {};
      if (row == EmbeddingBags::kPruned || bytes == 0) continue;
      header_runs[i] = {table.data + row * table.pitch, header_bytes / 4};
      runs[i] = {header_runs[i].first + piece * piece_bytes, word == 4 ? bytes / 4 : bytes};
    }
    uint4 held[kRowsInFlight];
    uint4 headers[kRowsInFlight];
    LoadRuns(runs, {word, word, piece_bytes}, held);
    LoadRuns(header_runs, {4, 4, 4}, headers);
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      if (runs[i].count != 0)
        AddPiece(sums, weights[i], held[i], headers[i].x, table.format, table.fp8);
    }
  }
  if (bad != 0 && piece == 0) atomicAdd(p.bad, static_cast<unsigned long long>(bad));

  const int bits = EmbeddingBits(table.format);
  const int elements = piece_bytes * 8 / bits;
  const int64_t first_col = piece * elements - header_bytes * 8 / bits;
  const float factor = args.mean && end > begin ? 1 / static_cast<float>(end - begin) : 1;
  const int size = ValueSize(args.out_dtype);
#pragma unroll
  for (int i = 0; i < kPieceElements; i += 4) {
    const int64_t col = first_col + i;
    if (i >= elements || col < 0 || col >= table.dim) continue;
    const float values[] = {sums[i] * factor, sums[i + 1] * factor, sums[i + 2] * factor,
                            sums[i + 3] * factor};
    StoreRun(bags.out + bag * args.out_row_stride + col * size, CountBefore(table.dim, col, 4),
             {size, size, 4 * size}, EncodeValues<4>(values, args.out_dtype));
  }
}

__global__ void __launch_bounds__(kThreads) CheckOffsets(const OffsetsParams p) {
  const int64_t i = FirstItem<1>();
  if (i >= p.count) return;
  const int64_t least = i == 0 ? 0 : p.offsets[i - 1];
  if (p.offsets[i] < least || p.offsets[i] > p.indices) atomicOr(p.disordered, 1);
}

// One warp, which has work only if the offsets are bad.
__global__ void __launch_bounds__(kWarpLanes) RepairOffsets(const OffsetsParams p) {
  if (*p.disordered == 0) return;
  int64_t last = p.offsets[p.count - 1];
  if (last < 0 || last > p.indices || (p.count > 1 && last < p.offsets[p.count - 2])) {
    last = p.indices;
  }
  __syncwarp();
  int64_t largest = 0;
  for (int64_t first = 0; first < p.count; first += kWarpLanes) {
    const int64_t i = first + LaneId();
    const int64_t offset = i < p.count - 1 ? min(p.offsets[i], p.indices) : last;
    const int64_t before = MaxBefore(offset, largest);
    if (i < p.count) p.offsets[i] = max(before, offset);
  }
}

}  // namespace

void SetEmbeddingFunctions(ThisBuild, EmbeddingFunctions& functions) {
  functions.lookup = {"lookup", Lookup};
  functions.check_offsets = {"check_offsets", CheckOffsets};
  functions.repair_offsets = {"repair_offsets", RepairOffsets};
}

}  // namespace stridewise::cuda

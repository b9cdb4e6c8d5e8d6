// The kernels that move bytes unchanged: copy, fill, many copies at once, padding and transposing.

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/copy/kernels.h"
#include "stridewise/cuda/kernels/copy/params.h"
#include "stridewise/cuda/kernels/copy/transpose_tile.cuh"
#include "stridewise/cuda/kernels/locate.cuh"

namespace stridewise::cuda {
namespace {

using Places = Place<2>[kCopyItems];

__device__ bool IsWhole(const Units& units, const Place<2>& place) {
  return place.valid && place.inner != units.short_index;
}

template <typename Unit>
__device__ void MoveWholeUnits(const Units& units, const Places& places) {
  Unit held[kCopyItems] = {};
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    if (IsWhole(units, places[i])) held[i] = Load<Unit>(units.src + places[i].offsets[1]);
  }
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    if (IsWhole(units, places[i])) Store(units.dst + places[i].offsets[0], held[i]);
  }
}

__device__ void MoveMisaligned(const Units& units, const Places& places) {
  Run runs[kCopyItems];
  std::byte* targets[kCopyItems];
  const int log_width = __ffs(units.width) - 1;
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    // Each unit but a run's first starts this much sooner, which aligns it.
    const int skew = Misalignment(units.dst + places[i].offsets[0], kVectorBytes);
    const int sooner = places[i].inner == 0 ? 0 : skew;
    const int bytes = CountBefore(units.misaligned_run, places[i].inner * kVectorBytes - sooner,
                                  kVectorBytes - skew + sooner);
    runs[i] = {units.src + places[i].offsets[1] - sooner, places[i].valid ? bytes >> log_width : 0};
    targets[i] = units.dst + places[i].offsets[0] - sooner;
  }
  uint4 held[kCopyItems];
  LoadPackedRuns(runs, units.width, held);
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i)
    StoreRun(targets[i], runs[i].count, {units.width, units.width, kVectorBytes}, held[i]);
}

__device__ void MoveUnits(const Units& units, const Places& places) {
  if (units.misaligned_run != 0) return MoveMisaligned(units, places);
  if (units.width == 16) MoveWholeUnits<uint4>(units, places);
  if (units.width == 8) MoveWholeUnits<uint2>(units, places);
  if (units.width == 4) MoveWholeUnits<uint32_t>(units, places);
  if (units.width == 2) MoveWholeUnits<uint16_t>(units, places);
  if (units.width == 1) MoveWholeUnits<uint8_t>(units, places);
  if (units.short_index < 0) return;
#pragma unroll
  for (const Place<2>& place : places) {
    if (!place.valid || place.inner != units.short_index) continue;
    Scatter(units.dst + place.offsets[0], 1, 1, units.short_bytes,
            Gather(units.src + place.offsets[1], 1, 1, units.short_bytes));
  }
}

__global__ void __launch_bounds__(kThreads) Move(const __grid_constant__ MoveParams p) {
  Places places;
  Locate(p.walk, FirstItem<kCopyItems>(), kThreads, places);
  MoveUnits(p.units, places);
}

__global__ void __launch_bounds__(kThreads) MoveMany(const MoveManyParams p) {
  const uint32_t tile = WarpInGrid();
  if (tile >= p.tiles) return;
  const int index = FindJob(p.starts, p.job_count, tile);
  const MoveJob job = p.jobs[index];
  const int64_t begin = int64_t{tile - __ldg(p.starts + index)} * kMoveTileUnits;
  const int count = CountBefore(job.count, begin, kMoveTileUnits);
#pragma unroll 1
  for (int first = LaneId(); first < count; first += kWarpLanes * kCopyItems) {
    Places places;
    Locate(p.steps + job.first_step, job.rank, job.wide, job.count, begin + first, kWarpLanes,
           places);
    MoveUnits(job.units, places);
  }
}

__global__ void __launch_bounds__(kThreads) Fill(const __grid_constant__ MoveParams p) {
  Places places;
  Locate(p.walk, FirstItem<kCopyItems>(), kThreads, places);
#pragma unroll
  for (const Place<2>& place : places) {
    // A misaligned element takes several units.
    const int first = static_cast<int>(place.inner * p.units.width) & (kVectorBytes - 1);
    const uint4 bits =
        FromHalves((first < 8 ? p.pattern[0] : p.pattern[1]) >> first % 8 * 8, p.pattern[1]);
    std::byte* dst = p.units.dst + place.offsets[0];
    if (IsWhole(p.units, place)) {
      StoreAligned(dst, p.units.width, bits);
    } else if (place.valid) {
      Scatter(dst, 1, 1, p.units.short_bytes, bits);
    }
  }
}

__global__ void __launch_bounds__(kThreads) StoreBytes(const __grid_constant__ StoreParams p) {
  for (int64_t i = threadIdx.x; i < p.nbytes; i += kThreads) p.dst[i] = p.bytes[i];
}

// The source of such a copy is seldom aligned, but every store is a vector.
__global__ void __launch_bounds__(kThreads) Pad(const __grid_constant__ RunParams p) {
  const int size = p.dst_type.size;
  const int per_vector = kVectorBytes / size;
  Places places;
  Locate(p.walk, FirstItem<kCopyItems>(), kThreads, places);
  Run runs[kCopyItems];
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    const int count =
        places[i].valid ? CountBefore(p.src_length, places[i].inner * per_vector, per_vector) : 0;
    runs[i] = {p.src + (count != 0 ? places[i].offsets[1] : 0), count};
  }
  uint4 held[kCopyItems];
  if (p.src_stride == size) {
    LoadPackedRuns(runs, size, held);
  } else {
    LoadRuns(runs, {p.src_stride, size, kVectorBytes}, held);
  }
#pragma unroll
  for (int i = 0; i < kCopyItems; ++i) {
    if (!places[i].valid) continue;
    StoreRun(p.dst + places[i].offsets[0],
             CountBefore(p.dst_length, places[i].inner * per_vector, per_vector),
             {size, size, kVectorBytes}, held[i]);
  }
}

template <typename Element, int kCount>
__device__ uint4 Pack(const Element (&elements)[kCount]) {
  constexpr int kSize = sizeof(Element);
  if constexpr (kSize == kVectorBytes) {
    return elements[0];
  } else {
    uint64_t halves[2] = {};
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      halves[k * kSize / 8] |= uint64_t{elements[k]} << (k * kSize % 8 * 8);
    }
    return FromHalves(halves[0], halves[1]);
  }
}

// Reads a square tile in vectors along its rows, and writes it in vectors along its columns. In
// between, vector v of row r lies at v ^ (r / kPerVector % 8): the lanes that collect a column then
// hit different banks, with no padding to break the alignment.
//
// Unless kAligned, lines may start at any element. The vectors of a column then start early enough
// to be aligned, and the lane of the first one stores both ends of the column, by element.
template <typename Element, bool kAligned>
__global__ void __launch_bounds__(kThreads, kAligned ? 6 : 4)
    Transpose(const __grid_constant__ TransposeParams p) {
  constexpr int kSize = sizeof(Element);
  constexpr int kSide = TransposeSide(kSize);
  constexpr int kPerVector = kVectorBytes / kSize;
  constexpr int kVectors = kSide / kPerVector;  // In a line of the tile.
  constexpr int kLinesAtOnce = kThreads / kVectors;
  constexpr int kItems = kSide / kLinesAtOnce;
  __shared__ __align__(16) uint4 tile[kSide][kVectors];

  const TransposeTile at = FindTransposeTile(p, kSide);
  const int vector = static_cast<int>(threadIdx.x % kVectors);
  const int first_line = static_cast<int>(threadIdx.x / kVectors);

  Run runs[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int row = first_line + i * kLinesAtOnce;
    runs[i] = {at.src + row * p.src_row_stride + vector * kVectorBytes,
               row < at.rows ? CountBefore(at.cols, vector * kPerVector, kPerVector) : 0};
  }
  uint4 held[kItems];
  if constexpr (kAligned) {
    LoadRuns(runs, {kSize, kSize, kVectorBytes}, held);
  } else {
    LoadPackedRuns(runs, kSize, held);
  }
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int row = first_line + i * kLinesAtOnce;
    tile[row][vector ^ (row / kPerVector % 8)] = held[i];
  }
  __syncthreads();

#pragma unroll 1
  for (int col = first_line; col < at.cols; col += kLinesAtOnce) {
    std::byte* const column = at.dst + col * p.dst_col_stride;
    const int first =
        vector * kPerVector - (kAligned ? 0 : Misalignment(column, kVectorBytes) / kSize);
    const auto row_of = [first](int k) { return static_cast<unsigned>(first + k) % kSide; };
    Element elements[kPerVector];
#pragma unroll
    for (int k = 0; k < kPerVector; ++k) {
      const unsigned row = kAligned ? first + k : row_of(k);
      const unsigned swizzle = (kAligned ? vector : row / kPerVector) % 8;
      const uint4& source = tile[row][(col / kPerVector) ^ swizzle];
      elements[k] = reinterpret_cast<const Element*>(&source)[col % kPerVector];
    }
    if (first >= 0 && first + kPerVector <= at.rows) {
      Store(column + first * kSize, Pack(elements));
      continue;
    }
#pragma unroll
    for (int k = 0; k < kPerVector; ++k) {
      if (static_cast<int>(row_of(k)) < at.rows) Store(column + row_of(k) * kSize, elements[k]);
    }
  }
}

}  // namespace

void SetCopyFunctions(ThisBuild, CopyFunctions& functions) {
  functions.move = {"move", Move};
  functions.fill = {"fill", Fill};
  functions.move_many = {"move_many", MoveMany};
  functions.store = {"store", StoreBytes};
  functions.pad = {"pad", Pad};
  functions.transpose[0] = {"transpose_8", Transpose<uint8_t, true>};
  functions.transpose[1] = {"transpose_16", Transpose<uint16_t, true>};
  functions.transpose[2] = {"transpose_32", Transpose<uint32_t, true>};
  functions.transpose[3] = {"transpose_64", Transpose<uint64_t, true>};
  functions.transpose[4] = {"transpose_128", Transpose<uint4, true>};
  functions.transpose_misaligned[0] = {"transpose_misaligned_8", Transpose<uint8_t, false>};
  functions.transpose_misaligned[1] = {"transpose_misaligned_16", Transpose<uint16_t, false>};
}

}  // namespace stridewise::cuda

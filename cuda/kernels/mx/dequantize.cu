// MX dequantization. Most of the traffic is the values, so a thread's item is one vector of them:
// kCount elements.

#include <cstddef>
#include <cstdint>

#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/codes.cuh"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/mx/tile.cuh"

namespace stridewise::cuda {
namespace {

__device__ float ScaleOf(uint8_t code) { return Float8E8M0{code}.ToFloat(); }

template <int kCount>
__global__ void __launch_bounds__(kThreads) DequantizeRows(const __grid_constant__ MxRowsParams p) {
  constexpr int kLanesToBlock = kMxBlockSize / kCount;
  const int skipped = LaneId() % kLanesToBlock * kCount;
  Place<3> blocks[kDequantizeItems];
  Locate(p.walk, FirstItem<kDequantizeItems>() / kLanesToBlock, kThreads / kLanesToBlock, blocks);
  Run runs[kDequantizeItems];
  uint8_t scales[kDequantizeItems];
#pragma unroll
  for (int i = 0; i < kDequantizeItems; ++i) {
    runs[i] = {p.codes + blocks[i].offsets[MxLoop::kCodes] + skipped * p.code_stride,
               blocks[i].valid ? kCount : 0};
    scales[i] = Load<uint8_t>(p.scales + blocks[i].offsets[MxLoop::kScales]);
  }
  uint4 codes[kDequantizeItems];
  LoadRuns(runs, {p.code_stride, 1, kCount}, codes);
#pragma unroll
  for (int i = 0; i < kDequantizeItems; ++i) {
    const auto scale = [factor = ScaleOf(scales[i])](int) { return factor; };
    const auto values = [&] {
      switch (p.options.element) {
        case MxElement::kE4M3:
          return Dequantize<Float8E4M3, kCount>(codes[i], scale, p.value_dtype);
        case MxElement::kE5M2:
          return Dequantize<Float8E5M2, kCount>(codes[i], scale, p.value_dtype);
        case MxElement::kE2M1:  // Those go by tiles.
          break;
      }
      __builtin_unreachable();
    };
    StoreRun(p.values + blocks[i].offsets[MxLoop::kValues] + skipped * p.value_stride,
             runs[i].count, {p.value_stride, kVectorBytes / kCount, kVectorBytes}, values());
  }
}

// A tile has 64 scales, and each lane loads two: those of its row, or of two neighbouring columns.
// They come in the low 16 bits. A scale that does not exist is 1.
__device__ uint32_t LoadScalePair(const MxTile& tile, const MxMatrixBytes<std::byte>& in,
                                  bool rowwise) {
  constexpr uint8_t kOne = 127;
  uint32_t pair = 0;
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const int64_t row = tile.row + (rowwise ? LaneId() : 0);
    const int64_t col = tile.col + (rowwise ? k * kMxBlockSize : 2 * LaneId() + k);
    const int64_t offset =
        in.scale_map.Offset(rowwise ? row : col, (rowwise ? col : row) / kMxBlockSize);
    const bool exists = in.scales != nullptr && row < tile.job->rows && col < tile.job->cols;
    pair |= uint32_t{exists ? Load<uint8_t>(in.scales + offset) : kOne} << 8 * k;
  }
  return pair;
}

template <typename Element, int kCount>
__device__ void DequantizeTile(const MxTile& tile, DType dtype) {
  constexpr int kLanesAcross = kMxTileCols / kCount;
  constexpr int kLanesDown = kWarpLanes / kLanesAcross;
  constexpr int kItems = 8;
  constexpr int kPerByte = 8 / (Element::kSignShift + 1);
  const MxJob& job = *tile.job;
  const bool rowwise = job.rowwise.codes != nullptr;
  const MxMatrixBytes<std::byte> in = rowwise ? job.rowwise : job.columnwise;
  const uint32_t scale_pair = LoadScalePair(tile, in, rowwise);

  const int col = LaneId() % kLanesAcross * kCount;  // Rows and columns count within the tile.
  const int rows = CountBefore(job.rows, tile.row, kMxTileRows);
  const int count = CountBefore(job.cols, tile.col + col, kCount);
  const int code_bytes = in.scales == nullptr ? 0 : count / kPerByte;
  const int64_t row_stride = job.row_stride;
  const RunShape value_shape{job.col_stride, kVectorBytes / kCount, kVectorBytes};
  const std::byte* const codes =
      in.codes + tile.row * in.row_stride + (tile.col + col) / kPerByte * in.col_stride;
  std::byte* const values = job.values + tile.row * row_stride + (tile.col + col) * job.col_stride;
#pragma unroll 1
  for (int band = 0; band < rows; band += kLanesDown * kItems) {
    const int first = band + LaneId() / kLanesAcross;
    Run runs[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int row = first + i * kLanesDown;
      runs[i] = {codes + row * in.row_stride, row < rows ? code_bytes : 0};
    }
    uint4 held[kItems];
    LoadRuns(runs, {in.col_stride, 1, kCount / kPerByte}, held);

    float scales[kCount] = {};
#pragma unroll
    for (int c = 0; c < kCount; c += 2) {
      if (rowwise) break;
      const uint32_t pair = __shfl_sync(kAllLanes, scale_pair, (col + c) / 2);
      scales[c] = ScaleOf(static_cast<uint8_t>(pair));
      scales[c + 1] = ScaleOf(static_cast<uint8_t>(pair >> 8));
    }
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int row = first + i * kLanesDown;
      if (rowwise) {
        const uint32_t pair = __shfl_sync(kAllLanes, scale_pair, row);
        const float scale = ScaleOf(static_cast<uint8_t>(pair >> col / kMxBlockSize * 8));
#pragma unroll
        for (float& each : scales) each = scale;
      }
      StoreRun(values + row * row_stride, row < rows ? count : 0, value_shape,
               Dequantize<Element, kCount>(held[i], [&](int c) { return scales[c]; }, dtype));
    }
  }
}

// ptxas needs more registers for sm_100.
template <int kCount>
__global__ void __launch_bounds__(kThreads, SW_ARCH >= 1000 ? 3 : 5)
    DequantizeTiles(const __grid_constant__ MxTilesParams p) {
  const MxTile tile = FindMxTile(p);
  if (tile.job == nullptr) return;
  VisitElement(p.options.element, [&]<typename Element>(Element) {
    DequantizeTile<Element, kCount>(tile, p.value_dtype);
  });
}

}  // namespace

void SetDequantizeFunctions(ThisBuild, MxFunctions& functions) {
  functions.dequantize_rows[0] = {"dequantize_rows_16", DequantizeRows<8>};
  functions.dequantize_rows[1] = {"dequantize_rows_32", DequantizeRows<4>};
  functions.dequantize_tiles[0] = {"dequantize_tiles_16", DequantizeTiles<8>};
  functions.dequantize_tiles[1] = {"dequantize_tiles_32", DequantizeTiles<4>};
}

}  // namespace stridewise::cuda

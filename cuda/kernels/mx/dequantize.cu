// MX dequantization. Most of the traffic is the values, so a thread's item is one vector of them:
// kCount elements.

#include <cstddef>
#include <cstdint>

#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/cuda/kernel.h"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/mx/tile.cuh"

namespace stridewise::cuda {
namespace {

__device__ float ScaleOf(uint8_t code) { return Float8E8M0{code}.ToFloat(); }

// `scale(i)` is that of element i.
template <int kCount, typename Scale>
__device__ uint4 Dequantize(const uint4& codes, MxElement element, Scale scale, DType dtype) {
  float values[kCount] = {};
  switch (element) {
    case MxElement::kE4M3:
      Decode<Float8E4M3, kCount>(codes, values);
      break;
    case MxElement::kE5M2:
      Decode<Float8E5M2, kCount>(codes, values);
      break;
    case MxElement::kE2M1:
      Decode<Float4E2M1, kCount>(codes, values);
      break;
  }
  SW_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const float value = values[i] * scale(i);
    values[i] = value == value ? value : __uint_as_float(kFloatNanBits);
  }
  return EncodeValues<kCount>(values, kCount == 4 ? DType::kFloat32 : dtype);
}

template <int kCount>
__global__ void __launch_bounds__(kThreads) DequantizeRows(const __grid_constant__ MxRowsParams p) {
  constexpr int kLanesToBlock = kMxBlockSize / kCount;
  const int skipped = LaneId() % kLanesToBlock * kCount;
  Place<3> blocks[kDequantizeItems];
  Locate(p.walk, FirstItem<kDequantizeItems>() / kLanesToBlock, kThreads / kLanesToBlock, blocks);
  Run runs[kDequantizeItems];
  uint8_t scales[kDequantizeItems];
  SW_UNROLL
  for (int i = 0; i < kDequantizeItems; ++i) {
    runs[i] = {p.codes + blocks[i].offsets[MxLoop::kCodes] + skipped * p.code_stride,
               blocks[i].valid ? kCount : 0};
    scales[i] = Load<uint8_t>(p.scales + blocks[i].offsets[MxLoop::kScales]);
  }
  uint4 codes[kDequantizeItems];
  LoadRuns(runs, {p.code_stride, 1, kCount}, codes);
  const MxElement element =
      p.options.element == MxElement::kE4M3 ? MxElement::kE4M3 : MxElement::kE5M2;
  SW_UNROLL
  for (int i = 0; i < kDequantizeItems; ++i) {
    const float scale = ScaleOf(scales[i]);
    StoreRun(p.values + blocks[i].offsets[MxLoop::kValues] + skipped * p.value_stride,
             runs[i].count, {p.value_stride, kVectorBytes / kCount, kVectorBytes},
             Dequantize<kCount>(codes[i], element, [scale](int) { return scale; }, p.value_dtype));
  }
}

template <int kCount>
__global__ void __launch_bounds__(kThreads)
    DequantizeTiles(const __grid_constant__ MxTilesParams p) {
  constexpr int kLanesAcross = kMxTileCols / kCount;
  constexpr int kLanesDown = kWarpLanes / kLanesAcross;
  const MxTile tile = FindMxTile(p);
  if (tile.job == nullptr) return;
  const MxJob& job = *tile.job;
  const bool rowwise = job.rowwise.codes != nullptr;
  const MxMatrixBytes<std::byte> in = rowwise ? job.rowwise : job.columnwise;
  const int64_t col = tile.col + LaneId() % kLanesAcross * kCount;
  const int count = CountBefore(job.cols, col, kCount);
  if (count == 0) return;
  const int pairs = MxElementsPerByte(p.options.element) == 2 ? 1 : 0;
  const bool spare = in.scales == nullptr;

  // A value has one scale from its row and one from its column, of which one is 1.
  constexpr uint8_t kOne = 127;
  float column_scales[kCount];
  SW_UNROLL
  for (int c = 0; c < kCount; ++c) {
    const bool has = !rowwise && !spare && c < count;
    column_scales[c] = ScaleOf(
        has ? Load<uint8_t>(in.scales + in.scale_map.Offset(col + c, tile.row / kMxBlockSize))
            : kOne);
  }

  const int64_t end = min(job.rows, tile.row + kMxTileRows);
  std::byte* const values = job.values + col * job.col_stride;
  const int64_t row_stride = job.row_stride;
  const RunShape value_shape{job.col_stride, kVectorBytes / kCount, kVectorBytes};
  SW_KEEP_LOOP
  for (int64_t first = tile.row + LaneId() / kLanesAcross; first < end;
       first += kLanesDown * kDequantizeItems) {
    Run runs[kDequantizeItems];
    uint8_t row_scales[kDequantizeItems];
    SW_UNROLL
    for (int i = 0; i < kDequantizeItems; ++i) {
      const int64_t row = first + i * kLanesDown;
      const bool read = row < end && !spare;
      runs[i] = {in.codes + row * in.row_stride + (col >> pairs) * in.col_stride,
                 read ? count >> pairs : 0};
      row_scales[i] = read && rowwise
                          ? Load<uint8_t>(in.scales + in.scale_map.Offset(row, col / kMxBlockSize))
                          : kOne;
    }
    uint4 codes[kDequantizeItems];
    LoadRuns(runs, {in.col_stride, 1, kCount >> pairs}, codes);
    SW_UNROLL
    for (int i = 0; i < kDequantizeItems; ++i) {
      const int64_t row = first + i * kLanesDown;
      const float row_scale = ScaleOf(row_scales[i]);
      const auto scale = [&](int c) { return row_scale * column_scales[c]; };
      StoreRun(values + row * row_stride, row < end ? count : 0, value_shape,
               Dequantize<kCount>(codes[i], p.options.element, scale, p.value_dtype));
    }
  }
}

}  // namespace

void SetDequantizeFunctions(ThisBuild, MxFunctions& functions) {
  functions.dequantize_rows[0] = {"dequantize_rows_16", DequantizeRows<8>};
  functions.dequantize_rows[1] = {"dequantize_rows_32", DequantizeRows<4>};
  functions.dequantize_tiles[0] = {"dequantize_tiles_16", DequantizeTiles<8>};
  functions.dequantize_tiles[1] = {"dequantize_tiles_32", DequantizeTiles<4>};
}

}  // namespace stridewise::cuda

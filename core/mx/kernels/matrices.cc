#include "stridewise/core/mx/kernels/matrices.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/mx/kernels/runs.h"
#include "stridewise/core/mx/kernels/scales.h"
#include "stridewise/core/mx/kernels/strips.h"

namespace stridewise::cpu {
namespace {

using enum MxDirection;

// A strip stays in the second-level cache between its two directions.
constexpr int64_t kStripCols = 4096;

// The blocks of a strip.
Rectangle BlocksOf(const Strip& strip, MxDirection direction) {
  return BlocksCovering(strip, kMxFp8.BlockIn(direction));
}

// Calls `run(row, blocks)` for each row of a strip, or once if its rows follow on without gaps.
template <typename ValueByte, typename MxByte, typename Run>
void ForEachRun(Tile<ValueByte> values, Tile<MxByte> codes, TileShape shape, MxElement element,
                const Run& run) {
  const int64_t blocks = shape.cols / kMxBlockSize;
  if (values.row_stride == shape.cols * values.col_stride &&
      codes.row_stride == shape.cols / MxElementsPerByte(element)) {
    return run(0, shape.rows * blocks);
  }
  for (int64_t row = 0; row < shape.rows; ++row) run(row, blocks);
}

void QuantizeStrip(const QuantizeMxMatricesArgs& args, const QuantizeMxMatricesArgs::Matrix& matrix,
                   const Strip& strip) {
  const MxElement element = args.options.element;
  auto staged = ValuesOf(matrix, strip, args.value_dtype);
  const InputTile values = staged.Read();
  std::byte scales[kStripCols];
  if (matrix.rowwise.codes != nullptr) {
    CodesOf(matrix.rowwise, strip, element)
        .Fill(
            strip.stores,
            [&](OutputTile codes, Stores stores) {
              ForEachRun(values, codes, strip.shape, element, [&](int64_t row, int64_t blocks) {
                QuantizeMxRun(codes.at(row, 0), scales + row * blocks, values.at(row, 0),
                              args.value_dtype, blocks, args.options, stores);
              });
            },
            /*joined=*/matrix.col_stride != ElementSize(args.value_dtype));
    TransferScales(matrix.rowwise, kRowwise, BlocksOf(strip, kRowwise), 1, scales);
  }
  if (matrix.columnwise.codes != nullptr) {
    CodesOf(matrix.columnwise, strip, element)
        .Fill(strip.stores, [&](OutputTile codes, Stores stores) {
          QuantizeMxColumns(codes, scales, values, args.value_dtype, strip.shape, args.options,
                            stores);
        });
    TransferScales(matrix.columnwise, kColumnwise, BlocksOf(strip, kColumnwise), 1, scales);
  }
}

void DequantizeStrip(const DequantizeMxMatricesArgs& args,
                     const DequantizeMxMatricesArgs::Matrix& matrix, const Strip& strip) {
  const bool rowwise = matrix.rowwise.codes != nullptr;
  auto staged = CodesOf(rowwise ? matrix.rowwise : matrix.columnwise, strip, args.format.element);
  const InputTile codes = staged.Read();
  std::byte scales[kStripCols];
  ValuesOf(matrix, strip, args.value_dtype)
      .Fill(strip.stores, [&](OutputTile values, Stores stores) {
        if (rowwise) {
          TransferScales(matrix.rowwise, kRowwise, BlocksOf(strip, kRowwise), 1, scales);
          ForEachRun(values, codes, strip.shape, args.format.element,
                     [&](int64_t row, int64_t blocks) {
                       DequantizeMxRun(values.at(row, 0), args.value_dtype, codes.at(row, 0),
                                       scales + row * blocks, blocks, args.format.element, stores);
                     });
        } else {
          TransferScales(matrix.columnwise, kColumnwise, BlocksOf(strip, kColumnwise), 1, scales);
          DequantizeMxColumns(values, args.value_dtype, codes, scales, strip.shape,
                              args.format.element, stores);
        }
      });
}

// Whether bfloat16 holds every value under these scales. Under a small one, the least elements are
// below its range.
bool FitsBf16(const std::byte* scales, int64_t count) {
  constexpr std::byte kLeast{16};
  return std::count_if(scales, scales + count, [](std::byte scale) { return scale < kLeast; }) == 0;
}

// As RecodeMxColumns, for any strip. The values go no further than the cache.
void RequantizeThroughValues(OutputTile codes, std::byte* scales, InputTile row_codes,
                             const std::byte* row_scales, TileShape strip, MxOptions options,
                             Stores stores) {
  alignas(64) std::byte buffer[kMxBlockSize * kMaxRecodedCols * sizeof(BFloat16)];
  const int64_t blocks = strip.cols / kMxBlockSize;
  const DType dtype =
      FitsBf16(row_scales, strip.rows * blocks) ? DType::kBFloat16 : DType::kFloat32;
  const int64_t size = ElementSize(dtype);
  const int64_t most = std::ssize(buffer) / kMxBlockSize / size;
  for (int64_t col = 0; col < strip.cols; col += most) {
    const TileShape shape{strip.rows, std::min(most, strip.cols - col)};
    const int64_t byte = col / MxElementsPerByte(options.element);
    const OutputTile values{buffer, shape.cols * size, size};
    for (int64_t row = 0; row < shape.rows; ++row) {
      DequantizeMxRun(values.at(row, 0), dtype, row_codes.at(row, byte),
                      row_scales + row * blocks + col / kMxBlockSize, shape.cols / kMxBlockSize,
                      options.element, Stores::kCached);
    }
    QuantizeMxColumns(codes.From(0, byte), scales + col, {buffer, values.row_stride, size}, dtype,
                      shape, options, stores);
  }
}

void RequantizeStrip(const RequantizeMxMatricesArgs& args,
                     const RequantizeMxMatricesArgs::Matrix& matrix, const Strip& strip) {
  const MxOptions& options = args.options;
  const auto& [codes, row_stride, col_stride, all_scales, scale_map, unused] = matrix.rowwise;
  const MxMatrixBytes<const std::byte> in{codes, row_stride, col_stride, all_scales, scale_map};
  std::byte row_scales[kMaxRecodedCols + kRecodedScaleSlack] = {};
  TransferScales(in, kRowwise, BlocksOf(strip, kRowwise), 1, row_scales);
  auto staged = CodesOf(in, strip, options.element);
  const InputTile from = staged.Read();
  std::byte scales[kMaxRecodedCols];
  CodesOf(matrix.columnwise, strip, options.element)
      .Fill(strip.stores, [&](OutputTile to, Stores stores) {
        if (RecodeMxColumns(to, scales, from, row_scales, strip.shape, options, stores)) return;
        RequantizeThroughValues(to, scales, from, row_scales, strip.shape, options, stores);
      });
  TransferScales(matrix.columnwise, kColumnwise, BlocksOf(strip, kColumnwise), 1, scales);
}

// A width that leaves no narrow strip at the end, and keeps strips on whole cache lines.
int64_t EvenWidth(int64_t cols) {
  return RoundUp(CeilDiv(cols, CeilDiv(cols, kMaxRecodedCols)), 128);
}

template <typename Args>
void ForEachMxStrip(const Args& args, const CpuTuning& tuning, ThreadPool& pool,
                    void (*visit)(const Args&, const typename Args::Matrix&, const Strip&)) {
  ForEachStrip(
      args, tuning, pool,
      [&](const auto& matrix) {
        return TileShape{kMxBlockSize,
                         HasPackedRows(matrix, args.value_dtype) ? kStripCols : kStagedCols};
      },
      [&](const auto& matrix, const Strip& strip) { visit(args, matrix, strip); });
}

}  // namespace

void QuantizeMxMatrices(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning,
                        ThreadPool& pool) {
  ForEachMxStrip(args, tuning, pool, &QuantizeStrip);
}

void RequantizeMxMatrices(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                          ThreadPool& pool) {
  // Codes are read where a quantization would read values of one byte.
  const QuantizeMxMatricesArgs work{args.matrices, args.count, DType::kUInt8, args.options};
  ForEachStrip(
      work, tuning, pool,
      [](const auto& matrix) {
        const bool packed = matrix.rowwise.col_stride == 1 && matrix.columnwise.col_stride == 1;
        return TileShape{kMxBlockSize, packed ? EvenWidth(matrix.cols) : kStagedCols};
      },
      [&](const auto& matrix, const Strip& strip) { RequantizeStrip(args, matrix, strip); });
}

void DequantizeMxMatrices(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                          ThreadPool& pool) {
  ForEachMxStrip(args, tuning, pool, &DequantizeStrip);
}

}  // namespace stridewise::cpu

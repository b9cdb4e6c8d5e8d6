#include "stridewise/core/mx/kernels/matrices.h"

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
        .Fill(strip.stores, [&](OutputTile codes, Stores stores) {
          ForEachRun(values, codes, strip.shape, element, [&](int64_t row, int64_t blocks) {
            QuantizeMxRun(codes.at(row, 0), scales + row * blocks, values.at(row, 0),
                          args.value_dtype, blocks, args.options, stores);
          });
        });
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

void DequantizeMxMatrices(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                          ThreadPool& pool) {
  ForEachMxStrip(args, tuning, pool, &DequantizeStrip);
}

}  // namespace stridewise::cpu

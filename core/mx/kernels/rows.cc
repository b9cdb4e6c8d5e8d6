#include "stridewise/core/mx/kernels/rows.h"

#include <cstdint>
#include <type_traits>

#include "stridewise/core/cpu/staging.h"
#include "stridewise/core/cpu/tiling.h"
#include "stridewise/core/mx/kernels/runs.h"

namespace stridewise::cpu {
namespace {

// Calls `run(values, codes, scales, blocks, stores)` on packed runs of blocks.
template <typename Args, typename Run>
void ForEachMxRun(const Args& args, const CpuTuning& tuning, ThreadPool& pool, const Run& run) {
  using ValueByte = std::remove_pointer_t<decltype(args.values)>;
  using MxByte = std::remove_pointer_t<decltype(args.codes)>;
  const MxLoop& loop = args.loop;
  const int64_t value_size = ElementSize(args.value_dtype);
  const Tiling<3> tiling(loop.blocks, {loop.value_stride, loop.code_stride, 0},
                         kMxBlockSize * (value_size + 1) + 1, tuning);

  // Short rows are gathered even if contiguous, so that the kernel sees whole groups of blocks.
  const bool direct = loop.value_stride == value_size && loop.code_stride == 1 &&
                      tiling.cols() >= kMxBlocksPerGroup;
  TileShape shape = direct ? TileShape{1, kRunElements}
                           : StagedShape(tiling.cols() * kMxBlockSize, tiling.transposes());
  shape.cols /= kMxBlockSize;

  tiling.Run(shape, pool, [&](const Tiling<3>::Piece& piece) {
    const TileShape elements{piece.shape.rows, piece.shape.cols * kMxBlockSize};
    Tile<ValueByte> value_tile = tiling.TileOf(piece, MxLoop::kValues, args.values);
    Tile<MxByte> code_tile = tiling.TileOf(piece, MxLoop::kCodes, args.codes);
    value_tile.col_stride = loop.value_stride;
    code_tile.col_stride = loop.code_stride;
    Staged<ValueByte, kStagedElements * sizeof(float)> values(value_tile, elements, value_size);
    Staged<MxByte, kStagedElements> codes(code_tile, elements, 1);
    Staged<MxByte, kRunElements / kMxBlockSize> scales(
        tiling.TileOf(piece, MxLoop::kScales, args.scales), piece.shape, 1);
    run(values, codes, scales, piece.shape.rows * piece.shape.cols, tiling.stores());
  });
}

}  // namespace

void QuantizeMxRows(const QuantizeMxArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  ForEachMxRun(args, tuning, pool,
               [&](auto& values, auto& codes, auto& scales, int64_t blocks, Stores stores) {
                 QuantizeMxRun(codes.destination(), scales.destination(), values.Read(),
                               args.value_dtype, blocks, args.options,
                               codes.direct() ? stores : Stores::kCached);
                 codes.Flush(stores);
                 scales.Flush(Stores::kCached);
               });
}

void DequantizeMxRows(const DequantizeMxArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  ForEachMxRun(args, tuning, pool,
               [&](auto& values, auto& codes, auto& scales, int64_t blocks, Stores stores) {
                 DequantizeMxRun(values.destination(), args.value_dtype, codes.Read(),
                                 scales.Read(), blocks, args.format.element,
                                 values.direct() ? stores : Stores::kCached);
                 values.Flush(stores);
               });
}

}  // namespace stridewise::cpu

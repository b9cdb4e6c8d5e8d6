// A strip holds whole blocks, unless one is the whole matrix. It is taken a band of rows at a time,
// and a band is read twice: for its maxima, and then from the cache to encode it. A band whose rows
// are not packed is staged piece by piece.

#include "stridewise/core/mx/kernels/blocks.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/mx/kernels/reference.h"
#include "stridewise/core/mx/kernels/scales.h"
#include "stridewise/core/mx/kernels/strips.h"
#include "stridewise/core/numeric/scale_rules.h"

namespace stridewise::cpu {
namespace {

using enum MxDirection;

// A band of blocks that are one row high stays in the first-level cache, and a taller one in the
// second.
constexpr int64_t kFlatBandElements = 8192;
constexpr int64_t kTallBandBytes = int64_t{256} << 10;

// What quantizing must not cut. A scale for the whole matrix is known beforehand.
BlockShape Indivisible(BlockShape block) {
  return block == kBlockMatrix ? BlockShape{1, 1} : block;
}

template <typename Matrix>
TileShape StripShape(const Matrix& matrix, DType dtype, BlockShape unit, bool each_column) {
  const int64_t rows = std::max(unit.rows, kStagedRows);
  if (unit.cols == kWholeExtent) return {rows, kWholeExtent};
  if (!HasPackedRows(matrix, dtype)) return {rows, kStagedCols};
  int64_t widest = each_column ? kMaxBlocksAtOnce : kFlatBandElements;
  if (unit.rows > 1 && unit.rows != kWholeExtent) {
    widest = std::min(widest, kTallBandBytes / unit.rows / ElementSize(dtype));
  }
  return {rows, RoundUp(CeilDiv(matrix.cols, CeilDiv(matrix.cols, widest)), kStagedCols)};
}

// The part of a strip whose scales are handled together.
template <typename Matrix>
class Band {
 public:
  // Calls `visit(band)` for each band of `strip`.
  template <typename Visit>
  static void ForEach(const Matrix& matrix, DType dtype, BlockShape block, BlockShape unit,
                      const Rectangle& strip, const Visit& visit) {
    const bool packed = HasPackedRows(matrix, dtype);
    const int64_t flat_rows = packed ? CeilDiv(kFlatBandElements, strip.shape.cols) : kStagedRows;
    const int64_t rows = unit.rows > 1 ? unit.rows : flat_rows;
    for (int64_t done = 0; done < strip.shape.rows; done += rows) {
      const TileShape shape{std::min(rows, strip.shape.rows - done), strip.shape.cols};
      visit(Band(matrix, dtype, block, packed, {strip.row + done, strip.col, shape}));
    }
  }

  const Rectangle& blocks() const { return blocks_; }

  // Calls `visit(piece, tile, entry)`, where `entry` is the index of the piece's first block.
  template <typename Visit>
  void ForEachPiece(const Visit& visit) const {
    const TileShape most = packed_ ? elements_.shape : TileShape{kStagedRows, kStagedCols};
    BlockTile tile = tile_;
    for (int64_t row = 0; row < elements_.shape.rows; row += most.rows) {
      for (int64_t col = 0; col < elements_.shape.cols; col += most.cols) {
        tile.shape = {std::min(most.rows, elements_.shape.rows - row),
                      std::min(most.cols, elements_.shape.cols - col)};
        visit(Rectangle{elements_.row + row, elements_.col + col, tile.shape}, tile,
              tile.RowStart(row) + (col >> tile.col_shift));
      }
    }
  }

  // The distance in bytes to the band that probably comes next: the one below within a strip, and
  // otherwise the one to the right. Where rows are read twice from memory, it is to the next row.
  int64_t Ahead(int64_t row_stride, int64_t bits_each) const {
    if (!packed_) return 0;
    const TileShape shape = elements_.shape;
    if (shape.rows > 128) return row_stride;
    if (shape.rows < kStagedRows && (elements_.row + shape.rows) % kStagedRows != 0) {
      return shape.rows * row_stride;
    }
    const int64_t above = std::max(shape.rows, kStagedRows) - shape.rows;
    if (elements_.col + shape.cols < cols_) return shape.cols * bits_each / 8 - above * row_stride;
    return shape.rows * row_stride - elements_.col * bits_each / 8;
  }

 private:
  Band(const Matrix& matrix, DType dtype, BlockShape block, bool packed, const Rectangle& elements)
      : elements_(elements),
        blocks_(BlocksCovering(elements, block)),
        tile_{elements.shape, dtype, std::countr_zero(static_cast<uint64_t>(block.rows)),
              std::countr_zero(static_cast<uint64_t>(block.cols)), blocks_.shape.cols},
        cols_(matrix.cols),
        packed_(packed) {}

  Rectangle elements_;
  Rectangle blocks_;
  BlockTile tile_;
  int64_t cols_;
  bool packed_;
};

// Makes one long row of a tile whose rows follow on without gaps, if its blocks allow that.
BlockTile Merged(BlockTile tile, int64_t value_stride, int64_t code_stride, int64_t per_byte) {
  const int64_t cols = tile.shape.cols;
  const bool one_block = tile.row_shift > 32 && tile.col_shift > 32;
  const bool whole_blocks =
      tile.row_shift == 0 && tile.col_shift < 32 && cols == tile.stride << tile.col_shift;
  if ((one_block || whole_blocks) && value_stride == cols * ElementSize(tile.dtype) &&
      code_stride * per_byte == cols) {
    tile.shape = {1, tile.shape.rows * cols};
  }
  return tile;
}

template <typename Matrix>
void FindMaxima(const Matrix& matrix, const Band<Matrix>& band, uint32_t* maxima) {
  std::fill_n(maxima, band.blocks().size() + kBlockSlack, 0);
  band.ForEachPiece([&](const Rectangle& piece, const BlockTile& tile, int64_t entry) {
    auto staged = ValuesOf(matrix, piece, tile.dtype);
    const InputTile values = staged.Read();
    RaiseMaxima(maxima + entry, values, Merged(tile, values.row_stride, tile.shape.cols, 1));
  });
}

// The blocks of a 4-bit format are small, so each lies within one piece.
void SearchPiece(const RuleInputs& rule, InputTile values, const BlockTile& tile, std::byte* scales,
                 float* factors) {
  if (tile.col_shift == 0) return SearchScales(rule, values, tile.shape, scales, factors);
  const int64_t length = int64_t{1} << tile.col_shift;
  const TileShape shape = Merged(tile, values.row_stride, tile.shape.cols, 1).shape;
  for (int64_t row = 0; row < shape.rows; ++row) {
    SearchScales(rule, {values.at(row, 0), values.col_stride, length * values.col_stride},
                 {length, shape.cols / length}, scales + tile.RowStart(row),
                 factors + tile.RowStart(row));
  }
}

using QuantizeMatrix = QuantizeMxMatricesArgs::Matrix;

void QuantizeBand(const RuleInputs& rule, const QuantizeMatrix& matrix, MxDirection direction,
                  const Band<QuantizeMatrix>& band, Stores stores, bool first) {
  const MxOptions& options = rule.options;
  const MxMatrixBytes<std::byte>& form = direction == kRowwise ? matrix.rowwise : matrix.columnwise;
  const int64_t count = band.blocks().size();
  alignas(64) uint32_t maxima[kMaxBlocksAtOnce + kBlockSlack];
  alignas(64) float factors[kMaxBlocksAtOnce + kBlockSlack];
  alignas(64) std::byte scales[kMaxBlocksAtOnce * sizeof(float)];
  const bool one_block = options.block == kBlockMatrix;
  if (one_block) {
    maxima[0] = BitsOf(rule.amax);
  } else {
    FindMaxima(matrix, band, maxima);
  }
  const Factors chosen = ChooseScales(rule, maxima, count, scales, factors);
  std::fill_n(factors + count, kBlockSlack, 1.0F);

  const int64_t ahead = band.Ahead(matrix.row_stride, 8 * ElementSize(rule.value_dtype));
  band.ForEachPiece([&](const Rectangle& piece, const BlockTile& tile, int64_t entry) {
    auto staged = ValuesOf(matrix, piece, tile.dtype);
    const InputTile values = staged.Read();
    if (options.rounding == MxRounding::kSearch) {
      SearchPiece(rule, values, tile, scales + entry, factors + entry);
    }
    CodesOf(form, piece, options.element).Fill(stores, [&](OutputTile codes, Stores how) {
      EncodeBlocks(
          codes, options.element, values,
          Merged(tile, values.row_stride, codes.row_stride, MxElementsPerByte(options.element)),
          {factors + entry, chosen.divide, chosen.in_range}, how, ahead);
    });
  });
  if (one_block && !first) return;
  TransferScales(form, direction, band.blocks(), options.format().scale_bytes(), scales);
}

// Both directions share the strips, and so one read of memory.
void QuantizeForms(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning, ThreadPool& pool,
                   bool rowwise, bool columnwise) {
  const BlockFormat format = args.options.format();
  const auto has = [&](const QuantizeMatrix& matrix, MxDirection direction) {
    return direction == kRowwise ? rowwise && matrix.rowwise.codes != nullptr
                                 : columnwise && matrix.columnwise.codes != nullptr;
  };
  const auto shape_of = [&](const QuantizeMatrix& matrix) {
    BlockShape unit = {1, 1};
    for (const MxDirection direction : {kRowwise, kColumnwise}) {
      if (!has(matrix, direction)) continue;
      const BlockShape own = Indivisible(format.BlockIn(direction));
      unit = {std::max(unit.rows, own.rows), std::max(unit.cols, own.cols)};
    }
    return StripShape(matrix, args.value_dtype, unit,
                      has(matrix, kColumnwise) && format.block.rows == 1);
  };
  ForEachStrip(args, tuning, pool, shape_of, [&](const QuantizeMatrix& matrix, const Strip& strip) {
    const RuleInputs rule{args.options, args.value_dtype,
                          matrix.amax != nullptr ? LoadUnaligned<float>(matrix.amax) : 0};
    for (const MxDirection direction : {kColumnwise, kRowwise}) {
      if (!has(matrix, direction)) continue;
      bool first = strip.row == 0 && strip.col == 0;
      std::byte* of_tensor =
          (direction == kRowwise ? matrix.rowwise : matrix.columnwise).tensor_scale;
      if (first && of_tensor != nullptr) {
        StoreUnaligned(of_tensor, TensorScaleFor(rule.options, rule.value_dtype, rule.amax));
      }
      const BlockShape block = format.BlockIn(direction);
      Band<QuantizeMatrix>::ForEach(
          matrix, args.value_dtype, block, Indivisible(block), strip, [&](const auto& band) {
            QuantizeBand(rule, matrix, direction, band, strip.stores, first);
            first = false;
          });
    }
  });
}

}  // namespace

void QuantizeBlocks(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  if (args.options.block != kBlockRow) return QuantizeForms(args, tuning, pool, true, true);
  // Only the whole matrix holds both whole rows and whole columns.
  QuantizeForms(args, tuning, pool, true, false);
  QuantizeForms(args, tuning, pool, false, true);
}

void DequantizeBlocks(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                      ThreadPool& pool) {
  using Matrix = DequantizeMxMatricesArgs::Matrix;
  const BlockFormat& format = args.format;
  const auto direction_of = [](const Matrix& matrix) {
    return matrix.rowwise.codes != nullptr ? kRowwise : kColumnwise;
  };
  const auto shape_of = [&](const Matrix& matrix) {
    // Nothing is read twice, so a strip need not be as tall as a block.
    return StripShape(matrix, args.value_dtype, {1, 1},
                      format.BlockIn(direction_of(matrix)).cols == 1);
  };
  ForEachStrip(args, tuning, pool, shape_of, [&](const Matrix& matrix, const Strip& strip) {
    const MxDirection direction = direction_of(matrix);
    const auto& form = direction == kRowwise ? matrix.rowwise : matrix.columnwise;
    const BlockShape block = format.BlockIn(direction);
    const auto decode = [&](const Band<Matrix>& band) {
      alignas(64) float multipliers[kMaxBlocksAtOnce + kBlockSlack];
      LoadMultipliers(form, format, direction, band.blocks(), multipliers);
      std::fill_n(multipliers + band.blocks().size(), kBlockSlack, 1.0F);
      const int64_t ahead = band.Ahead(form.row_stride, 8 / format.elements_per_byte());
      band.ForEachPiece([&](const Rectangle& piece, const BlockTile& tile, int64_t entry) {
        auto staged = CodesOf(form, piece, format.element);
        const InputTile codes = staged.Read();
        ValuesOf(matrix, piece, tile.dtype).Fill(strip.stores, [&](OutputTile values, Stores how) {
          DecodeBlocks(
              values, codes, format.element,
              Merged(tile, values.row_stride, codes.row_stride, format.elements_per_byte()),
              multipliers + entry, how, ahead);
        });
      });
    };
    Band<Matrix>::ForEach(matrix, args.value_dtype, block, {block.rows, 1}, strip, decode);
  });
}

void LargestMagnitudes(const LargestMagnitudesArgs& args, const CpuTuning& tuning,
                       ThreadPool& pool) {
  using Matrix = LargestMagnitudesArgs::Matrix;
  // The order of the elements does not matter, so a transposed matrix is read as it lies.
  const auto as_it_lies = [&](const Matrix& matrix, const Rectangle& strip) {
    Matrix part = matrix;
    part.values += strip.row * matrix.row_stride + strip.col * matrix.col_stride;
    part.rows = strip.shape.rows;
    part.cols = strip.shape.cols;
    if (matrix.row_stride == ElementSize(args.value_dtype)) {
      std::swap(part.rows, part.cols);
      std::swap(part.row_stride, part.col_stride);
    }
    return part;
  };
  const auto shape_of = [&](const Matrix& matrix) {
    constexpr int64_t kElements = int64_t{128} << 10;
    const bool transposed = matrix.row_stride == ElementSize(args.value_dtype);
    const int64_t length = std::min(transposed ? matrix.rows : matrix.cols, kElements);
    return transposed ? TileShape{length, kElements / length}
                      : TileShape{kElements / length, length};
  };
  ForEachStrip(args, tuning, pool, shape_of, [&](const Matrix& matrix, const Strip& strip) {
    Matrix part = as_it_lies(matrix, strip);
    uint32_t maxima[1 + kBlockSlack];
    Band<Matrix>::ForEach(part, args.value_dtype, kBlockMatrix, kBlockMatrix,
                          {0, 0, {part.rows, part.cols}},
                          [&](const auto& band) { FindMaxima(part, band, maxima); });
    uint32_t largest = maxima[0] > kFloatInfinityBits ? kFloatNanBits : maxima[0];
    if (args.finite_only && largest >= kFloatInfinityBits) {
      largest = 0;
      part.amax = reinterpret_cast<std::byte*>(&largest);
      reference::LargestMagnitudes({&part, 1, args.value_dtype, true});
    }
    const std::atomic_ref<uint32_t> shared(*reinterpret_cast<uint32_t*>(matrix.amax));
    uint32_t seen = shared.load();
    while (seen < largest && !shared.compare_exchange_weak(seen, largest)) {
    }
  });
}

}  // namespace stridewise::cpu

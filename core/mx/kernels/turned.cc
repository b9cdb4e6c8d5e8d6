#include "stridewise/core/mx/kernels/turned.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/kernel/per_thread.h"
#include "stridewise/core/mx/kernels/strips.h"
#include "stridewise/core/numeric/bits.h"

namespace stridewise::cpu {
namespace {

using Matrix = QuantizeMxMatricesArgs::Matrix;
using Form = MxMatrixBytes<std::byte>;

// Its codes fill half of a small second-level cache, and it starts on a whole tile of swizzled
// scales.
constexpr TileShape kPart = {1024, 256};
// Keeps the rows of turned codes out of each other's cache sets.
constexpr int64_t kPitch = kPart.rows + 64;

struct alignas(64) Scratch {
  std::byte rowwise[kPart.cols * kPitch];
  std::byte columnwise[kPart.cols * kPitch];
};

// A turned form keeps its scales, since their map counts lines and blocks in either direction.
Form WithCodesIn(std::byte* buffer, const Form& form) {
  if (form.codes == nullptr) return form;
  return {buffer, kPitch, 1, form.scales, form.scale_map, form.tensor_scale};
}

// Transposes each 2 x 2 square of 4-bit codes in two rows, which have room for a whole last word.
void TransposeSquares(std::byte* upper, std::byte* lower, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += sizeof(uint64_t)) {
    const auto a = LoadUnaligned<uint64_t>(upper + i);
    const auto b = LoadUnaligned<uint64_t>(lower + i);
    const uint64_t differing = ((a >> 4) ^ b) & 0x0F0F0F0F0F0F0F0F;
    StoreUnaligned(upper + i, a ^ (differing << 4));
    StoreUnaligned(lower + i, b ^ differing);
  }
}

// Moves turned codes to `form`, which has the elements of `shape`.
void TurnBack(const Form& form, std::byte* turned, TileShape shape, int64_t per_byte,
              Stores stores) {
  if (form.codes == nullptr) return;
  for (int64_t col = 0; per_byte == 2 && col < shape.cols; col += 2) {
    TransposeSquares(turned + col * kPitch, turned + (col + 1) * kPitch, shape.rows / 2);
  }
  // Through the first-level cache, so that each row of the result is written in one run.
  constexpr int64_t kRows = 64;
  alignas(64) std::byte rows[kRows * kPart.cols];
  const int64_t bytes = shape.cols / per_byte;
  for (int64_t first = 0; first < shape.rows; first += kRows) {
    const int64_t count = std::min(kRows, shape.rows - first);
    for (int64_t odd = 0; odd < per_byte; ++odd) {
      MoveTile({rows + odd * bytes, per_byte * bytes, 1},
               {turned + odd * kPitch + first / per_byte, 1, per_byte * kPitch},
               {count / per_byte, bytes}, 1, Stores::kCached);
    }
    MoveTile({form.codes + first * form.row_stride, form.row_stride, form.col_stride},
             {rows, bytes, 1}, {count, bytes}, 1, stores);
  }
}

}  // namespace

bool RepaysTurning(const QuantizeMxMatricesArgs& args) {
  const BlockFormat format = args.options.format();
  const int64_t size = ElementSize(args.value_dtype);
  const auto repays = [&](const Matrix& matrix) {
    // Turned, the rows must hold whole bytes, and the whole blocks that a rowwise form may need.
    const bool needs_blocks = matrix.columnwise.codes != nullptr && format.microscaled();
    return matrix.row_stride == size && matrix.col_stride != size && matrix.rows >= kMxBlockSize &&
           matrix.rows % (needs_blocks ? format.block.cols : format.elements_per_byte()) == 0;
  };
  return std::max(format.block.rows, format.block.cols) <= kPart.cols &&
         std::all_of(args.matrices, args.matrices + args.count, repays);
}

void QuantizeTurned(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning, ThreadPool& pool,
                    QuantizeKernel quantize) {
  constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
  const BlockFormat format = args.options.format();
  const auto quantize_alone = [&](const Matrix& part) {
    quantize({&part, 1, args.value_dtype, args.options},
             {.task_bytes = kNever, .streaming_bytes = kNever}, pool);
  };
  const auto visit = [&](const Matrix& matrix, const Strip& strip) {
    const auto [rows, cols] = strip.shape;
    const std::byte* const values =
        matrix.values + strip.row * matrix.row_stride + strip.col * matrix.col_stride;
    const Form rowwise =
        PartOf(matrix.rowwise, format, MxDirection::kRowwise, strip.row, strip.col);
    const Form columnwise =
        PartOf(matrix.columnwise, format, MxDirection::kColumnwise, strip.row, strip.col);
    auto* const scratch = internal::PerThread<Scratch>();
    if (scratch == nullptr) {
      return quantize_alone({rows, cols, values, matrix.row_stride, matrix.col_stride, rowwise,
                             columnwise, matrix.amax});
    }
    quantize_alone({cols, rows, values, matrix.col_stride, matrix.row_stride,
                    WithCodesIn(scratch->columnwise, columnwise),
                    WithCodesIn(scratch->rowwise, rowwise), matrix.amax});
    TurnBack(rowwise, scratch->rowwise, strip.shape, format.elements_per_byte(), strip.stores);
    TurnBack(columnwise, scratch->columnwise, strip.shape, format.elements_per_byte(),
             strip.stores);
  };
  ForEachStrip(args, tuning, pool, [](const Matrix&) { return kPart; }, visit);
}

}  // namespace stridewise::cpu

// The arguments of the kernels of block formats, under the rules of kernel/kernel.h. Those that
// take a list of matrices take any format. The others are compiled for MX, and refuse the rest.

#ifndef STRIDEWISE_CORE_MX_KERNELS_ARGS_H_
#define STRIDEWISE_CORE_MX_KERNELS_ARGS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/kernel/loop.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/numeric/mx_scales.h"

namespace stridewise {

// A walk over MXFP8 blocks. dims[0] runs along a row, so its strides for values and codes are 32
// element strides.
struct MxLoop {
  enum Operand : uint8_t { kValues, kCodes, kScales };

  Loop<3> blocks;
  int64_t value_stride;  // In bytes, from one element of a block to the next.
  int64_t code_stride;
};

// QuantizeMxBlock for every block.
struct QuantizeMxArgs {
  MxLoop loop;
  const std::byte* values;
  std::byte* codes;
  std::byte* scales;
  DType value_dtype;  // float32, bfloat16 or float16.
  MxOptions options;
};

// DequantizeMxElement for every element, rounded once to `value_dtype`.
struct DequantizeMxArgs {
  MxLoop loop;
  std::byte* values;
  const std::byte* codes;
  const std::byte* scales;
  DType value_dtype;  // float32, bfloat16 or float16.
  BlockFormat format;
};

// The codes and scales of one matrix in one direction. Absent if `codes` is null.
template <typename Byte>
struct MxMatrixBytes {
  Byte* codes;
  int64_t row_stride;
  int64_t col_stride;  // From one byte of a row to the next, which for E2M1 is two elements on.
  Byte* scales;
  MxScaleMap scale_map;
  Byte* tensor_scale = nullptr;  // One float32, if the format has it.
};

// A matrix, not empty, and its quantized forms. A block at an edge may be short, unless it is a
// rowwise one of a microscaled format, and is quantized as if zeros followed.
template <typename ValueByte, typename MxByte>
struct MxMatrix {
  int64_t rows;
  int64_t cols;
  ValueByte* values;
  int64_t row_stride;  // In bytes.
  int64_t col_stride;
  MxMatrixBytes<MxByte> rowwise;
  MxMatrixBytes<MxByte> columnwise;
  // An aligned float32, where the options have uses_amax(). Matrices may share one.
  std::byte* amax = nullptr;
};

// Raises each matrix's `amax` to its largest magnitude, of which NaN is the largest of all.
struct LargestMagnitudesArgs {
  using Matrix = MxMatrix<const std::byte, std::byte>;

  const Matrix* matrices;  // Without forms.
  int64_t count;
  DType value_dtype;
  bool finite_only;  // Whether NaN and infinity are passed over.
};

// The general forms of the two kernels above: any format, direction and scale layout, for a list
// of matrices in host memory. Neither touches the padding of scales.
struct QuantizeMxMatricesArgs {
  using Matrix = MxMatrix<const std::byte, std::byte>;

  const Matrix* matrices;  // Each with either direction or both.
  int64_t count;
  DType value_dtype;
  MxOptions options;
};

struct DequantizeMxMatricesArgs {
  using Matrix = MxMatrix<std::byte, const std::byte>;

  const Matrix* matrices;  // Each with exactly one direction.
  int64_t count;
  DType value_dtype;
  BlockFormat format;
};

// Quantizes columnwise the float32 values that the rowwise form of each matrix stands for, in the
// same format. There are no `values`. Unless the options give it, each `amax` starts at 0 and is
// measured first. On the host, no block may span a whole dimension.
struct RequantizeMxMatricesArgs {
  using Matrix = MxMatrix<const std::byte, std::byte>;

  const Matrix* matrices;
  int64_t count;
  MxOptions options;
};

// The number of scales of a group member of `rows` x `cols`, and their offsets from its first.
struct MemberScales {
  SW_HOST_DEVICE MemberScales(int64_t rows, int64_t cols, MxDirection direction,
                              MxScaleLayout layout, BlockShape block) {
    const bool rowwise = direction == MxDirection::kRowwise;
    int64_t lines = ((rowwise ? rows : cols) + block.rows - 1) / block.rows;
    int64_t blocks = ((rowwise ? cols : rows) + block.cols - 1) / block.cols;
    if (layout != MxScaleLayout::kCompact) {
      lines = (lines + kMxTileLines - 1) / kMxTileLines * kMxTileLines;
      blocks = (blocks + kMxTileBlocks - 1) / kMxTileBlocks * kMxTileBlocks;
    }
    count = lines * blocks;
    map = layout == MxScaleLayout::kSwizzled ? MxScaleMap::Swizzled(blocks)
          : rowwise                          ? MxScaleMap::Strided(blocks, 1)
                                             : MxScaleMap::Strided(1, lines);
  }

  int64_t count;
  MxScaleMap map;
};

// Quantizes, dequantizes or requantizes the members of a matrix, whose rows are cut at `ends`. Rows
// after the last end become zeros. Ends that decrease or leave [0, rows] are clamped, and the
// stream's next Synchronize returns InvalidArgument. Only devices have it: the host just reads the
// ends.
struct RaggedMxArgs {
  enum class Work : uint8_t { kQuantize, kDequantize, kRequantize };

  Work work;
  // All members together. Their scales are packed one after another, so scale_map is not read.
  MxMatrix<std::byte, std::byte> matrix;
  MxScaleLayout rowwise_layout;
  MxScaleLayout columnwise_layout;
  const std::byte* ends;  // int32.
  int64_t ends_stride;    // In bytes.
  int64_t members;        // May be 0.
  DType value_dtype;
  MxOptions options;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MX_KERNELS_ARGS_H_

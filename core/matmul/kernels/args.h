// The arguments of the matrix product kernel, under the rules of kernel/kernel.h.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_ARGS_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_ARGS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {

// A matrix to be read as floats. Its sizes come from the product.
struct MatmulInput {
  // Whether a byte holds two elements.
  SW_HOST_DEVICE bool paired() const {
    return scales != nullptr && format.elements_per_byte() == 2;
  }

  // The byte at which an element starts, or that holds it.
  SW_HOST_DEVICE const std::byte* Address(int64_t row, int64_t col) const {
    if (paired()) (pairs == MxDirection::kRowwise ? col : row) /= 2;
    return data + row * row_stride + col * col_stride;
  }

  // Defines the value of an element.
  SW_HOST_DEVICE float At(int64_t row, int64_t col) const {
    const float value = Unscaled(Address(row, col), pairs == MxDirection::kRowwise ? col : row);
    return scales == nullptr ? value : value * Multiplier(row, col);
  }

  // Of the block that holds an element.
  SW_HOST_DEVICE float Multiplier(int64_t row, int64_t col) const {
    return format.Multiplier(scales + ScaleOffset(row, col), tensor_scale);
  }
  SW_HOST_DEVICE int64_t ScaleOffset(int64_t row, int64_t col) const {
    const bool rowwise = blocks == MxDirection::kRowwise;
    return scale_map.Offset((rowwise ? row : col) / format.block.rows,
                            (rowwise ? col : row) / format.block.cols);
  }

  SW_HOST_DEVICE MatmulInput Transposed() const {
    return {data,          col_stride, row_stride, dtype,  Other(pairs),
            Other(blocks), scales,     scale_map,  format, tensor_scale};
  }

  const std::byte* data = nullptr;
  int64_t row_stride = 0;  // In bytes.
  int64_t col_stride = 0;
  // float32, bfloat16, float16, float8_e4m3fn or float8_e5m2; with scales, format.data_type().
  DType dtype = DType::kFloat32;
  MxDirection pairs = MxDirection::kRowwise;   // Which way the two halves of a byte lie.
  MxDirection blocks = MxDirection::kRowwise;  // Which way the elements that share a scale lie.
  const std::byte* scales = nullptr;           // Null unless the matrix is quantized.
  MxScaleMap scale_map = {};
  BlockFormat format = {};  // Read only if there are scales.
  const std::byte* tensor_scale = nullptr;

 private:
  SW_HOST_DEVICE static MxDirection Other(MxDirection direction) {
    return direction == MxDirection::kRowwise ? MxDirection::kColumnwise : MxDirection::kRowwise;
  }

  SW_HOST_DEVICE float Unscaled(const std::byte* at, int64_t index_along_pairs) const {
    if (paired()) {
      const int pair = LoadUnaligned<uint8_t>(at);
      return Float4E2M1{static_cast<uint8_t>(index_along_pairs % 2 == 0 ? pair % 16 : pair / 16)}
          .ToFloat();
    }
    if (dtype == DType::kFloat32) return LoadUnaligned<float>(at);
    if (dtype == DType::kBFloat16) return LoadUnaligned<BFloat16>(at).ToFloat();
    if (dtype == DType::kFloat16) return LoadUnaligned<Float16>(at).ToFloat();
    if (dtype == DType::kFloat8E4M3) return LoadUnaligned<Float8E4M3>(at).ToFloat();
    return LoadUnaligned<Float8E5M2>(at).ToFloat();
  }
};

// What follows the sums: sum * (a_scale * b_scale) + bias. Each is a float32 matrix of the result's
// sizes, usually with a stride of 0, and is left out if its data is null. The scales come together.
// It is empty unless there is just one product.
struct MatmulEpilogue {
  SW_HOST_DEVICE bool empty() const { return a_scale.data == nullptr && bias.data == nullptr; }

  SW_HOST_DEVICE float Apply(float sum, int64_t row, int64_t col) const {
    if (a_scale.data != nullptr) sum *= Read(a_scale, row, col) * Read(b_scale, row, col);
    return bias.data == nullptr ? sum : sum + Read(bias, row, col);
  }

  MatmulInput a_scale;
  MatmulInput b_scale;
  MatmulInput bias;

 private:
  SW_HOST_DEVICE static float Read(const MatmulInput& input, int64_t row, int64_t col) {
    return LoadUnaligned<float>(input.data + row * input.row_stride + col * input.col_stride);
  }
};

// out (rows, cols) = a (rows, depth) times b (depth, cols). Only `depth` may be 0: the sums are
// then zeros, and neither input is read.
struct MatmulProduct {
  int64_t rows;
  int64_t cols;
  int64_t depth;
  MatmulInput a;
  MatmulInput b;
  std::byte* out;
  int64_t out_row_stride;  // In bytes.
  int64_t out_col_stride;
};

// Independent products, whose float32 sums are rounded once to `out_dtype`. Their inputs differ
// only in sizes, addresses and strides. Backends agree within the bound in matmul/matmul.h, not bit
// for bit.
struct MatmulArgs {
  const MatmulProduct* products;  // In host memory.
  int64_t count;
  DType out_dtype;  // float32, bfloat16 or float16.
  MatmulEpilogue epilogue;
};

// How each group of a ragged product finds its part of an input.
struct RaggedInput {
  enum class Kind : uint8_t {
    kStack,    // It has a matrix of its own.
    kRange,    // It has a range of one matrix, whose scales are compact.
    kMembers,  // The same, but the stored rows are cut, and each member's scales follow the last's.
  };

  Kind kind;
  // For a stack, the bytes from one matrix to the next.
  int64_t data_stride = 0;
  int64_t scale_stride = 0;
  int64_t tensor_scale_stride = 0;
  MxScaleLayout scale_layout = MxScaleLayout::kCompact;  // For members.
};

enum class RaggedCut : uint8_t { kRows, kDepth, kCols };

// One product for each range that `ends` cuts out of a dimension of `whole`. Rows or columns after
// the last end become zeros. Bad ends are clamped, and reported by the stream's next Synchronize.
// Only devices have it: the host just reads the ends.
struct RaggedMatmulArgs {
  MatmulProduct whole;  // With the first matrix of each stack.
  RaggedCut cut;
  RaggedInput a;
  RaggedInput b;
  int64_t out_stride;     // From one matrix of the result to the next, if the depth is cut.
  const std::byte* ends;  // int32.
  int64_t ends_stride;    // In bytes.
  int64_t groups;         // May be 0.
  int64_t unit;           // An end is a multiple of this, unless it is that of the dimension.
  DType out_dtype;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_ARGS_H_

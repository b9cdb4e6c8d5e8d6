// Which elements of a stack of matrices form a block, and where its scale and codes lie. It is
// written from docs/mx.md. Indices count row-major elements.

#ifndef STRIDEWISE_PROPTEST_MODELS_BLOCK_GRID_H_
#define STRIDEWISE_PROPTEST_MODELS_BLOCK_GRID_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/numeric/block_format.h"

namespace stridewise::proptest::model {

struct BlockGrid {
  bool rowwise() const { return direction == MxDirection::kRowwise; }
  int64_t per_byte() const { return format.element == MxElement::kE2M1 ? 2 : 1; }

  std::vector<int64_t> data_sizes() const { return {stack, rows, cols / per_byte()}; }
  std::vector<int64_t> scale_sizes() const {
    if (layout == MxScaleLayout::kSwizzled) return {stack, held_lines() * held_blocks()};
    if (rowwise()) return {stack, held_lines(), held_blocks()};
    return {stack, held_blocks(), held_lines()};
  }

  uint8_t Code(const std::vector<std::byte>& data, int64_t i) const {
    const auto byte = static_cast<uint8_t>(data[i / per_byte()]);
    return per_byte() == 1 ? byte : i % 2 == 0 ? byte % 16 : byte / 16;
  }
  // In data that started as zeros.
  void SetCode(std::vector<std::byte>& data, int64_t i, uint8_t code) const {
    data[i / per_byte()] |= std::byte{code} << (i % per_byte() * 4);
  }

  // Calls `visit(indices of the elements, index of the scale, index of the matrix)` for each block.
  template <typename Visit>
  void ForEachBlock(const Visit& visit) const {
    const auto [thick, length] = format.block;
    std::vector<int64_t> indices;
    for (int64_t n = 0; n < stack * lines() * blocks(); ++n) {
      const int64_t matrix = n / blocks() / lines();
      const int64_t line = n / blocks() % lines();
      const int64_t block = n % blocks();
      indices.clear();
      for (int64_t j = line * thick; j < std::min(across(), (line + 1) * thick); ++j) {
        for (int64_t i = block * length; i < std::min(along(), (block + 1) * length); ++i) {
          indices.push_back(matrix * rows * cols + (rowwise() ? j * cols + i : i * cols + j));
        }
      }
      visit(indices, matrix * held_lines() * held_blocks() + ScaleIndex(line, block), matrix);
    }
  }

  int64_t stack;
  int64_t rows;
  int64_t cols;
  BlockFormat format;
  MxDirection direction;
  MxScaleLayout layout;

 private:
  static int64_t Up(int64_t x, int64_t n) { return (x + n - 1) / n * n; }
  static int64_t Count(int64_t size, int64_t extent) {
    return extent == kWholeExtent ? 1 : Up(size, extent) / extent;
  }

  int64_t across() const { return rowwise() ? rows : cols; }
  int64_t along() const { return rowwise() ? cols : rows; }
  int64_t lines() const { return Count(across(), format.block.rows); }
  int64_t blocks() const { return Count(along(), format.block.cols); }
  int64_t held_lines() const { return Up(lines(), layout == MxScaleLayout::kCompact ? 1 : 128); }
  int64_t held_blocks() const { return Up(blocks(), layout == MxScaleLayout::kCompact ? 1 : 4); }

  int64_t ScaleIndex(int64_t r, int64_t c) const {
    if (layout != MxScaleLayout::kSwizzled) {
      return rowwise() ? r * held_blocks() + c : c * held_lines() + r;
    }
    return (r / 128 * (held_blocks() / 4) + c / 4) * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4;
  }
};

}  // namespace stridewise::proptest::model

#endif  // STRIDEWISE_PROPTEST_MODELS_BLOCK_GRID_H_

#include "stridewise/tools/cli/checkpoint/boxes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/memory/allocator.h"

namespace stridewise::cli {

Triple AsStack(IntSpan sizes) {
  if (std::ranges::count(sizes, 0) > 0) return {0, 0, 0};
  Triple stack = {1, 1, 1};
  for (size_t i = 0; i < sizes.size(); ++i) {
    stack[i + 3 < sizes.size() ? 0 : i + 3 - sizes.size()] *= sizes[i];
  }
  return stack;
}

std::vector<Box> CutIntoBoxes(const Triple& sizes, BlockShape unit, int64_t elements) {
  const auto [matrices, rows, cols] = sizes;
  if (matrices == 0 || rows == 0 || cols == 0) return {};
  const auto units = [](int64_t room, int64_t length) {
    return std::max<int64_t>(room / length, 1) * length;
  };
  Triple step = {units(elements / (rows * cols), 1), rows, cols};
  if (rows * cols > elements) {
    const int64_t band = std::min(unit.rows, rows);
    step[1] = units(elements / cols, band);
    // Part of a band is written row by row, which is worth a larger box to avoid.
    const int64_t most = band > 1 ? kMaxBoxElements : elements;
    if (band * cols > most) step[2] = units(most / band, unit.cols);
  }
  std::vector<Box> boxes;
  for (int64_t matrix = 0; matrix < matrices; matrix += step[0]) {
    for (int64_t row = 0; row < rows; row += step[1]) {
      for (int64_t col = 0; col < cols; col += step[2]) {
        boxes.push_back({{matrix, row, col},
                         {std::min(step[0], matrices - matrix), std::min(step[1], rows - row),
                          std::min(step[2], cols - col)}});
      }
    }
  }
  return boxes;
}

Box ScalesOf(const Box& box, BlockShape block) {
  return {
      {box.start[0], box.start[1] / block.rows, box.start[2] / block.cols},
      {box.sizes[0], BlockCount(box.sizes[1], block.rows), BlockCount(box.sizes[2], block.cols)}};
}

Box BytesOf(const Box& box, const BlockFormat& format) {
  return ScalesOf(box, {1, format.elements_per_byte()});
}

absl::StatusOr<Layout> Crop(const Layout& stack, const Box& box) {
  int64_t offset = stack.offset();
  for (size_t dim = 0; dim < box.start.size(); ++dim)
    offset += box.start[dim] * stack.strides()[dim];
  return Layout::Make(box.sizes, stack.strides(), offset);
}

absl::StatusOr<Tensor> Crop(const Tensor& stack, const Box& box) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Crop(stack.layout(), box));
  return stack.WithLayout(layout, stack.dtype());
}

absl::StatusOr<MxTensor> Crop(const MxTensor& stack, const Box& box) {
  MxTensor part = stack;
  SW_ASSIGN_OR_RETURN(part.data, Crop(stack.data, BytesOf(box, stack.format)));
  SW_ASSIGN_OR_RETURN(part.scales,
                      Crop(stack.scales, ScalesOf(box, stack.format.BlockIn(stack.direction))));
  if (stack.tensor_scale) {
    SW_ASSIGN_OR_RETURN(part.tensor_scale,
                        stack.tensor_scale->Narrow(0, box.start[0], box.sizes[0]));
  }
  return part;
}

absl::StatusOr<Tensor> Scratch::Get(IntSpan sizes, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes));
  const int64_t nbytes = layout.numel() * ElementSize(dtype);
  if (!storage_ || nbytes > storage_->nbytes()) {
    storage_.reset();
    SW_ASSIGN_OR_RETURN(storage_, Storage::Allocate(HostAllocator(), nbytes));
  }
  return Tensor::Make(*storage_, layout, dtype);
}

}  // namespace stridewise::cli

// Views of quantized tensors: the same cut of the data, the scales and the tensor scale.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise {
namespace {

absl::StatusOr<Layout> ValuesOf(const MxTensor& mx) {
  SW_RETURN_IF_ERROR(mx.Check());
  return Layout::RowMajor(mx.sizes());
}

// For an index that a transform has accepted.
int64_t Wrap(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

// The extent of a block along `dim`, which is one of the last two.
int64_t ExtentAlong(const MxTensor& mx, int64_t dim) {
  const BlockShape block = mx.format.BlockIn(mx.direction);
  return dim == mx.data.rank() - 1 ? block.cols : block.rows;
}

MxTensor NarrowStack(MxTensor mx, int64_t dim, int64_t start, int64_t length) {
  const bool cuts = length < mx.data.sizes()[dim];
  const auto narrow = [&](Tensor& buffer) { buffer = *buffer.Narrow(dim, start, length); };
  const auto narrow_scales = [&](Tensor& scales) {
    mx.shares_scales |= cuts && !scales.empty() && scales.strides()[dim] == 0;
    narrow(scales);
  };
  narrow(mx.data);
  narrow_scales(mx.scales);
  if (mx.tensor_scale) narrow_scales(*mx.tensor_scale);
  return mx;
}

absl::StatusOr<MxTensor> NarrowMatrix(MxTensor mx, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = mx.sizes()[dim];
  if (length == size) return mx;
  if (length == 0) start = 0;  // Cuts nothing.
  const bool last = dim == mx.data.rank() - 1;
  const bool across_lines = last != (mx.direction == MxDirection::kRowwise);
  const int64_t extent = ExtentAlong(mx, dim);
  const bool whole = extent == kWholeExtent;
  const int64_t per_byte = last ? mx.format.elements_per_byte() : 1;
  const int64_t tile = mx.scale_layout == MxScaleLayout::kCompact ? 1
                       : across_lines                             ? kMxTileLines
                                                                  : kMxTileBlocks;
  const int64_t unit = std::max(whole ? 1 : extent * tile, per_byte);
  const int64_t end = start + length;
  if (start % unit != 0 || (end % unit != 0 && end != size)) {
    return InvalidArgument("this ", mx.format, " tensor can be cut along dimension ", dim,
                           " only at multiples of ", unit, ", not at [", start, ", ", end, ")");
  }
  const int64_t first = start / extent;
  const int64_t count = RoundUp(BlockCount(length, extent), tile);
  if (mx.scale_layout != MxScaleLayout::kSwizzled) {
    mx.shares_scales |= mx.scales.sizes()[dim] > 1 && mx.scales.strides()[dim] == 0;
    SW_ASSIGN_OR_RETURN(mx.scales, mx.scales.Narrow(dim, first, count));
  } else if (across_lines) {
    const int64_t per_line = mx.scales.sizes().back() / RoundUp(size, kMxTileLines);
    SW_ASSIGN_OR_RETURN(mx.scales, mx.scales.Narrow(-1, first * per_line, count * per_line));
  } else {
    return InvalidArgument("swizzled scales cannot be cut along their blocks, which is dimension ",
                           dim, "; make them compact first");
  }
  SW_ASSIGN_OR_RETURN(mx.data, mx.data.Narrow(dim, start / per_byte, length / per_byte));
  mx.shares_scales |= whole || mx.tensor_scale.has_value();
  return mx;
}

absl::StatusOr<MxTensor> Cut(const MxTensor& mx, int64_t dim, int64_t start, int64_t length) {
  if (dim < mx.data.rank() - 2) return NarrowStack(mx, dim, start, length);
  return NarrowMatrix(mx, dim, start, length);
}

}  // namespace

absl::StatusOr<MxTensor> MxTensor::Narrow(int64_t dim, int64_t start, int64_t length) const {
  SW_ASSIGN_OR_RETURN(const Layout values, ValuesOf(*this), "narrow");
  SW_RETURN_IF_ERROR(stridewise::Narrow(values, dim, start, length).status());
  dim = Wrap(dim, values.rank());
  SW_ASSIGN_OR_RETURN(MxTensor view, Cut(*this, dim, Wrap(start, values.size(dim)), length),
                      "narrow");
  return view;
}

absl::StatusOr<MxTensor> MxTensor::Select(int64_t dim, int64_t index) const {
  SW_ASSIGN_OR_RETURN(const Layout values, ValuesOf(*this), "select");
  SW_RETURN_IF_ERROR(stridewise::Select(values, dim, index).status());
  const int64_t rank = values.rank();
  dim = Wrap(dim, rank);
  if (dim == rank - 1) return InvalidArgument("select: a quantized tensor has no view of a column");
  if (dim == rank - 2) {
    if (direction != MxDirection::kRowwise || scale_layout != MxScaleLayout::kCompact) {
      return InvalidArgument("select: a view of a row needs rowwise blocks and compact scales");
    }
    // The rows of a stack would become one matrix.
    if (rank > 2 && (format.block.rows != 1 || tensor_scale)) {
      return InvalidArgument("select: in ", format,
                             " each matrix has scales of its own, so select a matrix first");
    }
  }
  SW_ASSIGN_OR_RETURN(MxTensor view, Cut(*this, dim, Wrap(index, values.size(dim)), 1), "select");
  view.data = *view.data.Select(dim, 0);
  view.scales = *view.scales.Select(dim, 0);
  if (tensor_scale && dim < rank - 2) view.tensor_scale = *view.tensor_scale->Select(dim, 0);
  return view;
}

absl::StatusOr<std::vector<MxTensor>> MxTensor::SplitWithSizes(IntSpan lengths, int64_t dim) const {
  SW_RETURN_IF_ERROR(Check(), "split");
  SW_ASSIGN_OR_RETURN(const Tensor stand_in, data.AsStrided(sizes(), IntVector(data.rank(), 0)));
  SW_RETURN_IF_ERROR(stand_in.SplitWithSizes(lengths, dim).status());
  std::vector<MxTensor> parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    SW_ASSIGN_OR_RETURN(MxTensor part, Cut(*this, Wrap(dim, data.rank()), start, length), "split");
    parts.push_back(std::move(part));
    start += length;
  }
  return parts;
}

absl::StatusOr<std::vector<MxTensor>> MxTensor::Split(int64_t length, int64_t dim) const {
  SW_RETURN_IF_ERROR(Check(), "split");
  // A tensor of the values' sizes, so that the rules and the errors are a Tensor's.
  SW_ASSIGN_OR_RETURN(const Tensor stand_in, data.AsStrided(sizes(), IntVector(data.rank(), 0)));
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> parts, stand_in.Split(length, dim));
  std::vector<int64_t> lengths;
  lengths.reserve(parts.size());
  for (const Tensor& part : parts) lengths.push_back(part.sizes()[Wrap(dim, data.rank())]);
  return SplitWithSizes(lengths, dim);
}

}  // namespace stridewise

// The sizes and types of quantized tensors, and the conversions between scale layouts.

#include <cstdint>
#include <optional>
#include <utility>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/mx/batch.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise {
namespace {

absl::Status CheckKnown(const BlockFormat& format) {
  if (BlockFormatName(format)) return absl::OkStatus();
  return InvalidArgument("there is no block format of ", format);
}

// How many scales one matrix has, in either direction. numeric/mx_scales.h defines a line.
struct ScaleGrid {
  ScaleGrid(IntSpan sizes, MxDirection direction, BlockShape block)
      : columnwise(direction == MxDirection::kColumnwise),
        lines(BlockCount(sizes[sizes.size() - (columnwise ? 1 : 2)], block.rows)),
        blocks(BlockCount(sizes[sizes.size() - (columnwise ? 2 : 1)], block.cols)),
        tiles_down(CeilDiv(lines, kMxTileLines)),
        tiles_across(CeilDiv(blocks, kMxTileBlocks)) {}

  bool columnwise;
  int64_t lines;
  int64_t blocks;
  int64_t tiles_down;
  int64_t tiles_across;
};

// Swaps the order (matrix, tile row, quarter, line, tile column, block) of a padded matrix with the
// swizzled one, in which the quarter and the tile column have changed places.
constexpr int64_t kSwizzle[] = {0, 1, 4, 3, 2, 5};

// Scales that are not swizzled as (matrix, line, block), without padding. A view if contiguous.
absl::StatusOr<Tensor> ByLine(const Context& context, const Tensor& scales, const ScaleGrid& grid) {
  const IntSpan matrix = scales.sizes().last(2);
  SW_ASSIGN_OR_RETURN(Tensor stack, Reshape(context, scales, {-1, matrix[0], matrix[1]}));
  if (grid.columnwise) stack = *stack.Transpose(1, 2);
  return stack.Narrow(1, 0, grid.lines)->Narrow(2, 0, grid.blocks);
}

absl::StatusOr<Tensor> Unswizzle(const Context& context, const Tensor& scales,
                                 const ScaleGrid& grid) {
  SW_ASSIGN_OR_RETURN(const Tensor tiles,
                      Reshape(context, scales, {-1, grid.tiles_down, grid.tiles_across, 32, 4, 4}));
  SW_ASSIGN_OR_RETURN(const Tensor padded, Reshape(context, *tiles.Permute(kSwizzle),
                                                   {-1, grid.tiles_down * kMxTileLines,
                                                    grid.tiles_across * kMxTileBlocks}));
  return padded.Narrow(1, 0, grid.lines)->Narrow(2, 0, grid.blocks);
}

absl::Status Swizzle(const Context& context, const Tensor& out, const Tensor& by_line,
                     const ScaleGrid& grid) {
  SW_ASSIGN_OR_RETURN(
      const Tensor padded,
      Zeros(context,
            {by_line.sizes()[0], grid.tiles_down * kMxTileLines, grid.tiles_across * kMxTileBlocks},
            by_line.dtype()));
  SW_RETURN_IF_ERROR(
      Copy(context, *padded.Narrow(1, 0, grid.lines)->Narrow(2, 0, grid.blocks), by_line));
  const Tensor tiles =
      *padded.View({-1, grid.tiles_down, 4, 32, grid.tiles_across, 4})->Permute(kSwizzle);
  return Copy(context, *out.View(tiles.sizes()), tiles);
}

absl::StatusOr<Tensor> ConvertScales(const Context& context, const MxTensor& mx,
                                     MxScaleLayout layout) {
  SW_RETURN_IF_ERROR(mx.Check());
  SW_ASSIGN_OR_RETURN(const IntVector sizes,
                      MxScaleSizes(mx.sizes(), mx.direction, layout, mx.format));
  if (mx.data.rank() == 1 || !mx.format.microscaled()) return Clone(context, mx.scales);
  SW_ASSIGN_OR_RETURN(Tensor result, Zeros(context, sizes, mx.scales.dtype()));
  if (result.empty()) return result;

  const ScaleGrid grid(mx.sizes(), mx.direction, mx.format.block);
  SW_ASSIGN_OR_RETURN(const Tensor source, mx.scale_layout == MxScaleLayout::kSwizzled
                                               ? Unswizzle(context, mx.scales, grid)
                                               : ByLine(context, mx.scales, grid));
  SW_RETURN_IF_ERROR(layout == MxScaleLayout::kSwizzled
                         ? Swizzle(context, result, source, grid)
                         : Copy(context, *ByLine(context, result, grid), source));
  return result;
}

}  // namespace

absl::StatusOr<MxElement> MxElementOf(DType data_type) {
  for (const auto& [name, format] : kBlockFormats) {
    if (format.AcceptsData(data_type)) return format.element;
  }
  return InvalidArgument("data must be float8_e4m3fn, float8_e5m2 or uint8 (pairs of E2M1), not ",
                         data_type);
}

BlockFormat DefaultBlockFormat(DType data_type) {
  return MxFormat(MxElementOf(data_type).value_or(kMxFp8.element));
}

absl::Status internal::CheckBlockTypes(const BlockFormat& format, DType data, DType scales) {
  SW_RETURN_IF_ERROR(CheckKnown(format));
  if (!format.AcceptsData(data)) {
    SW_RETURN_IF_ERROR(MxElementOf(data).status());
    return InvalidArgument(format, " data must be ", format.data_type(), ", not ", data);
  }
  if (format.AcceptsScales(scales)) return absl::OkStatus();
  return InvalidArgument("scales must be ", format.scale_type,
                         format.AcceptsScales(DType::kUInt8) ? " or uint8" : "", ", not ", scales,
                         ", because the format is ", format);
}

absl::Status internal::CheckTensorScale(const BlockFormat& format,
                                        const std::optional<Tensor>& tensor_scale, IntSpan sizes) {
  if (tensor_scale.has_value() != format.has_tensor_scale()) {
    return InvalidArgument(format, tensor_scale ? " has no" : " needs a", " tensor scale");
  }
  if (!tensor_scale ||
      (tensor_scale->dtype() == DType::kFloat32 && tensor_scale->sizes() == sizes)) {
    return absl::OkStatus();
  }
  return InvalidArgument("the tensor scale must be float32 of sizes ", FormatInts(sizes), ", not ",
                         tensor_scale->dtype(), " of ", FormatInts(tensor_scale->sizes()));
}

absl::StatusOr<IntVector> MxScaleSizes(IntSpan sizes, MxDirection direction, MxScaleLayout layout,
                                       const BlockFormat& format) {
  SW_RETURN_IF_ERROR(CheckKnown(format));
  SW_RETURN_IF_ERROR(Layout::RowMajor(sizes).status());
  IntVector result(sizes.begin(), sizes.end());
  if (layout != MxScaleLayout::kCompact && !format.microscaled()) {
    return InvalidArgument(format, " has only compact scales");
  }
  if (direction == MxDirection::kRowwise) {
    if (format.microscaled() && (sizes.empty() || sizes.back() % format.block.cols != 0)) {
      return InvalidArgument("the last of sizes ", FormatInts(sizes), " must be a multiple of ",
                             format.block.cols);
    }
    if (sizes.empty()) return InvalidArgument("values of rank 0 have no blocks");
    result.back() = BlockCount(result.back(), format.block.cols);
    if (layout == MxScaleLayout::kCompact && (format.block.rows == 1 || sizes.size() == 1)) {
      return result;
    }
  }
  if (sizes.size() < 2) {
    return InvalidArgument("columnwise, padded and swizzled scales need a matrix, not sizes ",
                           FormatInts(sizes));
  }
  const ScaleGrid grid(sizes, direction, format.block);
  const bool pads = layout != MxScaleLayout::kCompact;
  const CheckedInt lines = pads ? CheckedInt(grid.tiles_down) * kMxTileLines : grid.lines;
  const CheckedInt blocks = pads ? CheckedInt(grid.tiles_across) * kMxTileBlocks : grid.blocks;
  const CheckedInt count = lines * blocks;
  if (!count.ok()) return InvalidArgument("the scales of ", FormatInts(sizes), " overflow int64");

  result.resize(sizes.size() - 2);
  switch (layout) {
    case MxScaleLayout::kSwizzled:
      result.push_back(count.value());
      break;
    case MxScaleLayout::kCompact:
    case MxScaleLayout::kPadded:
      result.push_back((grid.columnwise ? blocks : lines).value());
      result.push_back((grid.columnwise ? lines : blocks).value());
      break;
  }
  return result;
}

absl::Status MxTensor::Check() const {
  SW_RETURN_IF_ERROR(internal::CheckBlockTypes(format, data.dtype(), scales.dtype()));
  if (data.rank() == 0 || !(CheckedInt(data.sizes().back()) * format.elements_per_byte()).ok()) {
    return InvalidArgument("data of sizes ", FormatInts(data.sizes()), " cannot hold blocks");
  }
  SW_ASSIGN_OR_RETURN(const IntVector expected,
                      MxScaleSizes(sizes(), direction, scale_layout, format));
  if (scales.sizes() == expected) {
    return internal::CheckTensorScale(format, tensor_scale, internal::StackSizes(data));
  }
  return InvalidArgument(data.dtype(), " data of sizes ", FormatInts(data.sizes()),
                         " needs scales of ", FormatInts(expected), ", not ",
                         FormatInts(scales.sizes()));
}

IntVector MxTensor::sizes() const {
  IntVector result(data.sizes().begin(), data.sizes().end());
  result.back() *= format.elements_per_byte();
  return result;
}

absl::InlinedVector<Tensor, 3> MxTensor::buffers() const {
  if (tensor_scale) return {data, scales, *tensor_scale};
  return {data, scales};
}

MxScaleMap MxTensor::scale_map() const {
  const int64_t inner = internal::ByteStride(scales, scales.rank() - 1);
  switch (scale_layout) {
    case MxScaleLayout::kSwizzled:
      return MxScaleMap::Swizzled(ScaleGrid(sizes(), direction, format.block).blocks, inner);
    case MxScaleLayout::kCompact:
    case MxScaleLayout::kPadded:
      break;
  }
  const int64_t outer = internal::ByteStride(scales, scales.rank() - 2);
  return direction == MxDirection::kRowwise ? MxScaleMap::Strided(outer, inner)
                                            : MxScaleMap::Strided(inner, outer);
}

absl::StatusOr<MxTensor> ConvertMxScales(const Context& context, const MxTensor& mx,
                                         MxScaleLayout scale_layout) {
  MxTensor result = mx;
  SW_ASSIGN_OR_RETURN(result.scales, ConvertScales(context, mx, scale_layout), "convert_mx_scales");
  result.scale_layout = scale_layout;
  return result;
}

}  // namespace stridewise

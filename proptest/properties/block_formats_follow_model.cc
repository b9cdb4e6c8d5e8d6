// In NVFP4 and FP8, under every recipe, and with a scale search, a stack of matrices holds exactly
// the bytes that the manual defines, where the format says they are.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/block_formats.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/generators/enums.h"
#include "stridewise/proptest/models/block_grid.h"
#include "stridewise/proptest/models/blocks.h"
#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using Bytes = std::vector<std::byte>;
using model::BlockGrid;

struct Drawn {
  Drawn(Source& source, const BlockGrid& shape, Repeats repeats) : grid(shape) {
    const auto add = [&](const char* name, IntSpan sizes, DType dtype) {
      before.push_back(
          buffers.emplace_back(DrawOperand(source, name, sizes, dtype, repeats)).Snapshot());
    };
    add("data", grid.data_sizes(), grid.format.data_type());
    add("scales", grid.scale_sizes(), grid.format.scale_type);
    if (grid.format.has_tensor_scale()) add("tensor_scale", {grid.stack}, DType::kFloat32);
  }

  MxTensor mx() const {
    MxTensor result{buffers[0].tensor, buffers[1].tensor, grid.direction, grid.layout, grid.format};
    if (buffers.size() == 3) result.tensor_scale = buffers[2].tensor;
    return result;
  }

  BlockGrid grid;
  std::vector<Operand> buffers;
  std::vector<Bytes> before;
};

std::vector<double> Doubles(const Bytes& bytes, DType dtype) {
  std::vector<double> values(bytes.size() / ElementSize(dtype));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = model::FloatFormat::Of(dtype).Load(&bytes[i * ElementSize(dtype)]);
  }
  return values;
}

// For each matrix. NVFP4 passes over what is not finite.
std::vector<double> Maxima(const BlockGrid& grid, const std::vector<double>& values,
                           const MxOptions& options) {
  std::vector<double> maxima(grid.stack, options.amax);
  for (size_t i = 0; i < values.size() && options.amax == 0; ++i) {
    if (!std::isfinite(values[i]) && grid.format.has_tensor_scale()) continue;
    double& most = maxima[options.per_matrix ? i / (grid.rows * grid.cols) : 0];
    most = std::isnan(values[i]) ? INFINITY : std::max(most, std::abs(values[i]));
  }
  if (!options.per_matrix && !maxima.empty()) maxima.assign(grid.stack, double{maxima[0]});
  return maxima;
}

absl::Status CheckQuantized(const Drawn& out, const std::vector<double>& values, DType dtype,
                            const MxOptions& options) {
  const BlockGrid& grid = out.grid;
  const int64_t size = ElementSize(grid.format.scale_type);
  const std::vector<double> maxima = Maxima(grid, values, options);
  std::vector<Bytes> wanted = {Bytes(out.buffers[0].tensor.numel()),
                               Bytes(out.buffers[1].tensor.numel() * size), Bytes(grid.stack * 4)};
  for (int64_t m = 0; m < grid.stack; ++m) model::kFloat32.Store(&wanted[2][m * 4], 1);
  std::vector<double> numbers;
  grid.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t matrix) {
    numbers.clear();
    for (const int64_t i : indices) numbers.push_back(values[i]);
    model::Block block = model::QuantizeBlock(numbers, options, dtype, maxima[matrix]);
    if (indices.empty()) block.scale = size == 1 ? 127 : model::kFloat32.Encode(1);
    std::memcpy(&wanted[1][scale * size], &block.scale, size);
    model::kFloat32.Store(&wanted[2][matrix * 4], block.tensor_scale);
    for (size_t i = 0; i < indices.size(); ++i) grid.SetCode(wanted[0], indices[i], block.codes[i]);
  });
  for (size_t i = out.buffers.size(); i-- > 0;) {
    SW_RETURN_IF_ERROR(out.buffers[i].CheckElements(wanted[i]), i == 0 ? "data" : "scales");
    SW_CLAIM(out.buffers[i].GapsMatch(out.before[i]));
  }
  return absl::OkStatus();
}

absl::Status CheckQuantize(Source& source, const Context& context, BlockGrid grid, DType dtype,
                           const MxOptions& options) {
  const bool both = grid.rowwise() && source.OneIn(3);
  const Operand input = DrawOperand(source, "values", {grid.stack, grid.rows, grid.cols}, dtype);
  input.SetElements(DrawBlockValues(source, dtype, input.tensor.numel(), /*tame=*/false));
  const std::vector<double> values = Doubles(input.Elements(), dtype);
  source.Reached("not finite",
                 !std::ranges::all_of(values, [](double x) { return std::isfinite(x); }));
  const Drawn out(source, grid, Repeats::kNever);
  if (both) {
    source.Reached("both ways");
    grid.direction = MxDirection::kColumnwise;
    const Drawn other(source, grid, Repeats::kNever);
    SW_RETURN_IF_ERROR(
        QuantizeMxBothWaysInto(context, {out.mx(), other.mx()}, input.tensor, options));
    SW_RETURN_IF_ERROR(CheckQuantized(other, values, dtype, options), "columnwise");
  } else {
    SW_RETURN_IF_ERROR(QuantizeMxInto(context, out.mx(), input.tensor, options));
  }
  return CheckQuantized(out, values, dtype, options);
}

// Every byte is random, padding included.
Drawn DrawInput(Source& source, const BlockGrid& grid) {
  Drawn in(source, grid, Repeats::kAllowed);
  const Operand& floats = in.buffers.back();
  if (floats.tensor.dtype() == DType::kFloat32 && source.Bool()) {
    floats.SetElements(DrawBlockValues(source, DType::kFloat32, floats.tensor.numel(), true));
  }
  return in;
}

// The values that `in` stands for, as elements of `dtype`.
Bytes Dequantized(const Drawn& in, DType dtype) {
  const BlockGrid& grid = in.grid;
  const Bytes data = in.buffers[0].Elements();
  const Bytes scales = in.buffers[1].Elements();
  const Bytes last = in.buffers.back().Elements();
  const int64_t size = ElementSize(grid.format.scale_type);
  Bytes values(grid.stack * grid.rows * grid.cols * ElementSize(dtype));
  grid.ForEachBlock([&](const std::vector<int64_t>& indices, int64_t scale, int64_t matrix) {
    uint32_t bits = 0;
    std::memcpy(&bits, &scales[scale * size], size);
    const double of_tensor = in.buffers.size() == 3 ? model::kFloat32.Load(&last[matrix * 4]) : 1;
    for (const int64_t i : indices) {
      model::FloatFormat::Of(dtype).Store(
          &values[i * ElementSize(dtype)],
          model::DequantizeElement(grid.format, grid.Code(data, i), bits, of_tensor));
    }
  });
  return values;
}

absl::Status CheckRequantize(Source& source, const Context& context, const Drawn& in,
                             const MxOptions& options) {
  source.Reached("requantized");
  BlockGrid grid = in.grid;
  grid.direction = MxDirection::kColumnwise;
  grid.layout = DrawScaleLayout(source, grid.format);
  source.Log("requantize_mx(", grid.layout, ")");
  SW_ASSIGN_OR_RETURN(const MxTensor result,
                      RequantizeMx(context, in.mx(), options, grid.direction, grid.layout));
  const Drawn out(source, grid, Repeats::kNever);
  const Tensor parts[] = {result.data, result.scales, result.tensor_scale.value_or(result.data)};
  for (size_t i = 0; i < out.buffers.size(); ++i) {
    SW_RETURN_IF_ERROR(Copy(ReferenceContext(), out.buffers[i].tensor, parts[i]));
  }
  return CheckQuantized(out, Doubles(Dequantized(in, DType::kFloat32), DType::kFloat32),
                        DType::kFloat32, options);
}

absl::Status CheckDequantize(Source& source, const Context& context, const BlockGrid& grid,
                             DType dtype, const MxOptions& options) {
  const Drawn in = DrawInput(source, grid);
  const Operand values =
      DrawOperand(source, "values", {grid.stack, grid.rows, grid.cols}, dtype, Repeats::kNever);
  const Bytes wanted = Dequantized(in, dtype);
  const Bytes before = values.Snapshot();
  source.Log("dequantize_mx");
  SW_RETURN_IF_ERROR(DequantizeMxInto(context, values.tensor, in.mx()));
  SW_RETURN_IF_ERROR(values.CheckElements(wanted), "values");
  SW_CLAIM(values.GapsMatch(before));
  return grid.rowwise() && source.Bool() ? CheckRequantize(source, context, in, options)
                                         : absl::OkStatus();
}

absl::Status BlockFormatsFollowModel(Source& source) {
  const MxOptions options = DrawBlockOptions(source);
  const bool dequantize = source.OneIn(4);
  const Context& context = source.OneIn(8) ? ReferenceContext() : DrawContext(source);
  BlockGrid grid{.stack = source.Pick({1, 1, 1, 2, 3, 0}),
                 .rows = source.Pick({1, 2, 5, 17, 33, 0}),
                 .cols = source.Pick({16, 1, 6, 48, 63, 130, 0}),
                 .format = options.format(),
                 .direction = source.PickFrom(kMxDirections),
                 .layout = DrawScaleLayout(source, options.format())};
  // Large along one side, so that a case stays small.
  if (grid.rows <= 2 && grid.stack == 1) grid.cols += source.Pick({0, 256, 1024, 2048, 8192});
  if (grid.cols <= 16 && grid.stack == 1) grid.rows += source.Pick({0, 128, 256});
  if (source.OneIn(64)) grid.rows = grid.cols = 131;
  const int64_t unit =
      grid.rowwise() && grid.format.microscaled() ? grid.format.block.cols : grid.per_byte();
  grid.cols = (grid.cols + unit - 1) / unit * unit;
  source.Log("direction=", grid.direction, ", layout=", grid.layout);
  source.Reached("wide", grid.cols > 8192);
  source.Reached("tall", grid.rows > 256);
  source.Reached("search", options.rounding == MxRounding::kSearch);
  const DType dtype = source.Pick({DType::kBFloat16, DType::kFloat32, DType::kFloat16});
  return dequantize ? CheckDequantize(source, context, grid, dtype, options)
                    : CheckQuantize(source, context, grid, dtype, options);
}

}  // namespace

SW_PROPERTY(BlockFormatsFollowModel, "both ways", "requantized", "wide", "tall", "search",
            "not finite", "empty", "permuted", "gaps", "negative stride", "stride 0", "misaligned");

}  // namespace stridewise::proptest

// An operation's FLOPs, bytes, copies and time are those that docs/cost.md defines, and a GPU's
// layout rules refuse exactly what they say.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/cost/estimate.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

using cost::Kernel;
using cost::Precision;
using cost::TensorSpec;
using enum DType;

struct Case {
  cost::Operation operation;
  Kernel kernel;
  Precision precision = Precision::kFloat32;
  int64_t flops = 0;
  int64_t bytes = 0;
  bool refused = false;
  std::vector<int64_t> copies = {};  // The bytes that each reads and writes.
  bool copies_may_pad = false;
  Mesh mesh = {};
};

int64_t Up(int64_t x, int64_t n) { return (x + n - 1) / n * n; }
int64_t SwizzledScales(int64_t lines, int64_t depth) {
  return Up(lines, 128) * Up(depth, 128) / 32;
}

TensorSpec DrawSpec(Source& source, IntVector sizes, DType dtype, bool column_major = false) {
  if (column_major) std::swap(sizes.back(), sizes.end()[-2]);
  Layout layout =
      source.OneIn(3) ? DrawLayout(source, sizes, Repeats::kNever) : *Layout::RowMajor(sizes);
  IntVector strides(layout.strides().begin(), layout.strides().end());
  if (source.OneIn(6)) strides[source.Int(0, layout.rank() - 1)] = 0;
  if (column_major) {
    std::swap(sizes.back(), sizes.end()[-2]);
    std::swap(strides.back(), strides.end()[-2]);
  }
  layout = Layout::Make(sizes, strides, layout.offset()).value();
  SW_LOG(source, dtype, ", ", layout);
  return {layout, dtype};
}

// Of the first `most` slices. An element that indices share counts once.
int64_t Bytes(const TensorSpec& spec, int64_t most = INT64_MAX) {
  int64_t bytes = ElementSize(spec.dtype);
  for (int64_t d = 0; d < spec.layout.rank(); ++d) {
    const int64_t size = std::min(spec.layout.size(d), d == 0 ? most : INT64_MAX);
    bytes *= spec.layout.stride(d) == 0 ? std::min<int64_t>(size, 1) : size;
  }
  return bytes;
}

// Whether every line along `dim` starts on a multiple of `alignment` bytes.
bool LinesAreAligned(const TensorSpec& spec, int64_t dim, int64_t alignment) {
  const model::View starts = ModelOf(spec.layout).Select(dim, 0).value();
  return std::ranges::all_of(starts.offsets, [&](int64_t offset) {
    return offset * ElementSize(spec.dtype) % alignment == 0;
  });
}

// Whether its rows, or else its columns, are contiguous and aligned, and follow each other.
bool HasLines(const TensorSpec& spec, bool rows, int64_t alignment) {
  const Layout& layout = spec.layout;
  const int64_t along = layout.rank() - (rows ? 1 : 2);
  const int64_t across = layout.rank() - (rows ? 2 : 1);
  return layout.empty() ||
         ((layout.size(along) == 1 || layout.stride(along) == 1) &&
          (layout.size(across) == 1 || layout.stride(across) >= layout.size(along)) &&
          LinesAreAligned(spec, along, alignment));
}

bool HasLines(const TensorSpec& spec, int64_t alignment) {
  return HasLines(spec, true, alignment) || HasLines(spec, false, alignment);
}

std::pair<DType, Precision> DrawWide(Source& source) {
  return source.Pick<std::pair<DType, Precision>>({{kBFloat16, Precision::kBFloat16},
                                                   {kFloat16, Precision::kFloat16},
                                                   {kFloat32, Precision::kFloat32}});
}

Case DrawMatmul(Source& source, bool gpu) {
  const auto [dtype, precision] = DrawWide(source);
  const auto size = [&] { return source.Pick({3, 1, 2, 5, 8, 0}); };
  const int64_t stack = size(), m = size(), k = size(), n = size();
  const TensorSpec a = DrawSpec(source, {stack, m, k}, dtype, source.Bool());
  const TensorSpec b =
      DrawSpec(source, {k, n}, source.OneIn(8) ? kFloat8E4M3 : dtype, source.Bool());
  Case c{cost::MatmulOp{a, b, kFloat32},
         Kernel::kMatmul,
         precision,
         2 * stack * m * k * n,
         Bytes(a) + Bytes(b) + 4 * stack * m * n,
         gpu && b.dtype != dtype};
  for (const TensorSpec& spec : {a, b}) {
    if (gpu && !HasLines(spec, 1))
      c.copies.push_back(Bytes(spec) + spec.layout.numel() * ElementSize(dtype));
  }
  return c;
}

// A scaled product, or with `experts` a grouped one.
Case DrawNarrowProduct(Source& source, bool gpu, std::optional<int64_t> experts) {
  const auto scaling =
      source.Pick({cost::Scaling::kMx, cost::Scaling::kRow, cost::Scaling::kTensor});
  const bool mx = scaling == cost::Scaling::kMx;
  const bool pairs = mx && source.OneIn(3);
  const auto type = [&] { return pairs ? kUInt8 : source.Pick({kFloat8E4M3, kFloat8E5M2}); };
  const int64_t m = source.Pick({3, 1, 2, 0, 130}), n = source.Pick({16, 32, 16, 8});
  const int64_t k = source.Pick({32, 64, 32, 16, 24, 160}), depth = pairs ? 2 * k : k;
  const TensorSpec a = DrawSpec(source, {m, k}, type());
  const TensorSpec b =
      DrawSpec(source, experts ? IntVector{*experts, k, n} : IntVector{k, n}, type(),
               /*column_major=*/true);
  Case c{cost::ScaledMmOp{a, b, scaling}, Kernel::kScaledMm,
         pairs ? Precision::kMxFp4
         : mx  ? Precision::kMxFp8
               : Precision::kFp8,
         2 * m * depth * n, Bytes(a) + 2 * m * n};
  const int64_t busy = experts ? std::min(m, *experts) : 1;
  if (mx) c.bytes += SwizzledScales(m, depth) + busy * SwizzledScales(n, depth);
  if (experts) {
    c.operation = cost::GroupedMmOp{a, b, mx, kBFloat16};
    c.kernel = Kernel::kGroupedMm;
    c.bytes += Bytes(b, busy) + 4 * *experts;
  } else {
    c.bytes += Bytes(b) + (mx ? 0 : scaling == cost::Scaling::kRow ? 4 * (m + n) : 8);
  }
  const bool suits_a_gpu = depth % 16 == 0 && n % 16 == 0 && HasLines(a, true, 16) &&
                           HasLines(b, false, 16) &&
                           (a.dtype != kFloat8E5M2 || b.dtype != kFloat8E5M2);
  c.refused = (mx && depth % 32 != 0) || (experts == 0 && m > 0) || (gpu && !suits_a_gpu);
  return c;
}

Case DrawScaled(Source& source, bool gpu) { return DrawNarrowProduct(source, gpu, std::nullopt); }

Case DrawGrouped(Source& source, bool gpu) {
  const int64_t experts = source.Pick({2, 3, 1, 0});
  if (source.Bool()) return DrawNarrowProduct(source, gpu, experts);
  const auto [dtype, precision] = DrawWide(source);
  const int64_t m = source.Pick({8, 1, 2, 0}), k = source.Pick({8, 3}), n = source.Pick({8, 1, 4});
  const TensorSpec a = DrawSpec(source, {m, k}, dtype, source.Bool());
  const TensorSpec b = DrawSpec(source, {experts, k, n}, dtype, source.Bool());
  return {cost::GroupedMmOp{a, b, false, kFloat32},
          Kernel::kGroupedMm,
          precision,
          2 * m * k * n,
          Bytes(a) + Bytes(b, m) + 4 * m * n + 4 * experts,
          (experts == 0 && m > 0) || (gpu && !(HasLines(a, 16) && HasLines(b, 16)))};
}

Case DrawAttention(Source& source, bool /*gpu*/) {
  const auto [dtype, precision] = DrawWide(source);
  const Causal causal = source.Pick({Causal::kNo, Causal::kUpperLeft, Causal::kLowerRight});
  const bool masked = source.OneIn(3);
  const int64_t batch = source.Int(1, 3), key_heads = source.Int(1, 2);
  const int64_t heads = key_heads * source.Int(1, 3);
  const int64_t queries = source.Int(1, 8), keys = source.Int(1, 8);
  const int64_t dim = source.Pick({8, 3, 16}), value_dim = source.Pick({8, 1, 24});
  std::vector<TensorSpec> in = {DrawSpec(source, {batch, heads, queries, dim}, dtype),
                                DrawSpec(source, {batch, key_heads, keys, dim}, dtype),
                                DrawSpec(source, {batch, key_heads, keys, value_dim}, dtype)};
  if (masked) in.push_back(DrawSpec(source, {queries, keys}, dtype));
  Case c{cost::AttentionOp{in[0],
                           in[1],
                           in[2],
                           masked ? std::optional(in[3]) : std::nullopt,
                           {.causal = causal, .enable_gqa = true}},
         Kernel::kAttention, precision};
  c.refused = masked && causal != Causal::kNo;
  const int64_t shift = causal == Causal::kLowerRight ? keys - queries : 0;
  for (int64_t i = 0; i < queries * keys; ++i) {
    if (causal == Causal::kNo || i % keys <= i / keys + shift)
      c.flops += 2 * batch * heads * (dim + value_dim);
  }
  c.bytes = batch * heads * queries * value_dim * ElementSize(dtype);
  c.copies_may_pad = true;
  for (const TensorSpec& spec : in) {
    c.bytes += Bytes(spec);
    const int64_t last = spec.layout.rank() - 1;
    const int64_t step = spec.layout.size(last) == 1 ? 1 : spec.layout.stride(last);
    const bool mask_of_one_value = last == 1 && step == 0;
    if ((step != 1 && !mask_of_one_value) || !LinesAreAligned(spec, last, 16))
      c.copies.push_back(2 * Bytes(spec));
  }
  return c;
}

Case DrawLookup(Source& source, bool /*gpu*/) {
  const int64_t dim = source.Pick({4, 12});
  const auto [format, row_bytes] =
      source.Pick<std::pair<EmbeddingFormat, int64_t>>({{EmbeddingFormat::kInt8, 4 + dim},
                                                        {EmbeddingFormat::kInt2, 4 + dim / 4},
                                                        {EmbeddingFormat::kFp16, 2 * dim}});
  const int64_t devices = source.Pick({1, 2, 4}), rows = source.Pick({8, 4, 0});
  const int64_t bags = source.Int(0, 3), length = source.Int(0, 5);
  const TensorSpec indices =
      DrawSpec(source, {bags, length}, source.Pick({kInt32, kInt64, kInt16}));
  const int64_t read = Up(bags * length, devices) / devices;
  return {
      .operation = cost::EmbeddingLookupOp{{rows, dim, format}, indices, {Shard(0)}},
      .kernel = Kernel::kEmbeddingLookup,
      .flops = 2 * read * dim,
      .bytes = read * (row_bytes + ElementSize(indices.dtype)) + 8 * (bags + 1) + 4 * bags * dim,
      .refused = indices.dtype == kInt16 || (rows == 0 && read > 0),
      .mesh = *Mesh::Make({devices})};
}

// Into a row-major result: a copy, or a quantization.
Case DrawMove(Source& source, bool /*gpu*/) {
  const bool quantize = source.Bool();
  const int64_t rows = source.Pick({3, 1, 33, 130}), cols = source.Pick({32, 160, 6, 5});
  const TensorSpec x = DrawSpec(source, {rows, cols}, DrawWide(source).first, source.OneIn(3));
  const Kernel streaming = quantize ? Kernel::kQuantize : Kernel::kCopy;
  Case c{.operation = cost::CopyOp{x, kInt8, *Layout::RowMajor({rows, cols})},
         .kernel = std::abs(x.layout.stride(1)) <= 1 ? streaming : Kernel::kTranspose,
         .bytes = Bytes(x) + rows * cols};
  if (!quantize) return c;
  const bool pairs = source.Bool(), rowwise = source.Bool(), swizzled = source.Bool();
  c.operation = cost::QuantizeOp{x, pairs ? MxElement::kE2M1 : MxElement::kE4M3,
                                 rowwise ? MxDirection::kRowwise : MxDirection::kColumnwise,
                                 swizzled ? MxScaleLayout::kSwizzled : MxScaleLayout::kCompact};
  const int64_t lines = rowwise ? rows : cols, depth = rowwise ? cols : rows;
  c.bytes += swizzled ? SwizzledScales(lines, depth) : lines * Up(depth, 32) / 32;
  if (pairs) c.bytes -= rows * cols / 2;
  c.refused = (rowwise && cols % 32 != 0) || (pairs && cols % 2 != 0);
  return c;
}

// Slow enough for a small operation's launch, compute or memory time to be the longest.
cost::DeviceProfile DrawProfile(Source& source) {
  cost::DeviceProfile device{
      .name = "drawn",
      .rules = source.Pick({cost::LayoutRules::kGpu, cost::LayoutRules::kCpu}),
      .memory_gb_per_s = source.Pick({3.0, 50.0}),
      .efficiency = {0.7, 0.6},
      .launch_us = source.Pick({0.01, 0.0, 7.0}),
      .overlaps = source.Bool()};
  double rate = 0.01;
  for (const Precision precision : cost::kAllPrecisions) device.tflops[precision] = rate *= 1.5;
  if (source.Bool()) device.kernels[source.PickFrom(cost::kAllKernels)] = {0.3, 0.2};
  device.kernels[Kernel::kTranspose] = device.kernels[Kernel::kCopy];
  return device;
}

bool Near(double a, double b) { return std::abs(a - b) <= 1e-9 * std::abs(b); }

absl::Status EstimatesFollowTheManual(Source& source) {
  const auto draw =
      source.Pick({DrawMatmul, DrawScaled, DrawGrouped, DrawAttention, DrawLookup, DrawMove});
  const cost::DeviceProfile device = DrawProfile(source);
  const Case c = draw(source, device.rules == cost::LayoutRules::kGpu);
  source.Log(cost::KernelName(c.kernel), " under rules ", device.rules);
  const absl::StatusOr<cost::Estimate> estimate = EstimateOperation(c.operation, device, c.mesh);
  source.Reached(c.refused ? "refused" : cost::KernelName(c.kernel));
  SW_CLAIM(estimate.ok() != c.refused, estimate.status().ToString());
  if (c.refused) return absl::OkStatus();

  SW_CLAIM(estimate->kernel == c.kernel);
  SW_CLAIM(estimate->flops == c.flops, estimate->flops, " for ", c.flops);
  SW_CLAIM(estimate->bytes == c.bytes, estimate->bytes, " for ", c.bytes);
  const auto efficiency = [&](Kernel kernel) {
    return device.kernels[kernel].memory > 0 ? device.kernels[kernel] : device.efficiency;
  };
  const auto memory_us = [&](double bytes, Kernel kernel) {
    return bytes * 1e-3 / device.memory_gb_per_s / efficiency(kernel).memory;
  };
  const auto roofline = [&](double compute, double memory) {
    return device.overlaps ? std::max({device.launch_us, compute, memory})
                           : device.launch_us + compute + memory;
  };
  const double compute =
      estimate->flops * 1e-6 / device.tflops[c.precision] / efficiency(c.kernel).compute;
  const double memory = memory_us(estimate->bytes, c.kernel);
  SW_CLAIM(Near(estimate->compute_us, compute) && Near(estimate->memory_us, memory));
  double copies = 0;
  for (const int64_t bytes : c.copies)
    copies += roofline(0, memory_us(static_cast<double>(bytes), Kernel::kCopy));
  source.Reached("copies first", !c.copies.empty());
  SW_CLAIM(estimate->copies.size() == c.copies.size());
  SW_CLAIM(Near(estimate->copy_us, copies) || (c.copies_may_pad && estimate->copy_us > copies));
  SW_CLAIM(Near(estimate->time_us, roofline(compute, memory) + estimate->copy_us));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(EstimatesFollowTheManual, "matmul", "scaled_mm", "grouped_mm", "attention",
            "embedding_lookup", "quantize", "copy", "transpose", "refused", "copies first");

}  // namespace stridewise::proptest

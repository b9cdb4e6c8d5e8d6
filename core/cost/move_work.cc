// The work of the memory-bound operations: copy, quantize and embedding lookup.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/base/wide_float.h"
#include "stridewise/core/cost/work.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/overlap.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/ops/type_checks.h"

namespace stridewise::cost::internal {
namespace {

absl::StatusOr<EmbeddingLayout> TableLayout(const EmbeddingLookupOp& op, IntSpan sizes) {
  return EmbeddingLayout::Make({EmbeddingSpec{sizes[0], sizes[1], op.table.format}},
                               {.row_alignment = op.row_alignment});
}

// Indices below `rows` that no prefetcher can foresee.
template <typename Index>
StandIns::Fill RandomIndices(int64_t rows) {
  return [rows](absl::Span<std::byte> bytes) {
    uint64_t state = 0;
    for (size_t at = 0; at < bytes.size(); at += sizeof(Index)) {
      state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
      StoreUnaligned(&bytes[at], static_cast<Index>((state >> 33) % rows));
    }
  };
}

}  // namespace

absl::StatusOr<Signature> SignatureOf(const CopyOp& op) {
  const IntSpan sizes = op.source.layout.sizes();
  const Layout layout = op.layout.value_or(PackedLike(op.source.layout));
  if (layout.sizes() != sizes) {
    return InvalidArgument("the destination must have sizes ", FormatInts(sizes), ", not ",
                           FormatInts(layout.sizes()));
  }
  if (SelfOverlap(layout) != Overlap::kNo) {
    return InvalidArgument("the destination must not overlap itself: ", layout);
  }
  const DType dtype = op.dtype.value_or(op.source.dtype);
  SW_RETURN_IF_ERROR(stridewise::internal::CheckConverts(op.source.dtype, dtype));
  return Signature{
      {{"source", op.source, DimsOfResult(sizes, sizes)}}, {layout, dtype}, Partials::kAny};
}

absl::StatusOr<Work> WorkOf(const CopyOp& op, const Site& site) {
  const Shards& shards = site.shards;
  SW_ASSIGN_OR_RETURN(const Tensor source, site.stand_ins.Add(shards.inputs[0], op.source.dtype));
  SW_ASSIGN_OR_RETURN(const Tensor out, site.stand_ins.Add(shards.result, shards.result_dtype));
  return Work{.kernel = MoveKernel(source.layout(), out.layout(), Kernel::kCopy),
              .bytes = site.stand_ins.touched_bytes(),
              .run = [source, out](const Context& context) { return Copy(context, out, source); }};
}

absl::StatusOr<Signature> SignatureOf(const QuantizeOp& op) {
  SW_RETURN_IF_ERROR(stridewise::internal::CheckWideFloat("values", op.values.dtype));
  IntVector sizes(op.values.layout.sizes().begin(), op.values.layout.sizes().end());
  const BlockFormat format = MxFormat(op.element);
  SW_RETURN_IF_ERROR(MxScaleSizes(sizes, op.direction, op.scale_layout, format).status());
  const int64_t per_byte = format.elements_per_byte();
  if (sizes.back() % per_byte != 0) {
    return InvalidArgument("the last of sizes ", FormatInts(sizes), " must be even for E2M1");
  }
  std::vector<Dim> dims = DimsOfResult(sizes, sizes);
  const BlockShape block = format.BlockIn(op.direction);
  dims.back().granule = std::max<int64_t>(block.cols, per_byte);
  if (block.rows > 1) dims.end()[-2].granule = block.rows;
  sizes.back() /= per_byte;
  return Signature{{{"values", op.values, std::move(dims)}},
                   {*Layout::RowMajor(sizes), format.data_type()}};
}

absl::StatusOr<Work> WorkOf(const QuantizeOp& op, const Site& site) {
  const Shards& shards = site.shards;
  SW_ASSIGN_OR_RETURN(const Tensor values, site.stand_ins.Add(shards.inputs[0], op.values.dtype));
  const BlockFormat format = MxFormat(op.element);
  SW_ASSIGN_OR_RETURN(const IntVector scale_sizes,
                      MxScaleSizes(values.sizes(), op.direction, op.scale_layout, format));
  SW_ASSIGN_OR_RETURN(const Layout scale_layout, Layout::RowMajor(scale_sizes));
  SW_ASSIGN_OR_RETURN(const Tensor data, site.stand_ins.Add(shards.result, shards.result_dtype));
  SW_ASSIGN_OR_RETURN(const Tensor scales, site.stand_ins.Add(scale_layout, format.scale_type));
  const MxTensor out{data, scales, op.direction, op.scale_layout, format};
  return Work{.kernel = MoveKernel(values.layout(), data.layout(), Kernel::kQuantize),
              .bytes = site.stand_ins.touched_bytes(),
              .run = [values, out](const Context& context) {
                return QuantizeMxInto(context, out, values, {.element = out.element()});
              }};
}

absl::StatusOr<Signature> SignatureOf(const EmbeddingLookupOp& op) {
  const TensorSpec& indices = op.indices;
  if (indices.layout.rank() != 2 ||
      (indices.dtype != DType::kInt32 && indices.dtype != DType::kInt64)) {
    return InvalidArgument("indices must be int32 or int64 of sizes (bags, length), not ",
                           indices.dtype, " of ", FormatInts(indices.layout.sizes()));
  }
  SW_RETURN_IF_ERROR(TableLayout(op, {op.table.rows, op.table.dim}).status());
  if (op.table.rows == 0 && !indices.layout.empty())
    return InvalidArgument("the table has no rows");
  SW_ASSIGN_OR_RETURN(const Layout table, Layout::RowMajor({op.table.rows, op.table.dim}));
  SW_ASSIGN_OR_RETURN(const Layout pooled,
                      Layout::RowMajor({indices.layout.size(0), op.table.dim}));
  const int64_t per_byte = CeilDiv(8, EmbeddingBits(op.table.format));
  return Signature{
      {{"table", {table, DType::kUInt8, op.table_placements}, {Dim{kSummed}, Dim{1, per_byte}}},
       {"indices", indices, {Dim{0}, Dim{kSummed + 1}}}},
      {pooled, DType::kFloat32}};
}

absl::StatusOr<Work> WorkOf(const EmbeddingLookupOp& op, const Site& site) {
  SW_ASSIGN_OR_RETURN(const EmbeddingLayout layout, TableLayout(op, site.shards.inputs[0].sizes()));
  const EmbeddingLayout::Table& table = layout.table(0);
  const int64_t bags = site.shards.inputs[1].size(0);
  int64_t count = site.shards.inputs[1].numel();
  if (table.rows != op.table.rows) {
    const double share = static_cast<double>(table.rows) / static_cast<double>(op.table.rows);
    const double own = std::ceil(share * static_cast<double>(count));
    if (own < static_cast<double>(count)) count = static_cast<int64_t>(own);
  }
  const auto spread_evenly = [bags, count](absl::Span<std::byte> bytes) {
    for (int64_t bag = 0; bag <= bags; ++bag) {
      const int64_t start = bag == bags ? count : bag * count / bags;
      StoreUnaligned(&bytes[8 * bag], start);
    }
  };
  // The kernel takes the bags back to back, however the caller held them.
  SW_ASSIGN_OR_RETURN(const Tensor out, site.stand_ins.Add(site.shards.result, DType::kFloat32));
  SW_ASSIGN_OR_RETURN(
      const Tensor indices,
      site.stand_ins.Add(*Layout::RowMajor({count}), op.indices.dtype,
                         op.indices.dtype == DType::kInt32 ? RandomIndices<int32_t>(table.rows)
                                                           : RandomIndices<int64_t>(table.rows)));
  if (!(CheckedInt(bags) + 1).ok()) return InvalidArgument(bags, " bags overflow the offsets");
  SW_ASSIGN_OR_RETURN(const Tensor offsets, site.stand_ins.Add(*Layout::RowMajor({bags + 1}),
                                                               DType::kInt64, spread_evenly));
  const auto rows_read = static_cast<double>(count);
  const double bytes =
      site.stand_ins.touched_bytes() + rows_read * static_cast<double>(table.row_bytes);
  SW_ASSIGN_OR_RETURN(const Tensor buffer,
                      site.stand_ins.Add(*Layout::RowMajor({layout.nbytes()}), DType::kUInt8));
  SW_ASSIGN_OR_RETURN(const EmbeddingTables tables, EmbeddingTables::Wrap(layout, buffer));
  return Work{.kernel = Kernel::kEmbeddingLookup,
              .flops = 2 * rows_read * static_cast<double>(table.dim),
              .bytes = bytes,
              .run = [=](const Context& context) {
                return LookupEmbeddingsInto(context, out, tables, indices, offsets);
              }};
}

}  // namespace stridewise::cost::internal

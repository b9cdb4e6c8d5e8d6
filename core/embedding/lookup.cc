#include "stridewise/core/embedding/lookup.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/base/wide_float.h"
#include "stridewise/core/embedding/kernels/kernels.h"
#include "stridewise/core/embedding/rows.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using internal::HostCopy;

absl::Status CheckIntegerList(absl::string_view name, const Tensor& list) {
  if (list.rank() == 1 && (list.dtype() == DType::kInt32 || list.dtype() == DType::kInt64)) {
    return absl::OkStatus();
  }
  return InvalidArgument(name, " are int32 or int64 of rank 1, not ", list.dtype(), " of sizes ",
                         FormatInts(list.sizes()));
}

// Returns the number of repairs.
absl::StatusOr<int64_t> CheckOffsets(absl::Span<int64_t> offsets, int64_t indices,
                                     BoundsCheck bounds_check) {
  int64_t repairs = 0;
  // Whatever follows a last offset that is in order is padding.
  const int64_t least = offsets.size() == 1 ? 0 : std::max<int64_t>(offsets[offsets.size() - 2], 0);
  if (const int64_t last = offsets.back(); last != indices && (last < least || last > indices)) {
    if (bounds_check == BoundsCheck::kError) {
      return InvalidArgument("the last offset is ", last, ", which is not between ", least,
                             " and the number of indices, ", indices);
    }
    offsets.back() = indices;
    ++repairs;
  }
  for (size_t bag = 0; bag + 1 < offsets.size(); ++bag) {
    int64_t& start = offsets[bag];
    int64_t& end = offsets[bag + 1];
    if (start >= 0 && start <= end && end <= indices) continue;
    if (bounds_check == BoundsCheck::kError) {
      return InvalidArgument("offsets ", bag, " and ", bag + 1, " are ", start, " and ", end,
                             ", which are not in order between 0 and ", indices);
    }
    start = std::clamp<int64_t>(start, 0, indices);
    end = std::clamp(end, start, indices);
    ++repairs;
  }
  return repairs;
}

absl::Status BadIndex(const EmbeddingLayout::Table& table, absl::Span<const int32_t> map,
                      int64_t index, int64_t position) {
  const std::string what = absl::StrCat("index ", index, " at position ", position, ", for table ",
                                        internal::Quoted(table.name), ", ");
  if (index >= 0 && index < std::ssize(map)) {
    return OutOfRange(what, "maps to row ", map[index], " of ", table.rows);
  }
  return OutOfRange(what, "is neither -1 nor in [0, ", map.empty() ? table.rows : std::ssize(map),
                    ")");
}

// The checked and pinned inputs of one lookup.
class Lookup {
 public:
  static absl::StatusOr<Lookup> Prepare(const Context& context, const EmbeddingTables& tables,
                                        const Tensor& indices, const Tensor& offsets,
                                        const LookupOptions& options, DType dtype) {
    SW_RETURN_IF_ERROR(internal::CheckWideFloat("the result", dtype));
    Lookup lookup(context, tables, indices, options);
    SW_RETURN_IF_ERROR(lookup.ReadIndices());
    SW_RETURN_IF_ERROR(lookup.ReadOffsets(offsets));
    SW_RETURN_IF_ERROR(lookup.DescribeFeatures());
    return lookup;
  }

  IntSpan sizes() const { return sizes_; }

  // Returns the error that Run would give for the indices, and writes nothing.
  absl::Status CheckIndices() const {
    return options_.bounds_check == BoundsCheck::kError ? RunWithoutColumns() : absl::OkStatus();
  }

  // `out` overlaps no input, and its rows are packed. A bad index is found only after it is
  // written.
  absl::Status Run(const Tensor& out) const {
    if (out.empty()) return RunWithoutColumns();
    if (!pooled()) {
      SW_RETURN_IF_ERROR(Fill(context_, *out.Narrow(0, 0, FeatureStart(0)), 0.0));
      SW_RETURN_IF_ERROR(Fill(context_, *out.Slice(0, offsets_.values.back(), sizes_[0]), 0.0));
    }
    SW_ASSIGN_OR_RETURN(const WritePin pin, out.PinWrite(context_.stream()));
    const int64_t size = ElementSize(out.dtype());
    const int64_t row_stride = sizes_[0] == 1 ? 0 : out.strides()[0] * size;
    std::vector<EmbeddingBags> features = features_;
    for (size_t f = 0; f < features.size(); ++f) {
      EmbeddingBags& bags = features[f];
      if (bags.count == 0) continue;
      bags.out = pin.data() + (pooled() ? tables_.layout().feature_columns()[f] * size
                                        : bags.first_position * row_stride);
    }
    return Dispatch(features, out.dtype(), row_stride);
  }

 private:
  Lookup(const Context& context, const EmbeddingTables& tables, const Tensor& indices,
         const LookupOptions& options)
      : context_(context), tables_(tables), indices_(indices), options_(options) {}

  bool pooled() const { return options_.pooling != Pooling::kNone; }

  // Whether the host needs to know nothing of the offsets and indices, and so need not wait.
  bool stays_on_device() const {
    return context_.stream() != nullptr && pooled() &&
           options_.bounds_check == BoundsCheck::kRepair && options_.repairs == nullptr;
  }

  absl::Status RunWithoutColumns() const {
    std::vector<EmbeddingBags> features = features_;
    for (EmbeddingBags& bags : features) bags.table.dim = 0;
    return Dispatch(features, DType::kFloat32, 0);
  }

  absl::Status Dispatch(absl::Span<const EmbeddingBags> features, DType out_dtype,
                        int64_t out_row_stride) const {
    int64_t bad = 0;
    SW_RETURN_IF_ERROR(
        context_.Run(kLookupEmbeddingsKernel,
                     {features.data(), std::ssize(features), index_data_, indices_.dtype(),
                      weight_data_, options_.pooling == Pooling::kMean, out_dtype, out_row_stride,
                      stays_on_device() ? nullptr : &bad, unchecked_}));
    if (bad != 0 && options_.bounds_check == BoundsCheck::kError) return FirstBadIndex();
    if (options_.repairs != nullptr) *options_.repairs = repairs_ + bad;
    return absl::OkStatus();
  }

  // Returns the elements of `tensor`, packed and pinned for as long as this object lives.
  absl::StatusOr<const std::byte*> Hold(const Tensor& tensor, DType dtype) {
    SW_ASSIGN_OR_RETURN(const Tensor packed, tensor.dtype() == dtype
                                                 ? Contiguous(context_, tensor)
                                                 : Cast(context_, tensor, dtype));
    SW_ASSIGN_OR_RETURN(ReadPin pin, packed.PinRead(context_.stream()));
    return pins_.emplace_back(std::move(pin)).data();
  }

  absl::Status ReadIndices() {
    SW_RETURN_IF_ERROR(CheckIntegerList("indices", indices_));
    SW_ASSIGN_OR_RETURN(index_data_, Hold(indices_, indices_.dtype()), "indices");
    const std::optional<Tensor>& weights = options_.per_sample_weights;
    if (!weights || weights->empty()) return absl::OkStatus();
    if (!pooled()) return InvalidArgument("per_sample_weights need a sum or a mean");
    if (!IsFloating(weights->dtype()) || weights->sizes() != indices_.sizes()) {
      return InvalidArgument("per_sample_weights are floats of sizes ",
                             FormatInts(indices_.sizes()), ", not ", weights->dtype(), " of sizes ",
                             FormatInts(weights->sizes()));
    }
    SW_ASSIGN_OR_RETURN(weight_data_, Hold(*weights, DType::kFloat32), "per_sample_weights");
    return absl::OkStatus();
  }

  // Reads the offsets into a private copy, which a repair may change and no other thread can.
  absl::Status ReadOffsets(const Tensor& offsets) {
    SW_RETURN_IF_ERROR(CheckIntegerList("offsets", offsets));
    const int64_t features = std::ssize(tables_.layout().feature_table_map());
    if (offsets.empty() || (offsets.numel() - 1) % features != 0) {
      return InvalidArgument(offsets.numel(), " offsets are not ", features,
                             " features times a batch, plus one for the end");
    }
    batch_ = (offsets.numel() - 1) / features;
    if (stays_on_device()) {
      SW_ASSIGN_OR_RETURN(const Tensor copy, Cast(context_, offsets, DType::kInt64), "offsets");
      SW_ASSIGN_OR_RETURN(unchecked_pin_, copy.PinWrite(context_.stream()));
      unchecked_ = {reinterpret_cast<int64_t*>(unchecked_pin_.data()), copy.numel(),
                    indices_.numel()};
      offset_data_ = unchecked_.data;
      return absl::OkStatus();
    }
    SW_ASSIGN_OR_RETURN(offsets_, HostCopy<int64_t>::Of(context_, offsets), "offsets");
    SW_ASSIGN_OR_RETURN(repairs_,
                        CheckOffsets(offsets_.values, indices_.numel(), options_.bounds_check));
    SW_ASSIGN_OR_RETURN(const Tensor checked,
                        FromValues<int64_t>(context_, {offsets.numel()}, offsets_.values));
    SW_ASSIGN_OR_RETURN(const std::byte* data, Hold(checked, DType::kInt64));
    offset_data_ = reinterpret_cast<const int64_t*>(data);
    return absl::OkStatus();
  }

  // The position of the first index of a feature, and the end of the one before it.
  int64_t FeatureStart(size_t feature) const { return offsets_.values[feature * batch_]; }

  absl::Status DescribeFeatures() {
    const EmbeddingLayout& layout = tables_.layout();
    sizes_ = {batch_, layout.feature_columns().back()};
    if (!pooled()) sizes_ = {indices_.numel(), layout.table(0).dim};
    SW_ASSIGN_OR_RETURN(const std::byte* buffer, Hold(tables_.buffer(), DType::kUInt8));
    features_.reserve(layout.feature_table_map().size());
    for (const int64_t table : layout.feature_table_map()) {
      const size_t f = features_.size();
      EmbeddingBags& bags = features_.emplace_back();
      bags.table = internal::RowsOf(layout, table, buffer);
      if (!pooled()) bags.first_position = FeatureStart(f);
      bags.count = pooled() ? batch_ : FeatureStart(f + 1) - FeatureStart(f);
      if (pooled()) bags.offsets = offset_data_ + f * batch_;
      if (!tables_.index_remapping().empty()) {
        const Tensor& map = tables_.index_remapping()[table];
        SW_ASSIGN_OR_RETURN(const std::byte* entries, Hold(map, DType::kInt32), "index_remapping");
        bags.remapping = reinterpret_cast<const int32_t*>(entries);
        bags.remapping_size = map.numel();
      }
      if (!pooled() && bags.table.dim != sizes_[1]) {
        return InvalidArgument("without pooling the tables share one dim, but there are ",
                               sizes_[1], " and ", bags.table.dim);
      }
    }
    return absl::OkStatus();
  }

  // Kernels only count bad indices. This finds the first again, to name it.
  absl::Status FirstBadIndex() const {
    SW_ASSIGN_OR_RETURN(const auto indices, HostCopy<int64_t>::Of(context_, indices_));
    for (size_t f = 0; f < features_.size(); ++f) {
      const int64_t table = tables_.layout().feature_table_map()[f];
      EmbeddingBags bags = features_[f];
      HostCopy<int32_t> map;
      if (bags.remapping != nullptr) {
        SW_ASSIGN_OR_RETURN(map, HostCopy<int32_t>::Of(context_, tables_.index_remapping()[table]));
        bags.remapping = map.values.data();
      }
      for (int64_t at = FeatureStart(f); at < FeatureStart(f + 1); ++at) {
        int64_t bad = 0;
        bags.Row(indices.values[at], bad);
        if (bad != 0)
          return BadIndex(tables_.layout().table(table), map.values, indices.values[at], at);
      }
    }
    return OutOfRange("an index named no row, and was changed during the call");
  }

  const Context& context_;
  const EmbeddingTables& tables_;
  const Tensor& indices_;
  const LookupOptions& options_;
  std::vector<ReadPin> pins_;
  const std::byte* index_data_ = nullptr;
  const std::byte* weight_data_ = nullptr;
  const int64_t* offset_data_ = nullptr;
  HostCopy<int64_t> offsets_;
  WritePin unchecked_pin_;
  UncheckedOffsets unchecked_;
  int64_t repairs_ = 0;
  int64_t batch_ = 0;
  std::vector<EmbeddingBags> features_;  // Without their outputs.
  std::array<int64_t, 2> sizes_ = {};
};

absl::StatusOr<Tensor> RunIntoNew(const Context& context, const Lookup& lookup, DType dtype) {
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, lookup.sizes(), dtype), "lookup");
  SW_RETURN_IF_ERROR(lookup.Run(out), "lookup");
  return out;
}

}  // namespace

absl::StatusOr<Tensor> LookupEmbeddings(const Context& context, const EmbeddingTables& tables,
                                        const Tensor& indices, const Tensor& offsets,
                                        const LookupOptions& options, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Lookup lookup,
                      Lookup::Prepare(context, tables, indices, offsets, options, dtype), "lookup");
  return RunIntoNew(context, lookup, dtype);
}

absl::Status LookupEmbeddingsInto(const Context& context, const Tensor& out,
                                  const EmbeddingTables& tables, const Tensor& indices,
                                  const Tensor& offsets, const LookupOptions& options) {
  SW_ASSIGN_OR_RETURN(const Lookup lookup,
                      Lookup::Prepare(context, tables, indices, offsets, options, out.dtype()),
                      "lookup");
  if (out.sizes() != lookup.sizes()) {
    return InvalidArgument("lookup: the result has sizes ", FormatInts(lookup.sizes()), ", not ",
                           FormatInts(out.sizes()));
  }
  SW_RETURN_IF_ERROR(out.CheckWritable(context.stream()), "lookup: out");
  const std::optional<Tensor>& weights = options.per_sample_weights;
  if (out.strides()[1] != 1 || tables.Overlaps(out) ||
      MemoryOverlap(out, indices) != Overlap::kNo ||
      (weights && MemoryOverlap(out, *weights) != Overlap::kNo)) {
    SW_ASSIGN_OR_RETURN(const Tensor result, RunIntoNew(context, lookup, out.dtype()));
    return Annotate(Copy(context, out, result), "lookup");
  }
  SW_RETURN_IF_ERROR(lookup.CheckIndices(), "lookup");
  return Annotate(lookup.Run(out), "lookup");
}

absl::StatusOr<Tensor> DequantizeEmbeddings(const Context& context, const EmbeddingTables& tables,
                                            int64_t table, DType dtype) {
  SW_ASSIGN_OR_RETURN(table, tables.layout().WrapTable(table), "dequantize");
  SW_RETURN_IF_ERROR(internal::CheckWideFloat("the result", dtype), "dequantize");
  SW_ASSIGN_OR_RETURN(const ReadPin in, tables.buffer().PinRead(context.stream()), "dequantize");
  const EmbeddingRows<const std::byte> rows = internal::RowsOf(tables.layout(), table, in.data());
  SW_ASSIGN_OR_RETURN(Tensor values, Empty(context, {rows.count, rows.dim}, dtype), "dequantize");
  if (values.empty()) return values;
  SW_ASSIGN_OR_RETURN(const WritePin out, values.PinWrite(context.stream()));

  const int64_t row_stride = rows.dim * ElementSize(dtype);
  std::vector<int64_t> indices(std::min<int64_t>(rows.count, 1 << 16));
  for (int64_t first = 0; first < rows.count; first += std::ssize(indices)) {
    std::iota(indices.begin(), indices.end(), first);
    const int64_t count = std::min<int64_t>(std::ssize(indices), rows.count - first);
    SW_ASSIGN_OR_RETURN(const Tensor piece,
                        FromValues<int64_t>(context, {std::ssize(indices)}, indices), "dequantize");
    SW_ASSIGN_OR_RETURN(const ReadPin pin, piece.PinRead(context.stream()));
    const EmbeddingBags bags{rows, nullptr, 0, count, nullptr, 0, out.data() + first * row_stride};
    int64_t bad = 0;  // No index is bad, and counting would make a device wait.
    const LookupEmbeddingsArgs args{
        &bags,         1,          pin.data(),
        DType::kInt64, nullptr,    false,
        dtype,         row_stride, context.stream() != nullptr ? nullptr : &bad};
    SW_RETURN_IF_ERROR(context.Run(kLookupEmbeddingsKernel, args), "dequantize");
  }
  return values;
}

}  // namespace stridewise

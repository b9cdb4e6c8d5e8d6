#include "stridewise/core/embedding/embedding_tables.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/embedding/format_record.h"
#include "stridewise/core/embedding/rows.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise {
namespace {

// The modes are FBGEMM's numbers, which a caller may have cast from any integer.
bool IsKnown(EmbeddingSplit mode) {
  switch (mode) {
    case EmbeddingSplit::kWholeRows:
    case EmbeddingSplit::kScaleBiasBytes:
    case EmbeddingSplit::kScaleAndBias:
      return true;
  }
  return false;
}

using internal::About;
using internal::Quoted;

absl::StatusOr<Tensor> CopyRemapping(const Context& context, const Tensor& map, int64_t rows) {
  if (map.empty()) return Empty(context, {0}, DType::kInt32);
  if (map.rank() != 1 || (map.dtype() != DType::kInt32 && map.dtype() != DType::kInt64)) {
    return InvalidArgument("a map is int32 or int64 of rank 1, not ", map.dtype(), " of sizes ",
                           FormatInts(map.sizes()));
  }
  SW_ASSIGN_OR_RETURN(const auto entries, internal::HostCopy<int64_t>::Of(context, map));
  for (int64_t i = 0; i < map.numel(); ++i) {
    const int64_t row = entries.values[i];
    if (row < -1 || row >= rows || row > std::numeric_limits<int32_t>::max()) {
      return OutOfRange("index ", i, " maps to ", row, ", which is neither -1 nor one of ", rows,
                        " rows that fits int32");
    }
  }
  SW_ASSIGN_OR_RETURN(Tensor copy, Empty(context, map.sizes(), DType::kInt32));
  SW_RETURN_IF_ERROR(Copy(context, copy, map));
  return copy;
}

std::string RecordName(const EmbeddingLayout::Table& table) {
  return absl::StrCat(table.name, ".weight_format");
}

// The tensor of `state` for each of `views`, once the formats that it records are found to be those
// of `layout`.
absl::StatusOr<std::vector<Tensor>> Match(const Context& context, const EmbeddingLayout& layout,
                                          absl::Span<const EmbeddingTables::NamedTensor> views,
                                          absl::Span<const EmbeddingTables::NamedTensor> state) {
  std::map<absl::string_view, const Tensor*> unused;
  for (const auto& [name, tensor] : state) {
    if (!unused.emplace(name, &tensor).second) return InvalidArgument(Quoted(name), " comes twice");
  }
  for (int64_t i = 0; i < layout.table_count(); ++i) {
    const auto found = unused.extract(RecordName(layout.table(i)));
    if (found.empty()) continue;
    SW_RETURN_IF_ERROR(internal::CheckFormatRecord(context, layout, i, *found.mapped()),
                       Quoted(found.key()));
  }
  std::vector<Tensor> sources;
  for (const auto& [name, view] : views) {
    const auto found = unused.extract(name);
    if (found.empty()) return InvalidArgument(Quoted(name), " is missing");
    const Tensor& source = sources.emplace_back(*found.mapped());
    if (source.dtype() != view.dtype() || source.sizes() != view.sizes()) {
      return InvalidArgument(Quoted(name), " is ", source.dtype(), " of sizes ",
                             FormatInts(source.sizes()), ", not ", view.dtype(), " of sizes ",
                             FormatInts(view.sizes()));
    }
  }
  if (!unused.empty()) return InvalidArgument(Quoted(unused.begin()->first), " is not expected");
  return sources;
}

}  // namespace

absl::StatusOr<EmbeddingTables> EmbeddingTables::Zeros(const Context& context,
                                                       const EmbeddingLayout& layout) {
  SW_ASSIGN_OR_RETURN(Tensor buffer, stridewise::Zeros(context, {layout.nbytes()}, DType::kUInt8),
                      "embedding tables");
  return EmbeddingTables(layout, std::move(buffer));
}

absl::StatusOr<EmbeddingTables> EmbeddingTables::Wrap(const EmbeddingLayout& layout,
                                                      const Tensor& buffer,
                                                      absl::Span<const Tensor> index_remapping) {
  if (buffer.dtype() != DType::kUInt8 || buffer.rank() != 1 || !buffer.IsContiguous() ||
      buffer.numel() != layout.nbytes()) {
    return InvalidArgument("embedding tables: the buffer is contiguous uint8 of sizes (",
                           layout.nbytes(), "), not ", buffer.dtype(), " of ", buffer.layout());
  }
  if (!index_remapping.empty() && std::ssize(index_remapping) != layout.table_count()) {
    return InvalidArgument("embedding tables: ", index_remapping.size(), " maps do not fit ",
                           layout.table_count(), " tables");
  }
  for (const Tensor& map : index_remapping) {
    if (map.dtype() != DType::kInt32 || map.rank() != 1 || !map.IsContiguous() ||
        map.address() % alignof(int32_t) != 0) {
      return InvalidArgument("embedding tables: a map is contiguous, aligned int32 of rank 1, not ",
                             map.dtype(), " of ", map.layout());
    }
  }
  return EmbeddingTables(layout, buffer, {index_remapping.begin(), index_remapping.end()});
}

bool EmbeddingTables::HasEvenRows(const EmbeddingLayout::Table& table) const {
  return table.pitch % 2 == 0 && (buffer_.offset() + table.offset) % 2 == 0;
}

absl::StatusOr<EmbeddingViews> EmbeddingTables::Split(int64_t index, EmbeddingSplit mode) const {
  SW_ASSIGN_OR_RETURN(index, layout_.WrapTable(index), "split");
  if (!IsKnown(mode)) {
    return InvalidArgument("split: mode ", static_cast<int>(mode), " is not 0, 1 or 2");
  }
  const EmbeddingLayout::Table& table = layout_.table(index);
  // `count` elements of each row, from its byte `first` on.
  const auto columns = [&](int64_t first, int64_t count, DType dtype) -> absl::StatusOr<Tensor> {
    const int64_t size = ElementSize(dtype);
    SW_ASSIGN_OR_RETURN(const Layout view,
                        Layout::Make({table.rows, count}, {table.pitch / size, 1},
                                     (buffer_.offset() + table.offset + first) / size));
    return buffer_.WithLayout(view, dtype);
  };
  const bool whole = mode == EmbeddingSplit::kWholeRows;
  const int64_t header = whole ? 0 : EmbeddingHeaderBytes(table.format);
  SW_ASSIGN_OR_RETURN(
      Tensor weights,
      columns(header, whole ? table.pitch : table.row_bytes - header, DType::kUInt8));
  EmbeddingViews views{std::move(weights)};
  if (header == 0) return views;
  if (mode == EmbeddingSplit::kScaleBiasBytes) {
    SW_ASSIGN_OR_RETURN(views.scale, columns(0, header, DType::kUInt8));
    return views;
  }
  if (!HasEvenRows(table)) {
    return InvalidArgument(About("split", table), ": no float16 view reaches rows that lie ",
                           table.pitch, " bytes apart from byte ", buffer_.offset() + table.offset,
                           " of their storage; use an even row_alignment and buffer offset, or "
                           "mode 1");
  }
  SW_ASSIGN_OR_RETURN(views.scale, columns(0, 1, DType::kFloat16));
  SW_ASSIGN_OR_RETURN(views.bias, columns(2, 1, DType::kFloat16));
  return views;
}

absl::StatusOr<std::vector<EmbeddingViews>> EmbeddingTables::Split(EmbeddingSplit mode) const {
  std::vector<EmbeddingViews> all;
  for (int64_t i = 0; i < layout_.table_count(); ++i) {
    SW_ASSIGN_OR_RETURN(EmbeddingViews views, Split(i, mode));
    all.push_back(std::move(views));
  }
  return all;
}

absl::StatusOr<EmbeddingTables> EmbeddingTables::WithIndexRemapping(
    const Context& context, absl::Span<const Tensor> maps) const {
  if (std::ssize(maps) != layout_.table_count()) {
    return InvalidArgument("index_remapping: ", maps.size(), " maps do not fit ",
                           layout_.table_count(), " tables");
  }
  std::vector<Tensor> copies;
  for (const EmbeddingLayout::Table& table : layout_.tables()) {
    SW_ASSIGN_OR_RETURN(Tensor copy, CopyRemapping(context, maps[copies.size()], table.rows),
                        About("index_remapping", table));
    copies.push_back(std::move(copy));
  }
  return EmbeddingTables(layout_, buffer_, std::move(copies));
}

absl::StatusOr<std::vector<EmbeddingTables::NamedTensor>> EmbeddingTables::NamedViews(
    std::optional<EmbeddingSplit> mode) const {
  using enum EmbeddingSplit;
  std::vector<NamedTensor> state;
  for (int64_t i = 0; i < layout_.table_count(); ++i) {
    const EmbeddingLayout::Table& table = layout_.table(i);
    const auto add = [&](absl::string_view part, const Tensor& view) {
      state.emplace_back(absl::StrCat(table.name, ".", part), view);
    };
    SW_ASSIGN_OR_RETURN(
        const EmbeddingViews views,
        Split(i, mode.value_or(HasEvenRows(table) ? kScaleAndBias : kScaleBiasBytes)));
    add("weight", views.weights);
    if (views.scale) add(views.bias ? "weight_qscale" : "weight_qscaleshift", *views.scale);
    if (views.bias) add("weight_qbias", *views.bias);
    if (!remapping_->empty() && !(*remapping_)[i].empty()) add("index_remapping", (*remapping_)[i]);
  }
  return state;
}

absl::StatusOr<std::vector<EmbeddingTables::NamedTensor>> EmbeddingTables::StateDict(
    std::optional<EmbeddingSplit> mode) const {
  SW_ASSIGN_OR_RETURN(std::vector<NamedTensor> state, NamedViews(mode));
  SW_ASSIGN_OR_RETURN(const Tensor records, internal::FormatRecords(layout_), "state_dict");
  for (int64_t i = 0; i < layout_.table_count(); ++i) {
    SW_ASSIGN_OR_RETURN(Tensor record, records.Select(0, i));
    state.emplace_back(RecordName(layout_.table(i)), std::move(record));
  }
  return state;
}

absl::Status EmbeddingTables::LoadStateDict(const Context& context,
                                            absl::Span<const NamedTensor> state,
                                            std::optional<EmbeddingSplit> mode) const {
  SW_ASSIGN_OR_RETURN(const std::vector<NamedTensor> views, NamedViews(mode), "load_state_dict");
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> sources, Match(context, layout_, views, state),
                      "load_state_dict");
  // Every check comes before the first write, and the pins keep what was checked from changing.
  std::vector<ReadPin> pins;
  std::vector<Tensor> own = *remapping_;
  own.push_back(buffer_);
  internal::AddressSet written(own.size());
  written.Assign(own);
  for (size_t i = 0; i < views.size(); ++i) {
    const auto& [name, view] = views[i];
    const auto about = [&] { return absl::StrCat("load_state_dict: ", Quoted(name)); };
    SW_ASSIGN_OR_RETURN(pins.emplace_back(), view.PinRead(context.stream()), about());
    SW_RETURN_IF_ERROR(view.CheckWritable(context.stream()), about());
    SW_ASSIGN_OR_RETURN(pins.emplace_back(), sources[i].PinRead(context.stream()), about());
    const bool in_place =
        sources[i].storage() == view.storage() && sources[i].layout() == view.layout();
    if (in_place || sources[i].empty()) continue;
    if (written.Touches(internal::AddressRange::Of(sources[i], sources[i].address()))) {
      SW_ASSIGN_OR_RETURN(sources[i], Clone(context, sources[i]), about());
    }
  }
  for (size_t i = 0; i < views.size(); ++i) {
    SW_RETURN_IF_ERROR(Copy(context, views[i].second, sources[i]), "load_state_dict");
  }
  return absl::OkStatus();
}

bool EmbeddingTables::Overlaps(const Tensor& tensor) const {
  const auto touches = [&](const Tensor& own) {
    return MemoryOverlap(own, tensor) != Overlap::kNo;
  };
  return touches(buffer_) || std::ranges::any_of(*remapping_, touches);
}

}  // namespace stridewise

#include "stridewise/core/embedding/embedding_layout.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/embedding/rows.h"

namespace stridewise {
namespace {

constexpr int64_t kTableAlignment = 128;

absl::Status CheckOptions(const EmbeddingOptions& options, int64_t tables) {
  if (options.row_alignment < 1) {
    return InvalidArgument("row_alignment ", options.row_alignment, " is below 1");
  }
  const auto [bits, bias] = options.fp8;
  if (bits < 2 || bits > 6 || bias < 0 || bias > 63) {
    return InvalidArgument("FP8 needs 2 to 6 exponent bits and a bias of 0 to 63, not ", bits,
                           " and ", bias);
  }
  if (!options.names.empty() && std::ssize(options.names) != tables) {
    return InvalidArgument(options.names.size(), " names do not fit ", tables, " tables");
  }
  std::vector<absl::string_view> names(options.names.begin(), options.names.end());
  std::ranges::sort(names);
  if (const auto twin = std::ranges::adjacent_find(names); twin != names.end()) {
    return InvalidArgument("two tables are named ", internal::Quoted(*twin));
  }
  std::vector<bool> used(tables, options.feature_table_map.empty());
  for (const int64_t table : options.feature_table_map) {
    if (table < 0 || table >= tables) {
      return InvalidArgument("feature_table_map names table ", table, " of ", tables);
    }
    used[table] = true;
  }
  if (const auto idle = std::find(used.begin(), used.end(), false); idle != used.end()) {
    return InvalidArgument("feature_table_map gives table ", idle - used.begin(), " no feature");
  }
  return absl::OkStatus();
}

// Sets the table's row_bytes and pitch, and returns the bytes that it takes in the buffer.
absl::StatusOr<int64_t> Measure(EmbeddingLayout::Table& table, const EmbeddingOptions& options) {
  if (EmbeddingFormatName(table.format).empty()) {
    return InvalidArgument("format ", static_cast<int>(table.format), " is not one of a row");
  }
  if (table.rows < 0 || table.dim < 0) {
    return InvalidArgument("sizes (", table.rows, ", ", table.dim, ") are negative");
  }
  const int bits = EmbeddingBits(table.format);
  if (bits < 8 && table.dim % (8 / bits) != 0) {
    return InvalidArgument("the length of an ", EmbeddingFormatName(table.format),
                           " row is a multiple of ", 8 / bits, ", not ", table.dim);
  }
  if ((CheckedInt(table.dim) * 32).ok()) {
    table.row_bytes = EmbeddingRowBytes(table.format, table.dim);
    const CheckedInt pitch = RoundUp(CheckedInt(table.row_bytes), options.row_alignment);
    table.pitch = pitch.value();
    const CheckedInt bytes =
        RoundUp(pitch * table.rows, options.cacheline_alignment ? kTableAlignment : 1);
    if ((bytes + table.offset).ok()) return bytes.value();
  }
  return InvalidArgument("the size in bytes overflows int64");
}

}  // namespace

std::string internal::Quoted(absl::string_view name) {
  return absl::StrCat("'", absl::Utf8SafeCEscape(name.substr(0, 200)), "'");
}

absl::string_view EmbeddingFormatName(EmbeddingFormat format) {
  switch (format) {
    case EmbeddingFormat::kFp32:
      return "fp32";
    case EmbeddingFormat::kFp16:
      return "fp16";
    case EmbeddingFormat::kInt8:
      return "int8";
    case EmbeddingFormat::kInt4:
      return "int4";
    case EmbeddingFormat::kInt2:
      return "int2";
    case EmbeddingFormat::kFp8:
      return "fp8";
  }
  return "";
}

absl::StatusOr<EmbeddingLayout> EmbeddingLayout::Make(absl::Span<const EmbeddingSpec> tables,
                                                      const EmbeddingOptions& options) {
  if (tables.empty()) return InvalidArgument("embedding tables: the list of tables is empty");
  SW_RETURN_IF_ERROR(CheckOptions(options, std::ssize(tables)), "embedding tables");
  Fields fields{.tables = {}, .features = options.feature_table_map, .options = options};
  for (const EmbeddingSpec& spec : tables) {
    const size_t i = fields.tables.size();
    Table table{spec, options.names.empty() ? absl::StrCat("table_", i) : options.names[i], 0, 0,
                fields.nbytes};
    SW_ASSIGN_OR_RETURN(const int64_t bytes, Measure(table, options),
                        internal::About("embedding tables", table));
    fields.nbytes += bytes;
    fields.tables.push_back(std::move(table));
  }
  if (fields.features.empty()) {
    fields.features.resize(tables.size());
    std::iota(fields.features.begin(), fields.features.end(), 0);
  }
  for (const int64_t table : fields.features) {
    const CheckedInt end = CheckedInt(fields.columns.back()) + tables[table].dim;
    if (!end.ok()) return InvalidArgument("embedding tables: the sum of the dims overflows int64");
    fields.columns.push_back(end.value());
  }
  return EmbeddingLayout(std::move(fields));
}

absl::StatusOr<int64_t> EmbeddingLayout::WrapTable(int64_t index) const {
  if (index >= -table_count() && index < table_count()) {
    return index < 0 ? index + table_count() : index;
  }
  return OutOfRange("there is no table ", index, " among ", table_count());
}

}  // namespace stridewise

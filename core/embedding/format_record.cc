#include "stridewise/core/embedding/format_record.h"

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/embedding/rows.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/transfer.h"
#include "stridewise/core/tensor/access.h"

namespace stridewise::internal {
namespace {

constexpr int64_t kFields = 4;
using Record = std::array<int64_t, kFields>;

Record RecordOf(const EmbeddingLayout& layout, int64_t index) {
  const EmbeddingLayout::Table& table = layout.table(index);
  const auto [bits, bias] =
      table.format == EmbeddingFormat::kFp8 ? layout.fp8() : EmbeddingFp8{0, 0};
  return {static_cast<int64_t>(table.format), table.dim, bits, bias};
}

// "fp8 rows of 64 values with 4 exponent bits and a bias of 7"
std::string Describe(IntSpan record) {
  const auto format = static_cast<EmbeddingFormat>(record[0]);
  if (static_cast<int64_t>(format) != record[0] || EmbeddingFormatName(format).empty()) {
    return absl::StrCat("rows of an unknown format, number ", record[0]);
  }
  std::string text = absl::StrCat(EmbeddingFormatName(format), " rows of ", record[1], " values");
  if (format == EmbeddingFormat::kFp8 || record[2] != 0 || record[3] != 0) {
    absl::StrAppend(&text, " with ", record[2], " exponent bits and a bias of ", record[3]);
  }
  return text;
}

}  // namespace

absl::StatusOr<Tensor> FormatRecords(const EmbeddingLayout& layout) {
  std::vector<int64_t> fields;
  for (int64_t i = 0; i < layout.table_count(); ++i) {
    const Record record = RecordOf(layout, i);
    fields.insert(fields.end(), record.begin(), record.end());
  }
  return FromValues<int64_t>(SerialHost(), {layout.table_count(), kFields}, fields);
}

absl::Status CheckFormatRecord(const Context& context, const EmbeddingLayout& layout, int64_t table,
                               const Tensor& record) {
  if (record.dtype() != DType::kInt64 || record.sizes() != IntSpan({kFields})) {
    return InvalidArgument("it is ", record.dtype(), " of sizes ", FormatInts(record.sizes()),
                           ", not int64 of sizes (", kFields, ")");
  }
  SW_ASSIGN_OR_RETURN(const Tensor here, ToHost(context, record));
  SW_ASSIGN_OR_RETURN(const std::vector<int64_t> saved, ToVector<int64_t>(here));
  const Record own = RecordOf(layout, table);
  if (IntSpan(saved) == IntSpan(own)) return absl::OkStatus();
  return InvalidArgument("the table was saved as ", Describe(saved), ", but this one has ",
                         Describe(own));
}

}  // namespace stridewise::internal

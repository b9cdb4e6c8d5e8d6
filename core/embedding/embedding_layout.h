// Where the rows of many embedding tables lie in one buffer: the arrangement of FBGEMM's
// IntNBitTableBatchedEmbeddingBagsCodegen.
//
//   SW_ASSIGN_OR_RETURN(EmbeddingLayout layout, EmbeddingLayout::Make({
//       {10, 8, EmbeddingFormat::kInt8}, {3, 8, EmbeddingFormat::kInt4}}));
//   layout.table(1).pitch;   // 16
//   layout.table(1).offset;  // 256
//
// An immutable value, cheap to copy, that knows nothing of memory. numeric/embedding_row.h has the
// bytes of a row.

#ifndef STRIDEWISE_CORE_EMBEDDING_EMBEDDING_LAYOUT_H_
#define STRIDEWISE_CORE_EMBEDDING_EMBEDDING_LAYOUT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/numeric/embedding_row.h"

namespace stridewise {

// "fp32", "fp16", "fp8", "int8", "int4" or "int2".
absl::string_view EmbeddingFormatName(EmbeddingFormat format);

struct EmbeddingSpec {
  int64_t rows;
  int64_t dim;  // Even for kInt4, and a multiple of 4 for kInt2.
  EmbeddingFormat format;
};

struct EmbeddingOptions {
  // The bytes of a row are rounded up to a multiple of this. FBGEMM takes 16 on CUDA, 1 on a CPU.
  int64_t row_alignment = 16;
  // Whether the bytes of each table are rounded up to a multiple of 128.
  bool cacheline_alignment = true;
  // The table that each feature reads. Every table needs a feature. By default, one each.
  std::vector<int64_t> feature_table_map = {};
  // For state dicts and errors. By default "table_0", "table_1", ...
  std::vector<std::string> names = {};
  // The 8-bit float format of every kFp8 table.
  EmbeddingFp8 fp8 = {};
};

class EmbeddingLayout {
 public:
  struct Table : EmbeddingSpec {
    std::string name;
    int64_t row_bytes;  // Without padding.
    int64_t pitch;      // In bytes, from one row to the next.
    int64_t offset;     // In bytes, of the first row.
  };

  // InvalidArgument for no tables, a size that is negative, overflows or splits a byte, and options
  // that do not fit the tables.
  static absl::StatusOr<EmbeddingLayout> Make(absl::Span<const EmbeddingSpec> tables,
                                              const EmbeddingOptions& options = {});

  absl::Span<const Table> tables() const { return fields_->tables; }
  int64_t table_count() const { return std::ssize(tables()); }
  // Unchecked: `index` must be in [0, table_count).
  const Table& table(int64_t index) const { return tables()[index]; }

  // Maps an index in [-table_count, table_count) to that range. OutOfRange otherwise.
  absl::StatusOr<int64_t> WrapTable(int64_t index) const;

  // The table of each feature.
  IntSpan feature_table_map() const { return fields_->features; }

  // The column of a pooled result at which each feature starts, followed by the end of the last.
  IntSpan feature_columns() const { return fields_->columns; }

  // The size of the whole buffer.
  int64_t nbytes() const { return fields_->nbytes; }

  EmbeddingFp8 fp8() const { return options().fp8; }

  // As they were given. With them, Make of tables() makes the same layout again.
  const EmbeddingOptions& options() const { return fields_->options; }

 private:
  struct Fields {
    std::vector<Table> tables;
    std::vector<int64_t> features;
    std::vector<int64_t> columns = {0};
    int64_t nbytes = 0;
    EmbeddingOptions options;
  };

  explicit EmbeddingLayout(Fields fields)
      : fields_(std::make_shared<const Fields>(std::move(fields))) {}

  std::shared_ptr<const Fields> fields_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_EMBEDDING_EMBEDDING_LAYOUT_H_

// The entry of a state dict that says how a table's bytes are to be read, since its sizes do not:
// the same bytes make an int8 row of 8 values or an int4 row of 16, and every FP8 format looks
// alike.
//
// A record is four int64: the EmbeddingFormat, the length of a row, and FP8's exponent bits and
// bias, which are 0 for other formats. Users store it, so its meaning never changes.

#ifndef STRIDEWISE_CORE_EMBEDDING_FORMAT_RECORD_H_
#define STRIDEWISE_CORE_EMBEDDING_FORMAT_RECORD_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::internal {

// A new matrix in host memory, whose rows are the records of the tables.
absl::StatusOr<Tensor> FormatRecords(const EmbeddingLayout& layout);

// InvalidArgument, describing both, unless `record` is that of the table. It may lie on the host or
// on the context's device.
absl::Status CheckFormatRecord(const Context& context, const EmbeddingLayout& layout, int64_t table,
                               const Tensor& record);

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_EMBEDDING_FORMAT_RECORD_H_

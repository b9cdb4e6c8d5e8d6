// Filling embedding tables from floats or from PyTorch's prepacked rows, and the way back.
//
//   SW_ASSIGN_OR_RETURN(EmbeddingTables tables,
//                       QuantizeEmbeddings(context, {users, items},
//                                          {EmbeddingFormat::kInt8, EmbeddingFormat::kInt4}));
//
// Every operand may have any layout. There is a format for each table, or one for all. A call that
// fails has written nothing. A `table` that does not exist is OutOfRange; negative ones count from
// the end.

#ifndef STRIDEWISE_CORE_EMBEDDING_CONVERT_H_
#define STRIDEWISE_CORE_EMBEDDING_CONVERT_H_

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// A table for each matrix of floats, which are read as float32. The bytes are FBGEMM's, and padding
// is zero. InvalidArgument, naming the row, for one that QuantizeEmbeddingRow refuses, or with a
// finite value that overflows float32.
absl::StatusOr<EmbeddingTables> QuantizeEmbeddings(const Context& context,
                                                   absl::Span<const Tensor> weights,
                                                   absl::Span<const EmbeddingFormat> formats,
                                                   const EmbeddingOptions& options = {});

// The same into the rows of one table from `first_row` on, which lets a large table be filled a
// piece at a time. OutOfRange if they pass its end.
absl::Status QuantizeEmbeddingsInto(const Context& context, const EmbeddingTables& tables,
                                    int64_t table, const Tensor& weights, int64_t first_row = 0);

// PyTorch's rows, as from quantized::embedding_bag_{byte,4bit,2bit}_prepack, are a uint8 matrix:
// the codes, then the scale and the bias. Those are float32 for kInt8, so reading rounds them to
// float16, and is InvalidArgument if one overflows. All else is exact. Only integer formats have
// this form.
absl::StatusOr<EmbeddingTables> EmbeddingsFromPrepacked(const Context& context,
                                                        absl::Span<const Tensor> prepacked,
                                                        absl::Span<const EmbeddingFormat> formats,
                                                        const EmbeddingOptions& options = {});
absl::StatusOr<Tensor> EmbeddingsToPrepacked(const Context& context, const EmbeddingTables& tables,
                                             int64_t table);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_EMBEDDING_CONVERT_H_

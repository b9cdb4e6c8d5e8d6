// Reading embedding tables: a batch of bags of rows for every feature, in one call.
//
//   // Two features and a batch of two: the bags are {0, 1}, {2}; and {}, {1}.
//   SW_ASSIGN_OR_RETURN(Tensor indices, FromValues<int32_t>(context, {4}, {0, 1, 2, 1}));
//   SW_ASSIGN_OR_RETURN(Tensor offsets, FromValues<int32_t>(context, {5}, {0, 2, 3, 3, 4}));
//   SW_ASSIGN_OR_RETURN(Tensor pooled, LookupEmbeddings(context, tables, indices, offsets));
//
// `indices` and `offsets` are int32 or int64, of rank 1. For F features and a batch of B there are
// F * B + 1 offsets. Bag b of feature f runs from offsets[f * B + b] to the next. Indices before
// the first offset, and from the last on, are padding: they and their weights may hold anything.
// The index -1, and one that is remapped to it, adds nothing.
//
// Sums are taken in float32, in the order of the indices, and rounded once to the result's type.
// Except for NaNs, their bits do not depend on the backend, the thread count or the layout. Every
// operand may have any layout. A call that fails has written nothing, and no call writes to its
// inputs.
//
// On a device, a sum or a mean with kRepair and no count of repairs does not wait for the stream.
// Any other lookup does, to learn what was wrong.

#ifndef STRIDEWISE_CORE_EMBEDDING_LOOKUP_H_
#define STRIDEWISE_CORE_EMBEDDING_LOOKUP_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

enum class Pooling : uint8_t {
  // A result of sizes (B, the sum of the features' dims). An empty bag gives zeros.
  kSum,
  // The same, times 1 / the length of the bag, in which pruned rows count.
  kMean,
  // A row for each index, so the tables share one dim. One that is in no bag gives zeros.
  kNone,
};

enum class BoundsCheck : uint8_t {
  // An index that names no row is OutOfRange, and offsets that break the rules InvalidArgument.
  kError,
  // FBGEMM's results: such an index stands for 0, and offsets are clamped from first to last. A
  // last offset that is out of order or range becomes the number of indices.
  kRepair,
};

struct LookupOptions {
  Pooling pooling = Pooling::kSum;
  // A float for each index, by which its row is multiplied. An empty tensor means none, as kNone
  // requires.
  std::optional<Tensor> per_sample_weights = {};
  BoundsCheck bounds_check = BoundsCheck::kError;
  // If not null, receives the number of repairs.
  int64_t* repairs = nullptr;
};

// The result is row-major float32, bfloat16 or float16.
absl::StatusOr<Tensor> LookupEmbeddings(const Context& context, const EmbeddingTables& tables,
                                        const Tensor& indices, const Tensor& offsets,
                                        const LookupOptions& options = {},
                                        DType dtype = DType::kFloat32);

// The same into `out`, which has the result's sizes. It may overlap an input, as in Copy.
absl::Status LookupEmbeddingsInto(const Context& context, const Tensor& out,
                                  const EmbeddingTables& tables, const Tensor& indices,
                                  const Tensor& offsets, const LookupOptions& options = {});

// The values of every stored row of one table, as a lookup without pooling would give them.
// OutOfRange for a bad table; negative ones count from the end.
absl::StatusOr<Tensor> DequantizeEmbeddings(const Context& context, const EmbeddingTables& tables,
                                            int64_t table, DType dtype = DType::kFloat32);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_EMBEDDING_LOOKUP_H_

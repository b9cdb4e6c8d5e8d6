// The oracle for embedding tables: FBGEMM's arrangement and arithmetic, worked out again from their
// definitions. Of the library it uses only the float16 codec, which has exhaustive tests.

#ifndef STRIDEWISE_PROPTEST_MODELS_EMBEDDING_H_
#define STRIDEWISE_PROPTEST_MODELS_EMBEDDING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

struct EmbeddingModel {
  struct Table : EmbeddingSpec {
    int bits;
    int header;  // This and the members below count bytes.
    int64_t row_bytes;
    int64_t pitch;
    int64_t offset;
  };

  // Logs the tables, and reaches the kind "shared table".
  static EmbeddingModel Draw(Source& source, bool one_dim = false);

  std::vector<EmbeddingSpec> Specs() const { return {tables.begin(), tables.end()}; }

  // Quantizes one row, without its padding. Returns null if the library must refuse it.
  std::optional<std::vector<std::byte>> Quantize(const Table& table,
                                                 absl::Span<const float> values) const;

  // sums += weight * the values of `row`.
  void AddRow(const Table& table, const std::byte* buffer, int64_t row, float weight,
              float* sums) const;

  EmbeddingOptions options;
  std::vector<Table> tables;
  std::vector<int64_t> features;
  int64_t nbytes = 0;
  std::vector<float> fp8_magnitudes;  // By code.
};

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_MODELS_EMBEDDING_H_

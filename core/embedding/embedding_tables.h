// Many quantized embedding tables in one buffer, and views of their parts that write through.
//
//   SW_ASSIGN_OR_RETURN(EmbeddingTables tables, EmbeddingTables::Zeros(context, layout));
//   SW_ASSIGN_OR_RETURN(EmbeddingViews users, tables.Split(0, EmbeddingSplit::kScaleAndBias));
//   SW_RETURN_IF_ERROR(Fill(context, *users.bias, 0.5));  // The next lookup sees it.
//
// A cheap handle to something immutable, like a Tensor: `const` does not protect the bytes, and any
// number of threads may use one. convert.h fills tables from floats, and lookup.h reads them.

#ifndef STRIDEWISE_CORE_EMBEDDING_EMBEDDING_TABLES_H_
#define STRIDEWISE_CORE_EMBEDDING_EMBEDDING_TABLES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/embedding/embedding_layout.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// The modes 0, 1 and 2 of FBGEMM's split_embedding_weights_with_scale_bias.
enum class EmbeddingSplit : uint8_t { kWholeRows = 0, kScaleBiasBytes = 1, kScaleAndBias = 2 };

// Each has a row for each row of the table. Only an integer table has the last two.
struct EmbeddingViews {
  // uint8. With kWholeRows, all of a row and its padding; otherwise only the bytes of its elements.
  Tensor weights;
  // With kScaleBiasBytes, uint8 (rows, 4): the scale and the bias. With kScaleAndBias, float16
  // (rows, 1).
  std::optional<Tensor> scale = {};
  // With kScaleAndBias, float16 (rows, 1).
  std::optional<Tensor> bias = {};
};

class EmbeddingTables {
 public:
  using NamedTensor = std::pair<std::string, Tensor>;

  // Every byte is zero, and so is every value.
  static absl::StatusOr<EmbeddingTables> Zeros(const Context& context,
                                               const EmbeddingLayout& layout);

  // Copies nothing, so `buffer` is contiguous uint8 of sizes (layout.nbytes()), at any address.
  // `index_remapping` is empty, or is as index_remapping() gives it: contiguous, aligned int32 of
  // rank 1 for each table. Its entries are checked by the lookups that read them.
  static absl::StatusOr<EmbeddingTables> Wrap(const EmbeddingLayout& layout, const Tensor& buffer,
                                              absl::Span<const Tensor> index_remapping = {});

  const EmbeddingLayout& layout() const { return layout_; }
  const Tensor& buffer() const { return buffer_; }

  // Views of one table, or of each, with FBGEMM's sizes, strides and offsets. OutOfRange for a bad
  // table; negative ones count from the end. Strides count elements, so kScaleAndBias is
  // InvalidArgument for an integer table whose rows start at odd bytes.
  absl::StatusOr<EmbeddingViews> Split(int64_t table, EmbeddingSplit mode) const;
  absl::StatusOr<std::vector<EmbeddingViews>> Split(
      EmbeddingSplit mode = EmbeddingSplit::kScaleBiasBytes) const;

  // The same buffer, as pruned tables. There is a map for each table: int32 or int64 of rank 1,
  // giving for each index its row, or -1 if it was pruned. The maps are copied. An empty one stands
  // for the identity. OutOfRange if an entry names no row.
  absl::StatusOr<EmbeddingTables> WithIndexRemapping(const Context& context,
                                                     absl::Span<const Tensor> maps) const;

  // Those copies, as contiguous int32 that writes through. None if there was no such call.
  absl::Span<const Tensor> index_remapping() const { return *remapping_; }

  // The views of Split, under TorchRec's names: NAME.weight, then NAME.weight_qscaleshift, or
  // NAME.weight_qscale and NAME.weight_qbias; and NAME.index_remapping for a pruned table. By
  // default the mode is kScaleAndBias, or kScaleBiasBytes for a table that does not allow that.
  // Only kWholeRows includes the padding of rows, which is zero unless a caller wrote to it.
  //
  // After the views comes NAME.weight_format for each table, a new int64 tensor in host memory: its
  // EmbeddingFormat, its dim, and FP8's exponent bits and bias, or two zeros.
  absl::StatusOr<std::vector<NamedTensor>> StateDict(std::optional<EmbeddingSplit> mode = {}) const;

  // Copies `state` into the views of StateDict(mode). It must have exactly their names, sizes and
  // types, in any order and any layout (InvalidArgument otherwise), and may overlap them. A
  // NAME.weight_format must be that of the table, but may be absent, as it is from FBGEMM's views.
  // A load that fails has changed nothing.
  absl::Status LoadStateDict(const Context& context, absl::Span<const NamedTensor> state,
                             std::optional<EmbeddingSplit> mode = {}) const;

  // Whether a write through `tensor` could change a lookup.
  bool Overlaps(const Tensor& tensor) const;

 private:
  EmbeddingTables(EmbeddingLayout layout, Tensor buffer, std::vector<Tensor> remapping = {})
      : layout_(std::move(layout)),
        buffer_(std::move(buffer)),
        remapping_(std::make_shared<const std::vector<Tensor>>(std::move(remapping))) {}

  bool HasEvenRows(const EmbeddingLayout::Table& table) const;
  absl::StatusOr<std::vector<NamedTensor>> NamedViews(std::optional<EmbeddingSplit> mode) const;

  EmbeddingLayout layout_;
  Tensor buffer_;
  std::shared_ptr<const std::vector<Tensor>> remapping_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_EMBEDDING_EMBEDDING_TABLES_H_

// Matrices of different sizes in one buffer, plain or quantized, such as the tokens of each
// expert. Each matrix is a member of the group.
//
//   SW_ASSIGN_OR_RETURN(GroupLayout layout, GroupLayout::VaryingFirst({5, 0, 3}, 64));
//   SW_ASSIGN_OR_RETURN(GroupedTensor tokens, GroupedTensor::Wrap(layout, received));
//   SW_ASSIGN_OR_RETURN(Tensor last, tokens.Member(2));  // Rows 5 to 7 of `received`.
//   GroupedTensor input = tokens.Detach();
//   SW_RETURN_IF_ERROR(tokens.Release());  // Frees the bytes under `input` and `last` too.
//
// Like a Tensor, it is a cheap handle to something immutable: copies of the handle are one alias,
// `const` does not protect the elements, and any number of threads may use one. grouped_mx.h
// quantizes groups.

#ifndef STRIDEWISE_CORE_GROUPED_GROUPED_TENSOR_H_
#define STRIDEWISE_CORE_GROUPED_GROUPED_TENSOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/grouped/group_layout.h"
#include "stridewise/core/memory/storage.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {
namespace internal {
struct GroupHandle;
}  // namespace internal

// One direction of a quantized group. The types are those of an MxTensor.
struct MxBuffers {
  // `data`, `scales`, and `tensor_scale` if there is one.
  absl::InlinedVector<Tensor, 3> buffers() const {
    return MxTensor{data, scales, {}, scale_layout, format, tensor_scale}.buffers();
  }

  // Holds the layout's capacity() elements, which for E2M1 is half as many bytes.
  Tensor data;
  // Each member's scales in turn, padded and swizzled alone. Any bytes after them are spare.
  Tensor scales;
  MxScaleLayout scale_layout = MxScaleLayout::kCompact;
  BlockFormat format = DefaultBlockFormat(data.dtype());  // As in MxTensor.
  std::optional<Tensor> tensor_scale = std::nullopt;  // For NVFP4: float32, one for each member.
};

// Where each member's scales start in MxBuffers::scales, followed by the end of the last member's.
// InvalidArgument if a member's sizes do not suit `direction`.
absl::StatusOr<std::vector<int64_t>> MxScaleOffsets(const GroupLayout& layout,
                                                    MxDirection direction,
                                                    MxScaleLayout scale_layout,
                                                    const BlockFormat& format = kMxFp8);

class GroupedTensor {
 public:
  // Uninitialised elements.
  static absl::StatusOr<GroupedTensor> Empty(const Context& context, const GroupLayout& layout,
                                             DType dtype);

  // Copies one or more matrices of one type into a new group. The layout has a varying dimension
  // only where their sizes differ.
  static absl::StatusOr<GroupedTensor> FromTensors(const Context& context,
                                                   absl::Span<const Tensor> members);

  // These copy nothing. A buffer may have any sizes and strides that Tensor::View can flatten, and
  // `values` has layout.capacity() elements. WrapMx needs one direction or both, of one
  // format; its buffers may be slices of one storage, but must not overlap.
  static absl::StatusOr<GroupedTensor> Wrap(const GroupLayout& layout, const Tensor& values);
  static absl::StatusOr<GroupedTensor> WrapMx(const GroupLayout& layout,
                                              const std::optional<MxBuffers>& rowwise,
                                              const std::optional<MxBuffers>& columnwise = {});

  const GroupLayout& layout() const;
  int64_t members() const { return layout().members(); }

  // The type of the values, or of the MX data.
  DType dtype() const;
  // The format of a quantized group, which is the same in both directions.
  std::optional<BlockFormat> format() const;
  bool quantized() const { return !values().has_value(); }

  // The buffers, each of rank 1. A plain group has values(), and a quantized one the others.
  const std::optional<Tensor>& values() const;
  const std::optional<MxBuffers>& mx(MxDirection direction) const;

  // A member is a view of rank 2 into the group's buffers, which may be released. OutOfRange for a
  // bad index (negative ones count from the end), InvalidArgument if the group lacks that form.
  absl::StatusOr<Tensor> Member(int64_t index) const;
  absl::StatusOr<MxTensor> MxMember(int64_t index,
                                    MxDirection direction = MxDirection::kRowwise) const;
  absl::StatusOr<std::vector<Tensor>> Split() const;
  absl::StatusOr<std::vector<MxTensor>> SplitMx(
      MxDirection direction = MxDirection::kRowwise) const;

  // A new alias with the same buffers and layout. View is the same, and accepts only `sizes` that
  // equal layout().sizes() once any -1 is inferred.
  GroupedTensor Detach() const;
  absl::StatusOr<GroupedTensor> View(IntSpan sizes) const;

  // A new alias of a rowwise group that also has `columnwise`, which must lie in other storage.
  // Earlier aliases do not see the copy, and Release leaves it alone: it lives as long as the
  // result and its own aliases do.
  absl::StatusOr<GroupedTensor> WithColumnwise(const MxBuffers& columnwise) const;

  // The number of live aliases, this one included. Views of members are not counted: they are
  // aliases of the storage.
  int64_t alias_count() const;

  // The distinct storages that all aliases share: those under the buffers the group was made with.
  std::vector<Storage> storages() const;

  // Frees storages(), whole, for every alias and view. Layouts stay. FailedPrecondition, freeing
  // nothing, while one is pinned.
  absl::Status Release() const;
  bool released() const;

  // Brings released storages back for every alias and view: zero filled, or holding a copy of
  // `source`, which has the same layout and formats. As in Storage::Restore, `source` must hold the
  // former contents, so the storages' versions do not change; but a storage with bytes outside the
  // group's buffers gets zeros there, and its version is incremented. FailedPrecondition unless
  // released().
  absl::Status Regrow(const Context& context) const;
  absl::Status Restore(const Context& context, const GroupedTensor& source) const;

  // What the copies of this alias share. For the library's own use.
  const std::shared_ptr<const internal::GroupHandle>& handle() const { return handle_; }

  // Identity: whether both are the same alias.
  friend bool operator==(const GroupedTensor&, const GroupedTensor&) = default;

 private:
  explicit GroupedTensor(internal::GroupHandle handle);

  std::shared_ptr<const internal::GroupHandle> handle_;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_GROUPED_GROUPED_TENSOR_H_

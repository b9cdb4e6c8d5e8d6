// The oracle for views. It shares no code with the library, and has no strides: a view is the list
// of its elements' offsets, and each operation is defined by which index reads which.
//
// An operation returns null where the library must refuse. Dimensions are already in range.

#ifndef STRIDEWISE_PROPTEST_MODEL_H_
#define STRIDEWISE_PROPTEST_MODEL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"

namespace stridewise::proptest::model {

using Ints = std::vector<int64_t>;

int64_t Product(absl::Span<const int64_t> sizes);

struct View {
  static View Strided(absl::Span<const int64_t> sizes, absl::Span<const int64_t> strides,
                      int64_t offset);
  // offset, offset + 1, ... in row-major order.
  static View Consecutive(const Ints& sizes, int64_t offset = 0);

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  bool HasRepeats() const;
  // The step from index 0 to index 1 of `dim`, which must have both.
  int64_t Step(int64_t dim) const;

  // The same list under other sizes, if some strides could produce that.
  std::optional<View> Regroup(const Ints& new_sizes) const;
  View Permute(const Ints& dims) const;
  std::optional<View> Narrow(int64_t dim, int64_t start, int64_t length) const;
  View Slice(int64_t dim, int64_t start, int64_t end, int64_t step) const;
  std::optional<View> Select(int64_t dim, int64_t index) const;
  std::optional<View> Expand(const Ints& new_sizes) const;
  View Squeeze() const;
  View Unsqueeze(int64_t dim) const;
  std::optional<View> Diagonal(int64_t offset, int64_t dim1, int64_t dim2) const;
  std::optional<View> Unfold(int64_t dim, int64_t size, int64_t step) const;
  View Flip(int64_t dim) const;

  Ints sizes;
  Ints offsets;  // In row-major order of the indices.
};

}  // namespace stridewise::proptest::model

#endif  // STRIDEWISE_PROPTEST_MODEL_H_

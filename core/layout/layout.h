// A Layout maps each index of a tensor to an offset: offset + sum(index[d] * strides[d]).
//
//   SW_ASSIGN_OR_RETURN(Layout matrix, Layout::RowMajor({2, 3}));           // strides (3, 1)
//   SW_ASSIGN_OR_RETURN(Layout mirrored, Layout::Make({2, 3}, {3, -1}, 2));
//
// It is an immutable value that counts elements, knows nothing of memory and never allocates.

#ifndef STRIDEWISE_CORE_LAYOUT_LAYOUT_H_
#define STRIDEWISE_CORE_LAYOUT_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace stridewise {

inline constexpr int kMaxRank = 16;

// Sizes, strides, dimensions or an index: borrowed, and owned.
using IntSpan = absl::Span<const int64_t>;
using IntVector = absl::InlinedVector<int64_t, kMaxRank>;

// "(2, 3)"
std::string FormatInts(IntSpan values);

// Every Layout satisfies the following, so code that walks one checks nothing:
//  - its rank is at most kMaxRank, and no size is negative;
//  - the product of its non-zero sizes fits int64;
//  - its offset, and that of every element, lies in [0, INT64_MAX).
// Strides may be negative or zero. Where a size is 1, or the layout is empty, they reach nothing
// and may be any number.
class Layout {
 public:
  // Rank 0: one element, at offset 0.
  Layout() {}  // NOLINT(modernize-use-equals-default): `Layout()` would then zero all of dims_.

  // InvalidArgument unless the result satisfies the rules above.
  static absl::StatusOr<Layout> Make(IntSpan sizes, IntSpan strides, int64_t offset = 0);

  // At the lowest offset that leaves room for negative strides, so that span_begin() is 0.
  static absl::StatusOr<Layout> Lowest(IntSpan sizes, IntSpan strides);

  // The last dimension varies fastest. As in PyTorch, a size of 0 counts as 1 in the strides.
  static absl::StatusOr<Layout> RowMajor(IntSpan sizes, int64_t offset = 0);

  // Packs the dimensions in `order`, a permutation that lists the fastest first.
  static absl::StatusOr<Layout> Packed(IntSpan sizes, IntSpan order, int64_t offset = 0);

  Layout(const Layout& other) { *this = other; }
  Layout& operator=(const Layout& other);

  int64_t rank() const { return rank_; }
  IntSpan sizes() const { return {dims_, static_cast<size_t>(rank_)}; }
  IntSpan strides() const { return {dims_ + rank_, static_cast<size_t>(rank_)}; }
  // Unchecked: `dim` must be in [0, rank).
  int64_t size(int64_t dim) const { return dims_[dim]; }
  int64_t stride(int64_t dim) const { return dims_[rank_ + dim]; }
  int64_t offset() const { return offset_; }
  int64_t numel() const { return numel_; }
  bool empty() const { return numel_ == 0; }

  // The smallest range [span_begin, span_end) that holds every element's offset; [0, 0) if empty.
  int64_t span_begin() const { return span_begin_; }
  int64_t span_end() const { return span_end_; }

  // Empty, or row-major once dimensions of size 1 are ignored.
  bool IsContiguous() const;

  // Contiguous under some permutation of the dimensions.
  bool IsDense() const;

  // OutOfRange if `index` names no element. Negative entries count from the end.
  absl::StatusOr<int64_t> OffsetOf(IntSpan index) const;

  // "sizes (2, 3), strides (3, 1), offset 0"
  std::string ToString() const;

  // Compares sizes, strides and offset, including strides that reach nothing.
  friend bool operator==(const Layout& a, const Layout& b) {
    return a.sizes() == b.sizes() && a.strides() == b.strides() && a.offset_ == b.offset_;
  }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Layout& layout) {
    sink.Append(layout.ToString());
  }

 private:
  friend class LayoutBuilder;

  int64_t rank_ = 0;
  int64_t offset_ = 0;
  int64_t numel_ = 1;
  int64_t span_begin_ = 0;
  int64_t span_end_ = 1;
  // Sizes, then strides. Only 2 * rank_ entries are ever written or copied.
  int64_t dims_[2 * kMaxRank];
};

inline Layout& Layout::operator=(const Layout& other) {  // NOLINT(*-self-assignment)
  rank_ = other.rank_;
  offset_ = other.offset_;
  numel_ = other.numel_;
  span_begin_ = other.span_begin_;
  span_end_ = other.span_end_;
  const int64_t rank = rank_;
  for (int64_t d = 0; d < rank; ++d) {
    dims_[d] = other.dims_[d];
    dims_[rank + d] = other.dims_[rank + d];
  }
  return *this;
}

// Maps a dimension in [-rank, rank) to [0, rank). OutOfRange otherwise, naming `operation`.
absl::StatusOr<int64_t> WrapDim(absl::string_view operation, int64_t dim, int64_t rank);

// Calls `visit(offset)` for every element, in row-major order of the indices.
template <typename Visit>
void ForEachOffset(const Layout& layout, Visit&& visit) {
  int64_t index[kMaxRank] = {};
  int64_t offset = layout.offset();
  for (int64_t remaining = layout.numel(); remaining > 0; --remaining) {
    visit(offset);
    for (int64_t d = layout.rank() - 1; d >= 0; --d) {
      if (++index[d] < layout.size(d)) {
        offset += layout.stride(d);
        break;
      }
      offset -= (layout.size(d) - 1) * layout.stride(d);
      index[d] = 0;
    }
  }
}

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_LAYOUT_LAYOUT_H_

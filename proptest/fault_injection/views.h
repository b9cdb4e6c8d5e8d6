// The calls that Tensor and Variable have in common.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_VIEWS_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_VIEWS_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "stridewise/proptest/fault_injection/arguments.h"
#include "stridewise/proptest/generators.h"

namespace stridewise::proptest {

// One view of `x`, which has `layout` and, if valid, a rank of at least 2.
template <typename T>
std::optional<T> TryView(CallChecker& checker, const T& x, const Layout& layout) {
  Source& source = checker.source();
  const int64_t rank = layout.rank();
  const int64_t size = rank > 0 ? layout.size(0) : 1;
  const int64_t dim = Int(checker, source.Pick<int64_t>({0, -rank}));
  const int64_t other = Int(checker, -1);
  const int64_t start = Int(checker, source.Int(0, size));
  const int64_t step = Int(checker, source.Int(1, 3));
  IntVector sizes(layout.sizes().begin(), layout.sizes().end());
  const auto last = [](const std::optional<std::vector<T>>& pieces) {
    return pieces && !pieces->empty() ? std::optional(pieces->back()) : std::nullopt;
  };
  switch (source.Int(0, 14)) {
    case 0:
      sizes = Ints(checker, sizes);
      return SW_TRY(checker, x.View(sizes));
    case 1:
      sizes = Ints(checker, DrawPermutation(source, rank));
      return SW_TRY(checker, x.Permute(sizes));
    case 2:
      return SW_TRY(checker, x.Transpose(dim, other));
    case 3:
      return SW_TRY(checker, x.Narrow(dim, 0, start));
    case 4:
      return SW_TRY(checker, x.Slice(dim, start, other, step));
    case 5:
      return size == 0 ? x : SW_TRY(checker, x.Select(dim, other));
    case 6:
      sizes.insert(sizes.begin(), Size(checker, {2, 1, 0}));
      return SW_TRY(checker, x.Expand(sizes));
    case 7:
      return SW_TRY(checker, absl::StatusOr<T>(x.Squeeze()));
    case 8:
      return SW_TRY(checker, x.Squeeze({dim, other}));
    case 9:
      return SW_TRY(checker, x.Unsqueeze(other));
    case 10:
      return SW_TRY(checker, x.Diagonal(start, dim, other));
    case 11:
      return SW_TRY(checker, x.Unfold(dim, start, step));
    case 12:
      return SW_TRY(checker, x.Flip({dim, other}));
    case 13:
      if (source.Bool()) {
        // Not a large length, which could cut a hostile size into a million pieces: no refusal.
        const int64_t length = std::min<int64_t>(Size(checker, {1, 2}), 64);
        return last(SW_TRY(checker, x.Split(length, dim)));
      }
      sizes = {start, start < 0 ? 1 : size - start};
      return last(SW_TRY(checker, x.SplitWithSizes(sizes, dim)));
    default:
      sizes = Ints(checker, sizes);
      const IntVector strides = Ints(checker, layout.strides());
      const int64_t offset = Int(checker, layout.offset());
      return SW_TRY(checker, x.AsStrided(sizes, strides, offset));
  }
}

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_VIEWS_H_

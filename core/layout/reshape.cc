// The transforms that regroup elements instead of picking among them.

#include <algorithm>
#include <cstdint>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/builder.h"
#include "stridewise/core/layout/transforms.h"

namespace stridewise {
namespace {

// Cuts a non-empty source into runs that each step evenly through memory, and deals the new
// dimensions out to them from the right. Fails if one would straddle two runs.
bool FindViewStrides(const Layout& layout, IntSpan sizes, int64_t* strides) {
  int64_t next = std::ssize(sizes) - 1;
  int64_t d = layout.rank() - 1;
  do {
    const int64_t base = d < 0 ? 1 : layout.stride(d);
    int64_t run = d < 0 ? 1 : layout.size(d);
    for (--d; d >= 0; --d) {
      const CheckedInt continuation = CheckedInt(run) * base;
      if (layout.size(d) != 1 && !(continuation.ok() && continuation.value() == layout.stride(d))) {
        break;
      }
      run *= layout.size(d);
    }
    int64_t dealt = 1;
    for (; next >= 0 && (dealt < run || sizes[next] == 1); --next) {
      const CheckedInt stride = CheckedInt(dealt) * base;
      if (!stride.ok()) return false;
      strides[next] = stride.value();
      dealt *= sizes[next];
    }
    if (dealt != run) return false;
  } while (d >= 0);
  return next < 0;
}

// Whether `sizes` need neither inferring nor refusing, as those of most views do not.
bool HoldExactly(IntSpan sizes, int64_t numel) {
  if (std::ssize(sizes) > kMaxRank) return false;
  CheckedInt product = 1;
  for (int64_t size : sizes) {
    if (size <= 0) return false;
    product *= size;
  }
  return product.ok() && product.value() == numel;
}

}  // namespace

absl::StatusOr<IntVector> InferSizes(absl::string_view operation, IntSpan sizes, int64_t numel) {
  const auto refuse = [&](auto... reason) {
    return InvalidArgument(operation, ": sizes ", FormatInts(sizes), " ", reason...);
  };
  if (std::ssize(sizes) > kMaxRank) return CheckSizes(operation, sizes);
  IntVector result(sizes.begin(), sizes.end());
  int64_t* inferred = nullptr;
  CheckedInt product = 1;
  bool empty = false;
  for (int64_t& size : result) {
    if (size == -1 && inferred == nullptr) {
      inferred = &size;
    } else if (size < 0) {
      return refuse("may hold one -1 and no other negative size");
    } else {
      empty |= size == 0;
      product *= std::max<int64_t>(size, 1);
    }
  }
  if (!product.ok()) return refuse("overflow int64");
  const int64_t known = empty ? 0 : product.value();
  if (inferred == nullptr ? known != numel : known == 0 ? numel != 0 : numel % known != 0) {
    return refuse("cannot hold ", numel, " elements");
  }
  if (inferred != nullptr) {
    if (known == 0) return refuse("leave the -1 ambiguous");
    *inferred = numel / known;
  }
  return result;
}

absl::StatusOr<Layout> View(const Layout& layout, IntSpan sizes) {
  if (!HoldExactly(sizes, layout.numel())) {
    SW_ASSIGN_OR_RETURN(const IntVector inferred, InferSizes("view", sizes, layout.numel()));
    if (!layout.empty()) return View(layout, inferred);
    if (IntSpan(inferred) == layout.sizes()) return layout;
    return Layout::RowMajor(inferred, layout.offset());
  }
  int64_t strides[kMaxRank];
  if (!FindViewStrides(layout, sizes, strides)) {
    return InvalidArgument("view: no strides give sizes ", FormatInts(sizes), " over ", layout,
                           "; reshape copies when it must");
  }
  return LayoutBuilder::Regroup(layout, sizes, strides);
}

absl::StatusOr<Layout> Reinterpret(const Layout& layout, int64_t from_size, int64_t to_size) {
  const auto refuse = [&](auto... reason) {
    return InvalidArgument("view: ", from_size, "-byte elements with ", layout, " cannot become ",
                           to_size, "-byte elements: ", reason...);
  };
  if (from_size <= 0 || to_size <= 0 || (from_size % to_size != 0 && to_size % from_size != 0)) {
    return refuse("one size must be a multiple of the other");
  }
  if (from_size == to_size) return layout;
  const int64_t last = layout.rank() - 1;
  if (last < 0) return refuse("there is no dimension to resize");
  if (layout.stride(last) != 1) return refuse("the last stride must be 1");

  const int64_t split = std::max<int64_t>(from_size / to_size, 1);
  const int64_t merged = std::max<int64_t>(to_size / from_size, 1);
  bool divisible = true;
  const auto rescale = [&](int64_t count) {
    divisible &= count % merged == 0;
    return CheckedInt(count / merged) * split;
  };
  LayoutBuilder builder;
  for (int64_t d = 0; d < last; ++d) builder.Add(layout.size(d), rescale(layout.stride(d)));
  const CheckedInt last_size = rescale(layout.size(last));
  const CheckedInt offset = rescale(layout.offset());
  if (!divisible) {
    return refuse("the last size, the other strides and the offset must be multiples of ", merged);
  }
  if (!last_size.ok()) return refuse("the last size overflows int64");
  builder.Add(last_size.value(), 1);
  return builder.Build("view", offset);
}

}  // namespace stridewise

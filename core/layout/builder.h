// The one place where a Layout is checked. Every factory and transform goes through it.

#ifndef STRIDEWISE_CORE_LAYOUT_BUILDER_H_
#define STRIDEWISE_CORE_LAYOUT_BUILDER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/layout/layout.h"

namespace stridewise {

// Collects dimensions from the outermost in. Overflow and excess rank are reported by Build.
class LayoutBuilder {
 public:
  void Add(int64_t size, CheckedInt stride) {
    if (rank_ < kMaxRank) {
      sizes_[rank_] = size;
      strides_[rank_] = stride.value();
    }
    ++rank_;
    overflow_ |= !stride.ok();
  }

  // Adds dimensions [begin, end) of `layout` unchanged.
  void AddDims(const Layout& layout, int64_t begin, int64_t end) {
    for (int64_t d = begin; d < end; ++d) Add(layout.size(d), layout.stride(d));
  }

  // Errors name `operation`.
  absl::StatusOr<Layout> Build(absl::string_view operation, CheckedInt offset) const;

  // The very elements of `layout`, which is not empty, under other sizes and strides. They keep the
  // rules because they did before.
  static absl::StatusOr<Layout> Regroup(const Layout& layout, IntSpan sizes,
                                        const int64_t* strides);

 private:
  // Fills `layout`. Returns the rule that it breaks, or null.
  const char* Fill(CheckedInt offset, Layout& layout) const;

  int64_t rank_ = 0;
  bool overflow_ = false;
  int64_t sizes_[kMaxRank];
  int64_t strides_[kMaxRank];
};

// InvalidArgument, naming `operation`, if `sizes` are too many, negative, or overflow.
absl::Status CheckSizes(absl::string_view operation, IntSpan sizes);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_LAYOUT_BUILDER_H_

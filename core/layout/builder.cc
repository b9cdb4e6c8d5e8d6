#include "stridewise/core/layout/builder.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "stridewise/core/base/status.h"

namespace stridewise {
namespace {

constexpr char kNegativeSize[] = "a size is negative";
constexpr char kCountOverflows[] = "the number of elements overflows int64";

absl::Status RankError(absl::string_view operation, int64_t rank) {
  return InvalidArgument(operation, ": rank ", rank, " exceeds the limit of ", kMaxRank);
}

}  // namespace

const char* LayoutBuilder::Fill(CheckedInt offset, Layout& layout) const {
  const int64_t rank = rank_;
  CheckedInt count = 1;
  CheckedInt first = offset;
  CheckedInt end = offset + 1;
  bool empty = false;
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t size = sizes_[d];
    const int64_t stride = strides_[d];
    layout.dims_[d] = size;
    layout.dims_[rank + d] = stride;
    if (size <= 0) {
      if (size < 0) return kNegativeSize;
      empty = true;
      continue;
    }
    count *= size;
    if (stride < 0) {
      first += CheckedInt(size - 1) * stride;
    } else {
      end += CheckedInt(size - 1) * stride;
    }
  }
  if (!count.ok()) return kCountOverflows;
  if (overflow_) return "a stride overflows int64";
  if (!(offset + 1).ok()) return "the offset overflows int64";
  if (offset.value() < 0) return "the offset is negative";
  if (!empty) {
    if (!first.ok() || !end.ok()) return "an element's offset overflows int64";
    if (first.value() < 0) return "an element lies before offset 0";
  }
  layout.rank_ = rank;
  layout.offset_ = offset.value();
  layout.numel_ = empty ? 0 : count.value();
  layout.span_begin_ = empty ? 0 : first.value();
  layout.span_end_ = empty ? 0 : end.value();
  return nullptr;
}

absl::StatusOr<Layout> LayoutBuilder::Build(absl::string_view operation, CheckedInt offset) const {
  // Filled where the caller wants it: a copy would wait for the stores that it reads.
  absl::StatusOr<Layout> result(std::in_place);
  if (rank_ > kMaxRank) [[unlikely]] {
    result = RankError(operation, rank_);
  } else if (const char* problem = Fill(offset, *result)) [[unlikely]] {
    const auto rank = static_cast<size_t>(rank_);
    result =
        InvalidArgument(operation, ": ", problem, " in sizes ", FormatInts({sizes_, rank}),
                        ", strides ", FormatInts({strides_, rank}), ", offset ", offset.value());
  }
  return result;
}

absl::StatusOr<Layout> LayoutBuilder::Regroup(const Layout& layout, IntSpan sizes,
                                              const int64_t* strides) {
  absl::StatusOr<Layout> result(std::in_place);
  const int64_t rank = std::ssize(sizes);
  result->rank_ = rank;
  result->offset_ = layout.offset_;
  result->numel_ = layout.numel_;
  result->span_begin_ = layout.span_begin_;
  result->span_end_ = layout.span_end_;
  for (int64_t d = 0; d < rank; ++d) {
    result->dims_[d] = sizes[d];
    result->dims_[rank + d] = strides[d];
  }
  return result;
}

absl::Status CheckSizes(absl::string_view operation, IntSpan sizes) {
  if (std::ssize(sizes) > kMaxRank) return RankError(operation, std::ssize(sizes));
  CheckedInt count = 1;
  bool negative = false;
  for (int64_t size : sizes) {
    negative |= size < 0;
    count *= std::max<int64_t>(size, 1);
  }
  if (!negative && count.ok()) return absl::OkStatus();
  return InvalidArgument(operation, ": ", negative ? kNegativeSize : kCountOverflows, " in sizes ",
                         FormatInts(sizes));
}

}  // namespace stridewise

#include "stridewise/proptest/model.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>

#include "absl/container/inlined_vector.h"

namespace stridewise::proptest::model {
namespace {

// Inline, because under ASan an allocation takes longer than tabulating a small view.
using Index = absl::InlinedVector<int64_t, 20>;

// The view of `sizes` in which `to_source` turns each index into the one of `source` that it reads.
template <typename ToSource>
View Gather(const View& source, absl::Span<const int64_t> sizes, const ToSource& to_source) {
  View view{{sizes.begin(), sizes.end()}, Ints(Product(sizes))};
  Index index(sizes.size());
  Index mapped;
  for (int64_t& offset : view.offsets) {
    mapped = index;
    to_source(mapped);
    int64_t position = 0;
    for (size_t d = 0; d < source.sizes.size(); ++d) {
      position = position * source.sizes[d] + mapped.at(d);
    }
    offset = source.offsets.at(position);
    for (size_t d = sizes.size(); d-- > 0 && ++index[d] == sizes[d];) index[d] = 0;
  }
  return view;
}

View Take(const View& source, int64_t dim, const Index& indices) {
  Index sizes(source.sizes.begin(), source.sizes.end());
  sizes[dim] = std::ssize(indices);
  return Gather(source, sizes, [&](Index& index) { index[dim] = indices[index[dim]]; });
}

}  // namespace

int64_t Product(absl::Span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

View View::Strided(absl::Span<const int64_t> sizes, absl::Span<const int64_t> strides,
                   int64_t offset) {
  // From the last dimension outwards: each index repeats what is inside it, one stride further on.
  View view{{sizes.begin(), sizes.end()}, Ints(Product(sizes), offset)};
  int64_t* offsets = view.offsets.data();
  int64_t inside = 1;
  for (size_t d = sizes.size(); !view.offsets.empty() && d-- > 0; inside *= sizes[d]) {
    const int64_t end = inside * sizes[d];
    const int64_t stride = strides[d];
    for (int64_t i = inside; i < end; ++i) offsets[i] = offsets[i - inside] + stride;
  }
  return view;
}

View View::Consecutive(const Ints& sizes, int64_t offset) {
  View view{sizes, Ints(Product(sizes))};
  std::iota(view.offsets.begin(), view.offsets.end(), offset);
  return view;
}

bool View::HasRepeats() const {
  Ints sorted = offsets;
  std::sort(sorted.begin(), sorted.end());
  return std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end();
}

int64_t View::Step(int64_t dim) const {
  return offsets.at(Product(absl::MakeSpan(sizes).subspan(dim + 1))) - offsets[0];
}

std::optional<View> View::Regroup(const Ints& new_sizes) const {
  if (Product(new_sizes) != std::ssize(offsets)) return std::nullopt;
  const View result{new_sizes, offsets};
  if (offsets.empty()) return result;
  Index steps;
  for (int64_t d = 0; d < result.rank(); ++d)
    steps.push_back(new_sizes[d] > 1 ? result.Step(d) : 0);
  if (Strided(new_sizes, steps, offsets[0]).offsets != offsets) return std::nullopt;
  return result;
}

View View::Permute(const Ints& dims) const {
  Index new_sizes;
  for (int64_t d : dims) new_sizes.push_back(sizes[d]);
  Index original;
  return Gather(*this, new_sizes, [&](Index& index) {
    original = index;
    for (size_t d = 0; d < dims.size(); ++d) index[dims[d]] = original[d];
  });
}

std::optional<View> View::Narrow(int64_t dim, int64_t start, int64_t length) const {
  if (start < 0) start += sizes[dim];
  if (start < 0 || length < 0 || start + length > sizes[dim]) return std::nullopt;
  return Slice(dim, start, start + length, 1);
}

View View::Slice(int64_t dim, int64_t start, int64_t end, int64_t step) const {
  if (start < 0) start = std::max<int64_t>(start + sizes[dim], 0);
  if (end < 0) end += sizes[dim];
  Index indices;
  for (int64_t i = start; i < end && i < sizes[dim]; i += step) indices.push_back(i);
  return Take(*this, dim, indices);
}

std::optional<View> View::Select(int64_t dim, int64_t index) const {
  std::optional<View> result = Narrow(dim, index, 1);
  if (result) result->sizes.erase(result->sizes.begin() + dim);
  return result;
}

std::optional<View> View::Expand(const Ints& new_sizes) const {
  const int64_t added = std::ssize(new_sizes) - rank();
  if (added < 0) return std::nullopt;
  for (int64_t d = 0; d < rank(); ++d) {
    if (sizes[d] != 1 && sizes[d] != new_sizes[d + added]) return std::nullopt;
  }
  return Gather(*this, new_sizes, [&](Index& index) {
    index.erase(index.begin(), index.begin() + added);
    for (int64_t d = 0; d < rank(); ++d) index[d] %= sizes[d];
  });
}

View View::Squeeze() const {
  View result = *this;
  std::erase(result.sizes, 1);
  return result;
}

View View::Unsqueeze(int64_t dim) const {
  View result = *this;
  result.sizes.insert(result.sizes.begin() + dim, 1);
  return result;
}

std::optional<View> View::Diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  if (dim1 == dim2) return std::nullopt;
  Index rows;
  for (int64_t row = 0; row < sizes[dim1]; ++row) {
    if (row + offset >= 0 && row + offset < sizes[dim2]) rows.push_back(row);
  }
  Index new_sizes;
  for (int64_t d = 0; d < rank(); ++d) {
    if (d != dim1 && d != dim2) new_sizes.push_back(sizes[d]);
  }
  new_sizes.push_back(std::ssize(rows));
  return Gather(*this, new_sizes, [&](Index& index) {
    const int64_t row = rows[index.back()];
    index.pop_back();
    index.insert(index.begin() + std::min(dim1, dim2), 0);
    index.insert(index.begin() + std::max(dim1, dim2), 0);
    index[dim1] = row;
    index[dim2] = row + offset;
  });
}

std::optional<View> View::Unfold(int64_t dim, int64_t size, int64_t step) const {
  if (size > sizes[dim]) return std::nullopt;
  Ints new_sizes = sizes;
  new_sizes[dim] = 0;
  while (new_sizes[dim] * step + size <= sizes[dim]) ++new_sizes[dim];
  new_sizes.push_back(size);
  return Gather(*this, new_sizes,
                [&](Index& index) { index[dim] = index[dim] * step + index.back(); });
}

View View::Flip(int64_t dim) const {
  return Gather(*this, sizes, [&](Index& index) { index[dim] = sizes[dim] - 1 - index[dim]; });
}

}  // namespace stridewise::proptest::model

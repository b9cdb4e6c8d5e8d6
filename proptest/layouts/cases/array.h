// The checker's own tensors: an Array owns its values, and a View addresses strided memory.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_CASES_ARRAY_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_CASES_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stridewise/proptest/layouts/element_type.h"

namespace stridewise::layouts {

using Ints = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;

// The checker copies every operand for every case, so it takes no larger ones.
inline constexpr int64_t kMaxOperandBytes = int64_t{1} << 28;
inline constexpr int64_t kMaxOperandRank = 16;

// The product of `sizes`. It saturates on overflow, and is -1 if a size is negative.
int64_t Count(const Ints& sizes);

// Formats as "(2, 3)".
std::string FormatInts(const Ints& values);

// Values in row-major order. Copies share them.
struct Array {
  int64_t count() const { return Count(sizes); }
  const std::byte* at(int64_t index) const { return bytes->data() + index * type.size(); }
  bool SameBytes(const Array& other) const;

  ElementType type = {};
  Ints sizes = {};
  std::shared_ptr<const Bytes> bytes = nullptr;
};

// Strides and the offset count elements.
struct View {
  std::byte* first() const { return base + offset * type.size(); }

  ElementType type = {};
  Ints sizes = {};
  Ints strides = {};
  std::byte* base = nullptr;
  int64_t offset = 0;
};

Ints RowMajorStrides(const Ints& sizes);

// Whether two sets of strides address the same elements.
bool SameAddressing(const Ints& sizes, const Ints& a, const Ints& b);

// Where element `index` of the row-major order lies, counting from the first.
int64_t OffsetOf(int64_t index, const Ints& sizes, const Ints& strides);

// Copies the elements into row-major order.
Array Gather(const View& view);

// `source` must have the type and sizes of `destination`. Along a destination stride of 0, only
// index 0 is copied.
void Copy(const View& destination, const View& source);

// The view must not be written through.
View ViewOf(const Array& array);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_CASES_ARRAY_H_

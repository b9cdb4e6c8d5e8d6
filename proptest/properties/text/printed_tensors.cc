// A tensor prints its elements in order, a row to a line, and only the edges of a large one.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/tensor/print.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// The part of a row-major count that starts at `first`.
std::string Nested(IntSpan sizes, int64_t first, int64_t depth, bool edges) {
  if (sizes.empty()) return absl::StrCat(first);
  int64_t step = 1;
  for (const int64_t size : sizes.subspan(1)) step *= size;
  const std::string gap = sizes.size() == 1 ? " "
                                            : std::string(sizes.size() == 2 ? 1 : 2, '\n') +
                                                  std::string(8 + depth, ' ');
  std::string text;
  for (int64_t i = 0; i < sizes[0]; ++i) {
    const bool hidden = edges && i >= 3 && i + 3 < sizes[0];
    if (hidden && i > 3) continue;
    absl::StrAppend(&text, i == 0 ? "[" : "," + gap,
                    hidden ? "..." : Nested(sizes.subspan(1), first + i * step, depth + 1, edges));
  }
  return text + "]";
}

absl::Status TensorsPrintTheirElements(Source& source) {
  IntVector sizes(source.Int(0, 3));
  for (int64_t& size : sizes) size = source.Pick({2, 1, 6, 7, 16});
  const Operand x = DrawOperand(source, "x", sizes, DType::kInt32, Repeats::kNever);
  std::vector<int32_t> values;
  while (std::ssize(values) < x.tensor.numel())
    values.push_back(static_cast<int32_t>(values.size()));
  x.SetElements({reinterpret_cast<const std::byte*>(values.data()), 4 * values.size()});
  source.Reached("only the edges", values.size() > 256);
  const std::string text = ToString(x.tensor);
  SW_CLAIM(absl::StartsWith(text, "tensor(" + Nested(sizes, 0, 0, values.size() > 256)), text);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(TensorsPrintTheirElements, "only the edges");

}  // namespace stridewise::proptest

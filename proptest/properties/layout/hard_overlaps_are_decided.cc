// Many short dimensions with long, unrelated strides outlast the search for an overlap. The answer
// is still exact up to 4096 elements, and past that is right or undecided.

#include <algorithm>
#include <cstdint>

#include "stridewise/core/layout/overlap.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

absl::Status HardOverlapsAreDecided(Source& source) {
  const int64_t rank = source.Pick({12, 11, 13});
  const int64_t least = int64_t{1} << source.Int(17, 26);
  const int64_t width = source.Pick({1, 2});
  const int64_t shift = source.Int(0, 3);
  Random random(source);
  const auto draw = [&] {
    IntVector strides(rank);
    for (int64_t& stride : strides) stride = least + static_cast<int64_t>(random.Next() % least);
    return Layout::Make(IntVector(rank, 2), strides).value();
  };
  const Layout a = draw();
  const Layout b = draw();
  source.Log("a = ", a, ", b = ", b, ", elements of ", width, " bytes, b from address ", shift);
  const auto agrees = [&](Overlap got, bool overlaps) {
    source.Reached(got == Overlap::kUnknown ? "undecided" : overlaps ? "overlap" : "no overlap");
    return got == (overlaps ? Overlap::kYes : Overlap::kNo) ||
           (got == Overlap::kUnknown && a.numel() > 4096);
  };
  model::View of_a = ModelOf(a);
  SW_CLAIM(agrees(SelfOverlap(a), of_a.HasRepeats()));
  std::ranges::sort(of_a.offsets);
  const bool shared = std::ranges::any_of(ModelOf(b).offsets, [&](int64_t offset) {
    const int64_t first = shift + offset * width;
    return std::ranges::binary_search(of_a.offsets, first / width) ||
           std::ranges::binary_search(of_a.offsets, (first + width - 1) / width);
  });
  SW_CLAIM(agrees(MutualOverlap({a, width, 0}, {b, width, static_cast<uintptr_t>(shift)}), shared));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(HardOverlapsAreDecided, "undecided", "overlap", "no overlap");

}  // namespace stridewise::proptest

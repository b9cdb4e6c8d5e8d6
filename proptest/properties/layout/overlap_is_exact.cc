// On small layouts the overlap queries give the answer that enumeration gives. Adding a slow
// dimension too large to enumerate does not make them wrong.

#include <algorithm>
#include <cstdint>

#include "stridewise/core/layout/overlap.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

// Unrelated strides, which interleave in ways that slicing never gives.
Layout DrawTangle(Source& source, absl::string_view name) {
  const IntVector sizes = DrawSizes(source, {.max_rank = 4, .max_elements = 40});
  IntVector strides;
  while (strides.size() < sizes.size()) strides.push_back(source.Int(-24, 24));
  const Layout layout =
      source.OneIn(4) ? DrawLayout(source, sizes) : Layout::Lowest(sizes, strides).value();
  source.Log(name, " = ", layout);
  return layout;
}

// Many copies of `layout`, too far apart to meet.
Layout Repeated(const Layout& layout) {
  IntVector sizes(layout.sizes().begin(), layout.sizes().end());
  IntVector strides(layout.strides().begin(), layout.strides().end());
  sizes.push_back(1 << 20);
  strides.push_back(1'000'003);
  return Layout::Make(sizes, strides, layout.offset()).value();
}

// The address of each element's first byte, in order.
model::Ints StartsOf(const PlacedLayout& placed) {
  model::Ints starts = ModelOf(placed.layout).offsets;
  for (int64_t& start : starts)
    start = static_cast<int64_t>(placed.base) + start * placed.element_size;
  std::ranges::sort(starts);
  return starts;
}

absl::Status OverlapIsExact(Source& source) {
  const Layout a = DrawTangle(source, "a");
  const Overlap self = ModelOf(a).HasRepeats() ? Overlap::kYes : Overlap::kNo;
  source.Reached("overlaps itself", self == Overlap::kYes);
  SW_CLAIM(SelfOverlap(a) == self);
  SW_CLAIM(SelfOverlap(Repeated(a)) == self);

  const Layout b = DrawTangle(source, "b");
  const PlacedLayout placed_a{a, source.Pick({1, 2, 4, 8}),
                              static_cast<uintptr_t>(source.Int(0, 40))};
  const PlacedLayout placed_b{b, source.Pick({1, 2, 4, 8}),
                              static_cast<uintptr_t>(source.Int(0, 40))};
  source.Log("a has ", placed_a.element_size, "-byte elements from address ", placed_a.base,
             ", b has ", placed_b.element_size, "-byte elements from ", placed_b.base);
  const model::Ints in_a = StartsOf(placed_a);
  const model::Ints in_b = StartsOf(placed_b);
  Overlap mutual = Overlap::kNo;
  for (const int64_t start : in_a) {
    // The first element of b that ends after this one starts.
    const auto other = std::ranges::upper_bound(in_b, start - placed_b.element_size);
    if (other != in_b.end() && *other < start + placed_a.element_size) mutual = Overlap::kYes;
  }
  source.Reached("share a byte", mutual == Overlap::kYes);
  source.Reached("interleave", mutual == Overlap::kNo && !in_a.empty() && !in_b.empty() &&
                                   *in_a.begin() < *in_b.rbegin() &&
                                   *in_b.begin() < *in_a.rbegin());
  SW_CLAIM(MutualOverlap(placed_a, placed_b) == mutual);
  SW_CLAIM(MutualOverlap(placed_b, placed_a) == mutual);
  SW_CLAIM(MutualOverlap({Repeated(a), placed_a.element_size, placed_a.base}, placed_b) == mutual);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(OverlapIsExact, "overlaps itself", "share a byte", "interleave");

}  // namespace stridewise::proptest

// A seal on a view notices a write without a pin exactly if that changes one of its elements.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "stridewise/core/memory/seal.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

absl::Status SealsNoticeTheirElements(Source& source) {
  const IntVector sizes = DrawSizes(source, {.max_rank = 3, .max_elements = 300});
  const DType dtype = source.Pick({DType::kFloat32, DType::kUInt8, DType::kInt64});
  const Layout layout = DrawLayout(source, sizes);
  const int64_t size = ElementSize(dtype);
  SW_ASSIGN_OR_RETURN(const Tensor memory,
                      Zeros(ReferenceContext(), {layout.span_end() + 1}, dtype));
  const Tensor view = *memory.WithLayout(layout, dtype);
  const int64_t byte = source.Int(0, memory.numel() * size - 1);
  const bool sealed_first = source.Bool();
  source.Log(layout, " of ", dtype, sealed_first ? ", sealed first" : "", "; write byte ", byte);

  std::optional<internal::Seal> seal;
  if (sealed_first) seal.emplace(view.alias());
  SW_ASSIGN_OR_RETURN(const internal::Exposure exposure,
                      internal::Exposure::Begin(*memory.alias()));
  if (!sealed_first) seal.emplace(view.alias());
  SW_RETURN_IF_ERROR(seal->Check());
  exposure.data()[byte] = std::byte{1};

  model::Ints offsets = ModelOf(layout).offsets;
  const bool hit = std::ranges::count(offsets, byte / size) > 0;
  source.Reached(hit ? "element written" : "gap written");
  // The gaps of a view that overlaps itself, other than by a stride of 0, may count too.
  int64_t unrepeated = 1;
  for (int64_t d = 0; d < layout.rank(); ++d) unrepeated *= layout.stride(d) == 0 ? 1 : sizes[d];
  std::ranges::sort(offsets);
  const bool overlaps = std::unique(offsets.begin(), offsets.end()) - offsets.begin() < unrepeated;
  SW_CLAIM(hit ? !seal->Check().ok() : seal->Check().ok() || overlaps);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(SealsNoticeTheirElements, "element written", "gap written");

}  // namespace stridewise::proptest

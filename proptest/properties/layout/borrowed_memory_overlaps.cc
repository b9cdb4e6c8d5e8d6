// Two storages that borrow the same bytes, as two imports do, overlap like two views of one. A
// write to either reads all of its source first.

#include <cstddef>
#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/generators/contexts.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

// Bytes in a layout, on a storage of their own that borrows from the arena at `start`.
struct Borrower {
  Tensor On(absl::Span<std::byte> arena) const {
    Buffer buffer(arena.subspan(start, layout.span_end()), Access::kReadWrite);
    return Tensor::Make(Storage::Borrow(std::move(buffer)), layout, DType::kUInt8).value();
  }

  model::Ints Places() const {
    model::Ints places = ModelOf(layout).offsets;
    for (int64_t& place : places) place += start;
    return places;
  }

  Layout layout;
  int64_t start;
};

absl::Status BorrowedMemoryOverlaps(Source& source) {
  const Context& context = DrawContext(source);
  const IntVector sizes = DrawSizes(source, {.max_rank = 3, .max_elements = 100});
  const Borrower dst{DrawLayout(source, sizes, Repeats::kNever), source.Int(0, 12)};
  const Borrower src{source.OneIn(4) ? dst.layout : DrawLayout(source, sizes), source.Int(0, 12)};
  const bool add = source.Bool();
  source.Log(add ? "add_(" : "copy_(", dst.layout, " at ", dst.start, "; ", src.layout, " at ",
             src.start, ")");
  std::vector<std::byte> arena(12 + dst.layout.span_end() + src.layout.span_end());
  Random(source).Fill(absl::MakeSpan(arena));

  const model::Ints written = dst.Places();
  const model::Ints read = src.Places();
  const std::set<int64_t> distinct(written.begin(), written.end());
  std::vector<std::byte> wanted = arena;
  bool overlaps = false;
  for (size_t i = 0; i < written.size(); ++i) {
    const int former = add ? static_cast<int>(arena[written[i]]) : 0;
    wanted[written[i]] = static_cast<std::byte>(former + static_cast<int>(arena[read[i]]));
    overlaps |= distinct.contains(read[i]);
  }
  source.Reached(overlaps ? "overlap" : "apart", written.size() > 1);

  const Tensor a = dst.On(absl::MakeSpan(arena));
  const Tensor b = src.On(absl::MakeSpan(arena));
  SW_CLAIM(MemoryOverlap(a, b) == (overlaps ? Overlap::kYes : Overlap::kNo));
  SW_RETURN_IF_ERROR(add ? AddInto(context, a, a, b) : Copy(context, a, b));
  SW_CLAIM(arena == wanted);
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(BorrowedMemoryOverlaps, "overlap", "apart");

}  // namespace stridewise::proptest

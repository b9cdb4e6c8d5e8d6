#include "stridewise/proptest/generators.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>
#include <numeric>
#include <utility>
#include <vector>

#include "stridewise/core/layout/overlap.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/random.h"

namespace stridewise::proptest {
namespace {

// memcmp, because an instrumented loop over bytes would slow the fuzzers several times.
bool SameBytes(absl::Span<const std::byte> a, absl::Span<const std::byte> b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0;
}

// A copy of unknown length is a call, which ASan intercepts at many times the cost of the copy.
void CopyElement(std::byte* dst, const std::byte* src, int64_t size) {
  if (size == 1) return void(std::memcpy(dst, src, 1));
  if (size == 2) return void(std::memcpy(dst, src, 2));
  if (size == 4) return void(std::memcpy(dst, src, 4));
  for (int64_t i = 0; i < size; i += 8) std::memcpy(dst + i, src + i, 8);
}

// Makes an operand on a heap block of its own, `skew` bytes past a cache line.
Operand Place(const Layout& layout, DType dtype, int64_t skew) {
  std::vector<int64_t> offsets = ModelOf(layout).offsets;
  const int64_t size = ElementSize(dtype);
  int64_t nbytes = 0;
  for (int64_t& offset : offsets) {
    offset *= size;
    nbytes = std::max(nbytes, offset + size);
  }
  static constexpr std::align_val_t kLine{64};
  auto* block = static_cast<std::byte*>(::operator new(skew + nbytes, kLine));
  const absl::Span<std::byte> memory(block + skew, nbytes);
  const Storage storage = Storage::Borrow(
      Buffer(memory, Access::kReadWrite, [block] { ::operator delete(block, kLine); }));
  return {Tensor::Make(storage, layout, dtype).value(), memory, std::move(offsets)};
}

// Reports the kinds of case that `layout` is. An empty layout counts only as empty, whatever its
// strides.
void NoteKinds(Source& source, const Layout& layout, bool may_overlap) {
  if (layout.empty()) return source.Reached("empty");
  IntVector distinct(layout.sizes().begin(), layout.sizes().end());
  for (int64_t d = 0; d < layout.rank(); ++d) {
    source.Reached("negative stride", layout.size(d) > 1 && layout.stride(d) < 0);
    source.Reached("stride 0", layout.size(d) > 1 && layout.stride(d) == 0);
    if (layout.stride(d) == 0) distinct[d] = 1;
  }
  if (!may_overlap) return;
  const Layout moving = Layout::Lowest(distinct, layout.strides()).value();
  source.Reached("overlapping", SelfOverlap(moving) == Overlap::kYes);
}

// How the stride of one dimension departs from the dense one.
enum class StrideChange : uint8_t {
  kNone,
  kStepped,    // Doubled.
  kPadded,     // Increased by 1 to 4.
  kRoundedUp,  // To a multiple of 64.
  kRepeating,  // 0 to 3, so that indices share elements.
  kReversed,
};

struct StrideChoice {
  StrideChange change = StrideChange::kNone;
  // Whether a dimension of size 1, whose stride must not matter, gets an arbitrary one instead.
  bool arbitrary_if_unit = false;
};

// One byte of tape picks an entry, so saved tapes depend on this order. Repeats give weight.
constexpr StrideChoice kStrideChoices[] = {
    {StrideChange::kNone, false},      {StrideChange::kNone, true},
    {StrideChange::kNone, false},      {StrideChange::kNone, true},
    {StrideChange::kNone, false},      {StrideChange::kNone, true},
    {StrideChange::kNone, false},      {StrideChange::kNone, true},
    {StrideChange::kNone, false},      {StrideChange::kStepped, true},
    {StrideChange::kPadded, false},    {StrideChange::kPadded, true},
    {StrideChange::kRoundedUp, false}, {StrideChange::kRepeating, true},
    {StrideChange::kReversed, false},  {StrideChange::kReversed, true},
};

}  // namespace

IntVector DrawSizes(Source& source, SizeLimits limits) {
  IntVector sizes(source.Int(limits.min_rank, limits.max_rank));
  int64_t room = limits.max_elements;
  for (int64_t& size : sizes) {
    size = source.OneIn(3) ? source.Pick({8, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 128, 200, 300})
                           : source.Pick({1, 2, 3, 4, 2, 3, 5, 6, 1, 2, 3, 4, 7, 0});
    if (size > room) size = std::min<int64_t>(room, 2);
    room /= std::max<int64_t>(size, 1);
  }
  return sizes;
}

IntVector DrawPermutation(Source& source, int64_t count) {
  IntVector order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = 0; i + 1 < count; ++i) std::swap(order[i], order[source.Int(i, count - 1)]);
  return order;
}

DType DrawDType(Source& source) { return source.PickFrom(kComputeDTypes); }

Layout DrawLayout(Source& source, IntSpan sizes, Repeats repeats) {
  const int64_t rank = std::ssize(sizes);
  IntVector order = DrawPermutation(source, source.Bool() ? rank : 0);
  source.Reached("permuted", !std::ranges::is_sorted(order));
  while (std::ssize(order) < rank) order.push_back(std::ssize(order));

  IntVector strides(rank);
  int64_t extent = 1;
  bool may_overlap = false;
  for (int64_t i = rank - 1; i >= 0; --i) {
    const int64_t size = std::max<int64_t>(sizes[order[i]], 1);
    int64_t stride = extent;
    const StrideChoice choice = source.PickFrom(kStrideChoices);
    bool leaves_gaps = false;
    switch (choice.change) {
      case StrideChange::kNone:
        break;
      case StrideChange::kStepped:
        stride *= 2;
        leaves_gaps = true;
        break;
      case StrideChange::kPadded:
        stride += source.Int(1, 4);
        leaves_gaps = true;
        break;
      case StrideChange::kRoundedUp:
        if (extent > 1) stride = (extent + 63) / 64 * 64;
        leaves_gaps = true;
        break;
      case StrideChange::kRepeating:
        if (repeats == Repeats::kAllowed) stride = source.Bool() ? source.Int(0, 3) : 0;
        break;
      case StrideChange::kReversed:
        stride = -stride;
        break;
    }
    extent = std::max(extent, std::abs(stride) * size);
    if (size == 1 && choice.arbitrary_if_unit) stride = source.Pick({0, 1, 99, -7, 1 << 30});
    strides[order[i]] = stride;
    source.Reached("gaps", size > 1 && leaves_gaps);
    may_overlap |= choice.change == StrideChange::kRepeating && stride > 0;
  }
  const Layout lowest = Layout::Lowest(sizes, strides).value();
  NoteKinds(source, lowest, may_overlap);
  const int64_t margin = source.OneIn(3) ? source.Int(1, 17) : 0;
  return Layout::Make(sizes, strides, lowest.offset() + margin).value();
}

model::Ints ToInts(IntSpan values) { return {values.begin(), values.end()}; }

model::View ModelOf(const Layout& layout) {
  return model::View::Strided(layout.sizes(), layout.strides(), layout.offset());
}

std::vector<std::byte> Operand::Elements() const {
  const int64_t size = ElementSize(tensor.dtype());
  std::vector<std::byte> elements(byte_offsets.size() * size);
  for (size_t i = 0; i < byte_offsets.size(); ++i) {
    CopyElement(&elements[i * size], &memory[byte_offsets[i]], size);
  }
  return elements;
}

void Operand::SetElements(absl::Span<const std::byte> elements) const {
  const int64_t size = ElementSize(tensor.dtype());
  for (size_t i = 0; i < byte_offsets.size(); ++i) {
    CopyElement(&memory[byte_offsets[i]], &elements[i * size], size);
  }
}

bool Operand::GapsMatch(absl::Span<const std::byte> snapshot) const {
  std::vector<std::byte> now = Snapshot();
  const int64_t size = ElementSize(tensor.dtype());
  for (int64_t offset : byte_offsets) CopyElement(&now[offset], &snapshot[offset], size);
  return SameBytes(now, snapshot);
}

absl::Status Operand::CheckElements(absl::Span<const std::byte> wanted) const {
  const std::vector<std::byte> got = Elements();
  SW_CLAIM(got.size() == wanted.size());
  if (SameBytes(got, wanted)) return absl::OkStatus();
  const int64_t size = ElementSize(tensor.dtype());
  const int64_t index = (std::ranges::mismatch(got, wanted).in1 - got.begin()) / size;
  uint64_t got_bits = 0;
  uint64_t wanted_bits = 0;
  std::memcpy(&got_bits, &got[index * size], size);
  std::memcpy(&wanted_bits, &wanted[index * size], size);
  return MakeError(absl::StatusCode::kInternal, "element ", index, " in row-major order is 0x",
                   absl::Hex(got_bits), ", not 0x", absl::Hex(wanted_bits));
}

Operand DrawOperand(Source& source, absl::string_view name, IntSpan sizes, DType dtype,
                    Repeats repeats) {
  const Layout layout = DrawLayout(source, sizes, repeats);
  const int64_t skew = source.Bool() ? source.Pick({32, 16, 8, 4, 2, 1, 63}) : 0;
  source.Reached("misaligned", !layout.empty() && skew % ElementSize(dtype) != 0);
  SW_LOG(source, name, " = random(", dtype, ", ", layout, ", base address % 64 = ", skew, ")");
  Operand operand = Place(layout, dtype, skew);
  Random(source).Fill(operand.memory);
  return operand;
}

Operand DenseOperand(IntSpan sizes, DType dtype) {
  return Place(Layout::RowMajor(sizes).value(), dtype, 0);
}

}  // namespace stridewise::proptest

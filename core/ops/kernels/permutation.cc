#include "stridewise/core/ops/kernels/permutation.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>

namespace stridewise::cpu {

int64_t Axis::Offset(int64_t position) const {
  int64_t offset = 0;
  for (int d = 0; d < loop_.rank; position /= loop_.dims[d++].size) {
    offset += position % loop_.dims[d].size * loop_.dims[d].strides[0];
  }
  return offset;
}

void Axis::Offsets(int64_t first, int64_t count, int64_t* offsets) const {
  const int64_t size = loop_.dims[0].size;
  const int64_t stride = loop_.dims[0].strides[0];
  while (count > 0) {
    const int64_t start = Offset(first);
    const int64_t run = std::min(count, size - first % size);
    for (int64_t i = 0; i < run; ++i) *offsets++ = start + i * stride;
    first += run;
    count -= run;
  }
}

std::optional<Permutation> Permutation::Of(const CopyArgs& args) {
  Permutation result{ElementSize(args.dst_dtype), {}, {}, args.loop, args.dst, args.src};
  auto& [atom, cols, rows, rest, dst, src] = result;
  const auto take = [&loop = rest](int d) {
    std::rotate(loop.dims + d, loop.dims + d + 1, loop.dims + loop.rank);
    return loop.dims[--loop.rank];
  };
  // The dimension that continues a run of `bytes`, in either direction.
  const auto find = [&loop = rest](CopyArgs::Operand operand, int64_t bytes) {
    for (int d = 0; d < loop.rank; ++d) {
      if (std::abs(loop.dims[d].strides[operand]) == bytes) return d;
    }
    return -1;
  };

  if (rest.dims[0].strides[CopyArgs::kDst] != atom) return std::nullopt;
  if (rest.dims[0].strides[CopyArgs::kSrc] == atom) atom *= take(0).size;
  const bool movable = atom >= 16 || std::has_single_bit(static_cast<uint64_t>(atom));
  if (!movable || atom >= kMaxAtomBytes) return std::nullopt;

  // The shorter side grows first. A write needs a shorter run than a read to reach full speed.
  constexpr int64_t kReadsPerWrite = 4;
  while (true) {
    const int col = find(CopyArgs::kDst, cols.size() * atom);
    const int row = find(CopyArgs::kSrc, rows.size() * atom);
    if (col < 0 && row < 0) break;
    if (row < 0 ||
        (col >= 0 && cols.size() * kReadsPerWrite <= std::max(rows.size(), kReadsPerWrite))) {
      const auto dim = take(col);
      cols.AddOuter(dim.size, dim.strides[CopyArgs::kSrc]);
      continue;
    }
    const auto [size, strides] = take(row);
    if (strides[CopyArgs::kSrc] < 0) {  // Walk it from its other end.
      dst += (size - 1) * strides[CopyArgs::kDst];
      src += (size - 1) * strides[CopyArgs::kSrc];
    }
    rows.AddOuter(size,
                  strides[CopyArgs::kSrc] < 0 ? -strides[CopyArgs::kDst] : strides[CopyArgs::kDst]);
  }
  if (cols.size() == 1 || rows.size() == 1 || cols.size() * atom < 16 || rows.size() * atom < 64) {
    return std::nullopt;
  }
  return result;
}

}  // namespace stridewise::cpu

// Transposing with vectors. The destination is contiguous along rows and the source along columns.

#if defined(STRIDEWISE_CORE_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_CPU_TRANSPOSE_INL_H_
#undef STRIDEWISE_CORE_CPU_TRANSPOSE_INL_H_
#else
#define STRIDEWISE_CORE_CPU_TRANSPOSE_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// A vector whose 16-byte blocks come from addresses `step` apart.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const std::byte* from, int64_t step) {
  if constexpr (D().MaxBytes() == 16) {
    return LoadBytes(d, from);
  } else {
    const hn::Half<D> half;
    constexpr int64_t kHalfBlocks = D().MaxBytes() / 32;
    return hn::Combine(d, LoadBlocks(half, from + kHalfBlocks * step, step),
                       LoadBlocks(half, from, step));
  }
}

// Transposes each square of elements that lies within 16 bytes of these vectors.
template <class D, int kRows>
HWY_INLINE void TransposeBlocks(D d, hn::Vec<D> (&v)[kRows]) {
  HWY_UNROLL(4)
  for (int round = 1; round < kRows; round *= 2) {
    hn::Vec<D> shuffled[kRows];
    HWY_UNROLL(8)
    for (int i = 0; i < kRows / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, v[i], v[i + kRows / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kRows / 2]);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < kRows; ++i) v[i] = shuffled[i];
  }
}

// Transposes a square of 32-bit lanes. With a narrower Lane, each 16 bytes of the result hold the
// same four words, but first the first Lane of each, then the second, and so on.
template <typename Lane = uint32_t, class D, int kRows>
HWY_INLINE void TransposeWords(D d, hn::Vec<D> (&v)[kRows]) {
  static_assert(kRows == hn::MaxLanes(D()) && sizeof(hn::TFromD<D>) == 4);
  HWY_UNROLL(4)
  for (int i = 0; i < kRows; i += 4) {
    const hn::Repartition<Lane, D> lanes;
    hn::Vec<decltype(lanes)> four[4];
    for (int j = 0; j < 4; ++j) four[j] = hn::BitCast(lanes, v[i + j]);
    TransposeBlocks(lanes, four);
    for (int j = 0; j < 4; ++j) v[i + j] = hn::BitCast(d, four[j]);
  }
  if constexpr (kRows >= 8) {
    HWY_UNROLL(8)
    for (int pair = 0; pair < kRows / 2; ++pair) {
      const int i = pair / 4 * 8 + pair % 4;
      const auto even = hn::InterleaveEvenBlocks(d, v[i], v[i + 4]);
      v[i + 4] = hn::InterleaveOddBlocks(d, v[i], v[i + 4]);
      v[i] = even;
    }
  }
  if constexpr (kRows == 16) {
    HWY_UNROLL(8)
    for (int i = 0; i < 8; ++i) {
      const auto lower = hn::ConcatLowerLower(d, v[i + 8], v[i]);
      v[i + 8] = hn::ConcatUpperUpper(d, v[i + 8], v[i]);
      v[i] = lower;
    }
  }
}

// Writes one vector to each of 16 / sizeof(T) rows. The loads place every element in its final
// 16-byte block, so all shuffles stay inside blocks, where they are cheapest.
template <class D>
HWY_INLINE void TransposeVectors(D d, OutputTile dst, InputTile src, bool stream) {
  constexpr int kRows = 16 / sizeof(hn::TFromD<D>);
  hn::Vec<D> v[kRows];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows; ++i) {
    v[i] = LoadBlocks(d, src.data + i * src.col_stride, kRows * src.col_stride);
  }
  TransposeBlocks(d, v);
  HWY_UNROLL(16)
  for (int i = 0; i < kRows; ++i) StoreBytes(v[i], dst.data + i * dst.row_stride, stream);
}

// Goes down columns [first, end) of all rows, `width` columns at a time. At the edges it steps back
// and writes some elements twice, so the tile must hold one TransposeVectors.
template <class D>
void TransposeStrips(D d, OutputTile dst, InputTile src, TileShape shape, int64_t first,
                     int64_t end, int64_t width, bool stream) {
  constexpr int64_t kRows = 16 / sizeof(hn::TFromD<D>);
  constexpr int64_t kCols = hn::MaxLanes(D());
  for (int64_t strip = first; strip < end; strip += width) {
    const int64_t strip_end = std::min(strip + width, end);
    for (int64_t row = 0; row < shape.rows; row += kRows) {
      const int64_t r = std::min(row, shape.rows - kRows);
      for (int64_t col = strip; col < strip_end; col += kCols) {
        const int64_t c = std::min(col, shape.cols - kCols);
        TransposeVectors(d, dst.From(r, c), src.From(r, c), stream);
      }
    }
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_CPU_TRANSPOSE_INL_H_

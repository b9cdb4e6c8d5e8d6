// The loops of unpacked.h, for floats and for pairs of bfloat16.

#if defined(STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_INL_H_
#undef STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_INL_H_
#else
#define STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_INL_H_
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/matmul/kernels/dot-inl.h"
#include "stridewise/core/matmul/kernels/panel.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

constexpr int kTileRows = 4;
constexpr int64_t kTileCols = 16;
constexpr int kVectors = kTileCols / kFloatLanes;

// Zeros follow the first `count` elements, which alone are read.
template <typename T, bool kWhole>
HWY_INLINE hn::Vec<WordTag> LoadBits(const std::byte* from, int64_t count) {
  const hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, FloatTag> d;
  const auto bits =
      kWhole ? LoadBytes(d, from)
             : hn::LoadN(d, reinterpret_cast<const hn::TFromD<decltype(d)>*>(from), count);
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(WordTag(), bits);
  } else {
    return hn::PromoteTo(WordTag(), bits);
  }
}

// What one step of the sums multiplies: a row as floats, or the pairs of up to two of the `rows`
// that are left.
template <typename T, bool kPaired, bool kWhole>
HWY_INLINE Floats LoadStep(const std::byte* from, int64_t row_stride, int64_t rows, int64_t count) {
  auto bits = LoadBits<T, kWhole>(from, count);
  if constexpr (kPaired) {
    if (rows > 1)
      bits = hn::Or(bits, hn::ShiftLeft<16>(LoadBits<T, kWhole>(from + row_stride, count)));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    bits = hn::ShiftLeft<16>(bits);
  }
  return hn::BitCast(FloatTag(), bits);
}

// A reader calls `add(step, v, floats)` for vector v of the rows [k, end) of a tile's columns. The
// steps of one vector come in order.
template <typename T, bool kPairedRows>
class PackedRows {
 public:
  static constexpr bool kPaired = kPairedRows;

  PackedRows(InputTile b, int64_t cols) : b_(b), cols_(cols) {}

  template <typename Add>
  HWY_INLINE void Read(int64_t k, int64_t end, const Add& add) const {
    cols_ == kTileCols ? Read<true>(k, end, add) : Read<false>(k, end, add);
  }

 private:
  template <bool kWhole, typename Add>
  HWY_INLINE void Read(int64_t k, int64_t end, const Add& add) const {
    HWY_UNROLL(1)
    for (; k < end; k += 1 << kPaired) {
      for (int v = 0; v < kVectors; ++v) {
        const int64_t first = kWhole ? v * kFloatLanes : std::min(v * kFloatLanes, cols_);
        add(k >> kPaired, v,
            LoadStep<T, kPaired, kWhole>(b_.data + k * b_.row_stride + first * sizeof(T),
                                         b_.row_stride, end - k, cols_ - first));
      }
    }
  }

  const InputTile b_;
  const int64_t cols_;
};

template <typename Reader, int kRows>
void MultiplyTile(const PanelProduct& product, const Reader& reader, int64_t row, int64_t col) {
  const FloatTag d;
  const float* const a = product.a + row * product.a_stride;
  const int64_t a_stride = product.a_stride;
  for (int64_t first = 0; first < product.depth; first += product.chunk_depth) {
    Floats sums[kRows][kVectors];
    for (auto& line : sums) std::fill_n(line, kVectors, hn::Zero(d));
    reader.Read(first, std::min(first + product.chunk_depth, product.depth),
                [&](int64_t k, int v, Floats right) HWY_ATTR {
                  HWY_UNROLL(4)
                  for (int r = 0; r < kRows; ++r) {
                    sums[r][v] = AddProduct<Reader::kPaired>(hn::Set(d, a[r * a_stride + k]), right,
                                                             sums[r][v]);
                  }
                });
    const bool accumulate = product.accumulate || first > 0;
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) {
        float* const to = product.sums + (row + r) * kPanelCols + col + v * kFloatLanes;
        hn::StoreU(accumulate ? hn::Add(hn::LoadU(d, to), sums[r][v]) : sums[r][v], d, to);
      }
    }
  }
}

template <typename Reader>
void MultiplyTiles(const PanelProduct& product, InputTile b) {
  constexpr decltype(&MultiplyTile<Reader, 1>) kByRows[kTileRows] = {
      &MultiplyTile<Reader, 1>, &MultiplyTile<Reader, 2>, &MultiplyTile<Reader, 3>,
      &MultiplyTile<Reader, 4>};
  for (int64_t col = 0; col < product.cols; col += kTileCols) {
    const Reader reader(b.From(0, col), std::min(kTileCols, product.cols - col));
    for (int64_t row = 0; row < product.rows; row += kTileRows) {
      kByRows[std::min<int64_t>(kTileRows, product.rows - row) - 1](product, reader, row, col);
    }
  }
}

// Adds the terms [k, k + kTerms), which lie in one chunk, to every column.
template <typename T, bool kPaired, int kTerms>
void AddLongRows(const PanelProduct& product, InputTile b, int64_t k, float* chunk_sums) {
  const FloatTag d;
  const auto [sums, a, a_stride, unused, rows, cols, depth, accumulate, chunk_depth] = product;
  constexpr int kSteps = (kTerms + kPaired) >> kPaired;
  const bool starts = k % chunk_depth == 0;
  const bool ends = (k + kTerms) % chunk_depth == 0 || k + kTerms == depth;
  const bool joins = ends && (accumulate || k >= chunk_depth);
  // The hardware's prefetcher takes about so long to start, and is then better left alone.
  const bool short_rows = cols * sizeof(T) < 8192;
  float* const to = ends ? sums : chunk_sums;
  const auto add = [&]<bool kWhole>(uint64_t col) HWY_ATTR {
    Floats right[kSteps];
    HWY_UNROLL(8)
    for (int i = 0; i < kTerms; ++i) {
      const std::byte* const from = b.data + (k + i) * b.row_stride + col * sizeof(T);
      if (short_rows && col * sizeof(T) % kCacheLine == 0)
        PrefetchBeyond(from, kTerms * b.row_stride);
      if (!kPaired || i % 2 == 0)
        right[i >> kPaired] =
            LoadStep<T, kPaired, kWhole>(from, b.row_stride, kTerms - i, cols - col);
    }
    int64_t at = col / kPanelCols * kPanelCols * rows + col % kPanelCols;
    HWY_UNROLL(1)
    for (int64_t r = 0; r < rows; ++r, at += kPanelCols) {
      Floats sum = starts ? hn::Zero(d) : hn::LoadU(d, chunk_sums + at);
      HWY_UNROLL(8)
      for (int i = 0; i < kSteps; ++i)
        sum = AddProduct<kPaired>(hn::Set(d, a[r * a_stride + (k >> kPaired) + i]), right[i], sum);
      hn::StoreU(joins ? hn::Add(hn::LoadU(d, sums + at), sum) : sum, d, to + at);
    }
  };
  int64_t col = 0;
  for (; col + kFloatLanes <= cols; col += kFloatLanes) add.template operator()<true>(col);
  if (col < cols) add.template operator()<false>(col);
}

template <typename T, bool kPaired>
void MultiplyLongRowsOf(const PanelProduct& product, InputTile b, float* chunk_sums) {
  constexpr int kStreams = 8;
  int64_t k = 0;
  for (; k + kStreams <= product.depth; k += kStreams)
    AddLongRows<T, kPaired, kStreams>(product, b, k, chunk_sums);
  if constexpr (kPaired) {
    for (; k + 2 <= product.depth; k += 2) AddLongRows<T, kPaired, 2>(product, b, k, chunk_sums);
  }
  for (; k < product.depth; ++k) AddLongRows<T, kPaired, 1>(product, b, k, chunk_sums);
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_UNPACKED_INL_H_

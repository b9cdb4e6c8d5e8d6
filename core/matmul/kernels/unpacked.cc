#include "stridewise/core/matmul/kernels/unpacked.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/numeric/bits.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 4;
constexpr int64_t kTileCols = 16;
constexpr int kVectors = kTileCols / kFloatLanes;

// Zeros follow the first `count` elements, which alone are read.
template <typename T, bool kWhole>
HWY_INLINE Floats LoadWidened(const std::byte* from, int64_t count) {
  const hn::Rebind<hwy::UnsignedFromSize<sizeof(T)>, FloatTag> d;
  const auto bits =
      kWhole ? LoadBytes(d, from)
             : hn::LoadN(d, reinterpret_cast<const hn::TFromD<decltype(d)>*>(from), count);
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(FloatTag(), bits);
  } else {
    return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::PromoteTo(WordTag(), bits)));
  }
}

// Each of these calls `add(k, v, floats)` for vector v of the rows [k, end) of a tile's columns.
// The rows of one vector come in order.

template <typename T>
class PackedRows {
 public:
  PackedRows(InputTile b, int64_t cols) : b_(b), cols_(cols) {}

  template <typename Add>
  HWY_INLINE void Read(int64_t k, int64_t end, const Add& add) const {
    cols_ == kTileCols ? Read<true>(k, end, add) : Read<false>(k, end, add);
  }

 private:
  template <bool kWhole, typename Add>
  HWY_INLINE void Read(int64_t k, int64_t end, const Add& add) const {
    HWY_UNROLL(1)
    for (; k < end; ++k) {
      for (int v = 0; v < kVectors; ++v) {
        const int64_t first = kWhole ? v * kFloatLanes : std::min(v * kFloatLanes, cols_);
        add(k, v,
            LoadWidened<T, kWhole>(b_.data + k * b_.row_stride + first * sizeof(T), cols_ - first));
      }
    }
  }

  const InputTile b_;
  const int64_t cols_;
};

template <typename T>
class PackedColumns {
 public:
  // Columns past the last repeat it.
  PackedColumns(InputTile b, int64_t cols) {
    for (int64_t c = 0; c < kTileCols; ++c) columns_[c] = b.at(0, std::min(c, cols - 1));
  }

  template <typename Add>
  HWY_INLINE void Read(int64_t k, int64_t end, const Add& add) const {
    // Columns that are a power of two apart evict each other, so a vector takes whole lines.
    HWY_UNROLL(1)
    for (; k + kLineTerms <= end; k += kLineTerms) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        // A call reads too little of a column for the hardware's prefetcher.
        HWY_UNROLL(16)
        for (int c = 0; c < kFloatLanes; ++c) {
          PrefetchBeyond(columns_[v * kFloatLanes + c], k * sizeof(T) + kAheadBytes);
        }
        HWY_UNROLL(4)
        for (int64_t i = 0; i < kLineTerms; i += kStep) ReadStep(k + i, v, add);
      }
    }
    HWY_UNROLL(1)
    for (; k + kStep <= end; k += kStep) {
      for (int v = 0; v < kVectors; ++v) ReadStep(k, v, add);
    }
    HWY_UNROLL(1)
    for (; k < end; ++k) {
      for (int v = 0; v < kVectors; ++v) {
        add(k, v, OneEach(FloatTag(), columns_ + v * kFloatLanes, k * sizeof(T)));
      }
    }
  }

 private:
  static constexpr int64_t kStep = 16 / sizeof(T);
  static constexpr int64_t kLineTerms = kCacheLine / sizeof(T);
  static constexpr int64_t kAheadBytes = 1024;

  template <typename Add>
  SW_LARGE_INLINE void ReadStep(int64_t k, int v, const Add& add) const {
    hn::Vec<WordTag> words[4];
    for (int i = 0; i < 4; ++i) {
      words[i] = Gather(WordTag(), columns_ + v * kFloatLanes + i, k * sizeof(T));
    }
    TransposeBlocks(WordTag(), words);
    HWY_UNROLL(8)
    for (int i = 0; i < kStep; ++i) {
      auto word = words[i * 4 / kStep];
      if constexpr (std::is_same_v<T, BFloat16>) {
        word = i % 2 == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, Word(0xFFFF0000));
      }
      add(k + i, v, hn::BitCast(FloatTag(), word));
    }
  }

  // 16 bytes from every fourth column.
  template <class D>
  static HWY_INLINE hn::Vec<D> Gather(D d, const std::byte* const* columns, int64_t offset) {
    if constexpr (D().MaxBytes() == 16) {
      return LoadBytes(d, columns[0] + offset);
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, Gather(half, columns + hn::MaxLanes(half), offset),
                         Gather(half, columns, offset));
    }
  }

  template <class D>
  static HWY_INLINE hn::Vec<D> OneEach(D d, const std::byte* const* columns, int64_t offset) {
    if constexpr (D().MaxBytes() == 16) {
      const auto at = [&](int c) {
        if constexpr (std::is_same_v<T, float>) {
          return LoadUnaligned<float>(columns[c] + offset);
        } else {
          return std::bit_cast<float>(uint32_t{LoadUnaligned<uint16_t>(columns[c] + offset)} << 16);
        }
      };
      return hn::Dup128VecFromValues(d, at(0), at(1), at(2), at(3));
    } else {
      const hn::Half<D> half;
      return hn::Combine(d, OneEach(half, columns + hn::MaxLanes(half), offset),
                         OneEach(half, columns, offset));
    }
  }

  const std::byte* columns_[kTileCols];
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
                    sums[r][v] = hn::MulAdd(hn::Set(d, a[r * a_stride + k]), right, sums[r][v]);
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

template <typename T>
void Multiply(const PanelProduct& product, InputTile b) {
  (b.col_stride == sizeof(T) ? MultiplyTiles<PackedRows<T>>
                             : MultiplyTiles<PackedColumns<T>>)(product, b);
}

void MultiplyUnpackedImpl(const PanelProduct& product, InputTile b, DType dtype) {
  (dtype == DType::kFloat32 ? Multiply<float> : Multiply<BFloat16>)(product, b);
}

// Adds the terms [k, k + kTerms), which lie in one chunk, to every column.
template <typename T, int kTerms>
void AddLongRows(const PanelProduct& product, InputTile b, int64_t k, float* chunk_sums) {
  const FloatTag d;
  const auto [sums, a, a_stride, unused, rows, cols, depth, accumulate, chunk_depth] = product;
  const bool starts = k % chunk_depth == 0;
  const bool ends = (k + kTerms) % chunk_depth == 0 || k + kTerms == depth;
  const bool joins = ends && (accumulate || k >= chunk_depth);
  // The hardware's prefetcher takes about so long to start, and is then better left alone.
  const bool short_rows = cols * sizeof(T) < 8192;
  float* const to = ends ? sums : chunk_sums;
  const auto add = [&]<bool kWhole>(uint64_t col) HWY_ATTR {
    Floats right[kTerms];
    HWY_UNROLL(8)
    for (int i = 0; i < kTerms; ++i) {
      const std::byte* const from = b.data + (k + i) * b.row_stride + col * sizeof(T);
      if (short_rows && col * sizeof(T) % kCacheLine == 0)
        PrefetchBeyond(from, kTerms * b.row_stride);
      right[i] = LoadWidened<T, kWhole>(from, cols - col);
    }
    int64_t at = col / kPanelCols * kPanelCols * rows + col % kPanelCols;
    HWY_UNROLL(1)
    for (int64_t r = 0; r < rows; ++r, at += kPanelCols) {
      Floats sum = starts ? hn::Zero(d) : hn::LoadU(d, chunk_sums + at);
      HWY_UNROLL(8)
      for (int i = 0; i < kTerms; ++i)
        sum = hn::MulAdd(hn::Set(d, a[r * a_stride + k + i]), right[i], sum);
      hn::StoreU(joins ? hn::Add(hn::LoadU(d, sums + at), sum) : sum, d, to + at);
    }
  };
  int64_t col = 0;
  for (; col + kFloatLanes <= cols; col += kFloatLanes) add.template operator()<true>(col);
  if (col < cols) add.template operator()<false>(col);
}

template <typename T>
void MultiplyLongRowsOf(const PanelProduct& product, InputTile b, float* chunk_sums) {
  constexpr int kStreams = 8;
  int64_t k = 0;
  for (; k + kStreams <= product.depth; k += kStreams)
    AddLongRows<T, kStreams>(product, b, k, chunk_sums);
  for (; k < product.depth; ++k) AddLongRows<T, 1>(product, b, k, chunk_sums);
}

void MultiplyLongRowsImpl(const PanelProduct& product, InputTile b, DType dtype,
                          float* chunk_sums) {
  (dtype == DType::kFloat32 ? MultiplyLongRowsOf<float> : MultiplyLongRowsOf<BFloat16>)(product, b,
                                                                                        chunk_sums);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(MultiplyUnpackedImpl);
HWY_EXPORT(MultiplyLongRowsImpl);

bool CanStayUnpacked(const MatmulInput& b) {
  if (b.dtype != DType::kFloat32 && b.dtype != DType::kBFloat16) return false;
  const int64_t size = ElementSize(b.dtype);
  // A part of a row is loaded as elements, which must then be aligned.
  const bool aligned = reinterpret_cast<uintptr_t>(b.data) % size == 0;
  return HWY_IS_LITTLE_ENDIAN && aligned && (b.col_stride == size || b.row_stride == size);
}

void MultiplyUnpacked(const PanelProduct& product, InputTile b, DType dtype) {
  HWY_DYNAMIC_DISPATCH(MultiplyUnpackedImpl)(product, b, dtype);
}

void MultiplyLongRows(const PanelProduct& product, InputTile b, DType dtype, float* chunk_sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyLongRowsImpl)(product, b, dtype, chunk_sums);
}

}  // namespace stridewise::cpu
#endif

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
#include "stridewise/core/matmul/kernels/unpacked-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
class PackedColumns {
 public:
  static constexpr bool kPaired = false;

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

template <typename T>
void Multiply(const PanelProduct& product, InputTile b) {
  (b.col_stride == sizeof(T) ? MultiplyTiles<PackedRows<T, false>>
                             : MultiplyTiles<PackedColumns<T>>)(product, b);
}

void MultiplyUnpackedImpl(const PanelProduct& product, InputTile b, DType dtype) {
  (dtype == DType::kFloat32 ? Multiply<float> : Multiply<BFloat16>)(product, b);
}

void MultiplyLongRowsImpl(const PanelProduct& product, InputTile b, DType dtype,
                          float* chunk_sums) {
  (dtype == DType::kFloat32 ? MultiplyLongRowsOf<float, false>
                            : MultiplyLongRowsOf<BFloat16, false>)(product, b, chunk_sums);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(MultiplyUnpackedImpl);
HWY_EXPORT(MultiplyLongRowsImpl);

bool CanStayUnpacked(const MatmulInput& b, bool paired) {
  if (b.dtype != DType::kFloat32 && b.dtype != DType::kBFloat16) return false;
  const int64_t size = ElementSize(b.dtype);
  // A part of a row is loaded as elements, which must then be aligned.
  const bool aligned = reinterpret_cast<uintptr_t>(b.data) % size == 0;
  return HWY_IS_LITTLE_ENDIAN && aligned &&
         (b.col_stride == size || (b.row_stride == size && !paired));
}

void MultiplyUnpacked(const PanelProduct& product, InputTile b, DType dtype) {
  HWY_DYNAMIC_DISPATCH(MultiplyUnpackedImpl)(product, b, dtype);
}

void MultiplyLongRows(const PanelProduct& product, InputTile b, DType dtype, float* chunk_sums) {
  HWY_DYNAMIC_DISPATCH(MultiplyLongRowsImpl)(product, b, dtype, chunk_sums);
}

}  // namespace stridewise::cpu
#endif

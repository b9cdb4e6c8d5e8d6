// The largest magnitude of each block. Values stay integers of their own width until a block is
// done.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/mx/kernels/runs.h"
#include "stridewise/core/numeric/element.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/mx/kernels/encode-inl.h"
#include "stridewise/core/mx/kernels/maxima-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

template <typename Value>
class Maxima {
 public:
  static void Raise(uint32_t* maxima, InputTile values, const BlockTile& tile) {
    if (tile.col_shift == 0) return OfColumns(maxima, values, tile.shape);
    const int64_t cols = tile.shape.cols;
    const int64_t length = int64_t{1} << tile.col_shift;
    const Prefetcher prefetcher(cols * kSize);
    for (int64_t row = 0; row < tile.shape.rows; ++row) {
      uint32_t* to = maxima + tile.RowStart(row);
      const std::byte* from = values.at(row, 0);
      if (length <= kMxBlockSize) {
        (length == kMxBlockSize ? OfShortBlocks<kMxBlockSize>
                                : OfShortBlocks<kNvFp4.block.cols>)(to, from, cols);
        continue;
      }
      int64_t col = 0;
      constexpr int64_t kLong = kBlock1x128.cols;
      for (; length == kLong && cols - col >= kFewest * kLong;
           col += kFewest * kLong, to += kFewest) {
        RaiseFew(to, BlockMaxima<kLong, kFewest>(D(), from + col * kSize));
      }
      for (; col < cols; col += length, ++to) {
        *to = std::max(*to, OfRun(from + col * kSize, std::min(length, cols - col), prefetcher));
      }
    }
  }

 private:
  static constexpr int64_t kSize = sizeof(Value);
  using Lane = hwy::SignedFromSize<kSize>;
  using D = hn::ScalableTag<Lane>;
  using V = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr int64_t kFewest = 16 / kSize;  // The lanes of the narrowest vector.
  // Prefetchers follow no more than about 16 rows side by side.
  static constexpr int64_t kBandRows = 8;

  static HWY_INLINE V Load(const std::byte* from) { return LoadMagnitudes(D(), from); }

  // Fewer than kLanes, and then zeros.
  static HWY_NOINLINE V LoadFew(const std::byte* from, int64_t count) {
    std::byte padded[kVectorBytes] = {};
    std::memcpy(padded, from, count * kSize);
    return Load(padded);
  }

  // Raises one entry for each lane.
  template <class Magnitudes>
  static HWY_INLINE void RaiseEach(uint32_t* maxima, Magnitudes magnitudes) {
    alignas(64) std::byte bytes[kVectorBytes];
    StoreBytes(magnitudes, bytes);
    for (size_t i = 0; i < hn::MaxLanes(hn::DFromV<Magnitudes>()); i += kFloatLanes) {
      auto* entries = reinterpret_cast<std::byte*>(maxima + i);
      const auto bits = hn::BitCast(WordTag(), LoadValues<Value>(bytes + i * kSize));
      StoreBytes(hn::Max(bits, LoadBytes(WordTag(), entries)), entries);
    }
  }

  // Raises kFewest entries, from what BlockMaxima gives for that many blocks.
  template <class Part>
  static HWY_INLINE void RaiseFew(uint32_t* maxima, Part candidates) {
    const hn::Half<hn::DFromV<Part>> half;
    if constexpr (hn::MaxLanes(half) >= kFewest) {
      RaiseFew(maxima, hn::Max(hn::LowerHalf(half, candidates), hn::UpperHalf(half, candidates)));
    } else {
      RaiseEach(maxima, hn::ZeroExtendResizeBitCast(D(), hn::DFromV<Part>(), candidates));
    }
  }

  template <int64_t kShort>
  static void OfShortBlocks(uint32_t* maxima, const std::byte* values, int64_t count) {
    const hn::CappedTag<Lane, kShort> d;
    constexpr int64_t kBlocks = std::min(kLanes, kShort);
    constexpr int64_t kGroup = kShort * kBlocks;
    alignas(64) std::byte padded[kGroup * kSize];
    for (int64_t done = 0; done < count; done += kGroup) {
      const std::byte* from = values + done * kSize;
      if (count - done < kGroup) {
        std::memset(padded, 0, sizeof(padded));
        from = static_cast<std::byte*>(std::memcpy(padded, from, (count - done) * kSize));
      }
      RaiseEach(maxima + done / kShort, BlockMaxima<kShort, kBlocks>(d, from));
    }
  }

  static HWY_INLINE uint32_t OfRun(const std::byte* from, int64_t count,
                                   const Prefetcher& prefetcher) {
    constexpr int64_t kStep = 4 * kCacheLine / kSize;
    V largest = hn::Zero(D());
    int64_t done = 0;
    for (; count - done >= kStep; done += kStep) {
      if (count > 2 * kStep) prefetcher.AfterFour(from + done * kSize);
      V of_step = Load(from + done * kSize);
      HWY_UNROLL(16)
      for (int64_t i = kLanes; i < kStep; i += kLanes) {
        of_step = hn::Max(of_step, Load(from + (done + i) * kSize));
      }
      largest = hn::Max(largest, of_step);
    }
    HWY_UNROLL(1)
    for (; count - done >= kLanes; done += kLanes) {
      largest = hn::Max(largest, Load(from + done * kSize));
    }
    if (done < count) largest = hn::Max(largest, LoadFew(from + done * kSize, count - done));
    const Lane bits = hn::ReduceMax(D(), largest);
    return BitsOf(ConvertElement<float>(LoadUnaligned<Value>(&bits)));
  }

  // The rows lie within one block.
  static void OfColumns(uint32_t* maxima, InputTile values, TileShape shape) {
    for (int64_t band = 0; band < shape.rows; band += kBandRows) {
      for (int64_t col = 0; col < shape.cols; col += kLanes) {
        const auto at = [&](int64_t row) {
          return values.data + std::min(row, shape.rows - 1) * values.row_stride + col * kSize;
        };
        V largest = hn::Zero(D());
        if (HWY_LIKELY(shape.cols - col >= kLanes)) {
          HWY_UNROLL(8)
          for (int64_t i = 0; i < kBandRows; ++i) largest = hn::Max(largest, Load(at(band + i)));
        } else {
          HWY_UNROLL(1)
          for (int64_t i = 0; i < kBandRows; ++i) {
            largest = hn::Max(largest, LoadFew(at(band + i), shape.cols - col));
          }
        }
        RaiseEach(maxima + col, largest);
      }
    }
  }
};

void RaiseMaximaImpl(uint32_t* maxima, InputTile values, const BlockTile& tile) {
  VisitMxValueType(tile.dtype, []<typename Value>() { return &Maxima<Value>::Raise; })(
      maxima, values, tile);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(RaiseMaximaImpl);

void RaiseMaxima(uint32_t* maxima, InputTile values, const BlockTile& tile) {
  HWY_DYNAMIC_DISPATCH(RaiseMaximaImpl)(maxima, values, tile);
}

}  // namespace stridewise::cpu
#endif

// Transposes in which one side is a few packed channels, as those of a pixel are. They are too
// narrow for the squares of transpose-inl.h.

#if defined(STRIDEWISE_CORE_CPU_CHANNELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_CPU_CHANNELS_INL_H_
#undef STRIDEWISE_CORE_CPU_CHANNELS_INL_H_
#else
#define STRIDEWISE_CORE_CPU_CHANNELS_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// Each row of `dst` gets one channel of `src`. `cols` is a multiple of a cache line.
template <typename T, int kChannels>
void SplitChannels(OutputTile dst, const T* src, int64_t cols, Stores stores) {
  const hn::ScalableTag<T> d;
  const bool stream = stores == Stores::kStreaming && BytesToLine(dst.data) == 0 &&
                      dst.row_stride % kCacheLine == 0;
  for (int64_t col = 0; col < cols; col += hn::MaxLanes(d)) {
    const T* from = src + col * kChannels;
    for (int64_t i = 0; i < kChannels * kVectorBytes; i += kCacheLine) {
      PrefetchBeyond<3>(reinterpret_cast<const std::byte*>(from), 2048 + i);
    }
    hn::Vec<decltype(d)> v[4];
    if constexpr (kChannels == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
    if constexpr (kChannels == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
    if constexpr (kChannels == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
    for (int c = 0; c < kChannels; ++c) StoreBytes(v[c], dst.at(c, col), stream);
  }
}

// The reverse: each column of `src` becomes one channel of `dst`.
template <typename T, int kChannels>
void JoinChannels(T* dst, InputTile src, int64_t rows) {
  const hn::ScalableTag<T> d;
  for (int64_t row = 0; row < rows; row += hn::MaxLanes(d)) {
    hn::Vec<decltype(d)> v[4];
    for (int c = 0; c < kChannels; ++c) v[c] = LoadBytes(d, src.at(row, c));
    T* to = dst + row * kChannels;
    if constexpr (kChannels == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
    if constexpr (kChannels == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
    if constexpr (kChannels == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
  }
}

// If the tile has kChannels or fewer, moves all the whole lines of them. Returns the corner at
// which the rest of the tile begins. The destination is contiguous along rows and the source along
// columns.
template <typename T, int kChannels>
TileShape TransposeChannels(OutputTile dst, InputTile src, TileShape shape, Stores stores) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kLine = kCacheLine / kSize;
  if constexpr (kChannels < 2) {
    return {0, 0};
  } else {
    const auto packed = [](auto tile, int64_t stride) {
      return stride == kChannels * kSize && reinterpret_cast<uintptr_t>(tile.data) % kSize == 0;
    };
    if (shape.rows == kChannels && packed(src, src.col_stride)) {
      const int64_t cols = shape.cols / kLine * kLine;
      SplitChannels<T, kChannels>(dst, reinterpret_cast<const T*>(src.data), cols, stores);
      return {0, cols};
    }
    if (shape.cols == kChannels && packed(dst, dst.row_stride)) {
      const int64_t rows = shape.rows / kLine * kLine;
      JoinChannels<T, kChannels>(reinterpret_cast<T*>(dst.data), src, rows);
      return {rows, 0};
    }
    return TransposeChannels<T, kChannels - 1>(dst, src, shape, stores);
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_CPU_CHANNELS_INL_H_

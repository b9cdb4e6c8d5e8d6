#include "stridewise/core/cpu/move.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/numeric/bits.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"
#include "stridewise/core/cpu/channels-inl.h"
#include "stridewise/core/cpu/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLongRowBytes = 2048;
// A shorter row gains nothing from streaming if its ends must go through the cache.
constexpr int64_t kLeastRaggedBytes = 768;

template <typename T>
void MoveOneByOne(OutputTile dst, InputTile src, TileShape shape) {
  if (shape.cols < 8 && shape.rows > shape.cols) {  // Make the long side the inner loop.
    dst = dst.Transposed();
    src = src.Transposed();
    std::swap(shape.rows, shape.cols);
  }
  // In blocks, so that the lines of a transposed side are still cached when the next row comes.
  constexpr int64_t kBlock = 256;
  for (int64_t first = 0; first < shape.cols; first += kBlock) {
    const int64_t end = std::min(first + kBlock, shape.cols);
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t col = first; col < end; ++col) {
        std::memcpy(dst.at(row, col), src.at(row, col), sizeof(T));
      }
    }
  }
}

// Writes a contiguous row of at least one vector, where `load(i)` gives the vector for byte i. The
// ragged ends are whole vectors that overlap their neighbours.
template <typename Load>
HWY_INLINE void WriteRow(std::byte* dst, int64_t bytes, int64_t element_size, Stores stores,
                         const Load& load) {
  int64_t done = 0;
  const int64_t head = BytesToLine(dst);
  const bool whole_lines = head == 0 && bytes % kCacheLine == 0;
  if (stores == Stores::kStreaming && (whole_lines || bytes >= kLeastRaggedBytes) &&
      head % element_size == 0) {
    // A line that is written both ways is slow. So a ragged end is at least a vector, which then
    // overlaps no streamed line.
    const auto ragged = [](int64_t part) {
      return part > 0 && part < kVectorBytes ? part + kCacheLine : part;
    };
    const int64_t first = ragged(head);
    const int64_t end = bytes - ragged((bytes - head) % kCacheLine);
    // Stores leave in order, so a miss on a ragged end would hold up all that follow.
    for (int64_t at = end; at < bytes; at += kCacheLine) PrefetchBeyond<3>(dst, at);
    for (; done < first; done += kVectorBytes) {
      const int64_t at = std::min(done, first - kVectorBytes);
      StoreBytes(load(at), dst + at);
    }
    for (done = first; done < end; done += kVectorBytes) StoreBytes(load(done), dst + done, true);
    if (done == bytes) return;
  }
  for (; done < bytes - kVectorBytes; done += kVectorBytes) StoreBytes(load(done), dst + done);
  StoreBytes(load(bytes - kVectorBytes), dst + bytes - kVectorBytes);
}

// For rows of between one and two `kPiece` bytes, which a call of memcpy would take longer to
// start.
template <size_t kPiece>
void CopyShortRows(OutputTile dst, InputTile src, int64_t rows, int64_t bytes) {
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(dst.at(row, 0), src.at(row, 0), kPiece);
    std::memcpy(dst.at(row, 0) + bytes - kPiece, src.at(row, 0) + bytes - kPiece, kPiece);
  }
}

void CopyRows(OutputTile dst, InputTile src, int64_t rows, int64_t bytes, Stores stores) {
  const hn::ScalableTag<uint8_t> d;
  if (stores == Stores::kCached && bytes >= 4 && bytes <= 256) {
    const auto copy = bytes > 128   ? CopyShortRows<128>
                      : bytes > 64  ? CopyShortRows<64>
                      : bytes >= 32 ? CopyShortRows<32>
                      : bytes >= 16 ? CopyShortRows<16>
                      : bytes >= 8  ? CopyShortRows<8>
                                    : CopyShortRows<4>;
    return copy(dst, src, rows, bytes);
  }
  constexpr int64_t kRowsAhead = 8;
  const Prefetcher prefetcher(bytes);
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = src.at(row, 0);
    if (stores == Stores::kStreaming && bytes < kLongRowBytes) {
      // What follows a short row in memory is seldom what is read next.
      for (int64_t i = 0; i < bytes && row + kRowsAhead < rows; i += kCacheLine) {
        __builtin_prefetch(src.at(row + kRowsAhead, 0) + i);
      }
    }
    if (bytes < kVectorBytes || stores == Stores::kCached) {
      std::memcpy(dst.at(row, 0), from, bytes);
    } else {
      WriteRow(dst.at(row, 0), bytes, 1, stores, [&](int64_t i) HWY_ATTR {
        if (bytes >= kLongRowBytes) prefetcher.After(from + i);
        return LoadBytes(d, from + i);
      });
    }
  }
}

// The destination is contiguous along rows and the source along columns.
template <typename T>
void Transpose(OutputTile dst, InputTile src, TileShape shape, Stores stores) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int64_t kLine = kCacheLine / kSize;
  if (std::min(shape.rows, shape.cols) < 16 / kSize) {
    constexpr int kMaxChannels = std::min<int>(4, 16 / kSize - 1);
    const auto [row, col] = TransposeChannels<T, kMaxChannels>(dst, src, shape, stores);
    if (row == shape.rows || col == shape.cols) return;
    return MoveOneByOne<T>(dst.From(row, col), src.From(row, col),
                           {shape.rows - row, shape.cols - col});
  }
  if (shape.cols < kVectorBytes / kSize) {
    return TransposeStrips(hn::Full128<T>(), dst, src, shape, 0, shape.cols, shape.cols, false);
  }
  const hn::ScalableTag<T> d;
  const auto through_cache = [&](int64_t first, int64_t end) HWY_ATTR {
    TransposeStrips(d, dst, src, shape, first, end, std::max<int64_t>(kLine, 64), false);
  };

  // Only whole lines stream, so each row must start at the same place in one.
  const int64_t head_bytes = BytesToLine(dst.data);
  const bool ragged = dst.row_stride % kCacheLine != 0 || head_bytes % kSize != 0;
  const int64_t first = head_bytes / kSize;
  const int64_t end = first + (shape.cols - first) / kLine * kLine;
  if (stores == Stores::kCached || ragged || end <= first) return through_cache(0, shape.cols);

  // Strips one line wide keep the source streams few enough for the hardware prefetcher.
  TransposeStrips(d, dst, src, shape, first, end, kLine, true);
  through_cache(0, first);
  through_cache(end, shape.cols);
}

template <typename T>
void MoveTileOf(OutputTile dst, InputTile src, TileShape shape, Stores stores) {
  constexpr int64_t kSize = sizeof(T);
  if (dst.col_stride != kSize) return MoveOneByOne<T>(dst, src, shape);

  const hn::ScalableTag<T> d;
  const int64_t bytes = shape.cols * kSize;
  if (src.col_stride == kSize) {
    CopyRows(dst, src, shape.rows, bytes, stores);
  } else if (src.col_stride == 0 && bytes >= kVectorBytes) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      const auto value = hn::Set(d, LoadUnaligned<T>(src.at(row, 0)));
      WriteRow(dst.at(row, 0), bytes, kSize, stores, [&](int64_t) HWY_ATTR { return value; });
    }
  } else if (src.col_stride == -kSize && bytes >= kVectorBytes) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      const std::byte* last_vector = src.at(row, 0) + kSize - kVectorBytes;
      WriteRow(dst.at(row, 0), bytes, kSize, stores,
               [&](int64_t i) HWY_ATTR { return hn::Reverse(d, LoadBytes(d, last_vector - i)); });
    }
  } else if (src.row_stride == kSize) {
    Transpose<T>(dst, src, shape, stores);
  } else if (src.row_stride == -kSize) {
    Transpose<T>({dst.at(shape.rows - 1, 0), -dst.row_stride, kSize},
                 {src.at(shape.rows - 1, 0), kSize, src.col_stride}, shape, stores);
  } else {
    MoveOneByOne<T>(dst, src, shape);
  }
}

// An element of 16 bytes is a whole block of a vector, so one gather serves every source stride.
void MoveBlocks(OutputTile dst, InputTile src, TileShape shape, Stores stores) {
  constexpr int64_t kSize = 16;
  constexpr int64_t kLine = kCacheLine / kSize;
  if (dst.col_stride != kSize || shape.cols < kLine) {
    return MoveOneByOne<std::byte[kSize]>(dst, src, shape);
  }
  if (src.col_stride == kSize) return CopyRows(dst, src, shape.rows, shape.cols * kSize, stores);
  const bool transposes = shape.rows > 1 && std::abs(src.row_stride) < std::abs(src.col_stride);
  // As in Transpose, a strip is one line wide. The first and the last take the ragged ends too.
  const int64_t width = transposes ? kLine : shape.cols;
  const int64_t head = BytesToLine(dst.data) / kSize;
  for (int64_t first = 0, end = head + width; first < shape.cols; first = end, end += width) {
    if (end + kLine > shape.cols) end = shape.cols;
    for (int64_t row = 0; row < shape.rows; ++row) {
      WriteRow(dst.at(row, first), (end - first) * kSize, kSize, stores, [&](int64_t i) HWY_ATTR {
        return LoadBlocks(ByteTag(), src.at(row, first + i / kSize), src.col_stride);
      });
    }
  }
}

void MoveTileImpl(OutputTile dst, InputTile src, TileShape shape, int64_t element_size,
                  Stores stores) {
  if (dst.col_stride != element_size && dst.row_stride == element_size && shape.rows > 1) {
    dst = dst.Transposed();
    src = src.Transposed();
    std::swap(shape.rows, shape.cols);
  }
  if (element_size == 1) return MoveTileOf<uint8_t>(dst, src, shape, stores);
  if (element_size == 2) return MoveTileOf<uint16_t>(dst, src, shape, stores);
  if (element_size == 4) return MoveTileOf<uint32_t>(dst, src, shape, stores);
  if (element_size == 8) return MoveTileOf<uint64_t>(dst, src, shape, stores);
  MoveBlocks(dst, src, shape, stores);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(MoveTileImpl);

void MoveTile(OutputTile dst, InputTile src, TileShape shape, int64_t element_size, Stores stores) {
  HWY_DYNAMIC_DISPATCH(MoveTileImpl)(dst, src, shape, element_size, stores);
}

}  // namespace stridewise::cpu
#endif

// A tile goes piece by piece, from left to right. Each piece is read down its columns and written
// along its rows, so that memory sees long runs on both sides.

#include "stridewise/core/ops/kernels/permute.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/kernel/per_thread.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/transpose-inl.h"
#include "stridewise/core/ops/kernels/line_writer-inl.h"

#ifndef STRIDEWISE_CORE_OPS_KERNELS_PERMUTE_CC_ONCE_
#define STRIDEWISE_CORE_OPS_KERNELS_PERMUTE_CC_ONCE_
namespace stridewise::cpu {
namespace {

constexpr int64_t kMaxRows = 1024;
// A piece of elements fills half of a small second-level cache.
constexpr int64_t kPieceBytes = 256 << 10;
constexpr int64_t kPieceRowBytes = 512;
// The offsets of this many columns past a piece are worked out with it.
constexpr int64_t kLaterCols = 16;

struct alignas(64) Scratch {
  std::byte groups[kPieceBytes + kPieceRowBytes / 16 * 64];
  std::byte kept[kMaxRows][64];  // For LineWriter.
  int64_t row_offsets[kMaxRows];
  int64_t col_offsets[kPieceRowBytes + kLaterCols];
};

// Zen 3 streams runs of under four lines at a third of its speed. Longer atoms are read side by
// side, and prefetchers follow only so many streams.
int64_t PieceCols(const Permutation& p) {
  if (p.atom > 16) return std::max<int64_t>(4, CeilDiv(256, p.atom));
  if (p.cols.size() * p.atom <= kPieceRowBytes) return p.cols.size();
  return std::min<int64_t>(kPieceRowBytes / p.atom, 256);
}

}  // namespace
}  // namespace stridewise::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

// Atoms of type T are transposed into a buffer. It holds groups of columns, each 16 bytes wide, as
// TransposeBlocks leaves them. An atom of 16 bytes is a group by itself, whatever T is.
template <typename T, int64_t kSize = sizeof(T)>
class ShortAtoms {
 public:
  // If `rows` do not fill a cache line, the source must have rows before them, which are read too.
  ShortAtoms(Scratch& scratch, const std::byte* src, int64_t rows, int64_t /*atom*/)
      : scratch_(scratch),
        src_(src),
        rows_(rows),
        // The padding keeps the groups out of each other's cache sets.
        group_bytes_(RoundUp(rows, kLine) * 16 + kCacheLine) {}

  static bool WritesWholeVectors() { return true; }

  void Read(int64_t cols, int64_t /*later*/) {
    // How many columns are read side by side. Prefetchers follow no more than about 16 streams.
    constexpr int64_t kBandCols = std::max(8, kGroupCols);
    const int64_t rows = rows_;
    const int64_t group_bytes = group_bytes_;
    for (int64_t band = 0; band < cols; band += kBandCols) {
      for (int64_t row = 0; row < rows; row += kLine) {
        const std::byte* line = src_ + std::min(row, rows - kLine) * kSize;
        for (int64_t col = band; col < std::min(band + kBandCols, cols); col += kGroupCols) {
          ReadLines(scratch_.groups + col / kGroupCols * group_bytes + row * 16, line,
                    scratch_.col_offsets + col);
        }
      }
    }
  }

  // Rounds the row up to whole vectors.
  HWY_INLINE void WriteRow(int64_t row, int64_t cols, std::byte* to, bool stream) const {
    // The last cache line was read from an earlier start, so that it ends at the last row.
    const uint64_t slot = row < rows_ / kLine * kLine ? row : row + kLine - rows_ % kLine;
    const int64_t group_bytes = group_bytes_;
    int64_t from =
        static_cast<int64_t>(slot / kLanes * kLanes * 16 + slot % kGroupCols * kVectorBytes +
                             slot % kLanes / kGroupCols * 16);
    const std::byte* const groups = scratch_.groups;
    HWY_UNROLL(2)
    for (int64_t at = 0; at < cols * kSize; at += kVectorBytes) {
      StoreBytes(LoadBlocks(ByteTag(), groups + from, group_bytes), to + at, stream);
      from += kVectorBytes / 16 * group_bytes;
    }
  }

 private:
  using D = hn::ScalableTag<T>;

  static constexpr int64_t kLine = kCacheLine / kSize;
  static constexpr int64_t kLanes = kVectorBytes / kSize;
  static constexpr int kGroupCols = 16 / kSize;

  // A whole line of each column at once, since columns a power of two apart evict each other.
  static HWY_INLINE void ReadLines(std::byte* to, const std::byte* line, const int64_t* offsets) {
    constexpr int64_t kVectors = kLine / kLanes;
    hn::Vec<D> v[kVectors][kGroupCols];
    HWY_UNROLL(16)
    for (int i = 0; i < kGroupCols; ++i) {
      for (int j = 0; j < kVectors; ++j)
        v[j][i] = LoadBytes(D(), line + offsets[i] + j * kVectorBytes);
    }
    HWY_UNROLL(4)
    for (int j = 0; j < kVectors; ++j) {
      TransposeBlocks(D(), v[j]);
      HWY_UNROLL(16)
      for (int i = 0; i < kGroupCols; ++i, to += kVectorBytes) StoreBytes(v[j][i], to);
    }
  }

  Scratch& scratch_;
  const std::byte* const src_;
  const int64_t rows_;
  const int64_t group_bytes_;
};

// Atoms of more than 16 bytes need no transposing, and go straight from the source.
class LongAtoms {
 public:
  LongAtoms(Scratch& scratch, const std::byte* src, int64_t rows, int64_t atom)
      : offsets_(scratch.col_offsets),
        src_(src),
        rows_(rows),
        atom_(atom),
        ahead_(std::min(CeilDiv(1024, atom), rows)) {}

  bool WritesWholeVectors() const { return atom_ % kVectorBytes == 0; }

  void Read(int64_t /*cols*/, int64_t later) { later_ = later; }

  HWY_INLINE void WriteRow(int64_t row, int64_t cols, std::byte* to, bool stream) const {
    const int64_t atom = atom_;
    // The last rows prefetch the first rows of the next piece.
    const bool last = row + ahead_ >= rows_;
    const int64_t* fetched = offsets_ + (last ? cols : 0);
    const int64_t fetched_cols = last ? later_ : cols;
    const int64_t fetched_at = (row + ahead_ - (last ? rows_ : 0)) * atom;
    for (int64_t col = 0; col < cols; ++col, to += atom) {
      for (int64_t i = 0; i < atom && col < fetched_cols; i += kCacheLine) {
        PrefetchBeyond(src_, fetched[col] + fetched_at + i);
      }
      const std::byte* from = src_ + offsets_[col] + row * atom;
      if (atom >= kVectorBytes) {
        Move(ByteTag(), to, from, atom, stream);
      } else {
        Move(hn::Full128<uint8_t>(), to, from, atom, false);
      }
    }
  }

 private:
  // The last vector may overlap the one before it.
  template <class D>
  static HWY_INLINE void Move(D d, std::byte* to, const std::byte* from, int64_t bytes,
                              bool stream) {
    constexpr int64_t kStep = hn::MaxLanes(D());
    HWY_UNROLL(1)
    for (int64_t i = 0; i < bytes; i += kStep) {
      const int64_t at = std::min(i, bytes - kStep);
      StoreBytes(LoadBytes(d, from + at), to + at, stream);
    }
  }

  const int64_t* const offsets_;
  const std::byte* const src_;
  const int64_t rows_;
  const int64_t atom_;
  const int64_t ahead_;  // In rows.
  int64_t later_ = 0;
};

template <typename Atoms>
void Permute(const Permutation& p, const PermutedTile& tile, Scratch& scratch) {
  const int64_t rows = tile.shape.rows;
  const int64_t piece_cols = PieceCols(p);
  p.rows.Offsets(tile.row, rows, scratch.row_offsets);
  Atoms atoms(scratch, tile.src + tile.row * p.atom, rows, p.atom);
  LineWriter writer;
  for (int64_t col = 0; col < tile.shape.cols; col += piece_cols) {
    const int64_t cols = std::min(piece_cols, tile.shape.cols - col);
    const int64_t later = std::min(tile.shape.cols - col - cols, kLaterCols);
    p.cols.Offsets(tile.col + col, cols + later, scratch.col_offsets);
    // Any column that exists will do for the rest of a last group.
    std::fill_n(scratch.col_offsets + cols + later, kLaterCols - later, scratch.col_offsets[0]);
    atoms.Read(cols, later);

    const int64_t bytes = cols * p.atom;
    const bool whole_lines = atoms.WritesWholeVectors() && bytes % kCacheLine == 0;
    std::byte* const dst = tile.dst + (tile.col + col) * p.atom;
    for (int64_t row = 0; row < rows; ++row) {
      std::byte* const to = dst + scratch.row_offsets[row];
      if (whole_lines && BytesToLine(to) == 0) {
        atoms.WriteRow(row, cols, to, true);
      } else {
        atoms.WriteRow(row, cols, writer.Add(to, bytes, col > 0 ? scratch.kept[row] : nullptr),
                       false);
        if (later > 0) writer.Leave(scratch.kept[row]);
      }
    }
  }
  writer.Flush();
}

void PermuteWith(const Permutation& p, const PermutedTile& tile, Scratch& scratch) {
  if (p.atom == 1) return Permute<ShortAtoms<uint8_t>>(p, tile, scratch);
  if (p.atom == 2) return Permute<ShortAtoms<uint16_t>>(p, tile, scratch);
  if (p.atom == 4) return Permute<ShortAtoms<uint32_t>>(p, tile, scratch);
  if (p.atom == 8) return Permute<ShortAtoms<uint64_t>>(p, tile, scratch);
  if (p.atom == 16) return Permute<ShortAtoms<uint64_t, 16>>(p, tile, scratch);
  Permute<LongAtoms>(p, tile, scratch);
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(PermuteWith);

// The fallback for when there is no scratch memory.
void PermuteOneByOne(const Permutation& p, const PermutedTile& tile) {
  for (int64_t row = tile.row; row < tile.row + tile.shape.rows; ++row) {
    for (int64_t col = tile.col; col < tile.col + tile.shape.cols; ++col) {
      std::memcpy(tile.dst + p.rows.Offset(row) + col * p.atom,
                  tile.src + p.cols.Offset(col) + row * p.atom, p.atom);
    }
  }
}

}  // namespace

TileShape PermutedTileShape(const Permutation& permutation) {
  const int64_t piece_cols = PieceCols(permutation);
  const int64_t piece_row_bytes = CeilDiv(piece_cols * permutation.atom, 64) * 64;
  // Rows come in whole lines of the source. Only the ends of a tile's rows are parts of lines.
  const int64_t rows = std::clamp<int64_t>(kPieceBytes / piece_row_bytes / 64 * 64, 64, kMaxRows);
  return {rows, piece_cols * CeilDiv(8192, piece_row_bytes)};
}

void PermuteTile(const Permutation& permutation, const PermutedTile& tile) {
  auto* const scratch = internal::PerThread<Scratch>();
  if (scratch == nullptr) return PermuteOneByOne(permutation, tile);
  HWY_DYNAMIC_DISPATCH(PermuteWith)(permutation, tile, *scratch);
}

}  // namespace stridewise::cpu
#endif

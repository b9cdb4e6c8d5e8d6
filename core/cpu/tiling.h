// Cuts a loop into tiles and spreads them over threads.

#ifndef STRIDEWISE_CORE_CPU_TILING_H_
#define STRIDEWISE_CORE_CPU_TILING_H_

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "hwy/cache_control.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/kernel/loop.h"
#include "stridewise/core/kernel/thread_pool.h"

namespace stridewise::cpu {

// The tile of an operation that needs no staging: long enough to hide the cost of a call, and short
// enough to share among threads.
constexpr int64_t kRunElements = int64_t{1} << 16;

// Columns run along the loop's innermost dimension. Rows run along the dimension in which some
// operand is denser than along the columns, if there is one, so that a tile uses whole cache lines
// of every operand; otherwise along the next dimension out.
template <int kOperands>
class Tiling {
 public:
  struct Piece {
    TileShape shape;
    int64_t offsets[kOperands];
  };

  // `element_strides` gives each operand's step from one element to the next along a row, or 0 if
  // its cache lines do not matter. One point of the loop reads and writes `point_bytes`.
  Tiling(const Loop<kOperands>& loop, const int64_t (&element_strides)[kOperands],
         int64_t point_bytes, const CpuTuning& tuning)
      : loop_(loop) {
    if (loop_.rank == 1) loop_.dims[loop_.rank++] = {1, {}};
    int64_t bytes = point_bytes;
    for (int d = 0; d < loop_.rank; ++d) bytes *= loop_.dims[d].size;
    stores_ = bytes >= tuning.streaming_bytes ? Stores::kStreaming : Stores::kCached;
    tasks_ = bytes / std::max<int64_t>(tuning.task_bytes, 1);
    for (int operand = 0; operand < kOperands && !transposes_; ++operand) {
      int64_t densest = std::abs(element_strides[operand]);
      for (int d = 1; d < loop_.rank; ++d) {
        const int64_t stride = std::abs(loop_.dims[d].strides[operand]);
        if (stride == 0 || stride >= densest) continue;
        std::rotate(loop_.dims + 1, loop_.dims + d, loop_.dims + d + 1);
        densest = stride;
        transposes_ = true;
      }
    }
  }

  bool transposes() const { return transposes_; }
  Stores stores() const { return stores_; }
  int64_t rows() const { return loop_.dims[1].size; }
  int64_t cols() const { return loop_.dims[0].size; }
  int64_t col_stride(int operand) const { return loop_.dims[0].strides[operand]; }
  int64_t row_stride(int operand) const { return loop_.dims[1].strides[operand]; }

  template <typename Byte>
  Tile<Byte> TileOf(const Piece& piece, int operand, Byte* base) const {
    return {base + piece.offsets[operand], row_stride(operand), col_stride(operand)};
  }

  // Calls `visit(piece)` for tiles of at most `shape` that together cover the loop once.
  template <typename Visit>
  void Run(TileShape shape, ThreadPool& pool, const Visit& visit) const {
    Walk walk{{shape.cols, shape.rows}, {}};
    int64_t tiles = 1;
    for (int d = 0; d < loop_.rank; ++d) {
      if (d >= 2) walk.step[d] = 1;
      walk.count[d] = CeilDiv(loop_.dims[d].size, walk.step[d]);
      tiles *= walk.count[d];
    }
    // Several tasks a thread, so that a slow one does not hold up the rest.
    const int64_t tasks = std::min({tiles, tasks_, int64_t{8} * pool.threads()});
    if (tasks <= 1 || pool.threads() == 1) return RunRange(walk, 0, tiles, visit);
    const int64_t share = CeilDiv(tiles, tasks);
    pool.ParallelFor(CeilDiv(tiles, share), [&](int64_t task) {
      RunRange(walk, task * share, std::min(share, tiles - task * share), visit);
    });
  }

 private:
  struct Walk {
    int64_t step[kMaxLoopRank];
    int64_t count[kMaxLoopRank];
  };

  template <typename Visit>
  void RunRange(const Walk& walk, int64_t first, int64_t count, const Visit& visit) const {
    int64_t index[kMaxLoopRank] = {};
    for (int d = 0; first != 0; first /= walk.count[d++]) {
      index[d] = first % walk.count[d] * walk.step[d];
    }
    for (; count > 0; --count) {
      Piece piece{{std::min(walk.step[1], loop_.dims[1].size - index[1]),
                   std::min(walk.step[0], loop_.dims[0].size - index[0])},
                  {}};
      for (int d = 0; d < loop_.rank; ++d) {
        for (int operand = 0; operand < kOperands; ++operand) {
          piece.offsets[operand] += index[d] * loop_.dims[d].strides[operand];
        }
      }
      visit(piece);
      for (int d = 0; d < loop_.rank && (index[d] += walk.step[d]) >= loop_.dims[d].size; ++d) {
        index[d] = 0;
      }
    }
    if (stores_ == Stores::kStreaming) hwy::FlushStream();
  }

  Loop<kOperands> loop_;  // Of rank 2 or more: columns, rows, then the rest.
  bool transposes_ = false;
  Stores stores_;
  int64_t tasks_;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_CPU_TILING_H_

#include "stridewise/core/ops/kernels/copy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/processor.h"
#include "stridewise/core/cpu/staging.h"
#include "stridewise/core/cpu/tasks.h"
#include "stridewise/core/cpu/tiling.h"
#include "stridewise/core/ops/kernels/permutation.h"
#include "stridewise/core/ops/kernels/permute.h"
#include "stridewise/core/ops/kernels/short_runs.h"

namespace stridewise::cpu {
namespace {

// A transposing tile reads runs of a page, and writes to no more pages than the TLB holds.
constexpr int64_t kTransposedSide = 1024;

void Permute(const Permutation& permutation, const CpuTuning& tuning, ThreadPool& pool) {
  // Besides the two offsets, the loop counts the row and the column.
  enum Operand : uint8_t { kDst, kSrc, kRow, kCol };
  Loop<4> loop{2,
               {{permutation.cols.size(), {0, 0, 0, 1}}, {permutation.rows.size(), {0, 0, 1, 0}}}};
  for (int d = 0; d < permutation.outer.rank; ++d) {
    const auto& [size, strides] = permutation.outer.dims[d];
    loop.dims[loop.rank++] = {size, {strides[CopyArgs::kDst], strides[CopyArgs::kSrc]}};
  }
  const Tiling<4> tiling(loop, {}, 2 * permutation.atom, tuning);
  tiling.Run(PermutedTileShape(permutation), pool, [&](const Tiling<4>::Piece& piece) {
    PermuteTile(permutation,
                {permutation.dst + piece.offsets[kDst], permutation.src + piece.offsets[kSrc],
                 piece.offsets[kRow], piece.offsets[kCol], piece.shape});
  });
}

// Whether this is a transpose of long, aligned rows, on a processor that needs no staging for one.
// A line of single bytes comes from more places than prefetchers follow, and the ends of a
// misaligned row cannot stream.
bool StreamsDirectly(const CopyArgs& args, const Tiling<2>& tiling) {
  const int64_t size = ElementSize(args.dst_dtype);
  const bool aligned = reinterpret_cast<uintptr_t>(args.dst) % 64 == 0;
  return StreamsSingleLines() && tiling.transposes() && size > 1 &&
         tiling.row_stride(CopyArgs::kDst) % 64 == 0 && tiling.rows() * size >= 256 &&
         tiling.cols() * size >= (aligned ? 256 : 2048);
}

void Move(const CopyArgs& args, const Tiling<2>& tiling, ThreadPool& pool) {
  // With non-temporal stores, a tile also writes runs of a page.
  const bool streaming = tiling.stores() == Stores::kStreaming;
  const int64_t side =
      std::max(kTransposedSide, streaming ? 4096 / ElementSize(args.dst_dtype) : 0);
  const int64_t cols = std::min(tiling.cols(), tiling.transposes() ? side : kRunElements);
  const int64_t rows = std::max(kRunElements / cols, tiling.transposes() ? kTransposedSide : 1);
  tiling.Run({rows, cols}, pool, [&](const Tiling<2>::Piece& piece) {
    MoveTile(tiling.TileOf(piece, CopyArgs::kDst, args.dst),
             tiling.TileOf(piece, CopyArgs::kSrc, args.src), piece.shape,
             ElementSize(args.dst_dtype), tiling.stores());
  });
}

void Cast(const CopyArgs& args, const Tiling<2>& tiling, ThreadPool& pool) {
  constexpr size_t kBytes = kStagedElements * sizeof(double);
  const bool streaming = tiling.stores() == Stores::kStreaming;
  const int64_t src_size = ElementSize(args.src_dtype);
  const int64_t dst_size = ElementSize(args.dst_dtype);
  // A call for each row costs less than joining rows of some length.
  const bool reads_rows = tiling.cols() >= 128 && tiling.col_stride(CopyArgs::kSrc) == src_size;
  const bool by_rows = reads_rows && !streaming && tiling.col_stride(CopyArgs::kDst) == dst_size;
  const auto cast = [&](const Tiling<2>::Piece& piece) {
    // The conversions use ordinary stores, so only a staged result can be written non-temporally.
    Staged<std::byte, kBytes> dst(tiling.TileOf(piece, CopyArgs::kDst, args.dst), piece.shape,
                                  dst_size, /*force=*/streaming);
    const InputTile from = tiling.TileOf(piece, CopyArgs::kSrc, args.src);
    const TileShape part{reads_rows ? 1 : piece.shape.rows, piece.shape.cols};
    for (int64_t row = 0; row < piece.shape.rows; row += part.rows) {
      Staged<const std::byte, kBytes> src(from.From(row, 0), part, src_size);
      ConvertRun(dst.destination() + row * part.cols * dst_size, args.dst_dtype, src.Read(),
                 args.src_dtype, part.rows * part.cols);
    }
    dst.Flush(tiling.stores());
  };
  const TileShape shape = StagedShape(tiling.cols(), tiling.transposes());
  tiling.Run({by_rows ? 1 : shape.rows, shape.cols}, pool, cast);
}

int64_t BytesMoved(const CopyArgs& args) {
  int64_t bytes = ElementSize(args.dst_dtype) + ElementSize(args.src_dtype);
  for (int d = 0; d < args.loop.rank; ++d) bytes *= args.loop.dims[d].size;
  return bytes;
}

}  // namespace

void RunCopy(const CopyArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  if (const int64_t bytes = ShortRunBytes(args, tuning.task_bytes)) {
    std::memcpy(args.dst, args.src, bytes);  // Too small to repay any planning.
    return;
  }
  const Tiling<2> tiling(args.loop, args.loop.dims[0].strides,
                         ElementSize(args.dst_dtype) + ElementSize(args.src_dtype), tuning);
  if (args.dst_dtype != args.src_dtype) return Cast(args, tiling, pool);
  if (tiling.stores() == Stores::kStreaming && !StreamsDirectly(args, tiling)) {
    if (const std::optional<Permutation> permutation = Permutation::Of(args)) {
      return Permute(*permutation, tuning, pool);
    }
  }
  Move(args, tiling, pool);
}

void RunCopies(const CopyManyArgs& list, const CpuTuning& tuning, ThreadPool& pool) {
  const absl::Span<const CopyArgs> copies(list.copies, list.count);
  int64_t short_bytes = 0;  // Read plus written.
  int64_t other_bytes = 0;
  int64_t largest = 0;
  for (const CopyArgs& args : copies) {
    const int64_t run_bytes = ShortRunBytes(args, tuning.task_bytes);
    const int64_t bytes = run_bytes == 0 ? BytesMoved(args) : 0;
    short_bytes += 2 * run_bytes;
    other_bytes += bytes;
    largest = std::max(largest, bytes);
  }
  const auto in_shares = [&](int64_t tasks, const auto& run) {
    const int64_t share = CeilDiv(std::ssize(copies), tasks);
    pool.ParallelFor(CeilDiv(std::ssize(copies), share),
                     [&](int64_t task) { run(copies.subspan(task * share, share)); });
  };
  // The threshold is lower than for one copy, since the arguments and views also fill the cache.
  const bool streaming = short_bytes + other_bytes >= tuning.streaming_bytes / 2;
  CpuTuning each = tuning;
  if (streaming) each.streaming_bytes = std::min(tuning.streaming_bytes, tuning.task_bytes);
  if (other_bytes > 0) {
    // Threads that share a copy wait for each other, and for the same new pages. So unless one copy
    // is a large part of the total, each thread takes whole copies.
    const int64_t tasks = TaskCount(static_cast<double>(other_bytes), tuning.task_bytes, pool);
    in_shares(largest <= other_bytes / tasks ? tasks : 1, [&](absl::Span<const CopyArgs> share) {
      for (const CopyArgs& args : share) {
        if (ShortRunBytes(args, tuning.task_bytes) == 0) RunCopy(args, each, pool);
      }
    });
  }
  if (short_bytes == 0) return;
  const Stores stores = streaming ? Stores::kStreaming : Stores::kCached;
  in_shares(
      TaskCount(static_cast<double>(short_bytes), tuning.task_bytes, pool),
      [&](absl::Span<const CopyArgs> share) { MoveShortRuns(share, tuning.task_bytes, stores); });
}

}  // namespace stridewise::cpu

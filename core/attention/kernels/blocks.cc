#include "stridewise/core/attention/kernels/blocks.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>

#include "hwy/aligned_allocator.h"
#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/matmul/kernels/long_sums.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/pack.h"
#include "stridewise/core/matmul/kernels/panel.h"

namespace stridewise::cpu {
namespace {

static_assert(kPackSide == kPanelCols);
static_assert(kPanelCols == kMaxChunkDepth && kFineBlocking.carry_terms % kBlockKeys == 0);

// About how many multiply-adds take as long as moving a byte, which is what CpuTuning counts.
constexpr double kProductsPerByte = 4;

MatmulInput MatrixFrom(const AttentionInput& input, int64_t batch, int64_t head, int64_t row) {
  return {input.Address(batch, head, row), input.row_stride, input.col_stride, input.dtype};
}

int64_t ColsFrom(int64_t col, int64_t cols) { return std::min(kPanelCols, cols - col); }

void PackPanel(bool paired, const MatmulInput& matrix, int64_t row, int64_t col, TileShape shape,
               float* panel) {
  Lookahead none;
  if (paired) return PackPairedSquare(matrix, row, col, shape, panel, none);
  PackSquare(matrix, row, col, shape, panel, kPanelCols, none);
}

}  // namespace

Strip::Strip(const AttentionProblem& problem, KeyHead head, int64_t index)
    : problem_(problem),
      batch_(head.batch),
      first_head_(head.index * problem.sizes.group()),
      first_(index * kStripRows),
      rows_(std::min(kStripRows, problem.sizes.group() * problem.sizes.queries - first_)) {}

int64_t Strip::visible_keys() const {
  const int64_t queries = problem_.sizes.queries;
  return problem_.VisibleKeys(std::min(first_ % queries + rows_, queries) - 1);
}

void Strip::Begin(QueryState* queries) const {
  const AttentionInput& mask = problem_.mask;
  ForEachRun([&](int64_t row, int64_t count, int64_t head, int64_t query) {
    for (int64_t i = 0; i < count; ++i) {
      queries[row + i] = {mask.data == nullptr ? nullptr : mask.Address(batch_, head, query + i),
                          problem_.VisibleKeys(query + i), -std::numeric_limits<float>::infinity(),
                          0};
    }
  });
}

void Strip::Decode(const AttentionInput& input, int64_t cols, float* rows) const {
  const int64_t stride = StripStride(cols);
  Lookahead none;
  ForEachRun([&](int64_t row, int64_t count, int64_t head, int64_t query) {
    for (int64_t col = 0; col < cols; col += kPanelCols) {
      PackSquare(MatrixFrom(input, batch_, head, query), 0, col, {count, ColsFrom(col, cols)},
                 rows + row * stride + col, stride, none);
    }
  });
}

void Strip::Store(const AttentionOutput& output, int64_t cols, const float* squares) const {
  ForEachRun([&](int64_t row, int64_t count, int64_t head, int64_t query) {
    for (int64_t col = 0; col < cols; col += kPanelCols) {
      StoreSquare({output.Address(batch_, head, query, col), output.row_stride, output.col_stride},
                  output.dtype, squares + col * kStripRows + row * kPanelCols,
                  {count, ColsFrom(col, cols)});
    }
  });
}

// For each square of keys, a panel of `cols_` rows.
void RunMatrix::DecodeForDots(const KeyRun& run) const {
  const MatmulInput transposed =
      MatrixFrom(input_, run.head.batch, run.head.index, run.first).Transposed();
  for (int64_t square = 0; square < run.squares(); ++square) {
    float* const panel = floats_ + square * cols_ * kPanelCols;
    for (int64_t col = 0; col < cols_; col += kPanelCols) {
      PackPanel(paired_, transposed, col, square * kPanelCols,
                {ColsFrom(col, cols_), run.CountIn(square)},
                panel + (paired_ ? col / 2 : col) * kPanelCols);
    }
  }
}

void RunMatrix::Dots(const KeyRun& seen, const float* strip, int64_t rows, float* squares) const {
  const auto multiply = paired_ ? &MultiplyPairedPanel : &MultiplyPanel;
  const auto [chunk_depth, carry_terms] = BlockingFor(input_.dtype);
  alignas(64) float totals[2 * kSquareFloats];
  for (int64_t square = 0; square < seen.squares(); ++square, squares += kSquareFloats) {
    const LongSums dots(squares, totals, rows * kPanelCols, carry_terms);
    for (int64_t done = 0; done < cols_; done += carry_terms) {
      const int64_t step = paired_ ? done / 2 : done;
      dots.Continue(done);
      multiply({squares, strip + step, StripStride(cols_),
                floats_ + (square * cols_ + step) * kPanelCols, rows, seen.CountIn(square),
                std::min(carry_terms, cols_ - done), /*accumulate=*/false, chunk_depth});
    }
    dots.Finish(cols_);
  }
}

// For each square of keys, the squares across its columns.
void RunMatrix::DecodeForSums(const KeyRun& run) const {
  const MatmulInput matrix = MatrixFrom(input_, run.head.batch, run.head.index, run.first);
  float* panel = floats_;
  for (int64_t square = 0; square < run.squares(); ++square) {
    for (int64_t col = 0; col < cols_; col += kPanelCols, panel += kSquareFloats) {
      PackPanel(paired_, matrix, square * kPanelCols, col,
                {run.CountIn(square), ColsFrom(col, cols_)}, panel);
    }
  }
}

void RunMatrix::AddWeighted(const KeyRun& seen, float* weights, int64_t rows, float* sums,
                            bool accumulate) const {
  const auto multiply = paired_ ? &MultiplyPairedPanel : &MultiplyPanel;
  const float* panel = floats_;
  for (int64_t square = 0; square < seen.squares(); ++square, weights += kSquareFloats) {
    if (paired_) PairLeft(weights, kPanelCols, rows, seen.CountIn(square));
    for (int64_t col = 0; col < cols_; col += kPanelCols, panel += kSquareFloats) {
      multiply({sums + col * kStripRows, weights, kPanelCols, panel, rows, ColsFrom(col, cols_),
                seen.CountIn(square), accumulate || square > 0,
                BlockingFor(input_.dtype).chunk_depth});
    }
  }
}

void StoreSquare(OutputTile to, DType dtype, const float* square, TileShape shape) {
  alignas(64) std::byte narrow[kSquareFloats * sizeof(BFloat16)];
  const auto* from = reinterpret_cast<const std::byte*>(square);
  if (dtype != DType::kFloat32) {
    ConvertRun(narrow, dtype, from, DType::kFloat32, shape.rows * kPanelCols);
    from = narrow;
  }
  const int64_t size = ElementSize(dtype);
  MoveTile(to, {from, kPanelCols * size, size}, shape, size, Stores::kCached);
}

AttentionTuning TuneAttention(const AttentionProblem& problem, int64_t task_bytes,
                              std::optional<bool> bf16_dot, const ThreadPool& pool) {
  const AttentionSizes& sizes = problem.sizes;
  // Decoding a key costs about as much as a few queries, and a weight as a few columns.
  const double work = static_cast<double>(sizes.batch * sizes.key_heads) *
                      (static_cast<double>(sizes.group() * sizes.queries) + 4) *
                      static_cast<double>(sizes.keys) *
                      static_cast<double>(sizes.head_dim + sizes.value_dim + 16);
  const double least_work =
      kProductsPerByte * static_cast<double>(std::max<int64_t>(task_bytes, 1));
  return {static_cast<int64_t>(std::clamp<double>(work / least_work, 1, pool.threads())),
          problem.query.dtype == DType::kBFloat16 && bf16_dot.value_or(HasBf16Dot())};
}

absl::Status RunAttentionTasks(int64_t tasks, int64_t threads, int64_t scratch_floats,
                               ThreadPool& pool, absl::FunctionRef<void(int64_t, Scratch)> run) {
  threads = std::min(threads, tasks);
  if (threads == 0) return absl::OkStatus();
  const auto scratch = hwy::AllocateAligned<float>(threads * scratch_floats);
  if (scratch == nullptr) return absl::ResourceExhaustedError("no memory for the blocks of scores");
  std::atomic<int64_t> next_task = 0;
  pool.ParallelFor(threads, [&](int64_t thread) {
    for (int64_t task = next_task++; task < tasks; task = next_task++) {
      run(task, Scratch(scratch.get() + thread * scratch_floats));
    }
  });
  return absl::OkStatus();
}

}  // namespace stridewise::cpu

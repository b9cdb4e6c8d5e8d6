#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "stridewise/core/attention/kernels/args.h"
#include "stridewise/core/attention/kernels/blocked.h"
#include "stridewise/core/attention/kernels/blocks.h"
#include "stridewise/core/attention/kernels/softmax.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/matmul/kernels/long_sums.h"
#include "stridewise/core/matmul/kernels/panel.h"
#include "stridewise/core/ops/kernels/arithmetic_runs.h"

// Each block of weights is made again from the statistics, and adds to the gradients of its queries
// and of its keys. A task that has a whole head does both at once. If there are too few heads to
// share out, some tasks own strips of queries and others runs of keys, and each block is made
// twice. Every sum takes its terms in the same order either way, and no two tasks add to one.

namespace stridewise::cpu {
namespace {

constexpr int64_t kTaskStrips = 4;
constexpr int64_t kTransposedStride = StripStride(kStripRows);

struct Range {
  int64_t begin;
  int64_t end;
};

void Scale(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

// The gradient of a run of keys or of values, if it is wanted. It is summed transposed, a panel of
// `cols` rows for each square of keys, so that the blocks need no transposing.
class RunGradient {
 public:
  RunGradient(const AttentionOutput& output, const AttentionSizes& sizes, int64_t cols,
              Blocking blocking, Scratch& scratch)
      : output_(output),
        cols_(cols),
        blocking_(blocking),
        queries_(sizes.group() * sizes.queries),
        sums_(scratch.Take(RunFloats(sizes, cols))),
        totals_(scratch.Take(LongSums::Room(RunFloats(sizes, cols), queries_))),
        transposed_(scratch.Take(cols * kTransposedStride)) {}

  bool wanted() const { return output_.data != nullptr; }

  void Begin(const KeyRun& run) const {
    std::fill_n(sums_, run.squares() * cols_ * kPanelCols, 0.0F);
  }

  // Before each strip, whether or not it sees the run.
  void Continue(const KeyRun& run, int64_t strip) const {
    if (wanted()) LongSumsOf(run).ContinueFromZero(strip * kStripRows);
  }

  // Keeps the decoded rows of a strip for Add.
  void TakeStrip(const float* strip, int64_t rows) const {
    constexpr int64_t kSize = sizeof(float);
    MoveTile({reinterpret_cast<std::byte*>(transposed_), kTransposedStride * kSize, kSize},
             {reinterpret_cast<const std::byte*>(strip), kSize, StripStride(cols_) * kSize},
             {cols_, rows}, kSize, Stores::kCached);
  }

  // Adds the transpose of `block` times that strip.
  void Add(const KeyRun& seen, const float* block, int64_t rows) const {
    for (int64_t square = 0; square < seen.squares(); ++square) {
      MultiplyPanel({sums_ + square * cols_ * kPanelCols, transposed_, kTransposedStride,
                     block + square * kSquareFloats, cols_, seen.CountIn(square), rows,
                     /*accumulate=*/true, blocking_.chunk_depth});
    }
  }

  void Finish(const KeyRun& run, float factor) const {
    LongSumsOf(run).Finish(queries_);
    Scale(sums_, run.squares() * cols_ * kPanelCols, factor);
    const OutputTile matrix{output_.Address(run.head.batch, run.head.index, run.first),
                            output_.row_stride, output_.col_stride};
    for (int64_t square = 0; square < run.squares(); ++square) {
      for (int64_t col = 0; col < cols_; col += kStripRows) {
        StoreSquare(matrix.From(square * kPanelCols, col).Transposed(), output_.dtype,
                    sums_ + (square * cols_ + col) * kPanelCols,
                    {std::min(kStripRows, cols_ - col), run.CountIn(square)});
      }
    }
  }

 private:
  LongSums LongSumsOf(const KeyRun& run) const {
    return {sums_, totals_, run.squares() * cols_ * kPanelCols, blocking_.carry_terms};
  }

  const AttentionOutput& output_;
  const int64_t cols_;
  const Blocking blocking_;
  const int64_t queries_;  // The terms of each sum.
  float* const sums_;
  float* const totals_;
  float* const transposed_;
};

// Computes the gradients that `args` has room for, over some of the blocks of one head.
class BackwardTask : ScoringTask {
 public:
  BackwardTask(const AttentionBackwardArgs& args, bool paired, int64_t most_strips,
               Scratch& scratch)
      : ScoringTask(args.problem, paired, scratch),
        args_(args),
        blocking_(BlockingFor(problem_.query.dtype)),
        of_queries_(args.query_gradient.data != nullptr),
        strip_sums_(SquaresAcross(sizes_.head_dim) * kSquareFloats),
        key_sums_(problem_.key, sizes_.head_dim, false,
                  scratch.Take(RunFloats(sizes_, sizes_.head_dim))),
        value_dots_(problem_.value, sizes_.value_dim, paired,
                    scratch.Take(RunFloats(sizes_, sizes_.value_dim))),
        key_gradient_(args.key_gradient, sizes_, sizes_.head_dim, blocking_, scratch),
        value_gradient_(args.value_gradient, sizes_, sizes_.value_dim, blocking_, scratch),
        score_gradients_(scratch.Take(RunFloats(sizes_, 1))),
        queries_(scratch.Take(kStripRows * StripStride(sizes_.head_dim))),
        upstream_(scratch.Take(kStripRows * StripStride(sizes_.value_dim))),
        outputs_(scratch.Take(kStripRows * StripStride(sizes_.value_dim))),
        means_(scratch.Take(most_strips * kStripRows)),
        query_sums_(scratch.Take(of_queries_ ? most_strips * strip_sums_ : 0)),
        query_totals_(scratch.Take(
            of_queries_ ? LongSums::Room(most_strips * strip_sums_, sizes_.keys) : 0)) {}

  // For the query's gradient `keys` are all of them, and for the others `strips` are.
  void Run(KeyHead head, Range strips, Range keys) {
    const int64_t count = strips.end - strips.begin;
    std::fill_n(query_sums_, of_queries_ ? count * strip_sums_ : 0, 0.0F);
    const LongSums query_gradients(query_sums_, query_totals_, count * strip_sums_,
                                   blocking_.carry_terms);
    for (int64_t first = keys.begin; first < keys.end; first += kBlockKeys) {
      const KeyRun run{head, first, std::min(kBlockKeys, keys.end - first)};
      bool decoded = false;
      if (of_queries_) query_gradients.ContinueFromZero(first);
      key_gradient_.Begin(run);
      value_gradient_.Begin(run);
      for (int64_t i = 0; i < count; ++i) {
        key_gradient_.Continue(run, i);
        value_gradient_.Continue(run, i);
        const Strip strip(problem_, head, strips.begin + i);
        const KeyRun seen = run.SeenBy(strip);
        if (seen.count == 0) continue;
        if (!decoded) Decode(run);
        decoded = true;
        // A strip that sees any key sees the earlier ones too, so it gets here in the first run.
        AddBlock(strip, i, seen, /*first_visit=*/first == keys.begin);
      }
      if (key_gradient_.wanted()) key_gradient_.Finish(run, problem_.scale);
      if (value_gradient_.wanted()) value_gradient_.Finish(run, 1);
    }
    if (!of_queries_) return;
    query_gradients.Finish(sizes_.keys);
    for (int64_t i = 0; i < count; ++i) {
      Scale(query_sums_ + i * strip_sums_, strip_sums_, problem_.scale);
      Strip(problem_, head, strips.begin + i)
          .Store(args_.query_gradient, sizes_.head_dim, query_sums_ + i * strip_sums_);
    }
  }

 private:
  void Decode(const KeyRun& run) const {
    key_dots_.DecodeForDots(run);
    value_dots_.DecodeForDots(run);
    if (of_queries_) key_sums_.DecodeForSums(run);
  }

  // The weighted mean of a query's weight gradients is the dot product of its output and the
  // gradient of that.
  void FindMeans(const Strip& strip, float* means) const {
    strip.Decode(args_.output, sizes_.value_dim, outputs_);
    for (int64_t row = 0; row < strip.rows(); ++row) {
      const int64_t start = row * StripStride(sizes_.value_dim);
      means[row] = static_cast<float>(std::transform_reduce(
          outputs_ + start, outputs_ + start + sizes_.value_dim, upstream_ + start, 0.0));
    }
  }

  void AddBlock(const Strip& strip, int64_t slot, const KeyRun& seen, bool first_visit) {
    const int64_t rows = strip.rows();
    float* const means = means_ + slot * kStripRows;
    QueryState states[kStripRows];
    strip.Begin(states);
    strip.ForEachRow(args_.statistics, [&](int64_t row, const std::byte* at) {
      states[row].largest = LoadUnaligned<float>(at + kLargestScore * args_.statistics.col_stride);
      states[row].sum = LoadUnaligned<float>(at + kWeightSum * args_.statistics.col_stride);
    });
    strip.Decode(problem_.query, sizes_.head_dim, queries_);
    strip.Decode(args_.output_gradient, sizes_.value_dim, upstream_);
    if (first_visit) FindMeans(strip, means);
    if (key_gradient_.wanted()) key_gradient_.TakeStrip(queries_, rows);
    if (value_gradient_.wanted()) value_gradient_.TakeStrip(upstream_, rows);
    if (paired_) {
      PairLeft(queries_, StripStride(sizes_.head_dim), rows, sizes_.head_dim);
      PairLeft(upstream_, StripStride(sizes_.value_dim), rows, sizes_.value_dim);
    }

    key_dots_.Dots(seen, queries_, rows, block_);
    value_dots_.Dots(seen, upstream_, rows, score_gradients_);
    DifferentiateScores({problem_, states, rows, seen.first, seen.count, block_}, means,
                        score_gradients_);

    if (value_gradient_.wanted()) value_gradient_.Add(seen, block_, rows);
    if (key_gradient_.wanted()) key_gradient_.Add(seen, score_gradients_, rows);
    if (of_queries_) {
      key_sums_.AddWeighted(seen, score_gradients_, rows, query_sums_ + slot * strip_sums_,
                            /*accumulate=*/true);
    }
    if (args_.mask_gradient.data != nullptr) AddToMask(strip, seen);
  }

  void AddToMask(const Strip& strip, const KeyRun& seen) const {
    strip.ForEachRow(args_.mask_gradient, [&](int64_t row, std::byte* at) {
      for (int64_t square = 0; square < seen.squares(); ++square) {
        const int64_t first = seen.first + square * kPanelCols;
        const float* const terms = score_gradients_ + square * kSquareFloats + row * kPanelCols;
        const int64_t count = seen.CountIn(square);
        if (args_.mask_gradient.dtype == DType::kFloat64) {
          AddColumnSums(at + first * sizeof(double),
                        {reinterpret_cast<const std::byte*>(terms), 0, sizeof(float)},
                        DType::kFloat32, {1, count});
        } else {
          float* const sums = reinterpret_cast<float*>(at) + first;
          for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
        }
      }
    });
  }

  const AttentionBackwardArgs& args_;
  const Blocking blocking_;
  const bool of_queries_;
  const int64_t strip_sums_;
  const RunMatrix key_sums_;
  const RunMatrix value_dots_;
  const RunGradient key_gradient_;
  const RunGradient value_gradient_;
  float* const score_gradients_;
  float* const queries_;
  float* const upstream_;  // The output's gradient.
  float* const outputs_;
  float* const means_;
  float* const query_sums_;
  float* const query_totals_;
};

int64_t ScratchFloats(const AttentionBackwardArgs& args, int64_t most_strips) {
  Scratch needed(nullptr);
  const BackwardTask measured(args, false, most_strips, needed);
  return needed.taken();
}

// Heads that add to the same elements of the mask's gradient go to one task, in order.
class HeadSets {
 public:
  explicit HeadSets(const AttentionBackwardArgs& args) : sizes_(args.problem.sizes) {
    const AttentionOutput& mask = args.mask_gradient;
    if (mask.data != nullptr && mask.batch_stride == 0) batches_ = sizes_.batch;
    if (mask.data != nullptr && mask.head_stride == 0) heads_ = sizes_.key_heads;
  }

  int64_t count() const { return sizes_.batch / batches_ * (sizes_.key_heads / heads_); }

  template <typename Visit>
  void ForEachHead(int64_t set, const Visit& visit) const {
    const int64_t across = sizes_.key_heads / heads_;
    for (int64_t i = 0; i < batches_ * heads_; ++i) {
      visit(KeyHead{set / across + i / heads_, set % across + i % heads_});
    }
  }

 private:
  const AttentionSizes& sizes_;
  int64_t batches_ = 1;  // In each set.
  int64_t heads_ = 1;
};

}  // namespace

absl::Status BlockedAttentionBackward(const AttentionBackwardArgs& args, const CpuTuning& tuning,
                                      ThreadPool& pool) {
  const AttentionSizes& sizes = args.problem.sizes;
  const AttentionTuning tuned =
      TuneAttention(args.problem, tuning.task_bytes, tuning.bf16_dot, pool);
  const int64_t strips = StripsPerKeyHead(sizes);
  const HeadSets sets(args);
  const auto run_set = [&](const AttentionBackwardArgs& part, int64_t set, Range keys,
                           Scratch scratch) {
    BackwardTask task(part, tuned.paired, strips, scratch);
    sets.ForEachHead(set, [&](KeyHead head) { task.Run(head, {0, strips}, keys); });
  };

  // Whole heads take five products for each block, and leave threads idle. Parts take seven.
  const int64_t rounds = CeilDiv(sets.count(), tuned.threads);
  if (5 * rounds * tuned.threads <= 7 * sets.count()) {
    return RunAttentionTasks(
        sets.count(), tuned.threads, ScratchFloats(args, strips), pool,
        [&](int64_t set, Scratch scratch) { run_set(args, set, {0, sizes.keys}, scratch); });
  }

  AttentionBackwardArgs of_keys = args;
  AttentionBackwardArgs of_queries = args;
  of_keys.query_gradient = {};
  of_queries.key_gradient = of_queries.value_gradient = of_queries.mask_gradient = {};
  const bool any_of_keys = args.key_gradient.data != nullptr ||
                           args.value_gradient.data != nullptr ||
                           args.mask_gradient.data != nullptr;
  const int64_t runs = any_of_keys ? CeilDiv(sizes.keys, kBlockKeys) : 0;
  const int64_t parts = args.query_gradient.data != nullptr ? CeilDiv(strips, kTaskStrips) : 0;
  const int64_t key_tasks = sets.count() * runs;
  const auto run = [&](int64_t task, Scratch scratch) {
    if (task < key_tasks) {
      const int64_t first = task % runs * kBlockKeys;
      run_set(of_keys, task / runs, {first, first + std::min(kBlockKeys, sizes.keys - first)},
              scratch);
      return;
    }
    const int64_t head = (task - key_tasks) / parts;
    const int64_t first = (task - key_tasks) % parts * kTaskStrips;
    BackwardTask(of_queries, tuned.paired, kTaskStrips, scratch)
        .Run({head / sizes.key_heads, head % sizes.key_heads},
             {first, std::min(first + kTaskStrips, strips)}, {0, sizes.keys});
  };
  return RunAttentionTasks(
      key_tasks + sizes.batch * sizes.key_heads * parts, tuned.threads,
      std::max(ScratchFloats(of_keys, strips), ScratchFloats(of_queries, kTaskStrips)), pool, run);
}

}  // namespace stridewise::cpu

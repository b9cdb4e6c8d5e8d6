#include "stridewise/core/matmul/kernels/blocked.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "absl/container/inlined_vector.h"
#include "hwy/aligned_allocator.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/matmul/kernels/column_strip.h"
#include "stridewise/core/matmul/kernels/long_sums.h"
#include "stridewise/core/matmul/kernels/lookahead.h"
#include "stridewise/core/matmul/kernels/outer_scales.h"
#include "stridewise/core/matmul/kernels/pack.h"
#include "stridewise/core/matmul/kernels/paired_columns.h"
#include "stridewise/core/matmul/kernels/panel.h"
#include "stridewise/core/matmul/kernels/unpacked.h"
#include "stridewise/core/matmul/kernels/weights.h"

// A task computes one block of a result, whose sums stay in the second-level cache. For each slab
// of the depth it decodes its rows of `a`, which stay there too. It then decodes `b` a panel at a
// time into the first-level cache, and passes all those rows over it. With few rows a slab is
// very deep, so weights stream from memory once and their floats never leave the core.

namespace stridewise::cpu {
namespace {

static_assert(kPackSide == kPanelCols && kPackSide % kMaxChunkDepth == 0);

constexpr int64_t kMaxBlockRows = 256;
constexpr int64_t kMaxBlockCols = 4096;
constexpr int64_t kMaxSums = int64_t{128} << 10;
constexpr int64_t kMaxSlabElements = int64_t{64} << 10;
// A strip of `b`, and the next that is being fetched, share the second-level cache.
constexpr int64_t kMaxStripBytes = int64_t{256} << 10;
constexpr int64_t kMaxPanelDepth = 2 * kPackSide;
constexpr int64_t kSlabMultiple = kFineBlocking.carry_terms;
static_assert(kSlabMultiple % kMaxPanelDepth == 0 &&
              kMaxSlabElements / kMaxBlockRows >= kSlabMultiple);
static_assert(kSlabMultiple % kMaxPairedDepth == 0 && kMaxPairedDepth / 2 <= kMaxPanelDepth);
// Keeps the rows of a slab out of each other's cache sets.
constexpr int64_t kSlabPadding = 16;
// About how many multiply-adds take as long as moving a byte, which is what CpuTuning counts.
constexpr double kProductsPerByte = 4;

// How `b` is read.
enum class Reading : uint8_t {
  kPacked,    // Decoded into a panel.
  kColumns,   // By ColumnStrip where it can, and else as kPacked.
  kUnpacked,  // Where it lies, a panel at a time.
  kLongRows,  // Where it lies, across all the panels of a block.
};

// A product and the sizes of its pieces. It also serves the products after it that are alike.
struct Plan {
  bool packs() const { return reading == Reading::kPacked || reading == Reading::kColumns; }
  int64_t blocks_across() const { return CeilDiv(product.cols, block.cols); }
  int64_t blocks() const { return CeilDiv(product.rows, block.rows) * blocks_across(); }
  int64_t slab_stride() const { return slab_depth + kSlabPadding; }
  // The columns that keep sums, and totals, of their own from one slab to the next. The panels
  // that have nothing to keep all use the same.
  int64_t total_cols() const { return product.depth <= slab_depth ? kPanelCols : block.cols; }
  int64_t sum_cols() const {
    if (reading == Reading::kLongRows) return block.cols;
    return slab_depth % blocking.carry_terms == 0 ? kPanelCols : total_cols();
  }
  // For a panel, or else for the sums of a chunk.
  int64_t panel_floats() const {
    return std::max(kMaxPanelDepth * kPanelCols,
                    reading == Reading::kLongRows ? block.rows * block.cols : 0);
  }
  int64_t scratch_floats() const {
    return panel_floats() + block.rows * (slab_stride() + block.cols) +
           LongSums::Room(block.rows * block.cols, product.depth);
  }

  MatmulProduct product;  // Without its outer scales.
  OuterScales outer_scales;
  bool transposed;  // Whether `product` is the transpose of the caller's.
  bool paired;      // Whether it uses bfloat16 dot products.
  Reading reading;
  Blocking blocking;
  TileShape block;
  int64_t slab_depth;
  int64_t panel_depth;
  int64_t first_task = 0;
  int64_t first_product = 0;
  int64_t end_task = 0;
};

// Whether they have no scales, and differ only in their addresses.
bool AreAlike(const MatmulProduct& p, const MatmulProduct& q) {
  const auto steps = [](const MatmulProduct& x) {
    return std::tie(x.rows, x.cols, x.depth, x.a.row_stride, x.a.col_stride, x.b.row_stride,
                    x.b.col_stride, x.out_row_stride, x.out_col_stride);
  };
  // Whether an input may stay unpacked depends on its alignment.
  const auto plain = [](const MatmulInput& x, const MatmulInput& y) {
    return x.scales == nullptr && y.scales == nullptr &&
           (reinterpret_cast<uintptr_t>(x.data) ^ reinterpret_cast<uintptr_t>(y.data)) %
                   ElementSize(x.dtype) ==
               0;
  };
  return steps(p) == steps(q) && plain(p.a, q.a) && plain(p.b, q.b);
}

void Aim(Plan& plan, const MatmulProduct& alike) {
  plan.product.a.data = (plan.transposed ? alike.b : alike.a).data;
  plan.product.b.data = (plan.transposed ? alike.a : alike.b).data;
  plan.product.out = alike.out;
}

bool FitsBf16(const MatmulInput& input) {
  if (input.scales != nullptr) return input.format.scale_type != DType::kFloat32;
  return input.dtype == DType::kBFloat16 || ElementSize(input.dtype) == 1;
}

// Whether memory runs down the columns, as it does in the weights of a forward pass.
bool ColumnMajor(const MatmulInput& input) {
  return std::abs(input.row_stride) < std::abs(input.col_stride);
}

// A panel pays when many rows pass over it.
Reading ReadingFor(const MatmulProduct& p, bool paired) {
  constexpr int64_t kCachedElements = 64 << 10;
  const auto up_to = [&](int64_t rows, Reading reading) {
    return p.rows <= rows ? reading : Reading::kPacked;
  };
  if (ColumnMajor(p.b) && ColumnStrip::Takes(p.b, p.rows, paired)) return Reading::kColumns;
  if (!CanStayUnpacked(p.b, paired)) return Reading::kPacked;
  if (p.cols < kPanelCols && p.depth < kPackSide) return up_to(32, Reading::kUnpacked);
  const bool packed_rows = !ColumnMajor(p.b) && p.b.col_stride == ElementSize(p.b.dtype);
  if (p.depth <= kCachedElements / p.cols) {
    // A tile of one row would wait on its own sums.
    const bool long_row = packed_rows && p.rows == 1 && p.cols >= kPanelCols && p.depth > 0;
    return long_row ? Reading::kLongRows : up_to(8, Reading::kUnpacked);
  }
  return packed_rows ? up_to(std::clamp<int64_t>(p.cols / kPanelCols, 2, 8), Reading::kLongRows)
                     : up_to(4, Reading::kUnpacked);
}

// Makes at least `blocks` blocks if the sizes allow.
Plan MakePlan(MatmulProduct p, int64_t blocks, bool bf16_dot, DType result) {
  // Vectors run along the rows of the result, so a narrow one is better computed transposed.
  // A small one must save half of its vectors, to repay the transposing.
  const auto vectors = [](int64_t rows, int64_t cols) { return rows * CeilDiv(cols, 16); };
  const bool transposed =
      p.cols < kPanelCols &&
      (p.rows >= kPanelCols || 2 * vectors(p.cols, p.rows) <= vectors(p.rows, p.cols));
  if (transposed) {
    p = {p.cols,           p.rows, p.depth,          p.b.Transposed(),
         p.a.Transposed(), p.out,  p.out_col_stride, p.out_row_stride};
  }
  const auto even_share = [](int64_t size, int64_t most) {
    return RoundUp(CeilDiv(size, CeilDiv(size, most / kPackSide * kPackSide)), kPackSide);
  };
  TileShape block;
  block.rows = std::min(p.rows, even_share(p.rows, kMaxBlockRows));
  block.cols = even_share(p.cols, std::min(kMaxBlockCols, kMaxSums / block.rows));
  while (CeilDiv(p.rows, block.rows) * CeilDiv(p.cols, block.cols) < blocks &&
         std::max(block.rows, block.cols) > kPackSide) {
    int64_t& longer = block.rows > block.cols ? block.rows : block.cols;
    longer = RoundUp(longer / 2, kPackSide);
  }
  // Few rows gain little from a deep panel, and need the cache for decoding.
  const int64_t panel_depth = block.rows <= 32 ? kPackSide : kMaxPanelDepth;
  const OuterScales outer_scales(p);
  const bool paired = bf16_dot && FitsBf16(p.a) && FitsBf16(p.b);
  const Reading reading = ReadingFor(p, paired);
  int64_t deepest = reading == Reading::kLongRows ? kSlabMultiple
                    : ColumnMajor(p.b) || block.rows > 32
                        ? kMaxSlabElements / block.rows / kSlabMultiple * kSlabMultiple
                        : panel_depth;
  if (reading == Reading::kColumns) {
    deepest = std::min(deepest, kMaxStripBytes / kPanelCols / ElementSize(p.b.dtype));
  }
  const int64_t slab_depth = RoundUp(std::clamp<int64_t>(p.depth, 1, deepest), kPackSide);
  return {p,     outer_scales, transposed, paired, reading, BlockingFor(result),
          block, slab_depth,   panel_depth};
}

// Fetches a rectangle of `input` over `steps` steps, unless its elements are scattered.
Lookahead LookaheadOver(const MatmulInput& input, int64_t row, int64_t col, TileShape shape,
                        int64_t steps) {
  if (shape.rows <= 0 || shape.cols <= 0) return {};
  if (ColumnMajor(input)) {
    return LookaheadOver(input.Transposed(), col, row, {shape.cols, shape.rows}, steps);
  }
  if (input.col_stride != ElementSize(input.dtype)) return {};
  if (input.paired()) (input.pairs == MxDirection::kRowwise ? shape.cols : shape.rows) /= 2;
  return {input.Address(row, col), shape.rows, shape.cols * input.col_stride, input.row_stride,
          steps};
}

class Task {
 public:
  Task(const MatmulArgs& args, const Plan& plan, int64_t index, float* scratch)
      : args_(args),
        plan_(plan),
        product_(plan.product),
        row_(index / plan.blocks_across() * plan.block.rows),
        col_(index % plan.blocks_across() * plan.block.cols),
        rows_(std::min(plan.block.rows, product_.rows - row_)),
        cols_(std::min(plan.block.cols, product_.cols - col_)),
        panel_(scratch),
        slab_(panel_ + plan.panel_floats()),
        sums_(slab_ + plan.block.rows * plan.slab_stride()),
        totals_(sums_ + plan.block.rows * plan.block.cols) {}

  void Run() {
    int64_t start = 0;
    do {
      const int64_t depth = std::min(plan_.slab_depth, product_.depth - start);
      const bool last = start + depth == product_.depth;
      PackSlab(start, depth);
      if (plan_.reading == Reading::kLongRows) AddLongRows(start, depth);
      Lookahead ahead;
      for (int64_t col = 0; col < cols_; col += kPanelCols) {
        float* const sums = SumsAt(col);
        if (depth == 0) std::fill_n(sums, rows_ * kPanelCols, 0.0F);
        if (plan_.packs()) AddSlab(start, depth, col, ahead);
        if (plan_.reading == Reading::kUnpacked) AddUnpacked(start, depth, col, ahead);
        if (!last) continue;
        LongSumsAt(col).Finish(product_.depth);
        Store(col, sums);
      }
      start += depth;
    } while (start < product_.depth);
  }

 private:
  // Of the panel that starts at `col`.
  float* SumsAt(int64_t col) const { return col < plan_.sum_cols() ? sums_ + col * rows_ : sums_; }
  LongSums LongSumsAt(int64_t col) const {
    const int64_t before = col < plan_.total_cols() ? col * rows_ : 0;
    return {SumsAt(col), totals_ + LongSums::Room(before, product_.depth), rows_ * kPanelCols,
            plan_.blocking.carry_terms};
  }

  void PackSlab(int64_t start, int64_t depth) {
    const MatmulInput& a = product_.a;
    const auto copy = [&] {
      const int64_t size = ElementSize(a.dtype);
      MoveTile(
          {reinterpret_cast<std::byte*>(slab_), plan_.slab_stride() * int64_t{sizeof(float)}, size},
          {a.Address(row_, start), a.row_stride, a.col_stride}, {rows_, depth}, size,
          Stores::kCached);
    };
    if (!plan_.packs() && a.dtype == DType::kFloat32 && depth > 0) return copy();
    // In little-endian order a row of bfloat16 is paired already.
    if (plan_.paired && a.dtype == DType::kBFloat16 && depth > 0 &&
        std::endian::native == std::endian::little) {
      for (int64_t r = 0; r < rows_ && depth % 2 == 1; ++r)
        slab_[r * plan_.slab_stride() + depth / 2] = 0;
      return copy();
    }
    Lookahead none;
    for (int64_t r = 0; r < rows_; r += kPackSide) {
      for (int64_t k = 0; k < depth; k += kPackSide) {
        PackSquare(product_.a, row_ + r, start + k,
                   {std::min(kPackSide, rows_ - r), std::min(kPackSide, depth - k)},
                   slab_ + r * plan_.slab_stride() + k, plan_.slab_stride(), none);
      }
    }
    if (plan_.paired) PairLeft(slab_, plan_.slab_stride(), rows_, depth);
  }

  // At the part of `b` that follows in memory: the next columns, or the next slab's rows.
  void AimLookahead(int64_t start, int64_t depth, int64_t col, Lookahead& ahead) const {
    const int64_t steps = CeilDiv(depth, kPackSide) * kPackSteps;
    if (ColumnMajor(product_.b)) {
      if (plan_.reading == Reading::kUnpacked) return;
      const int64_t next = col_ + col + kPanelCols;
      ahead = LookaheadOver(product_.b, start, next,
                            {depth, std::min(kPanelCols, product_.cols - next)}, steps);
    } else if (col == 0) {
      const int64_t next = start + depth;
      ahead = LookaheadOver(product_.b, next, col_, {std::min(depth, product_.depth - next), cols_},
                            steps * CeilDiv(cols_, kPanelCols));
    }
  }

  void AddSlab(int64_t start, int64_t depth, int64_t col, Lookahead& ahead) {
    AimLookahead(start, depth, col, ahead);
    const int64_t cols = std::min(kPanelCols, cols_ - col);
    const LongSums sums = LongSumsAt(col);
    const auto terms = [&](int64_t k, int64_t count) {
      return PanelProduct{SumsAt(col),
                          slab_ + (plan_.paired ? k / 2 : k),
                          plan_.slab_stride(),
                          panel_,
                          rows_,
                          cols,
                          count,
                          start + k > 0 && !sums.CarriesAfter(start + k),
                          plan_.blocking.chunk_depth};
    };
    int64_t k = 0;
    const auto advance = [&](int64_t count) {
      k += count;
      if (start + k < product_.depth) sums.Continue(start + k);
    };
    if (plan_.reading == Reading::kColumns) {
      ColumnStrip strip(product_.b, start, col_ + col, {depth, cols}, plan_.paired);
      while (const int64_t count = strip.MultiplyNext(terms(k, 0), panel_, ahead)) advance(count);
    }
    RightStrip right(product_.b, start + k, col_ + col, {depth - k, cols}, plan_.paired);
    while (k < depth) {
      const int64_t count = std::min(plan_.panel_depth, depth - k);
      float* square = panel_;
      for (int64_t r = 0; r < count; r += kPackSide) square = right.PackNext(square, ahead);
      (plan_.paired ? MultiplyPairedPanel : MultiplyPanel)(terms(k, count));
      advance(count);
    }
  }

  void AddUnpacked(int64_t start, int64_t depth, int64_t col, Lookahead& ahead) {
    AimLookahead(start, depth, col, ahead);
    const MatmulInput& b = product_.b;
    const LongSums sums = LongSumsAt(col);
    for (int64_t k = 0; k < depth; k += kSlabMultiple) {
      for (int64_t step = 0; step < kPackSteps; ++step) ahead.Step();
      const int64_t terms = std::min(kSlabMultiple, depth - k);
      (plan_.paired ? MultiplyPairedUnpacked : MultiplyUnpacked)(
          {SumsAt(col), slab_ + (plan_.paired ? k / 2 : k), plan_.slab_stride(), nullptr, rows_,
           std::min(kPanelCols, cols_ - col), terms, start + k > 0 && !sums.CarriesAfter(start + k),
           plan_.blocking.chunk_depth},
          {b.Address(start + k, col_ + col), b.row_stride, b.col_stride}, b.dtype);
      if (start + k + terms < product_.depth) sums.Continue(start + k + terms);
    }
  }

  // No carry falls inside such a slab.
  void AddLongRows(int64_t start, int64_t depth) {
    const MatmulInput& b = product_.b;
    (plan_.paired ? MultiplyPairedLongRows : MultiplyLongRows)(
        {sums_, slab_, plan_.slab_stride(), nullptr, rows_, cols_, depth,
         start > 0 && !LongSumsAt(0).CarriesAfter(start), plan_.blocking.chunk_depth},
        {b.Address(start, col_), b.row_stride, b.col_stride}, b.dtype, panel_);
    for (int64_t col = 0; col < cols_ && start + depth < product_.depth; col += kPanelCols)
      LongSumsAt(col).Continue(start + depth);
  }

  void Store(int64_t col, float* sums) {
    const int64_t first_col = col_ + col;
    const TileShape shape{rows_, std::min(kPanelCols, cols_ - col)};
    plan_.outer_scales.Apply(sums, row_, first_col, shape);
    for (int64_t r = 0; r < shape.rows && !args_.epilogue.empty(); ++r) {
      for (int64_t c = 0; c < shape.cols; ++c) {
        float& sum = sums[r * kPanelCols + c];
        sum = plan_.transposed ? args_.epilogue.Apply(sum, first_col + c, row_ + r)
                               : args_.epilogue.Apply(sum, row_ + r, first_col + c);
      }
    }
    const int64_t size = ElementSize(args_.out_dtype);
    const auto* results = reinterpret_cast<const std::byte*>(sums);
    int64_t pitch = kPanelCols;
    if (args_.out_dtype != DType::kFloat32) {
      static_assert(kMaxBlockRows * sizeof(BFloat16) <= kMaxPanelDepth * sizeof(float));
      auto* narrow = reinterpret_cast<std::byte*>(panel_);
      if (shape.cols <= kPanelCols / 4) {  // Most of each row is padding, so they are joined first.
        constexpr int64_t kSize = sizeof(float);
        pitch = shape.cols;
        auto* joined = narrow + kMaxBlockRows * kPanelCols / 4 * size;
        MoveTile({joined, pitch * kSize, kSize}, {results, kPanelCols * kSize, kSize}, shape, kSize,
                 Stores::kCached);
        results = joined;
      }
      ConvertRun(narrow, args_.out_dtype, results, DType::kFloat32, rows_ * pitch);
      results = narrow;
    }
    const OutputTile out{product_.out, product_.out_row_stride, product_.out_col_stride};
    MoveTile(out.From(row_, first_col), {results, pitch * size, size}, shape, size,
             Stores::kCached);
  }

  const MatmulArgs& args_;
  const Plan& plan_;
  const MatmulProduct& product_;
  const int64_t row_;
  const int64_t col_;
  const int64_t rows_;
  const int64_t cols_;
  float* const panel_;
  float* const slab_;
  float* const sums_;  // Panel after panel, each (rows_, kPanelCols).
  float* const totals_;
};

// In multiply-adds. Decoding and storing an element each cost about as much as a few.
double Work(const MatmulProduct& product) {
  return static_cast<double>(product.rows + 4) * static_cast<double>(product.cols) *
         static_cast<double>(product.depth + 4);
}

}  // namespace

absl::Status BlockedMatmul(const MatmulArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  double work = 0;
  for (int64_t i = 0; i < args.count; ++i) work += Work(args.products[i]);
  const double least_work =
      kProductsPerByte * static_cast<double>(std::max<int64_t>(tuning.task_bytes, 1));
  auto threads = static_cast<int64_t>(std::clamp<double>(work / least_work, 1, pool.threads()));
  const bool bf16_dot = tuning.bf16_dot.value_or(HasBf16Dot());

  absl::InlinedVector<Plan, 1> plans;
  plans.reserve(args.count);
  int64_t tasks = 0;
  int64_t blocks = 0;
  int64_t scratch_floats = 0;
  for (int64_t i = 0; i < args.count; ++i) {
    if (i == 0 || !AreAlike(args.products[i - 1], args.products[i])) {
      // A few tasks for each thread, so that none waits long for the last.
      const double share = Work(args.products[i]) / work * static_cast<double>(6 * (threads - 1));
      Plan& plan = plans.emplace_back(MakePlan(
          args.products[i], static_cast<int64_t>(std::ceil(share)), bf16_dot, args.out_dtype));
      plan.first_task = tasks;
      plan.first_product = i;
      blocks = plan.blocks();
      scratch_floats = std::max(scratch_floats, plan.scratch_floats());
    }
    plans.back().end_task = tasks += blocks;
  }
  threads = std::min(threads, tasks);
  const auto scratch = hwy::AllocateAligned<float>(threads * scratch_floats);
  if (scratch == nullptr) return absl::ResourceExhaustedError("no memory for the packed operands");

  // Small products go out in runs, since taking one from a shared counter is slower than making it.
  const int64_t run = CeilDiv(tasks, 64 * threads);
  std::atomic<int64_t> next_task = 0;
  pool.ParallelFor(threads, [&](int64_t thread) {
    int64_t task = next_task.fetch_add(run);
    for (const Plan& shared : plans) {
      if (task >= shared.end_task) continue;
      Plan plan = shared;
      for (const int64_t each = plan.blocks(); task < plan.end_task;) {
        const int64_t index = task - plan.first_task;
        Aim(plan, args.products[plan.first_product + index / each]);
        Task(args, plan, index % each, scratch.get() + thread * scratch_floats).Run();
        if (++task % run == 0) task = next_task.fetch_add(run);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace stridewise::cpu

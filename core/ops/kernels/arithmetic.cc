#include "stridewise/core/ops/kernels/arithmetic.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/staging.h"
#include "stridewise/core/cpu/tiling.h"
#include "stridewise/core/ops/kernels/arithmetic_runs.h"

namespace stridewise::cpu {
namespace {

// A quarter of a cast's tile, as up to six buffers are in use at once.
constexpr int64_t kTileElements = kStagedElements / 4;
constexpr size_t kTileBytes = kTileElements * sizeof(double);

// Shorter rows are better joined into one packed run.
constexpr int64_t kShortRow = 16;

template <typename Byte>
Tile<Byte> Packed(Byte* data, int64_t cols, DType dtype) {
  return {data, cols * ElementSize(dtype), ElementSize(dtype)};
}

// An input tile as a packed run of another type.
class Widened {
 public:
  Widened(InputTile tile, TileShape shape, DType from, DType to)
      : staged_(tile, shape, ElementSize(from)), data_(staged_.Read()) {
    if (from == to) return;
    ConvertRun(converted_, to, data_, from, shape.rows * shape.cols);
    data_ = converted_;
  }

  const std::byte* data() const { return data_; }

 private:
  alignas(64) std::byte converted_[kTileBytes];
  Staged<const std::byte, kTileBytes> staged_;
  const std::byte* data_;
};

// The offset of `operand` at a point of the loop, counted over dims[first...].
template <int kOperands>
int64_t OffsetAt(const Loop<kOperands>& loop, int first, int operand, int64_t point) {
  int64_t offset = 0;
  for (int d = first; point != 0; point /= loop.dims[d++].size) {
    offset += point % loop.dims[d].size * loop.dims[d].strides[operand];
  }
  return offset;
}

template <int kOperands>
int64_t Points(const Loop<kOperands>& loop) {
  int64_t points = 1;
  for (int d = 0; d < loop.rank; ++d) points *= loop.dims[d].size;
  return points;
}

// Cuts a sum into groups of neighbouring results, and the terms of each group into slabs.
//
// Vectors run along whichever loop is denser in the source: across the results of a group, or along
// the terms of each.
class Summation {
 public:
  explicit Summation(const SumArgs& args)
      : args_(args),
        across_(RunsAcrossResults(args)),
        direct_(HasArithmeticRuns(args.src_dtype) &&
                (across_ ? row().strides[SumArgs::kSrc] : inner().strides[0]) ==
                    ElementSize(args.src_dtype)),
        total_dtype_(IsFloating(args.src_dtype) ? DType::kFloat64 : DType::kInt64),
        width_(std::clamp<int64_t>(kTileElements / (across_ ? 1 : inner().size), 1, row().size)),
        groups_per_row_(CeilDiv(row().size, width_)),
        groups_(Points(args.kept) / row().size * groups_per_row_),
        terms_(Points(args.summed)),
        slab_terms_(std::max(CeilDiv(terms_, CeilDiv(kWantedPieces, groups_)),
                             kLeastSlabElements / width_)),
        slabs_(CeilDiv(terms_, slab_terms_)),
        leaf_terms_(LeafTerms()) {}

  void Run(const CpuTuning& tuning, ThreadPool& pool) const {
    // With few groups, threads share the slabs of each, which then add up in order.
    std::vector<std::byte> partials(slabs_ == 1 ? 0 : groups_ * slabs_ * group_bytes());
    const auto sum_piece = [&](int64_t piece) {
      if (slabs_ > 1)
        return AddSlab(piece / slabs_, piece % slabs_, &partials[piece * group_bytes()]);
      alignas(64) std::byte totals[kTileBytes];
      std::memset(totals, 0, group_bytes());
      AddSlab(piece, 0, totals);
      Store(piece, totals);
    };
    const int64_t pieces = groups_ * slabs_;
    const int64_t task_elements = tuning.task_bytes / ElementSize(args_.src_dtype);
    const int64_t share =
        std::max<int64_t>(task_elements / width_ / std::min(terms_, slab_terms_), 1);
    pool.ParallelFor(CeilDiv(pieces, share), [&](int64_t task) {
      const int64_t first = task * share;
      for (int64_t i = 0; i < std::min(share, pieces - first); ++i) sum_piece(first + i);
    });
    if (slabs_ == 1) return;
    for (int64_t group = 0; group < groups_; ++group) {
      std::byte* totals = &partials[group * slabs_ * group_bytes()];
      for (int64_t slab = 1; slab < slabs_; ++slab) {
        AddTotals(totals, totals + slab * group_bytes());
      }
      Store(group, totals);
    }
  }

 private:
  static constexpr int64_t kWantedPieces = 64;
  static constexpr int64_t kLeastSlabElements = int64_t{1} << 16;
  static constexpr int64_t kTotalBytes = 8;
  static constexpr int64_t kLeafRuns = 128;
  static constexpr int64_t kBranches = 32;

  static bool RunsAcrossResults(const SumArgs& args) {
    const auto& results = args.kept.dims[0];
    const auto& terms = args.summed.dims[0];
    if (std::min(results.size, terms.size) < kShortRow) return results.size > terms.size;
    return std::abs(results.strides[SumArgs::kSrc]) < std::abs(terms.strides[0]);
  }

  // The most terms that are added to a total sequentially. float64 terms have no wider type to
  // accumulate in, so a long sum of them is computed as a tree of short ones.
  int64_t LeafTerms() const {
    if (args_.src_dtype != DType::kFloat64) return slab_terms_;
    return kLeafRuns * (across_ ? 1 : std::min(inner().size, kTileElements));
  }

  const Loop<2>::Dim& row() const { return args_.kept.dims[0]; }
  const Loop<1>::Dim& inner() const { return args_.summed.dims[0]; }
  int64_t group_bytes() const { return width_ * kTotalBytes; }
  int64_t Column(int64_t group) const { return group % groups_per_row_ * width_; }
  int64_t Width(int64_t group) const { return std::min(width_, row().size - Column(group)); }

  int64_t Offset(int64_t group, int operand) const {
    return Column(group) * row().strides[operand] +
           OffsetAt(args_.kept, 1, operand, group / groups_per_row_);
  }

  void AddSlab(int64_t group, int64_t slab, std::byte* totals) const {
    const int64_t first = slab * slab_terms_;
    AddRange(group, first, first + std::min(slab_terms_, terms_ - first), totals);
  }

  void AddRange(int64_t group, int64_t first, int64_t end, std::byte* totals) const {
    end - first <= leaf_terms_ ? AddTerms(group, first, end, totals)
                               : AddInParts(group, first, end, totals);
  }

  void AddInParts(int64_t group, int64_t first, int64_t end, std::byte* totals) const {
    int64_t part = leaf_terms_;
    while (part * kBranches < end - first) part *= kBranches;
    alignas(64) std::byte subtotals[kTileBytes];
    for (; first < end; first += part) {
      std::memset(subtotals, 0, group_bytes());
      AddRange(group, first, std::min(first + part, end), subtotals);
      AddTotals(totals, subtotals);
    }
  }

  void AddTotals(std::byte* totals, const std::byte* more) const {
    AddColumnSums(totals, Packed(more, width_, total_dtype_), total_dtype_, {1, width_});
  }

  void AddTerms(int64_t group, int64_t term, int64_t end, std::byte* totals) const {
    const std::byte* src = args_.src + Offset(group, SumArgs::kSrc);
    const int64_t width = Width(group);
    const int64_t result_stride = row().strides[SumArgs::kSrc];
    const int64_t term_stride = inner().strides[0];
    const auto add = across_ ? AddColumnSums : AddRowSums;
    while (term < end) {
      int64_t count = std::min(end - term, inner().size - term % inner().size);
      if (!direct_) count = std::min(count, kTileElements / width);
      const std::byte* first = src + OffsetAt(args_.summed, 0, 0, term);
      const InputTile tile = across_ ? InputTile{first, term_stride, result_stride}
                                     : InputTile{first, result_stride, term_stride};
      const TileShape shape = across_ ? TileShape{count, width} : TileShape{width, count};
      if (direct_) {
        add(totals, tile, args_.src_dtype, shape);
      } else {
        const DType dtype = ComputeType(args_.src_dtype);
        const Widened terms(tile, shape, args_.src_dtype, dtype);
        add(totals, Packed(terms.data(), shape.cols, dtype), dtype, shape);
      }
      term += count;
    }
  }

  void Store(int64_t group, const std::byte* totals) const {
    const int64_t width = Width(group);
    Staged<std::byte, kTileBytes> dst(
        {args_.dst + Offset(group, SumArgs::kDst), 0, row().strides[SumArgs::kDst]}, {1, width},
        ElementSize(args_.dst_dtype));
    if (args_.dst_dtype == total_dtype_) {
      std::memcpy(dst.destination(), totals, width * kTotalBytes);
    } else {
      ConvertRun(dst.destination(), args_.dst_dtype, totals, total_dtype_, width);
    }
    dst.Flush(Stores::kCached);
  }

  const SumArgs& args_;
  const bool across_;
  const bool direct_;  // Whether the source needs no staging.
  const DType total_dtype_;
  const int64_t width_;  // The results in a group, except at the end of a row.
  const int64_t groups_per_row_;
  const int64_t groups_;
  const int64_t terms_;  // The number of terms in each result.
  const int64_t slab_terms_;
  const int64_t slabs_;
  const int64_t leaf_terms_;
};

// Whether every operand can be used where it lies.
bool NeedsNoStaging(const BinaryArgs& args, const Tiling<3>& tiling) {
  using enum BinaryArgs::Operand;
  const DType dtype = args.dst_dtype;
  const auto packed = [&](int operand) { return tiling.col_stride(operand) == ElementSize(dtype); };
  return HasArithmeticRuns(dtype) && args.a_dtype == dtype && args.b_dtype == dtype &&
         args.compute_dtype == ComputeType(dtype) && tiling.cols() >= kShortRow && packed(kDst) &&
         (packed(kA) || tiling.col_stride(kA) == 0) && (packed(kB) || tiling.col_stride(kB) == 0);
}

}  // namespace

void RunBinary(const BinaryArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  using enum BinaryArgs::Operand;
  const int64_t dst_size = ElementSize(args.dst_dtype);
  const Tiling<3> tiling(args.loop, args.loop.dims[0].strides,
                         dst_size + ElementSize(args.a_dtype) + ElementSize(args.b_dtype), tuning);
  // What has just been read is in the cache already.
  const bool in_place = args.dst == args.a || args.dst == args.b;
  const Stores stores = in_place ? Stores::kCached : tiling.stores();
  if (NeedsNoStaging(args, tiling)) {
    const int64_t cols = std::min(tiling.cols(), kRunElements);
    return tiling.Run({kRunElements / cols, cols}, pool, [&](const Tiling<3>::Piece& piece) {
      BinaryRows(args.op, args.dst_dtype, tiling.TileOf(piece, kDst, args.dst),
                 tiling.TileOf(piece, kA, args.a), tiling.TileOf(piece, kB, args.b), piece.shape,
                 stores);
    });
  }

  const DType dtype = args.compute_dtype;
  const bool converts = args.dst_dtype != dtype;

  const int64_t cols = std::min(tiling.cols(), tiling.transposes() ? 64 : kTileElements);
  tiling.Run({kTileElements / cols, cols}, pool, [&](const Tiling<3>::Piece& piece) {
    const int64_t count = piece.shape.rows * piece.shape.cols;
    const Widened a(tiling.TileOf(piece, kA, args.a), piece.shape, args.a_dtype, dtype);
    const Widened b(tiling.TileOf(piece, kB, args.b), piece.shape, args.b_dtype, dtype);
    Staged<std::byte, kTileBytes> dst(tiling.TileOf(piece, kDst, args.dst), piece.shape, dst_size,
                                      /*force=*/converts && stores == Stores::kStreaming);
    alignas(64) std::byte results[kTileBytes];
    BinaryRows(args.op, dtype, Packed(converts ? results : dst.destination(), count, dtype),
               Packed(a.data(), count, dtype), Packed(b.data(), count, dtype), {1, count},
               dst.direct() && !converts ? stores : Stores::kCached);
    if (converts) ConvertRun(dst.destination(), args.dst_dtype, results, dtype, count);
    dst.Flush(stores);
  });
}

void RunSum(const SumArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  Summation(args).Run(tuning, pool);
}

}  // namespace stridewise::cpu

// QuantizeEmbeddingRow on vectors, bit for bit: one pass over a row for its extremes, and one, from
// the cache, for its codes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/cpu/tasks.h"
#include "stridewise/core/embedding/kernels/vector.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

struct Extremes {
  float minimum;
  float maximum;
  bool finite;
};

// `dim` is at least a vector. The last vector overlaps the one before it.
HWY_INLINE Extremes FindExtremes(const std::byte* values, int64_t dim,
                                 const Prefetcher& prefetcher) {
  const FloatTag df;
  Floats low = LoadBytes(df, values + (dim - kFloatLanes) * sizeof(float));
  Floats high = low;
  Floats zeros = hn::Sub(low, low);  // NaN, once an element is not finite.
  for (int64_t i = 0; i < dim * int64_t{sizeof(float)}; i += kCacheLine)
    prefetcher.After(values + i);
  for (int64_t i = 0; i + kFloatLanes < dim; i += kFloatLanes) {
    const Floats x = LoadBytes(df, values + i * sizeof(float));
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    zeros = hn::Or(zeros, hn::Sub(x, x));
  }
  Extremes found{hn::ReduceMin(df, low), hn::ReduceMax(df, high),
                 hn::AllFalse(df, hn::IsNaN(zeros))};
  if (found.finite && found.minimum == 0) {  // Of zeros with both signs, the first is the bias.
    while (LoadUnaligned<float>(values) != 0) values += sizeof(float);
    found.minimum = LoadUnaligned<float>(values);
  }
  return found;
}

HWY_INLINE hn::Vec<WordTag> EncodeFp8(Floats values, EmbeddingFp8 fp8) {
  const auto bits = hn::BitCast(WordTag(), values);
  const auto magnitude = hn::AndNot(Word(kFloatSignBit), bits);
  const int dropped = fp8.dropped_bits();
  const auto odd =
      hn::And(hn::ShiftRightSame(hn::Sub(magnitude, Word(fp8.rebias())), dropped), Word(1));
  const auto normal = hn::ShiftRightSame(
      hn::Add(hn::Add(magnitude, odd), Word((1U << (dropped - 1)) - 1 - fp8.rebias())), dropped);
  const auto subnormal =
      hn::NearestInt(hn::Mul(hn::Abs(values), hn::Set(FloatTag(), 1 / fp8.step())));
  const auto code =
      hn::IfThenElse(hn::Lt(magnitude, Word(fp8.rebias() + (1U << 23))), subnormal, normal);
  return hn::OrAnd(code, hn::ShiftRight<24>(bits), Word(0x80));
}

// Stores a byte for each element. `dim` is at least a vector.
template <typename Encode>
HWY_INLINE void StoreCodes(const std::byte* values, int64_t dim, std::byte* codes,
                           const Encode& encode) {
  const auto words = [&](int64_t i) HWY_ATTR {
    return encode(LoadBytes(FloatTag(), values + i * sizeof(float)));
  };
  const auto halves = [&](int64_t i) HWY_ATTR {
    return hn::OrderedDemote2To(HalfTag(), words(i), words(i + kFloatLanes));
  };
  int64_t next = 0;
  for (; next + kVectorBytes <= dim; next += kVectorBytes)
    StoreBytes(hn::OrderedDemote2To(ByteTag(), halves(next), halves(next + 2 * kFloatLanes)),
               codes + next);
  for (; next < dim; next += kFloatLanes) {
    const int64_t i = std::min(next, dim - kFloatLanes);
    StoreBytes(hn::DemoteTo(hn::Rebind<uint8_t, WordTag>(), words(i)), codes + i);
  }
}

// Joins each pair of `bits`-bit codes, a byte each, into one byte. `codes` has a vector to spare.
HWY_INLINE void JoinPairs(std::byte* codes, int64_t pairs, int bits) {
  const hn::Rebind<uint16_t, WordTag> d;
  for (int64_t i = 0; i < pairs; i += kFloatLanes) {
    const auto pair = LoadBytes(d, codes + 2 * i);
    const auto joined = hn::Or(pair, hn::ShiftRightSame(pair, 8 - bits));
    StoreBytes(hn::TruncateTo(hn::Rebind<uint8_t, WordTag>(), joined), codes + i);
  }
}

// For float16 or FP8. `dim` is at least a vector.
HWY_INLINE bool NarrowRow(const EmbeddingRows<std::byte>& rows, const std::byte* values,
                          std::byte* row, const Prefetcher& prefetcher) {
  const int64_t dim = rows.dim;
  const auto [minimum, maximum, finite] = FindExtremes(values, dim, prefetcher);
  if (!finite) return QuantizeEmbeddingRow(values, dim, rows.format, rows.fp8, row);
  if (rows.format == EmbeddingFormat::kFp16) {
    for (int64_t next = 0; next < dim; next += kFloatLanes) {
      const int64_t i = std::min(next, dim - kFloatLanes);
      StoreFloats<Float16>(LoadBytes(FloatTag(), values + i * sizeof(float)),
                           row + i * sizeof(Float16));
    }
    return std::max(-minimum, maximum) < internal::kFloat16Overflow;
  }
  if (std::max(-minimum, maximum) >= rows.fp8.overflow()) return false;
  StoreCodes(values, dim, row, [fp8 = rows.fp8](Floats x) HWY_ATTR { return EncodeFp8(x, fp8); });
  return true;
}

// RowQuantizer for a batch of integer rows, one in each lane.
struct RowQuantizers {
  // Returns whether all fit.
  HWY_INLINE bool Choose(Floats minimum, Floats maximum, int bits) {
    const FloatTag d;
    const Floats one = hn::Set(d, 1);
    const auto rounded = [](Floats values, Float16* to) HWY_ATTR {
      StoreFloats<Float16>(values, reinterpret_cast<std::byte*>(to));
      return LoadFloats<Float16>(reinterpret_cast<const std::byte*>(to));
    };
    const Floats max_code = hn::Set(d, static_cast<float>((1 << bits) - 1));
    const Floats bias = rounded(minimum, biases);
    const Floats origin = bits == 8 ? minimum : bias;
    const Floats range = hn::IfThenZeroElse(hn::Eq(maximum, origin), hn::Sub(maximum, origin));
    Floats scale = rounded(hn::Div(range, max_code), scales);
    if (bits != 8) scale = rounded(hn::IfThenElse(hn::Eq(scale, hn::Zero(d)), one, scale), scales);
    hn::StoreU(origin, d, origins);
    hn::StoreU(
        bits == 8 ? hn::Div(max_code, hn::Add(range, hn::Set(d, 1e-8F))) : hn::Div(one, scale), d,
        factors);
    const Floats overflow = hn::Set(d, internal::kFloat16Overflow);
    return hn::AllTrue(d, hn::And(hn::Lt(hn::Abs(minimum), overflow),
                                  hn::Lt(hn::Sub(maximum, minimum), overflow)));
  }

  Float16 scales[kFloatLanes];
  Float16 biases[kFloatLanes];
  float origins[kFloatLanes];
  float factors[kFloatLanes];
};

// Quantizes up to kFloatLanes integer rows, each step for all of them before the next: within one
// row, every step would wait for the last. Returns false, having written nothing, if one is
// refused.
bool QuantizeBatch(const QuantizeEmbeddingsArgs& args, int64_t first, int64_t count,
                   std::byte* scratch, const Prefetcher& prefetcher) {
  const FloatTag d;
  const EmbeddingRows<std::byte> rows = args.rows;
  const int64_t dim = rows.dim;
  const int bits = EmbeddingBits(rows.format);
  const InputTile values{args.values + first * args.value_row_stride, args.value_row_stride, 0};
  float minima[kFloatLanes] = {};
  float maxima[kFloatLanes] = {};
  for (int64_t i = 0; i < count; ++i) {
    const Extremes found = FindExtremes(values.at(i, 0), dim, prefetcher);
    if (!found.finite) return false;
    minima[i] = found.minimum;
    maxima[i] = found.maximum;
  }
  RowQuantizers chosen;
  if (!chosen.Choose(hn::LoadU(d, minima), hn::LoadU(d, maxima), bits)) return false;
  const Floats max_code = hn::Set(d, static_cast<float>((1 << bits) - 1));
  const OutputTile out{rows.data + first * rows.pitch, rows.pitch, 1};
  for (int64_t i = 0; i < count; ++i) {
    StoreUnaligned(out.at(i, 0), chosen.scales[i]);
    StoreUnaligned(out.at(i, 2), chosen.biases[i]);
    const Floats origin = hn::Set(d, chosen.origins[i]);
    const Floats factor = hn::Set(d, chosen.factors[i]);
    StoreCodes(
        values.at(i, 0), dim, bits == 8 ? out.at(i, 4) : scratch + i * dim, [&](Floats x) HWY_ATTR {
          const Floats code = hn::Mul(hn::Sub(x, origin), factor);
          // Adding 2^23 rounds to an integer, and leaves it in the lowest bits.
          const Floats clamped = hn::Min(hn::Max(code, hn::Zero(d)), max_code);
          return hn::And(hn::BitCast(WordTag(), hn::Add(clamped, hn::Set(d, 0x1p23F))), Word(0xFF));
        });
  }
  if (bits == 8) return true;
  const int64_t bytes = dim * bits / 8;
  for (int width = bits; width < 8; width *= 2)
    JoinPairs(scratch, count * bytes * 4 / width, width);
  MoveTile(out.From(0, 4), {scratch, bytes, 1}, {count, bytes}, 1, Stores::kCached);
  return true;
}

static_assert(kVectorBytes <= kWidestVectorBytes);

// Returns the first row in [first, end) that is refused, or rows.count. `scratch` has a byte for
// each element of a batch, and a vector more.
int64_t QuantizeRows(const QuantizeEmbeddingsArgs& args, int64_t first, int64_t end,
                     std::byte* scratch) {
  const EmbeddingRows<std::byte> rows = args.rows;
  const int64_t row_bytes = rows.dim * sizeof(float);
  const Prefetcher prefetcher(args.value_row_stride == row_bytes ? (end - first) * row_bytes : 0);
  const bool integers = EmbeddingHeaderBytes(rows.format) != 0;
  int64_t i = first;
  while (integers && rows.dim >= kFloatLanes && i < end) {
    const int64_t count = std::min({kFloatLanes, end - i, CeilDiv(kBatchElements, rows.dim)});
    if (!QuantizeBatch(args, i, count, scratch, prefetcher)) break;
    i += count;
  }
  for (; i < end; ++i) {
    const std::byte* values = args.values + i * args.value_row_stride;
    std::byte* row = rows.data + i * rows.pitch;
    if (rows.format == EmbeddingFormat::kFp32) {
      std::memcpy(row, values, row_bytes);
    } else if (integers || rows.dim < kFloatLanes
                   ? !QuantizeEmbeddingRow(values, rows.dim, rows.format, rows.fp8, row)
                   : !NarrowRow(rows, values, row, prefetcher)) {
      return i;
    }
  }
  return rows.count;
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {
namespace {

HWY_EXPORT(QuantizeRows);

}  // namespace

void QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args, const CpuTuning& tuning,
                        ThreadPool& pool) {
  const int64_t count = args.rows.count;
  const double bytes = static_cast<double>(count) * static_cast<double>(args.rows.dim) * 5;
  const int64_t share = CeilDiv(count, TaskCount(bytes, tuning.task_bytes, pool));
  std::vector<int64_t> refused(CeilDiv(count, share));
  TaskScratch<std::byte> scratch(std::ssize(refused),
                                 kBatchElements + args.rows.dim + kWidestVectorBytes);
  pool.ParallelFor(std::ssize(refused), [&](int64_t task) {
    refused[task] = HWY_DYNAMIC_DISPATCH(QuantizeRows)(
        args, task * share, std::min(count, (task + 1) * share), scratch.of(task));
  });
  *args.first_refused = std::ranges::min(refused);
}

}  // namespace stridewise::cpu
#endif

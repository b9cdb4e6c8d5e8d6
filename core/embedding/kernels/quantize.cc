// QuantizeEmbeddingRow on vectors, bit for bit: one pass over a row for its extremes, and one, from
// the cache, for its codes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "stridewise/core/base/checked_int.h"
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

// `dim` is at least a vector.
HWY_INLINE bool QuantizeRow(const EmbeddingRows<std::byte>& rows, const std::byte* values,
                            std::byte* row, std::byte* scratch, const Prefetcher& prefetcher) {
  const FloatTag df;
  const int64_t dim = rows.dim;
  if (rows.format == EmbeddingFormat::kFp32) {
    std::memcpy(row, values, dim * sizeof(float));
    return true;
  }
  const auto [minimum, maximum, finite] = FindExtremes(values, dim, prefetcher);
  if (!finite) return QuantizeEmbeddingRow(values, dim, rows.format, rows.fp8, row);
  switch (rows.format) {
    case EmbeddingFormat::kFp16:
      for (int64_t next = 0; next < dim; next += kFloatLanes) {
        const int64_t i = std::min(next, dim - kFloatLanes);
        StoreFloats<Float16>(LoadBytes(df, values + i * sizeof(float)), row + i * sizeof(Float16));
      }
      return std::max(-minimum, maximum) < internal::kFloat16Overflow;
    case EmbeddingFormat::kFp8:
      if (std::max(-minimum, maximum) >= rows.fp8.overflow()) return false;
      StoreCodes(values, dim, row,
                 [fp8 = rows.fp8](Floats x) HWY_ATTR { return EncodeFp8(x, fp8); });
      return true;
    case EmbeddingFormat::kFp32:  // Copied above.
    case EmbeddingFormat::kInt8:
    case EmbeddingFormat::kInt4:
    case EmbeddingFormat::kInt2:
      break;
  }

  const int bits = EmbeddingBits(rows.format);
  const internal::RowQuantizer quantizer(minimum, maximum, bits);
  StoreUnaligned(row, quantizer.scale);
  StoreUnaligned(row + 2, quantizer.bias);
  StoreCodes(values, dim, bits == 8 ? row + 4 : scratch, [&](Floats x) HWY_ATTR {
    const Floats code =
        hn::Mul(hn::Sub(x, hn::Set(df, quantizer.origin)), hn::Set(df, quantizer.factor));
    // Adding 2^23 rounds to an integer, and leaves it in the lowest bits.
    const Floats clamped = hn::Min(hn::Max(code, hn::Zero(df)), hn::Set(df, quantizer.max_code));
    return hn::And(hn::BitCast(WordTag(), hn::Add(clamped, hn::Set(df, 0x1p23F))), Word(0xFF));
  });
  for (int width = bits; width < 8; width *= 2) JoinPairs(scratch, dim * bits / width / 2, width);
  if (bits != 8) std::memcpy(row + 4, scratch, dim * bits / 8);
  return quantizer.fits;
}

static_assert(kVectorBytes <= kWidestVectorBytes);

// Returns the first row in [first, end) that is refused, or rows.count. `scratch` has a byte for
// each element of a row, and a vector more.
int64_t QuantizeRows(const QuantizeEmbeddingsArgs& args, int64_t first, int64_t end,
                     std::byte* scratch) {
  const EmbeddingRows<std::byte> rows = args.rows;
  const int64_t row_bytes = rows.dim * sizeof(float);
  const Prefetcher prefetcher(args.value_row_stride == row_bytes ? (end - first) * row_bytes : 0);
  for (int64_t i = first; i < end; ++i) {
    const std::byte* values = args.values + i * args.value_row_stride;
    std::byte* row = rows.data + i * rows.pitch;
    const bool fits = rows.dim < kFloatLanes
                          ? QuantizeEmbeddingRow(values, rows.dim, rows.format, rows.fp8, row)
                          : QuantizeRow(rows, values, row, scratch, prefetcher);
    if (!fits) return i;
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
  TaskScratch<std::byte> scratch(std::ssize(refused), args.rows.dim + kWidestVectorBytes);
  pool.ParallelFor(std::ssize(refused), [&](int64_t task) {
    refused[task] = HWY_DYNAMIC_DISPATCH(QuantizeRows)(
        args, task * share, std::min(count, (task + 1) * share), scratch.of(task));
  });
  *args.first_refused = std::ranges::min(refused);
}

}  // namespace stridewise::cpu
#endif

// A word is four consecutive bytes of a column. Words are first turned, so that each column has a
// lane, and each is then decoded to one, two or four pairs of bfloat16.

#include "stridewise/core/matmul/kernels/paired_columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/matmul/kernels/dot_targets.h"
#include "stridewise/core/numeric/small_float.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/transpose-inl.h"
#include "stridewise/core/matmul/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_NATIVE_DOT_BF16

constexpr int kVectors = kPanelCols / kFloatLanes;
constexpr int kMaxFusedRows = 4;

using BitsTag = hn::ScalableTag<uint16_t>;
using Bits = hn::Vec<BitsTag>;

// A table holds values times 2^-kTableShift, at the bottom of bfloat16's range. A factor is then
// the bits to add to them, and is never negative.
constexpr int kTableShift = 117;
constexpr int kMantissaBits = BFloat16::kMantissaBits;
constexpr uint16_t kSign = 0x8000;

// Of a code that is finite and positive.
template <typename Element>
constexpr uint16_t TableEntry(int code) {
  int exponent = std::max(code >> Element::kMantissaBits, 1) - Element::kBias;
  int significand = code < 1 << Element::kMantissaBits
                        ? code
                        : code % (1 << Element::kMantissaBits) + (1 << Element::kMantissaBits);
  for (; significand < 1 << Element::kMantissaBits; significand *= 2) --exponent;
  return ((exponent + BFloat16::kBias - kTableShift - 1) << kMantissaBits) +
         (significand << (kMantissaBits - Element::kMantissaBits));
}

// Zeros stay as they are, and so does a NaN whose bits are all set.
HWY_INLINE Floats Scaled(Bits values, Bits factors) {
  auto nonzero = hn::Ne(hn::And(values, hn::Set(BitsTag(), kSign - 1)), hn::Zero(BitsTag()));
  asm("" : "+k"(nonzero.raw));  // Clang would invert the mask, and then need a separate move.
  return hn::BitCast(FloatTag(), hn::MaskedSatAddOr(values, nonzero, values, factors));
}

// Each of these decodes one of the kPairs pairs in a vector of turned words. Lane is the unit in
// which its words are turned.

struct BFloat16Words {
  using Lane = uint32_t;
  static constexpr int kPairs = 1;

  HWY_INLINE Floats Decode(Bytes words, Bits /*addends*/, int /*pair*/) const {
    return hn::BitCast(FloatTag(), words);
  }
};

class E4M3Words {
 public:
  using Lane = uint16_t;
  static constexpr int kPairs = 2;

  HWY_INLINE E4M3Words() {
    for (int i = 0; i < 4; ++i) tables_[i] = hn::LoadU(ByteTag(), kTable.data() + i * kVectorBytes);
  }

  HWY_INLINE Floats Decode(Bytes words, Bits addends, int pair) const {
    const ByteTag d;
    const auto magnitudes = hn::IndicesFromVec(d, hn::And(words, Byte(0x7F)));
    const Bytes low = hn::TwoTablesLookupLanes(d, tables_[0], tables_[1], magnitudes);
    const Bytes high = hn::OrAnd(hn::TwoTablesLookupLanes(d, tables_[2], tables_[3], magnitudes),
                                 words, Byte(0x80));
    const Bytes both =
        pair == 0 ? hn::InterleaveLower(d, low, high) : hn::InterleaveUpper(d, low, high);
    return Scaled(hn::BitCast(BitsTag(), both), addends);
  }

 private:
  // The low byte for each magnitude, and then the high one.
  static constexpr std::array<uint8_t, 256> kTable = [] {
    std::array<uint8_t, 256> table = {};
    for (int code = 1; code < 128; ++code) {
      const uint16_t bits = code > Float8E4M3::kMaxCode ? 0xFFFF : TableEntry<Float8E4M3>(code);
      table[code] = bits % 256;
      table[128 + code] = bits / 256;
    }
    return table;
  }();

  Bytes tables_[4];
};

// A factor that is no power of two has a second form, for the codes whose significand is 1.5. Their
// entries are marked by their lowest bit.
template <bool kTwoFactors>
class E2M1Words {
 public:
  using Lane = uint32_t;
  static constexpr int kPairs = 4;

  HWY_INLINE E2M1Words() : table_(hn::LoadU(BitsTag(), kTable.data())) {}

  HWY_INLINE Floats Decode(Bytes words, Bits addends, int pair) const {
    const BitsTag d;
    const hn::ScalableTag<uint64_t> two_words;
    const auto first_bits = hn::Set(two_words, 0x0024002000040000 + 0x0008000800080008 * pair);
    const Bits codes = hn::BitCast(
        d, hn::MultiRotateRight(hn::BitCast(two_words, words), hn::BitCast(ByteTag(), first_bits)));
    const Bits values =
        hn::TableLookupLanes(table_, hn::IndicesFromVec(d, hn::And(codes, hn::Set(d, 31))));
    if constexpr (!kTwoFactors) return Scaled(values, addends);
    const auto marked = hn::TestBit(values, hn::Set(d, 1));
    return Scaled(values, hn::IfThenElse(marked, hn::DupOdd(addends), hn::DupEven(addends)));
  }

 private:
  // Twice, since an index has a fifth bit.
  static constexpr std::array<uint16_t, 32> kTable = [] {
    constexpr uint16_t kHalf = 1 << (kMantissaBits - 1);
    std::array<uint16_t, 32> table = {};
    for (int i = 0; i < 32; ++i) {
      uint16_t bits = i % 8 == 0 ? 0 : TableEntry<Float4E2M1>(i % 8);
      if (kTwoFactors && (bits & kHalf) != 0) bits += 1 - kHalf;
      table[i] = i % 16 < 8 ? bits : bits | kSign;
    }
    return table;
  }();

  Bits table_;
};

bool HasTwoFactors(const MatmulInput& input) {
  return input.scales != nullptr && input.format.scale_type == DType::kFloat8E4M3;
}

bool PrepareFactors(const MatmulInput& input, float* factors, int64_t count) {
  const FloatTag d;
  const bool two = HasTwoFactors(input);
  const auto addend = [](Floats factor) HWY_ATTR {
    return hn::Sub(hn::BitCast(BitsTag(), factor),
                   hn::Set(BitsTag(), (BFloat16::kBias - kTableShift) << kMantissaBits));
  };
  auto moderate = hn::IsFinite(hn::Zero(d));
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats factor = hn::Load(d, factors + i);
    moderate = hn::And(moderate, hn::And(hn::Ge(factor, hn::Set(d, 0x1p-110F)),
                                         hn::Le(factor, hn::Set(d, 0x1p110F))));
    const Bits second =
        two ? hn::Sub(addend(hn::Mul(factor, hn::Set(d, 1.5F))), hn::Set(BitsTag(), 1))
            : addend(factor);
    hn::Store(hn::BitCast(d, hn::InterleaveOdd(BitsTag(), addend(factor), second)), d, factors + i);
  }
  return hn::AllTrue(d, moderate);
}

// Turns a cache line of each column, or the fewer `bytes` that are left, into rows of a panel.
// Zeros follow those bytes, and the last column repeats.
template <typename Lane>
void TurnLines(const std::byte* first, int64_t stride, int64_t cols, int64_t bytes, float* rows) {
  HWY_UNROLL(1)
  for (int64_t col = 0; col < cols; col += kFloatLanes) {
    hn::Vec<WordTag> words[kFloatLanes];
    if (bytes >= kCacheLine && col + kFloatLanes <= cols) {
      HWY_UNROLL(16)
      for (int i = 0; i < kFloatLanes; ++i)
        words[i] = LoadBytes(WordTag(), first + (col + i) * stride);
    } else {
      HWY_UNROLL(16)
      for (int i = 0; i < kFloatLanes; ++i) {
        const auto* from =
            reinterpret_cast<const uint8_t*>(first + std::min(col + i, cols - 1) * stride);
        words[i] = hn::BitCast(WordTag(), hn::LoadN(ByteTag(), from, bytes));
      }
    }
    TransposeWords<Lane>(WordTag(), words);
    HWY_UNROLL(16)
    for (int i = 0; i < kFloatLanes; ++i) {
      hn::StoreU(hn::BitCast(FloatTag(), words[i]), FloatTag(), rows + i * kPanelCols + col);
    }
  }
}

// Calls `use(k, v, pairs)` for vector v of each row k of pairs, in order, and `end_chunk()` after
// each chunk.
template <typename Words, typename Use, typename EndChunk>
HWY_INLINE void ForEachPair(const PanelProduct& product, const PairedColumns& b, Lookahead& ahead,
                            const Use& use, const EndChunk& end_chunk) {
  constexpr int64_t kTerms = 2 * Words::kPairs;
  constexpr int64_t kChunkWords = kMaxChunkDepth / kTerms;
  constexpr int64_t kTurned = std::max(kFloatLanes, kChunkWords);
  const Words decoder;
  const int64_t bytes = product.depth * 4 / kTerms;
  const int64_t words = CeilDiv(product.depth, kTerms);
  const float* const factors = b.factors;
  const int block_shift = b.block_shift;
  alignas(kCacheLine) float turned[kTurned * kPanelCols];
  if (product.cols < kPanelCols) std::fill_n(turned, std::min(words, kTurned) * kPanelCols, 0.0F);
  Lookahead own = ahead;  // Stays in registers.
  for (int64_t word = 0; word < words;) {
    const int64_t end = std::min(words, word + kChunkWords);
    for (int64_t line = word; line % kFloatLanes == 0 && line < end; line += kFloatLanes) {
      TurnLines<typename Words::Lane>(b.first + 4 * line, b.input.col_stride, product.cols,
                                      bytes - 4 * line, turned + line % kTurned * kPanelCols);
    }
    HWY_UNROLL(1)
    for (const float* row = turned + word % kTurned * kPanelCols; word < end;
         ++word, row += kPanelCols) {
      own.FetchLines();
      const float* const of_block =
          kTerms == 2 ? row : factors + (word * kTerms >> block_shift) * kPanelCols;
      Bytes codes[kVectors];
      Bits addends[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        codes[v] = hn::BitCast(ByteTag(), hn::Load(FloatTag(), row + v * kFloatLanes));
        addends[v] = hn::BitCast(BitsTag(), hn::Load(FloatTag(), of_block + v * kFloatLanes));
      }
      // The vectors take turns, since each sum waits for its last term.
      HWY_UNROLL(4)
      for (int pair = 0; pair < Words::kPairs; ++pair) {
        HWY_UNROLL(4)
        for (int v = 0; v < kVectors; ++v) {
          use(word * Words::kPairs + pair, v, decoder.Decode(codes[v], addends[v], pair));
        }
      }
    }
    end_chunk();
  }
  ahead = own;
}

template <typename Words, int kRows>
void MultiplyFused(const PanelProduct& product, const PairedColumns& b, float* /*panel*/,
                   Lookahead& ahead) {
  const FloatTag d;
  const float* const a = product.a;
  const int64_t a_stride = product.a_stride;
  bool accumulate = product.accumulate;
  Floats sums[kRows * kVectors];
  HWY_UNROLL(16)
  for (Floats& sum : sums) sum = hn::Zero(d);
  const auto add = [&](int64_t k, int v, Floats right) HWY_ATTR {
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      Floats& sum = sums[r * kVectors + v];
      sum = AddProduct<true>(hn::Set(d, a[r * a_stride + k]), right, sum);
    }
  };
  ForEachPair<Words>(product, b, ahead, add, [&]() HWY_ATTR {
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) {
      float* const to = product.sums + i * kFloatLanes;
      hn::StoreU(accumulate ? hn::Add(hn::LoadU(d, to), sums[i]) : sums[i], d, to);
      sums[i] = hn::Zero(d);
    }
    accumulate = true;
  });
}

template <typename Words>
void MultiplyThroughPanel(const PanelProduct& product, const PairedColumns& b, float* panel,
                          Lookahead& ahead) {
  if constexpr (Words::kPairs == 1) {
    for (int64_t k = 0; k < product.depth; k += 2 * kFloatLanes) {
      TurnLines<typename Words::Lane>(b.first + 2 * k, b.input.col_stride, product.cols,
                                      2 * (product.depth - k), panel + k / 2 * kPanelCols);
    }
  } else {
    const auto store = [&](int64_t k, int v, Floats right) HWY_ATTR {
      hn::StoreU(right, FloatTag(), panel + k * kPanelCols + v * kFloatLanes);
    };
    Lookahead none;
    ForEachPair<Words>(product, b, none, store, [] {});
  }
  PanelProduct packed = product;
  packed.b = panel;
  MultiplyPairedPanelFetching(packed, ahead, product.depth / (2 * Words::kPairs));
}

template <typename Words>
auto ForRows(int64_t rows) {
  constexpr decltype(&MultiplyThroughPanel<Words>) kFused[kMaxFusedRows] = {
      &MultiplyFused<Words, 1>, &MultiplyFused<Words, 2>, &MultiplyFused<Words, 3>,
      &MultiplyFused<Words, 4>};
  return rows <= kMaxFusedRows ? kFused[rows - 1] : &MultiplyThroughPanel<Words>;
}

bool TakesImpl(DType dtype) { return dtype != DType::kFloat8E5M2; }

void MultiplyImpl(const PanelProduct& product, const PairedColumns& b, float* panel,
                  Lookahead& ahead) {
  const auto for_rows = b.input.dtype == DType::kBFloat16 ? &ForRows<BFloat16Words>
                        : !b.input.paired()               ? &ForRows<E4M3Words>
                        : HasTwoFactors(b.input)          ? &ForRows<E2M1Words<true>>
                                                          : &ForRows<E2M1Words<false>>;
  for_rows(product.rows)(product, b, panel, ahead);
}

#else

bool TakesImpl(DType /*dtype*/) { return false; }

// Highway's tables need an entry for every target. Nothing calls these.
bool PrepareFactors(const MatmulInput& /*input*/, float* /*factors*/, int64_t /*count*/) {
  HWY_ABORT("no bfloat16 dot instructions");
}
void MultiplyImpl(const PanelProduct& /*product*/, const PairedColumns& /*b*/, float* /*panel*/,
                  Lookahead& /*ahead*/) {
  HWY_ABORT("no bfloat16 dot instructions");
}

#endif

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(TakesImpl);
HWY_EXPORT(PrepareFactors);
HWY_EXPORT(MultiplyImpl);

bool TakesPairedColumns(DType dtype) { return HWY_DYNAMIC_DISPATCH(TakesImpl)(dtype); }

bool PreparePairedFactors(const MatmulInput& input, float* factors, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(PrepareFactors)(input, factors, count);
}

void MultiplyPairedColumns(const PanelProduct& product, const PairedColumns& b, float* panel,
                           Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(MultiplyImpl)(product, b, panel, ahead);
}

}  // namespace stridewise::cpu
#endif

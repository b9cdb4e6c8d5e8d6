// Decodes elements under any scale, by a multiply in float32 or by a table. E2M1 is first widened
// to E4M3.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/mx/kernels/runs.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/mx/kernels/decode-inl.h"
#include "stridewise/core/mx/kernels/e2m1-inl.h"
#include "stridewise/core/mx/kernels/factors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = kMxBlockSize;
constexpr int64_t kRun = 1024;

// Rounds two vectors of products, whose NaNs are quiet, and gives every NaN the same bits.
template <typename Value>
HWY_INLINE void StoreProducts(const Floats (&products)[2], std::byte* to, bool stream) {
  if constexpr (std::is_same_v<Value, BFloat16> && HWY_IS_LITTLE_ENDIAN) {
    const hn::RebindToUnsigned<HalfTag> d;
    const auto lower = hn::BitCast(d, products[0]);
    const auto upper = hn::BitCast(d, products[1]);
    const auto kept = hn::ConcatOdd(d, upper, lower);
    // With the last kept bit among the dropped ones, a tie is above half just if that bit is odd.
    const auto dropped = hn::OrAnd(hn::ConcatEven(d, upper, lower), kept, hn::Set(d, 1));
    const auto up = hn::ShiftRight<15>(hn::SaturatedSub(dropped, hn::Set(d, 1)));
    const auto nan =
        hn::Gt(hn::And(hn::BitCast(HalfTag(), kept), Half(0x7FFF)), Half(BFloat16::kOverflowCode));
    StoreBytes(
        hn::IfThenElse(nan, Half(BFloat16::kNanCode), hn::BitCast(HalfTag(), hn::Add(kept, up))),
        to, stream);
  } else {
    const Floats nan = hn::BitCast(FloatTag(), Word(kFloatNanBits));
    for (int64_t i = 0; i < 2; ++i) {
      StoreFloats<Value>(hn::IfThenElse(hn::IsNaN(products[i]), nan, products[i]),
                         to + i * kFloatLanes * sizeof(Value), stream);
    }
  }
}

// `count` is a multiple of kStep.
template <typename Value, typename Element, bool kEachColumn>
void DecodeRun(std::byte* values, const std::byte* codes, int64_t count, RunFactors multipliers,
               bool stream) {
  // Not folded into the multipliers, which could overflow.
  const Floats growth = hn::Set(FloatTag(), 1 << kShrinkage<Element>);
  HWY_UNROLL(2)
  for (int64_t i = 0; i < count; i += kHalfLanes) {
    Floats floats[2];
    DecodeShrunk<Element>(codes + i, floats);
    for (int64_t k = 0; k < 2; ++k) {
      floats[k] =
          hn::Mul(hn::Mul(floats[k], growth), multipliers.At<kEachColumn>(i + k * kFloatLanes));
    }
    StoreProducts<Value>(floats, values + i * sizeof(Value), stream);
  }
}

// To bfloat16, along rows, in a third of the instructions. Away from the ends of the range,
// rounding a product depends only on the element's mantissa, of kBits. So each block has a table of
// what each mantissa adds to the element's bits, as an MX scale would.
template <typename Element, int kBits>
void DecodeByTables(std::byte* values, const std::byte* codes, int64_t count,
                    RunFactors multipliers, bool stream) {
  using Decoder = MxDecoder<Element>;
  constexpr int kEntries = 1 << kBits;
  constexpr int64_t kScreened = 4 * kStep;
  constexpr int64_t kShortest = kBits == 1 ? kNvFp4.block.cols : kScreened;
  constexpr uint32_t kLeast = 27U << 23;  // 2^-100, and then the distance to 2^100.
  constexpr uint32_t kRange = 200U << 23;
  alignas(64) int16_t tables[kRun / kShortest * kEntries + 8];
  const int64_t blocks = ((count - 1) >> multipliers.shift) + 1;
  uint32_t furthest = 0;
  for (int64_t block = 0; block < blocks; ++block) {
    const float multiplier = multipliers.each[block];
    furthest = std::max(furthest, BitsOf(multiplier) - kLeast);
    for (int m = 0; m < kEntries; ++m) {
      const uint32_t bits = BitsOf(multiplier * (1 + static_cast<float>(m) / kEntries));
      tables[block * kEntries + m] = static_cast<int16_t>(
          ShiftRightToEven(bits, 16) - (m << (7 - kBits)) - (Element::kBias << 7));
    }
  }
  std::fill_n(tables + blocks * kEntries, 8, 0);
  // The two bytes of a table's first entry. A wide vector reaches into the next block's table.
  const Halves first = hn::Add(
      Half(0x0100),
      hn::IfThenElseZero(hn::Ge(hn::Iota(HalfTag(), 0), Half(kShortest)), Half(0x0202 * kEntries)));

  for (int64_t done = 0; done < count; done += kScreened) {
    std::byte* to = values + done * sizeof(BFloat16);
    const int64_t length = std::min(kScreened, count - done);
    if (furthest > kRange || length < kScreened ||
        (kBits > 1 && !Decoder::template AllPlain<kScreened>(codes + done))) {
      DecodeRun<BFloat16, Element, false>(to, codes + done, length, multipliers.From(done), stream);
      continue;
    }
    const int16_t* own = tables + (done >> multipliers.shift) * kEntries;
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kScreened; i += kHalfLanes) {
      const Halves placed = Decoder::Load(codes + done + i);
      const Halves mantissa = hn::And(hn::ShiftRight<7 - kBits>(placed), Half(kEntries - 1));
      const Halves added =
          hn::TableLookupBytes(hn::LoadDup128(HalfTag(), own + i / kShortest * kEntries),
                               hn::MulAdd(mantissa, Half(0x0202), first));
      StoreBytes(Decoder::Plain(placed, added), to + i * sizeof(BFloat16), stream);
    }
  }
}

void DecodeBlocksImpl(OutputTile values, InputTile codes, MxElement element, const BlockTile& tile,
                      const float* multipliers, Stores stores, int64_t ahead) {
  const auto decode = VisitMxValueType(tile.dtype, [&]<typename Value>() {
    const bool each = tile.col_shift == 0;
    if (std::is_same_v<Value, BFloat16> && !each && HWY_IS_LITTLE_ENDIAN) {
      if (element == MxElement::kE2M1) return &DecodeByTables<Float8E4M3, 1>;
      if (element == MxElement::kE4M3) return &DecodeByTables<Float8E4M3, 3>;
    }
    if (element == MxElement::kE5M2) {
      return each ? &DecodeRun<Value, Float8E5M2, true> : &DecodeRun<Value, Float8E5M2, false>;
    }
    return each ? &DecodeRun<Value, Float8E4M3, true> : &DecodeRun<Value, Float8E4M3, false>;
  });
  const int halving = element == MxElement::kE2M1 ? 1 : 0;
  alignas(64) std::byte widened[kRun];
  const auto decode_run = [&](std::byte* to, const std::byte* from, int64_t count,
                              RunFactors factors, bool stream) HWY_ATTR {
    for (int64_t i = 0; i < count >> halving; i += kCacheLine) PrefetchBeyond(from, ahead + i);
    for (int64_t i = 0; i < count && halving != 0; i += kStep) WidenE2M1(widened + i, from + i / 2);
    decode(to, halving != 0 ? widened : from, count, factors, stream);
  };

  const int64_t rest = tile.shape.cols % kStep;
  const int64_t whole = tile.shape.cols - rest;
  std::byte padded_codes[kStep] = {};
  std::byte padded[kStep * sizeof(float)];
  for (int64_t row = 0; row < tile.shape.rows; ++row) {
    const RunFactors of_row{multipliers + tile.RowStart(row), tile.col_shift};
    const bool stream = MayStream(stores, values.at(row, 0));
    for (int64_t col = 0; col < whole; col += kRun) {
      decode_run(values.at(row, col), codes.at(row, col >> halving), std::min(kRun, whole - col),
                 of_row.From(col), stream);
    }
    if (rest == 0) continue;
    std::memcpy(padded_codes, codes.at(row, whole >> halving), rest >> halving);
    decode_run(padded, padded_codes, kStep, of_row.From(whole), false);
    std::memcpy(values.at(row, whole), padded, rest * ElementSize(tile.dtype));
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(DecodeBlocksImpl);

void DecodeBlocks(OutputTile values, InputTile codes, MxElement element, const BlockTile& tile,
                  const float* multipliers, Stores stores, int64_t ahead) {
  HWY_DYNAMIC_DISPATCH(DecodeBlocksImpl)(values, codes, element, tile, multipliers, stores, ahead);
}

}  // namespace stridewise::cpu
#endif

// Encodes values under any scale. A run is scaled in float32 and rounded to odd in bfloat16, and
// then encode-inl.h takes it as an MX block whose scale is one.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/mx/kernels/runs.h"
#include "stridewise/core/mx/kernels/scales.h"
#include "stridewise/core/numeric/mx_block.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/mx/kernels/encode-inl.h"
#include "stridewise/core/mx/kernels/factors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStep = MxEncoder<Float8E4M3>::kStep;
constexpr int64_t kRun = 8 * kStep;

// A vector of bfloat16 is its even elements shifted and its odd ones masked, so no lane moves.
// `scale(floats, parity)` scales either.
template <typename Scale>
HWY_INLINE Halves ScaleInPlace(const std::byte* bf16, Halves one, const Scale& scale) {
  const hn::RebindToUnsigned<HalfTag> d;
  const hn::RebindToUnsigned<WordTag> words;
  const auto pairs = LoadBytes(words, bf16);
  const auto scaled = [&](auto bits, int parity) HWY_ATTR {
    return hn::BitCast(words, scale(hn::BitCast(FloatTag(), bits), parity));
  };
  const auto even = scaled(hn::ShiftLeft<16>(pairs), 0);
  const auto odd = scaled(hn::And(pairs, hn::Set(words, 0xFFFF0000)), 1);
  const auto kept = hn::OddEven(hn::BitCast(d, odd), hn::BitCast(d, hn::ShiftRight<16>(even)));
  const auto dropped = hn::OddEven(hn::BitCast(d, hn::ShiftLeft<16>(odd)), hn::BitCast(d, even));
  return hn::BitCast(HalfTag(), hn::Or(kept, hn::Min(dropped, hn::BitCast(d, one))));
}

template <typename Value>
constexpr bool kScalesInPlace = std::is_same_v<Value, BFloat16> && HWY_IS_LITTLE_ENDIAN;

// For that, puts the even factors of each vector of columns before the odd ones.
void SplitByParity(float* split, const float* factors, int64_t count) {
  const FloatTag d;
  for (int64_t i = 0; i < count; i += kHalfLanes) {
    Floats even;
    Floats odd;
    hn::LoadInterleaved2(d, factors + i, even, odd);
    hn::Store(even, d, split + i);
    hn::Store(odd, d, split + i + kFloatLanes);
  }
}

// Scales `count` values, a multiple of 32.
template <typename Value, bool kEachColumn, bool kDivide>
void ScaleRun(std::byte* bf16, const std::byte* values, int64_t count, RunFactors factors,
              int64_t ahead) {
  constexpr int64_t kSize = sizeof(Value);
  const auto apply = [](Floats value, Floats factor) HWY_ATTR {
    return kDivide ? hn::Div(value, factor) : hn::Mul(value, factor);
  };
  // The minimum with a known 1 would be compiled to two instructions.
  const volatile int unknown = 1;
  const Halves one = Half(unknown);
  const auto scale = [&](int64_t i) HWY_ATTR {
    const Floats lower = factors.At<kEachColumn>(i);
    const Floats upper = factors.At<kEachColumn>(i + kFloatLanes);
    if constexpr (!kScalesInPlace<Value>) {
      return RoundToOdd(apply(LoadValues<Value>(values + i * kSize), lower),
                        apply(LoadValues<Value>(values + (i + kFloatLanes) * kSize), upper));
    } else {
      // Only the widest vector spans two blocks of a row.
      const Floats both = kHalfLanes > 16 ? hn::ConcatUpperLower(FloatTag(), upper, lower) : lower;
      return ScaleInPlace(values + i * kSize, one, [&](Floats value, int parity) HWY_ATTR {
        return apply(value, !kEachColumn ? both : parity == 0 ? lower : upper);
      });
    }
  };
  HWY_UNROLL(2)
  for (int64_t first = 0; first < count; first += 32) {
    for (int64_t byte = 0; byte < 32 * kSize; byte += kCacheLine) {
      PrefetchBeyond(values, ahead + first * kSize + byte);
    }
    for (int64_t i = 0; i < 32; i += kHalfLanes) {
      StoreBytes(scale(first + i), bf16 + (first + i) * kBf16Bytes);
    }
  }
}

HWY_NOINLINE int LargestMagnitude(const std::byte* bf16, int64_t count) {
  Halves largest = Half(0);
  for (int64_t i = 0; i < count; i += kHalfLanes) {
    largest = hn::Max(largest, Magnitude(LoadBytes(HalfTag(), bf16 + i * kBf16Bytes)));
  }
  return hn::ReduceMax(HalfTag(), largest);
}

// `count` is a multiple of kStep.
template <typename Element>
void EncodeRun(std::byte* codes, const std::byte* bf16, int64_t count, bool in_range, bool stream) {
  using Encoder = MxEncoder<Element>;
  // The encoder takes no NaN, and saturates 8-bit elements only within their last binade.
  constexpr int kLimit =
      Encoder::kPerByte == 2 ? BFloat16::kOverflowCode + 1 : (128 + Element::kMaxExponent) << 7;
  if (!in_range && LargestMagnitude(bf16, count) >= kLimit) {
    std::memset(codes, 0, count / Encoder::kPerByte);
    HWY_UNROLL(1)
    for (int64_t i = 0; i < count; ++i) {
      const float scaled = LoadUnaligned<BFloat16>(bf16 + i * kBf16Bytes).ToFloat();
      codes[i / Encoder::kPerByte] |= std::byte{EncodeScaled<Element>(scaled).bits}
                                      << (i % Encoder::kPerByte * 4);
    }
    return;
  }
  const Halves floor = Encoder::Floors(Half(127));
  for (int64_t i = 0; i < count; i += kStep) {
    Encoder::Encode(
        codes + i / Encoder::kPerByte, bf16 + i * kBf16Bytes,
        [floor](int64_t) HWY_ATTR { return floor; }, stream);
  }
}

void EncodeBlocksImpl(OutputTile codes, MxElement element, InputTile values, const BlockTile& tile,
                      Factors factors, Stores stores, int64_t ahead) {
  const auto scale = VisitMxValueType(tile.dtype, [&]<typename Value>() {
    if (tile.col_shift == 0) {
      return factors.divide ? &ScaleRun<Value, true, true> : &ScaleRun<Value, true, false>;
    }
    return factors.divide ? &ScaleRun<Value, false, true> : &ScaleRun<Value, false, false>;
  });
  const auto encode =
      VisitMxElement(element, []<typename Element>() { return &EncodeRun<Element>; });
  const int64_t size = ElementSize(tile.dtype);
  const int halving = element == MxElement::kE2M1 ? 1 : 0;
  const int64_t rest = tile.shape.cols % kStep;
  const int64_t whole = tile.shape.cols - rest;
  alignas(64) std::byte bf16[kRun * kBf16Bytes];
  alignas(64) std::byte padded[kStep * sizeof(float)];
  alignas(64) std::byte padded_codes[kStep];
  if (rest != 0) std::memset(padded, 0, sizeof(padded));
  alignas(64) float split[kMaxBlocksAtOnce];
  if (tile.col_shift == 0 && tile.dtype == DType::kBFloat16 && kScalesInPlace<BFloat16>) {
    SplitByParity(split, factors.each, RoundUp(tile.shape.cols, 32));
    factors.each = split;
  }

  for (int64_t row = 0; row < tile.shape.rows; ++row) {
    const RunFactors of_row{factors.each + tile.RowStart(row), tile.col_shift};
    std::byte* to = codes.at(row, 0);
    const bool stream = stores == Stores::kStreaming && BytesToLine(to) == 0;
    for (int64_t col = 0; col < whole; col += kRun) {
      const int64_t count = std::min(kRun, whole - col);
      scale(bf16, values.at(row, col), count, of_row.From(col), ahead);
      encode(to + (col >> halving), bf16, count, factors.in_range, stream);
    }
    if (rest == 0) continue;
    const int64_t count = RoundUp(rest, 32);
    const std::byte* from = values.at(row, whole);
    if (count != rest) from = static_cast<std::byte*>(std::memcpy(padded, from, rest * size));
    std::memset(bf16, 0, kStep * kBf16Bytes);
    scale(bf16, from, count, of_row.From(whole), ahead);
    encode(padded_codes, bf16, kStep, factors.in_range, false);
    std::memcpy(to + (whole >> halving), padded_codes, rest >> halving);
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(EncodeBlocksImpl);

void EncodeBlocks(OutputTile codes, MxElement element, InputTile values, const BlockTile& tile,
                  Factors factors, Stores stores, int64_t ahead) {
  HWY_DYNAMIC_DISPATCH(EncodeBlocksImpl)(codes, element, values, tile, factors, stores, ahead);
}

}  // namespace stridewise::cpu
#endif

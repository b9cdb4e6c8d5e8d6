// Encodes values under any scale. A run is scaled in float32 and rounded to odd in bfloat16, and
// then encode-inl.h takes it as an MX block whose scale is one.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/mx/kernels/runs.h"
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

// Scales `count` values, a multiple of 32. Returns the largest magnitude of the results.
template <typename Value, bool kEachColumn, bool kDivide>
int ScaleRun(std::byte* bf16, const std::byte* values, int64_t count, RunFactors factors,
             int64_t ahead) {
  constexpr int64_t kSize = sizeof(Value);
  const auto scaled = [&](int64_t i) HWY_ATTR {
    const Floats value = LoadValues<Value>(values + i * kSize);
    const Floats factor = factors.At<kEachColumn>(i);
    return kDivide ? hn::Div(value, factor) : hn::Mul(value, factor);
  };
  Halves largest = Half(0);
  HWY_UNROLL(2)
  for (int64_t first = 0; first < count; first += 32) {
    for (int64_t byte = 0; byte < 32 * kSize; byte += kCacheLine) {
      PrefetchBeyond(values, ahead + first * kSize + byte);
    }
    for (int64_t i = 0; i < 32; i += kHalfLanes) {
      const Halves result = RoundToOdd(scaled(first + i), scaled(first + i + kFloatLanes));
      largest = hn::Max(largest, Magnitude(result));
      StoreBytes(result, bf16 + (first + i) * kBf16Bytes);
    }
  }
  return hn::ReduceMax(HalfTag(), largest);
}

// `count` is a multiple of kStep, and `largest` what ScaleRun returned.
template <typename Element>
void EncodeRun(std::byte* codes, const std::byte* bf16, int64_t count, int largest, bool stream) {
  using Encoder = MxEncoder<Element>;
  // The encoder takes no NaN, and saturates 8-bit elements only within their last binade.
  constexpr int kLimit =
      Encoder::kPerByte == 2 ? BFloat16::kOverflowCode + 1 : (128 + Element::kMaxExponent) << 7;
  if (HWY_UNLIKELY(largest >= kLimit)) {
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

  for (int64_t row = 0; row < tile.shape.rows; ++row) {
    const RunFactors of_row{factors.each + tile.RowStart(row), tile.col_shift};
    std::byte* to = codes.at(row, 0);
    const bool stream = stores == Stores::kStreaming && BytesToLine(to) == 0;
    for (int64_t col = 0; col < whole; col += kRun) {
      const int64_t count = std::min(kRun, whole - col);
      const int largest = scale(bf16, values.at(row, col), count, of_row.From(col), ahead);
      encode(to + (col >> halving), bf16, count, largest, stream);
    }
    if (rest == 0) continue;
    const int64_t count = RoundUp(rest, 32);
    const std::byte* from = values.at(row, whole);
    if (count != rest) from = static_cast<std::byte*>(std::memcpy(padded, from, rest * size));
    std::memset(bf16, 0, kStep * kBf16Bytes);
    encode(padded_codes, bf16, kStep, scale(bf16, from, count, of_row.From(whole), ahead), false);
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

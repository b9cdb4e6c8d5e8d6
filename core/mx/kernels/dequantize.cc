// Dequantizes 32 elements of a row at a time. They share one scale, or columnwise have one each.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/runs.h"
#include "stridewise/core/numeric/mx_scales.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/mx/kernels/decode-inl.h"
#include "stridewise/core/mx/kernels/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

// Loads a scale code for each lane, starting at element `i` of the 32.
template <MxDirection kDirection, class D>
HWY_INLINE hn::Vec<D> LoadScales(D d, const std::byte* scales, int64_t i) {
  if constexpr (kDirection == MxDirection::kRowwise) {
    return hn::Set(d, static_cast<uint8_t>(*scales));
  } else {
    return hn::PromoteTo(d, LoadBytes(hn::Rebind<uint8_t, D>(), scales + i));
  }
}

template <typename Value, typename Element, MxDirection kDirection>
HWY_INLINE void DequantizeThroughFloat(std::byte* values, const std::byte* codes,
                                       const std::byte* scales, bool stream) {
  const FloatTag d;
  for (int64_t i = 0; i < kMxBlockSize; i += kFloatLanes) {
    // Codes 0 and 255 are the two that are not a float's exponent field.
    const auto scale = LoadScales<kDirection>(WordTag(), scales, i);
    const auto multiplier =
        hn::IfThenElse(hn::Eq(scale, Word(Float8E8M0::kNanCode)), Word(kFloatNanBits),
                       hn::Max(hn::ShiftLeft<23>(scale), Word(BitsOf(Float8E8M0{0}.ToFloat()))));
    const Floats product = hn::Mul(LoadFloats<Element>(codes + i), hn::BitCast(d, multiplier));
    StoreFloats<Value>(
        hn::IfThenElse(hn::IsNaN(product), hn::BitCast(d, Word(kFloatNanBits)), product),
        values + i * sizeof(Value), stream);
  }
}

// MxDecoder::Exponents for the lanes from element `i` on.
template <typename Element, MxDirection kDirection>
HWY_INLINE Halves Exponents(const std::byte* scales, int64_t i) {
  if constexpr (kDirection == MxDirection::kRowwise) {
    return MxDecoder<Element>::Exponents(static_cast<int>(scales[i / kMxBlockSize]));
  } else {
    return MxDecoder<Element>::Exponents(LoadScales<kDirection>(HalfTag(), scales, i));
  }
}

// Converts bfloat16 values, none of which is NaN, to Value.
template <typename Value>
HWY_INLINE void StoreAs(Halves bf16, std::byte* to, bool stream) {
  const auto values = hn::BitCast(hn::Rebind<hwy::bfloat16_t, HalfTag>(), bf16);
  const Floats lower = hn::PromoteLowerTo(FloatTag(), values);
  const Floats upper = hn::PromoteUpperTo(FloatTag(), values);
  if constexpr (std::is_same_v<Value, BFloat16>) {
    StoreBytes(bf16, to, stream);
  } else if constexpr (kConvertsInHardware<Value>) {
    StoreBytes(hn::Combine(hn::Twice<Float16Tag>(), hn::DemoteTo(Float16Tag(), upper),
                           hn::DemoteTo(Float16Tag(), lower)),
               to, stream);
  } else {
    StoreFloats<Value>(lower, to, stream);
    StoreFloats<Value>(upper, to + kFloatLanes * sizeof(Value), stream);
  }
}

constexpr int64_t kPlainBlocks = 4;
constexpr int64_t kPlainElements = kPlainBlocks * kMxBlockSize;

template <typename Value, typename Element, MxDirection kDirection>
void DequantizeRow(std::byte* values, const std::byte* codes, const std::byte* scales,
                   int64_t steps, bool stream) {
  constexpr bool kPairs = std::is_same_v<Element, Float4E2M1>;
  constexpr int64_t kCodeBytes = kPairs ? kMxBlockSize / 2 : kMxBlockSize;
  using Wide = std::conditional_t<kPairs, Float8E4M3, Element>;
  using Decoder = MxDecoder<Wide>;
  constexpr int64_t kScaleBytes = kDirection == MxDirection::kRowwise ? 1 : kMxBlockSize;
  const Prefetcher prefetcher(steps * kCodeBytes);
  const bool all_normal = Decoder::StaysNormal(scales, steps * kScaleBytes);
  for (int64_t step = 0; step < steps; step += kPlainBlocks) {
    const int64_t blocks = std::min(kPlainBlocks, steps - step);
    std::byte* to = values + step * kMxBlockSize * sizeof(Value);
    const std::byte* from = codes + step * kCodeBytes;
    const std::byte* scale = scales + step * kScaleBytes;
    for (int64_t i = 0; i < kPlainBlocks * kCodeBytes; i += kCacheLine) prefetcher.After(from + i);
    alignas(kCacheLine) std::byte widened[kPlainElements];
    if constexpr (kPairs) {
      for (int64_t b = 0; b < blocks; ++b) {
        WidenE2M1(widened + b * kMxBlockSize, from + b * kCodeBytes);
      }
      from = widened;
    }
    if (blocks == kPlainBlocks &&
        (all_normal || Decoder::StaysNormal(scale, kPlainBlocks * kScaleBytes)) &&
        (kPairs || Decoder::template AllPlain<kPlainElements>(from))) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < kPlainElements; i += kHalfLanes) {
        StoreAs<Value>(
            Decoder::Plain(Decoder::Load(from + i), Exponents<Wide, kDirection>(scale, i)),
            to + i * sizeof(Value), stream);
      }
      continue;
    }
    HWY_UNROLL(1)
    for (int64_t b = 0; b < blocks; ++b) {
      if (std::is_same_v<Value, BFloat16> && Decoder::StaysNormal(scale, kScaleBytes)) {
        for (int64_t i = 0; i < kMxBlockSize; i += kHalfLanes) {
          StoreBytes(Decoder::Any(Decoder::Load(from + i), Exponents<Wide, kDirection>(scale, i)),
                     to + i * sizeof(Value), stream);
        }
      } else {
        DequantizeThroughFloat<Value, Wide, kDirection>(to, from, scale, stream);
      }
      to += kMxBlockSize * sizeof(Value);
      from += kMxBlockSize;
      scale += kScaleBytes;
    }
  }
}

template <MxDirection kDirection>
auto ChooseDequantizeRow(DType value_dtype, MxElement element) {
  return VisitMxValueType(value_dtype, [&]<typename Value>() {
    return VisitMxElement(
        element, []<typename Element>() { return &DequantizeRow<Value, Element, kDirection>; });
  });
}

void DequantizeMxRunImpl(std::byte* values, DType value_dtype, const std::byte* codes,
                         const std::byte* scales, int64_t blocks, MxElement element,
                         Stores stores) {
  const auto dequantize = ChooseDequantizeRow<MxDirection::kRowwise>(value_dtype, element);
  dequantize(values, codes, scales, blocks, MayStream(stores, values));
}

void DequantizeMxColumnsImpl(OutputTile values, DType value_dtype, InputTile codes,
                             const std::byte* scales, TileShape shape, MxElement element,
                             Stores stores) {
  const auto dequantize = ChooseDequantizeRow<MxDirection::kColumnwise>(value_dtype, element);
  const int64_t per_byte = MxElementsPerByte(element);
  const int64_t rest = shape.cols % kMxBlockSize;
  const int64_t done = shape.cols - rest;
  std::byte padded_scales[kMxBlockSize] = {};
  std::byte padded_codes[kMxBlockSize] = {};
  std::byte padded[kMxBlockSize * sizeof(float)];
  std::memcpy(padded_scales, scales + done, rest);
  for (int64_t row = 0; row < shape.rows; ++row) {
    std::byte* to = values.at(row, 0);
    dequantize(to, codes.at(row, 0), scales, done / kMxBlockSize, MayStream(stores, to));
    if (rest == 0) continue;
    std::memcpy(padded_codes, codes.at(row, done / per_byte), rest / per_byte);
    dequantize(padded, padded_codes, padded_scales, 1, false);
    std::memcpy(values.at(row, done), padded, rest * ElementSize(value_dtype));
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(DequantizeMxRunImpl);
HWY_EXPORT(DequantizeMxColumnsImpl);

void DequantizeMxRun(std::byte* values, DType value_dtype, const std::byte* codes,
                     const std::byte* scales, int64_t blocks, MxElement element, Stores stores) {
  const auto run = HWY_DYNAMIC_DISPATCH(DequantizeMxRunImpl);
  run(values, value_dtype, codes, scales, blocks, element, stores);
}

void DequantizeMxColumns(OutputTile values, DType value_dtype, InputTile codes,
                         const std::byte* scales, TileShape shape, MxElement element,
                         Stores stores) {
  const auto run = HWY_DYNAMIC_DISPATCH(DequantizeMxColumnsImpl);
  run(values, value_dtype, codes, scales, shape, element, stores);
}

}  // namespace stridewise::cpu
#endif

#include "stridewise/tools/cli/checkpoint/commands/deviation.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/runs.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "stridewise/core/cpu/small_float-inl.h"
#include "stridewise/core/mx/kernels/e2m1-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cli::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace simd = cpu::HWY_NAMESPACE;

// Few enough that sums in float lanes lose little.
constexpr int64_t kBlocksPerSum = 128;

using HalfTag = hn::Rebind<int16_t, simd::FloatTag>;

// The hardware's conversions. simd::LoadFloats takes twice as long, to give a NaN its exact bits.
template <typename Value>
HWY_INLINE simd::Floats Widen(hn::Vec<HalfTag> bits) {
  using Half = std::conditional_t<std::is_same_v<Value, Float16>, hwy::float16_t, hwy::bfloat16_t>;
  return hn::PromoteTo(simd::FloatTag(), hn::BitCast(hn::Rebind<Half, HalfTag>(), bits));
}

template <typename Value>
HWY_INLINE simd::Floats LoadValues(const std::byte* from) {
  if constexpr (std::is_same_v<Value, float>) {
    return simd::LoadFloats<float>(from);
  } else {
    return Widen<Value>(simd::LoadBytes(HalfTag(), from));
  }
}

// Moved into the fields of a float16, a finite E4M3 code stands for 1/256 of its value.
HWY_INLINE simd::Floats LoadCodes(const std::byte* from) {
  const HalfTag d;
  const auto codes = hn::PromoteTo(d, simd::LoadBytes(hn::Rebind<int8_t, HalfTag>(), from));
  const auto halves = hn::AndNot(hn::Set(d, 0x4000), hn::ShiftLeft<7>(codes));
  return hn::Mul(Widen<Float16>(halves), hn::Set(simd::FloatTag(), 256.0F));
}

template <typename Value>
Deviation MeasureBlocks(const std::byte* values, const std::byte* codes, const std::byte* scales,
                        int64_t blocks) {
  // Squares are summed in units of the largest scale, where they neither overflow nor vanish.
  uint8_t largest = 0;
  for (int64_t i = 0; i < blocks; ++i) largest = std::max(largest, static_cast<uint8_t>(scales[i]));
  const float unit = Float8E8M0{largest}.ToFloat();

  const simd::FloatTag d;
  const auto per_unit = hn::Set(d, 1 / unit);
  auto squared_error = hn::Zero(d);
  auto squared_signal = hn::Zero(d);
  auto max_error = hn::Zero(d);
  for (int64_t block = 0; block < blocks; ++block) {
    const auto scale = hn::Set(d, LoadUnaligned<Float8E8M0>(scales + block).ToFloat());
    for (int64_t lane = 0; lane < kMxBlockSize; lane += simd::kFloatLanes) {
      const int64_t i = block * kMxBlockSize + lane;
      const auto value = LoadValues<Value>(values + i * sizeof(Value));
      const auto error = hn::AbsDiff(value, hn::Mul(LoadCodes(codes + i), scale));
      const auto error_units = hn::Mul(error, per_unit);
      const auto value_units = hn::Mul(value, per_unit);
      squared_error = hn::MulAdd(error_units, error_units, squared_error);
      squared_signal = hn::MulAdd(value_units, value_units, squared_signal);
      max_error = hn::Max(max_error, error);
    }
  }
  const double squared_unit = double{unit} * unit;
  return {hn::ReduceSum(d, squared_error) * squared_unit,
          hn::ReduceSum(d, squared_signal) * squared_unit, hn::ReduceMax(d, max_error)};
}

Deviation MeasureDeviationImpl(const std::byte* values, DType value_dtype, const std::byte* codes,
                               MxElement element, const std::byte* scales, int64_t blocks) {
  const auto measure =
      cpu::VisitMxValueType(value_dtype, []<typename Value>() { return &MeasureBlocks<Value>; });
  Deviation total;
  for (int64_t block = 0; block < blocks; block += kBlocksPerSum) {
    const int64_t i = block * kMxBlockSize;
    const int64_t count = std::min(kBlocksPerSum, blocks - block);
    const std::byte* first = codes + i / MxElementsPerByte(element);
    std::byte widened[kBlocksPerSum * kMxBlockSize];
    if (element == MxElement::kE2M1) {
      for (int64_t j = 0; j < count * kMxBlockSize; j += kMxBlockSize) {
        simd::WidenE2M1(widened + j, first + j / 2);
      }
      first = widened;
    }
    total += measure(values + i * ElementSize(value_dtype), first, scales + block, count);
  }
  return total;
}

}  // namespace
}  // namespace stridewise::cli::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cli {

HWY_EXPORT(MeasureDeviationImpl);

Deviation MeasureDeviation(const std::byte* values, DType value_dtype, const std::byte* codes,
                           MxElement element, const std::byte* scales, int64_t blocks) {
  return HWY_DYNAMIC_DISPATCH(MeasureDeviationImpl)(values, value_dtype, codes, element, scales,
                                                    blocks);
}

}  // namespace stridewise::cli
#endif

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

// Two vectors go to sums of their own, so that neither waits for the other's additions.
constexpr int64_t kPair = 2 * simd::kFloatLanes;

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

// Squares are summed in a unit near the largest value, where they neither overflow nor vanish.
class Sums {
 public:
  explicit HWY_INLINE Sums(float unit)
      : unit_(unit),
        per_unit_(hn::Set(simd::FloatTag(), 1 / unit)),
        squared_error_(hn::Zero(simd::FloatTag())),
        squared_signal_(squared_error_),
        max_error_(squared_error_) {}

  HWY_INLINE void Add(simd::Floats value, simd::Floats decoded) {
    const auto error = hn::AbsDiff(value, decoded);
    const auto error_units = hn::Mul(error, per_unit_);
    const auto value_units = hn::Mul(value, per_unit_);
    squared_error_ = hn::MulAdd(error_units, error_units, squared_error_);
    squared_signal_ = hn::MulAdd(value_units, value_units, squared_signal_);
    max_error_ = hn::Max(max_error_, error);
  }

  HWY_INLINE Deviation Total() const {
    const simd::FloatTag d;
    const double squared_unit = double{unit_} * unit_;
    return {hn::ReduceSum(d, squared_error_) * squared_unit,
            hn::ReduceSum(d, squared_signal_) * squared_unit, hn::ReduceMax(d, max_error_)};
  }

 private:
  float unit_;
  simd::Floats per_unit_;
  simd::Floats squared_error_;
  simd::Floats squared_signal_;
  simd::Floats max_error_;
};

template <typename Value>
Deviation MeasureBlocks(const std::byte* values, const std::byte* codes, const std::byte* scales,
                        int64_t blocks) {
  uint8_t largest = 0;
  for (int64_t i = 0; i < blocks; ++i) largest = std::max(largest, static_cast<uint8_t>(scales[i]));
  Sums even(Float8E8M0{largest}.ToFloat());
  Sums odd = even;
  for (int64_t block = 0; block < blocks; ++block) {
    const auto scale =
        hn::Set(simd::FloatTag(), LoadUnaligned<Float8E8M0>(scales + block).ToFloat());
    const auto add = [&](Sums& sums, int64_t i) HWY_ATTR {
      sums.Add(LoadValues<Value>(values + i * sizeof(Value)), hn::Mul(LoadCodes(codes + i), scale));
    };
    for (int64_t lane = 0; lane < kMxBlockSize; lane += kPair) {
      add(even, block * kMxBlockSize + lane);
      add(odd, block * kMxBlockSize + lane + simd::kFloatLanes);
    }
  }
  return even.Total() += odd.Total();
}

// `count` is a multiple of kPair.
template <typename Value>
Deviation CompareInUnit(const std::byte* values, const std::byte* decoded, int64_t count,
                        float unit) {
  Sums even(unit);
  Sums odd = even;
  const auto add = [&](Sums& sums, int64_t i) HWY_ATTR {
    sums.Add(LoadValues<Value>(values + i * sizeof(Value)),
             LoadValues<float>(decoded + i * sizeof(float)));
  };
  for (int64_t i = 0; i < count; i += kPair) {
    add(even, i);
    add(odd, i + simd::kFloatLanes);
  }
  return even.Total() += odd.Total();
}

Deviation CompareValuesImpl(const std::byte* values, DType value_dtype, const std::byte* decoded,
                            int64_t count) {
  const auto in_unit =
      cpu::VisitMxValueType(value_dtype, []<typename Value>() { return &CompareInUnit<Value>; });
  // The unit 1 suits all but extreme values, which take a second pass.
  const auto compare = [&](const std::byte* a, const std::byte* b, int64_t length) {
    const Deviation first = in_unit(a, b, length, 1);
    if (first.squared_signal < 0x1p-80) return in_unit(a, b, length, 0x1p-90F);
    return first.squared_signal > 0x1p100 ? in_unit(a, b, length, 0x1p75F) : first;
  };
  const int64_t size = ElementSize(value_dtype);
  const int64_t whole = count - count % kPair;
  constexpr int64_t kRun = kBlocksPerSum * kMxBlockSize;
  Deviation total;
  for (int64_t i = 0; i < whole; i += kRun) {
    total += compare(values + i * size, decoded + i * sizeof(float), std::min(kRun, whole - i));
  }
  std::byte last[2][kPair * sizeof(float)] = {};
  std::copy(values + whole * size, values + count * size, last[0]);
  std::copy(decoded + whole * sizeof(float), decoded + count * sizeof(float), last[1]);
  return total += compare(last[0], last[1], kPair);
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
HWY_EXPORT(CompareValuesImpl);

Deviation CompareValues(const std::byte* values, DType value_dtype, const std::byte* decoded,
                        int64_t count) {
  return HWY_DYNAMIC_DISPATCH(CompareValuesImpl)(values, value_dtype, decoded, count);
}

Deviation MeasureDeviation(const std::byte* values, DType value_dtype, const std::byte* codes,
                           MxElement element, const std::byte* scales, int64_t blocks) {
  return HWY_DYNAMIC_DISPATCH(MeasureDeviationImpl)(values, value_dtype, codes, element, scales,
                                                    blocks);
}

}  // namespace stridewise::cli
#endif

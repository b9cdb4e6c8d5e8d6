// The largest magnitudes of short blocks. Magnitudes order as their bits do, so lanes are integers.

#if defined(STRIDEWISE_CORE_MX_KERNELS_MAXIMA_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STRIDEWISE_CORE_MX_KERNELS_MAXIMA_INL_H_
#undef STRIDEWISE_CORE_MX_KERNELS_MAXIMA_INL_H_
#else
#define STRIDEWISE_CORE_MX_KERNELS_MAXIMA_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "stridewise/core/cpu/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {

// `d` has signed lanes as wide as the values.
template <class D>
HWY_INLINE hn::Vec<D> LoadMagnitudes(D d, const std::byte* from) {
  return hn::And(LoadBytes(d, from), hn::Set(d, hwy::LimitsMax<hn::TFromD<D>>()));
}

// Candidates for the largest magnitude of kBlocks blocks of kLength, which is at least a vector:
// lane i is one for block i % kBlocks. Each level halves two vectors into one, so no lane is wasted
// on a horizontal reduction, and only the last levels shuffle across 16 bytes.
template <int64_t kLength, int64_t kBlocks, class D>
HWY_INLINE hn::Vec<D> BlockMaxima(D d, const std::byte* values) {
  constexpr int64_t kSize = sizeof(hn::TFromD<D>);
  if constexpr (kBlocks == 1) {
    auto result = LoadMagnitudes(d, values);
    for (int64_t i = hn::MaxLanes(d); i < kLength; i += hn::MaxLanes(d)) {
      result = hn::Max(result, LoadMagnitudes(d, values + i * kSize));
    }
    return result;
  } else {
    constexpr int64_t kUnit = kBlocks / 2 * kSize;
    const auto a = BlockMaxima<kLength, kBlocks / 2>(d, values);
    const auto b = BlockMaxima<kLength, kBlocks / 2>(d, values + kUnit * kLength);
    if constexpr (kUnit <= 8) {
      const hn::Repartition<hwy::UnsignedFromSize<kUnit>, D> units;
      const auto first = hn::BitCast(units, a);
      const auto second = hn::BitCast(units, b);
      return hn::Max(hn::BitCast(d, hn::InterleaveLower(units, first, second)),
                     hn::BitCast(d, hn::InterleaveUpper(units, first, second)));
    } else if constexpr (kUnit == 16) {
      return hn::Max(hn::InterleaveEvenBlocks(d, a, b), hn::InterleaveOddBlocks(d, a, b));
    } else {
      return hn::Max(hn::ConcatLowerLower(d, b, a), hn::ConcatUpperUpper(d, b, a));
    }
  }
}

}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STRIDEWISE_CORE_MX_KERNELS_MAXIMA_INL_H_

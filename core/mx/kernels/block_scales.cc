// Chooses the scales of many blocks. These are plain loops over numeric/scale_rules.h, which the
// compiler vectorises for each instruction set with one block to a lane.

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/move.h"
#include "stridewise/core/cpu/simd_targets.h"
#include "stridewise/core/mx/kernels/block_tiles.h"
#include "stridewise/core/numeric/scale_rules.h"

#include "hwy/foreach_target.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace stridewise::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Stored, typename Rule>
HWY_FLATTEN void Choose(const Rule rule, const uint32_t* HWY_RESTRICT maxima, int64_t count,
                        std::byte* HWY_RESTRICT scales, float* HWY_RESTRICT factors) {
  for (int64_t i = 0; i < count; ++i) {
    const BlockScale scale = rule.Choose(FloatFromBits(maxima[i]));
    StoreUnaligned(scales + i * sizeof(Stored), static_cast<Stored>(scale.bits));
    factors[i] = scale.factor;
  }
}

Factors ChooseScalesImpl(const RuleInputs& inputs, const uint32_t* maxima, int64_t count,
                         std::byte* scales, float* factors) {
  uint32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, maxima[i]);
  bool divides = false;
  VisitScaleRule(inputs.options, inputs.value_dtype, inputs.amax,
                 [&]<typename Rule>(const Rule& rule) HWY_ATTR {
                   divides = rule.divides();
                   if constexpr (Rule::kCandidates == 1) {
                     if (inputs.options.scale_type == DType::kFloat32) {
                       return Choose<uint32_t>(rule, maxima, count, scales, factors);
                     }
                   }
                   Choose<uint8_t>(rule, maxima, count, scales, factors);
                 });
  return {factors, divides, largest < kFloatInfinityBits && inputs.options.amax == 0};
}

// A search takes this many blocks side by side.
constexpr int64_t kLanes = 64;

template <bool kDivides>
HWY_NOINLINE void SumErrors(const float* HWY_RESTRICT values, int64_t length,
                            const float* HWY_RESTRICT factors, int32_t* HWY_RESTRICT sums) {
  // Each pass over the rows keeps its sums in two vectors.
  constexpr int64_t kWidth = 2 * HWY_LANES(float);
  HWY_UNROLL(1)
  for (int64_t first = 0; first < kLanes; first += kWidth) {
    int32_t part[kWidth] = {};
    HWY_UNROLL(1)
    for (int64_t row = 0; row < length; ++row) {
      for (int64_t i = 0; i < kWidth; ++i) {
        part[i] +=
            E2M1Error(ApplyFactor(values[row * kLanes + first + i], factors[first + i], kDivides));
      }
    }
    std::copy_n(part, kWidth, sums + first);
  }
}

// `scales` and `factors` have kLanes entries, and are aligned.
template <typename Rule>
HWY_FLATTEN void Search(const Rule rule, const float* values, int64_t length,
                        uint32_t* HWY_RESTRICT scales, float* HWY_RESTRICT factors) {
  alignas(64) uint32_t chosen[kLanes];
  alignas(64) float least[kLanes];
  std::fill_n(least, kLanes, hwy::HighestValue<float>());
  std::copy_n(scales, kLanes, chosen);
  HWY_UNROLL(1)
  for (int n = 0; n < Rule::kCandidates; ++n) {
    alignas(64) uint32_t codes[kLanes];
    alignas(64) float tried[kLanes];
    alignas(64) float weights[kLanes];
    alignas(64) int32_t sums[kLanes];
    for (int64_t i = 0; i < kLanes; ++i) {
      const Candidate candidate = rule.Nth(chosen[i], n);
      codes[i] = candidate.scale.bits;
      tried[i] = candidate.scale.factor;
      weights[i] = candidate.weight;
    }
    (rule.divides() ? SumErrors<true> : SumErrors<false>)(values, length, tried, sums);
    const hn::ScalableTag<float> d;
    const hn::RebindToUnsigned<decltype(d)> du;
    for (int64_t i = 0; i < kLanes; i += HWY_LANES(float)) {
      const auto sum = hn::ConvertTo(d, hn::Load(hn::RebindToSigned<decltype(d)>(), sums + i));
      const auto error = hn::Mul(sum, hn::Load(d, weights + i));
      const auto better = hn::Lt(error, hn::Load(d, least + i));
      const auto keep = [&](auto tag, auto* best, auto candidate) HWY_ATTR {
        const auto before = hn::Load(tag, best + i);
        hn::Store(hn::IfThenElse(hn::RebindMask(tag, better), candidate, before), tag, best + i);
      };
      keep(d, least, error);
      keep(du, scales, hn::Load(du, codes + i));
      keep(d, factors, hn::Load(d, tried + i));
    }
  }
}

void SearchScalesImpl(const RuleInputs& inputs, InputTile values, TileShape shape,
                      std::byte* scales, float* factors) {
  const int64_t size = ElementSize(inputs.value_dtype);
  // The last lanes may hold zeros or earlier blocks, whose results are dropped.
  alignas(64) float floats[kMxBlockSize * kLanes] = {};
  alignas(64) std::byte narrow[kMxBlockSize * kLanes * sizeof(BFloat16)] = {};
  alignas(64) uint32_t best[kLanes] = {};
  alignas(64) float best_factors[kLanes] = {};
  auto* wide = reinterpret_cast<std::byte*>(floats);
  for (int64_t first = 0; first < shape.cols; first += kLanes) {
    const int64_t count = std::min(kLanes, shape.cols - first);
    const bool converts = inputs.value_dtype != DType::kFloat32;
    MoveTile({converts ? narrow : wide, kLanes * size, size}, values.From(0, first),
             {shape.rows, count}, size, Stores::kCached);
    if (converts)
      ConvertRun(wide, DType::kFloat32, narrow, inputs.value_dtype, shape.rows * kLanes);
    for (int64_t i = 0; i < count; ++i) best[i] = static_cast<uint32_t>(scales[first + i]);
    VisitScaleRule(inputs.options, inputs.value_dtype, inputs.amax,
                   [&]<typename Rule>(const Rule& rule) HWY_ATTR {
                     if constexpr (Rule::kCandidates > 1) {
                       Search(rule, floats, shape.rows, best, best_factors);
                     }
                   });
    for (int64_t i = 0; i < count; ++i) scales[first + i] = static_cast<std::byte>(best[i]);
    std::copy_n(best_factors, count, factors + first);
  }
}

}  // namespace
}  // namespace stridewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stridewise::cpu {

HWY_EXPORT(ChooseScalesImpl);
HWY_EXPORT(SearchScalesImpl);

Factors ChooseScales(const RuleInputs& rule, const uint32_t* maxima, int64_t count,
                     std::byte* scales, float* factors) {
  return HWY_DYNAMIC_DISPATCH(ChooseScalesImpl)(rule, maxima, count, scales, factors);
}

void SearchScales(const RuleInputs& rule, InputTile values, TileShape shape, std::byte* scales,
                  float* factors) {
  HWY_DYNAMIC_DISPATCH(SearchScalesImpl)(rule, values, shape, scales, factors);
}

}  // namespace stridewise::cpu
#endif

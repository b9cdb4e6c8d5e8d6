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

template <typename Stored, typename Rule>
void Choose(const Rule rule, const uint32_t* HWY_RESTRICT maxima, int64_t count,
            std::byte* HWY_RESTRICT scales, float* HWY_RESTRICT factors) {
  for (int64_t i = 0; i < count; ++i) {
    const BlockScale scale = rule.Choose(FloatFromBits(maxima[i]));
    StoreUnaligned(scales + i * sizeof(Stored), static_cast<Stored>(scale.bits));
    factors[i] = scale.factor;
  }
}

bool ChooseScalesImpl(const RuleInputs& inputs, const uint32_t* maxima, int64_t count,
                      std::byte* scales, float* factors) {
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
  return divides;
}

// A search takes this many blocks side by side.
constexpr int64_t kLanes = 64;

template <bool kDivides>
HWY_NOINLINE void SumErrors(const float* HWY_RESTRICT values, int64_t length,
                            const float* HWY_RESTRICT factors, int32_t* HWY_RESTRICT sums) {
  std::fill_n(sums, kLanes, 0);
  HWY_UNROLL(1)
  for (int64_t row = 0; row < length; ++row, values += kLanes) {
    for (int64_t i = 0; i < kLanes; ++i) {
      sums[i] += E2M1Error(ApplyFactor(values[i], factors[i], kDivides));
    }
  }
}

// `scales` and `factors` have kLanes entries.
template <typename Rule>
void Search(const Rule rule, const float* values, int64_t length, uint32_t* HWY_RESTRICT scales,
            float* HWY_RESTRICT factors) {
  alignas(64) uint32_t chosen[kLanes];
  alignas(64) float least[kLanes] = {};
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
    for (int64_t i = 0; i < kLanes; ++i) {
      const float error = static_cast<float>(sums[i]) * weights[i];
      const bool better = n == 0 || error < least[i];
      least[i] = better ? error : least[i];
      scales[i] = better ? codes[i] : scales[i];
      factors[i] = better ? tried[i] : factors[i];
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

bool ChooseScales(const RuleInputs& rule, const uint32_t* maxima, int64_t count, std::byte* scales,
                  float* factors) {
  return HWY_DYNAMIC_DISPATCH(ChooseScalesImpl)(rule, maxima, count, scales, factors);
}

void SearchScales(const RuleInputs& rule, InputTile values, TileShape shape, std::byte* scales,
                  float* factors) {
  HWY_DYNAMIC_DISPATCH(SearchScalesImpl)(rule, values, shape, scales, factors);
}

}  // namespace stridewise::cpu
#endif

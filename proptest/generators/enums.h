// The values of the library's enums, for properties to draw from:
//
//   const MxElement element = source.PickFrom(kMxElements);
//
// A tape holds positions in these lists, so it keeps its meaning when an enum is reordered. Add a
// new value here, and every property draws it.

#ifndef STRIDEWISE_PROPTEST_GENERATORS_ENUMS_H_
#define STRIDEWISE_PROPTEST_GENERATORS_ENUMS_H_

#include "stridewise/core/attention/attention.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/embedding/embedding_tables.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise::proptest {

inline constexpr MxElement kMxElements[] = {MxElement::kE4M3, MxElement::kE5M2, MxElement::kE2M1};
inline constexpr MxRounding kMxRoundings[] = {MxRounding::kRceil, MxRounding::kFloor,
                                              MxRounding::kCeil, MxRounding::kEven};
inline constexpr MxNonFinite kMxNonFiniteRules[] = {MxNonFinite::kPerElement,
                                                    MxNonFinite::kWholeBlock};
inline constexpr MxDirection kMxDirections[] = {MxDirection::kRowwise, MxDirection::kColumnwise};
inline constexpr MxScaleLayout kMxScaleLayouts[] = {MxScaleLayout::kCompact, MxScaleLayout::kPadded,
                                                    MxScaleLayout::kSwizzled};

inline constexpr AttentionRole kAttentionRoles[] = {
    AttentionRole::kQuery, AttentionRole::kKey,    AttentionRole::kValue,
    AttentionRole::kMask,  AttentionRole::kOutput, AttentionRole::kOutputGradient};
inline constexpr AttentionPass kAttentionPasses[] = {AttentionPass::kForward,
                                                     AttentionPass::kBackward};
inline constexpr AttentionRules kAttentionRuleSets[] = {
    AttentionRules::kKernel, AttentionRules::kInductor, AttentionRules::kInductorCpu};
inline constexpr Causal kCausalModes[] = {Causal::kNo, Causal::kUpperLeft, Causal::kLowerRight};

inline constexpr EmbeddingSplit kEmbeddingSplits[] = {
    EmbeddingSplit::kWholeRows, EmbeddingSplit::kScaleBiasBytes, EmbeddingSplit::kScaleAndBias};
inline constexpr Pooling kPoolings[] = {Pooling::kSum, Pooling::kMean, Pooling::kNone};
inline constexpr BoundsCheck kBoundsChecks[] = {BoundsCheck::kError, BoundsCheck::kRepair};

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_GENERATORS_ENUMS_H_

// MX quantization. A thread holds strips of 16 neighbouring values, whose MXFP8 codes are one
// vector. Largest magnitudes meet through shuffles, so there is no shared memory and no barrier.

#include <cstddef>
#include <cstdint>

#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/floats.cuh"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/codes.cuh"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/mx/tile.cuh"
#include "stridewise/cuda/kernels/mx/tile_part.cuh"

namespace stridewise::cuda {
namespace {

// QuantizeMxBlock, in pieces that several lanes can share.
template <typename Element>
class Quantizer {
 public:
  __device__ Quantizer(MxOptions options, bool short_values)
      : short_values_(short_values),
        rounding_(options.rounding),
        whole_block_(options.non_finite == MxNonFinite::kWholeBlock),
        bias_(whole_block_ || !Element::kHasNan ? 0 : ~(kFloatInfinityBits << 1)) {}

  // Orders values by magnitude, in one instruction. Where the policy ignores NaN, the bias makes it
  // wrap to below zero's key.
  __device__ uint32_t Key(float value) const { return __float_as_uint(value) * 2 + bias_; }

  template <int kLength>
  __device__ uint32_t LargestKey(const float (&values)[kLength]) const {
    uint32_t key = bias_;
#pragma unroll
    for (const float value : values) key = max(key, Key(value));
    return key;
  }

  __device__ uint32_t Scale(uint32_t largest_key) const {
    const uint32_t bits = (max(largest_key, bias_) - bias_) / 2;
    return MxScaleOf<Element>(bits, rounding_, whole_block_).bits;
  }

  __device__ static float Inverse(uint32_t scale) {
    return MxInverse(Float8E8M0{static_cast<uint8_t>(scale)});
  }

  // Stores the codes of the first `count` values. `inverse(i)` is the factor of value i, and none
  // is NaN unless `nan_scale`.
  template <int kLength, typename Factor>
  __device__ void StoreCodes(std::byte* codes, int64_t stride, int count,
                             const float (&values)[kLength], Factor inverse, bool nan_scale) const {
    float scaled[kLength];
#pragma unroll
    for (int i = 0; i < kLength; ++i) scaled[i] = values[i] * inverse(i);
    StoreScaled<Element>(codes, stride, count, scaled, nan_scale, short_values_);
  }

 private:
  const bool short_values_;  // Whether none has more significant bits than a float16.
  const MxRounding rounding_;
  const bool whole_block_;
  const uint32_t bias_;
};

// Two or four neighbouring lanes hold a block. Returns its scale.
template <typename Element, int kLength>
__device__ uint32_t QuantizeBlockPart(const Quantizer<Element>& quantizer,
                                      const float (&values)[kLength], std::byte* codes,
                                      int64_t stride, int count) {
  uint32_t key = quantizer.LargestKey(values);
  key = max(key, __shfl_xor_sync(kAllLanes, key, 1));
  if constexpr (kLength < kStrip) key = max(key, __shfl_xor_sync(kAllLanes, key, 2));
  const uint32_t scale = quantizer.Scale(key);
  const float inverse = quantizer.Inverse(scale);
  quantizer.StoreCodes(
      codes, stride, count, values, [inverse](int) { return inverse; },
      scale == Float8E8M0::kNanCode);
  return scale;
}

// A strip here is two vectors of values, whatever their type. With four, neighbouring lanes read so
// far apart that an H100 reached only 0.7 of its bandwidth.
template <int kSize>
__global__ void __launch_bounds__(kThreads, 6)
    QuantizeRows(const __grid_constant__ MxRowsParams p) {
  constexpr int kLength = kQuantizeItemBytes / kSize;
  constexpr int kLanesToBlock = kMxBlockSize / kLength;
  const int64_t first = FirstItem<kQuantizeItems>();
  if ((first - LaneId()) / kLanesToBlock >= p.walk.count) return;
  const int skipped = LaneId() % kLanesToBlock * kLength;
  Place<3> blocks[kQuantizeItems];
  Locate(p.walk, first / kLanesToBlock, kThreads / kLanesToBlock, blocks);
  Run strips[kQuantizeItems];
#pragma unroll
  for (int i = 0; i < kQuantizeItems; ++i) {
    strips[i] = {p.values + blocks[i].offsets[MxLoop::kValues] + skipped * p.value_stride,
                 blocks[i].valid ? kLength : 0};
  }
  float values[kQuantizeItems][kLength];
  LoadStrips<kSize>(strips, p.value_stride, p.value_dtype, values);

  const auto quantize = [&](const auto& quantizer) {
#pragma unroll
    for (int i = 0; i < kQuantizeItems; ++i) {
      std::byte* codes = p.codes + blocks[i].offsets[MxLoop::kCodes] + skipped * p.code_stride;
      const uint32_t scale =
          QuantizeBlockPart(quantizer, values[i], codes, p.code_stride, strips[i].count);
      if (blocks[i].valid && skipped == 0)
        Store(p.scales + blocks[i].offsets[MxLoop::kScales], static_cast<uint8_t>(scale));
    }
  };
  switch (p.options.element) {
    case MxElement::kE4M3:
      return quantize(Quantizer<Float8E4M3>(p.options, kSize == 2));
    case MxElement::kE5M2:
      return quantize(Quantizer<Float8E5M2>(p.options, kSize == 2));
    case MxElement::kE2M1:  // Those go by tiles.
      __builtin_unreachable();
  }
}

template <typename Element>
__device__ void QuantizeRowwise(const Quantizer<Element>& quantizer, const TilePart& part,
                                const MxMatrixBytes<std::byte> out) {
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    const uint32_t scale = QuantizeBlockPart(quantizer, part.values[i], part.Codes<Element>(out, i),
                                             out.col_stride, part.Count(i));
    if (part.Count(i) == 0 || LaneId() % 2 != 0 || out.scales == nullptr) continue;
    Store(out.scales + out.scale_map.Offset(part.Row(i), part.col / kMxBlockSize),
          static_cast<uint8_t>(scale));
  }
}

template <typename Element>
__device__ void QuantizeColumnwise(const Quantizer<Element>& quantizer, const TilePart& part,
                                   const MxMatrixBytes<std::byte> out) {
  uint32_t keys[kStrip] = {};
#pragma unroll
  for (int c = 0; c < kStrip; ++c) {
#pragma unroll
    for (int i = 0; i < kTileStrips; ++i) keys[c] = max(keys[c], quantizer.Key(part.values[i][c]));
  }
  // In each round a lane gives half of its columns away, so 14 shuffles do the work of 48. The lane
  // that is d down ends with columns 2d and 2d + 1.
#pragma unroll
  for (int round = 0; round < 3; ++round) {
    const int kept = kStrip / 2 >> round;
    const int partner = kWarpLanes / 2 >> round;
    const bool upper = (LaneId() & partner) != 0;
#pragma unroll
    for (int c = 0; c < kStrip / 2; ++c) {
      if (c >= kept) continue;
      const uint32_t given = upper ? keys[c] : keys[c + kept];
      keys[c] = max(upper ? keys[c + kept] : keys[c], __shfl_xor_sync(kAllLanes, given, partner));
    }
  }

  // An inverse fits a bfloat16, so the two travel in one word.
  uint32_t own_inverses = 0;
  bool nan_scale = false;
#pragma unroll
  for (int c = 0; c < 2; ++c) {
    const uint32_t scale = quantizer.Scale(keys[c]);
    nan_scale |= scale == Float8E8M0::kNanCode;
    own_inverses |= __float_as_uint(quantizer.Inverse(scale)) >> 16 << 16 * c;
    const int col = LaneId() / kLanesAcross * 2 + c;
    if (col >= part.count || out.scales == nullptr) continue;
    Store(out.scales + out.scale_map.Offset(part.col + col, part.row / kMxBlockSize),
          static_cast<uint8_t>(scale));
  }
  nan_scale = __any_sync(kAllLanes, nan_scale) != 0;
  Strip inverses;
#pragma unroll
  for (int down = 0; down < kLanesDown; ++down) {
    const FloatPair pair = DecodePair<BFloat16>(
        __shfl_sync(kAllLanes, own_inverses, down * kLanesAcross + LaneId() % kLanesAcross));
    inverses[2 * down] = pair.low;
    inverses[2 * down + 1] = pair.high;
  }
#pragma unroll
  for (int i = 0; i < kTileStrips; ++i) {
    quantizer.StoreCodes(
        part.Codes<Element>(out, i), out.col_stride, part.Count(i), part.values[i],
        [&inverses](int c) { return inverses[c]; }, nan_scale);
  }
}

// Either direction or both from one read, with the scales written straight to their final places.
__global__ void __launch_bounds__(kThreads) QuantizeTiles(const __grid_constant__ MxTilesParams p) {
  const MxTile tile = FindMxTile(p);
  if (tile.job == nullptr) return;
  const MxJob& job = *tile.job;
  TilePart part;
  LoadPart(tile, tile.spare(), p.value_dtype, part);

  VisitElement(p.options.element, [&]<typename Element>(Element) {
    const Quantizer<Element> quantizer(p.options, p.value_dtype != DType::kFloat32);
    if (job.rowwise.codes != nullptr) QuantizeRowwise(quantizer, part, job.rowwise);
    if (job.columnwise.codes != nullptr) QuantizeColumnwise(quantizer, part, job.columnwise);
  });
}

// From rowwise to columnwise. The values exist only in registers.
__global__ void __launch_bounds__(kThreads)
    RequantizeTiles(const __grid_constant__ MxTilesParams p) {
  const MxTile tile = FindMxTile(p);
  if (tile.job == nullptr) return;
  VisitElement(p.options.element, [&]<typename Element>(Element) {
    TilePart part;
    DecodePart<Element>(tile, tile.spare(), MxFormat(p.options.element), part);
    QuantizeColumnwise(Quantizer<Element>(p.options, /*short_values=*/true), part,
                       tile.job->columnwise);
  });
}

}  // namespace

void SetQuantizeFunctions(ThisBuild, MxFunctions& functions) {
  functions.quantize_rows[0] = {"quantize_rows_16", QuantizeRows<2>};
  functions.quantize_rows[1] = {"quantize_rows_32", QuantizeRows<4>};
  functions.quantize_tiles = {"quantize_tiles", QuantizeTiles};
  functions.requantize_tiles = {"requantize_tiles", RequantizeTiles};
}

}  // namespace stridewise::cuda

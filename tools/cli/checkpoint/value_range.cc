#include "stridewise/tools/cli/checkpoint/value_range.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "stridewise/core/base/status.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise::cli {
namespace {

constexpr int kScaleBias = 127;

// The finite values of a type are multiples of 2^step, and below 2^edge.
struct Range {
  int step;
  int edge;
  int mantissa_bits = 0;
};

template <typename Float>
constexpr Range RangeOf() {
  return {1 - Float::kBias - Float::kMantissaBits, Float::kMaxExponent + 1, Float::kMantissaBits};
}

Range RangeOf(DType dtype) {
  if (dtype == DType::kBFloat16) return RangeOf<BFloat16>();
  if (dtype == DType::kFloat16) return RangeOf<Float16>();
  using Limits = std::numeric_limits<float>;
  return {Limits::min_exponent - Limits::digits, Limits::max_exponent, Limits::digits - 1};
}

int ShiftOf(MxElement element, int64_t index) {
  return static_cast<int>(index % MxElementsPerByte(element)) * 4;
}

// Calls visit(index, exact value) for the elements of each block whose scale lets one leave
// `range`. Such blocks are rare, so this mostly reads the scales and nothing else.
template <typename Visit>
void VisitRiskyElements(const MxBlocks& blocks, Range range, const Visit& visit) {
  VisitMxElement(blocks.element, [&]<typename Element>() {
    const int lowest = kScaleBias + range.step - RangeOf<Element>().step;
    const int highest = kScaleBias + range.edge - RangeOf<Element>().edge;
    uint8_t least = 255;
    uint8_t most = 0;
    for (int64_t block = 0; block < blocks.count; ++block) {
      least = std::min(least, static_cast<uint8_t>(blocks.scales[block]));
      most = std::max(most, static_cast<uint8_t>(blocks.scales[block]));
    }
    if (least >= lowest && most <= highest) return;

    for (int64_t block = 0; block < blocks.count; ++block) {
      const Float8E8M0 scale{static_cast<uint8_t>(blocks.scales[block])};
      if (scale.bits >= lowest && scale.bits <= highest) continue;
      for (int64_t i = block * kMxBlockSize; i < (block + 1) * kMxBlockSize; ++i) {
        const auto byte =
            static_cast<unsigned>(blocks.codes[i / MxElementsPerByte(blocks.element)]);
        const unsigned code =
            byte >> ShiftOf(blocks.element, i) & ((2U << Element::kSignShift) - 1);
        visit(i, double{Element{static_cast<uint8_t>(code)}.ToFloat()} * scale.ToFloat());
      }
    }
  });
}

template <typename Visit>
void VisitElementsAtEdge(const MxBlocks& blocks, DType dtype, const Visit& visit) {
  const Range range = {.step = std::numeric_limits<int16_t>::min(), .edge = RangeOf(dtype).edge};
  const double edge = std::ldexp(1.0, range.edge);
  VisitRiskyElements(blocks, range, [&](int64_t index, double value) {
    if (std::abs(value) == edge) visit(index);
  });
}

// A float's bits are a sign and a magnitude, so one less is the neighbour toward zero.
template <typename Bits>
void Decrement(std::byte* at, Bits unit = 1) {
  Bits bits;
  std::memcpy(&bits, at, sizeof(bits));
  bits -= unit;
  std::memcpy(at, &bits, sizeof(bits));
}

void LowerCode(MxElement element, int64_t index, std::byte* codes) {
  Decrement<uint8_t>(codes + index / MxElementsPerByte(element), 1 << ShiftOf(element, index));
}

}  // namespace

absl::Status WithMxBlocks(const MxTensor& mx, absl::FunctionRef<void(const MxBlocks&)> use) {
  SW_ASSIGN_OR_RETURN(const ReadPin codes, mx.data.PinRead());
  SW_ASSIGN_OR_RETURN(const ReadPin scales, mx.scales.PinRead());
  use({mx.element(), codes.data(), scales.data(), mx.scales.numel()});
  return absl::OkStatus();
}

Misfit FindMisfit(const MxBlocks& blocks, DType dtype) {
  const Range range = RangeOf(dtype);
  const double edge = std::ldexp(1.0, range.edge);
  const double steps_in_one = std::ldexp(1.0, -range.step);
  Misfit misfit;
  VisitRiskyElements(blocks, range, [&](int64_t, double value) {
    // What no type holds stands for an infinity or a NaN.
    if (!(std::abs(value) <= std::numeric_limits<float>::max())) return;
    misfit.too_large |= std::abs(value) > edge;
    misfit.too_small |= value * steps_in_one != std::trunc(value * steps_in_one);
  });
  return misfit;
}

void LowerCodesAtEdge(const MxBlocks& blocks, DType dtype, std::byte* codes) {
  VisitElementsAtEdge(blocks, dtype,
                      [&](int64_t index) { LowerCode(blocks.element, index, codes); });
}

void SaturateValuesAtEdge(const MxBlocks& blocks, DType dtype, std::byte* values) {
  VisitElementsAtEdge(blocks, dtype, [&](int64_t index) {
    std::byte* value = values + index * ElementSize(dtype);
    dtype == DType::kFloat32 ? Decrement<uint32_t>(value) : Decrement<uint16_t>(value);
  });
}

double OverflowFrom(DType dtype) {
  const Range range = RangeOf(dtype);
  return std::ldexp(1 - std::ldexp(1.0, -range.mantissa_bits - 2), range.edge);
}

double SmallestNormal(DType dtype) {
  const Range range = RangeOf(dtype);
  return std::ldexp(1.0, range.step + range.mantissa_bits);
}

void LowerOverflowingCodes(const std::byte* decoded, int64_t count, MxElement element, DType dtype,
                           std::byte* codes) {
  const double limit = OverflowFrom(dtype);
  for (int64_t i = 0; i < count; ++i) {
    if (std::abs(LoadUnaligned<float>(decoded + i * sizeof(float))) >= limit) {
      LowerCode(element, i, codes);
    }
  }
}

}  // namespace stridewise::cli

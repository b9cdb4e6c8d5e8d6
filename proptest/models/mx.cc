#include "stridewise/proptest/models/mx.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "stridewise/proptest/models/floats.h"

namespace stridewise::proptest::model {
namespace {

constexpr int kBias = 127;
constexpr uint8_t kLargestScale = 254;
constexpr uint8_t kNanScale = 255;

int CeilLog2(double x) { return std::ilogb(x) + (std::ldexp(1.0, std::ilogb(x)) < x ? 1 : 0); }

uint8_t ScaleOfFinite(double most, const FloatFormat& format, MxRounding rounding) {
  if (most == 0) return 0;
  int exponent = std::ilogb(most);
  switch (rounding) {
    case MxRounding::kSearch:  // It starts here.
    case MxRounding::kRceil: {
      // TransformerEngine multiplies by the reciprocal, in float32.
      const double ratio = kFloat32.Round(most * kFloat32.Round(1 / format.largest));
      return ratio == 0 ? 0 : std::max(CeilLog2(ratio) + kBias, 0);
    }
    case MxRounding::kFloor:
      break;
    case MxRounding::kCeil:
      exponent = CeilLog2(most);
      break;
    case MxRounding::kEven:
      exponent = std::ilogb(most + std::ldexp(0.5, exponent - format.mantissa_bits));
      if (exponent > kFloat32.bias()) return kNanScale;
      break;
  }
  return std::max(exponent - std::ilogb(format.largest) + kBias, 0);
}

}  // namespace

const FloatFormat& FormatOf(MxElement element) {
  switch (element) {
    case MxElement::kE4M3:
      return kE4M3;
    case MxElement::kE5M2:
      return kE5M2;
    case MxElement::kE2M1:
      break;
  }
  return kE2M1;
}

MxBlock Quantize(const std::array<double, 32>& values, MxOptions options) {
  const FloatFormat& format = FormatOf(options.element);
  const bool whole_block = options.non_finite == MxNonFinite::kWholeBlock;
  double most = 0;
  bool has_nan = false;
  for (const double value : values) {
    has_nan |= std::isnan(value);
    most = std::fmax(most, std::abs(value));
  }
  MxBlock block;
  if (has_nan && (whole_block || options.element == MxElement::kE2M1)) {
    block.scale = kNanScale;
  } else if (std::isinf(most)) {
    block.scale = whole_block ? kNanScale : kLargestScale;
  } else {
    block.scale = ScaleOfFinite(most, format, options.rounding);
  }
  const double inverse = block.scale == kNanScale ? NAN : std::ldexp(1.0, kBias - block.scale);
  for (size_t i = 0; i < values.size(); ++i)
    block.codes[i] =
        format.Encode(std::clamp(values[i] * inverse, -format.largest, format.largest));
  return block;
}

double Dequantize(MxElement element, uint8_t code, uint8_t scale) {
  if (scale == kNanScale) return NAN;
  return kFloat32.Round(std::ldexp(FormatOf(element).Decode(code), scale - kBias));
}

}  // namespace stridewise::proptest::model

#include "stridewise/proptest/models/floats.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>

namespace stridewise::proptest::model {

FloatFormat FloatFormat::Of(DType dtype) {
  if (dtype == DType::kFloat64) return kFloat64;
  if (dtype == DType::kFloat32) return kFloat32;
  if (dtype == DType::kBFloat16) return kBFloat16;
  if (dtype == DType::kFloat16) return kFloat16;
  if (dtype == DType::kFloat8E5M2) return kE5M2;
  if (dtype == DType::kFloat8E4M3) return kE4M3;
  std::abort();
}

double FloatFormat::Decode(uint64_t code) const {
  const uint64_t one = uint64_t{1} << mantissa_bits;
  const uint64_t mantissa = code % one;
  const int top = (1 << exponent_bits) - 1;
  const int exponent = static_cast<int>(code / one) & top;
  double magnitude = std::ldexp(static_cast<double>(exponent == 0 ? mantissa : one + mantissa),
                                std::max(exponent, 1) - bias() - mantissa_bits);
  if (magnitude > largest) magnitude = has_infinity && mantissa == 0 ? INFINITY : NAN;
  return (code / one >> exponent_bits) % 2 == 1 ? -magnitude : magnitude;
}

uint64_t FloatFormat::Encode(double value) const {
  if (std::isnan(value)) return nan;
  const uint64_t sign = uint64_t{std::signbit(value)} << (exponent_bits + mantissa_bits);
  const int exponent = std::clamp(std::ilogb(value), 1 - bias(), bias() + 2);
  const double steps = std::nearbyint(std::ldexp(std::abs(value), mantissa_bits - exponent));
  if (std::ldexp(steps, exponent - mantissa_bits) > largest)
    return has_infinity ? sign | ((uint64_t{1} << exponent_bits) - 1) << mantissa_bits : nan;
  // The leading one, and a carry out of the mantissa, each add one to the exponent's field.
  const auto field = static_cast<uint64_t>(exponent + bias() - 1);
  return sign | ((field << mantissa_bits) + static_cast<uint64_t>(steps));
}

double FloatFormat::Load(const std::byte* element) const {
  uint64_t code = 0;
  for (int bit = 0; bit <= exponent_bits + mantissa_bits; bit += 8)
    code |= static_cast<uint64_t>(*element++) << bit;
  return Decode(code);
}

void FloatFormat::Store(std::byte* element, double value) const {
  const uint64_t code = Encode(value);
  for (int bit = 0; bit <= exponent_bits + mantissa_bits; bit += 8)
    *element++ = static_cast<std::byte>(code >> bit);
}

}  // namespace stridewise::proptest::model

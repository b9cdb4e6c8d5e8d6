#include "stridewise/proptest/models/blocks.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <utility>
#include <vector>

#include "stridewise/proptest/models/floats.h"
#include "stridewise/proptest/models/mx.h"

namespace stridewise::proptest::model {
namespace {

// A product or a quotient of two floats, made in double and then rounded, is correctly rounded.
double F(double exact) { return kFloat32.Round(exact); }

const double kLeastMaximum = std::ldexp(1.0, -100);

// A scale as it is stored, and what it makes of a value.
struct Scale {
  uint32_t bits;
  std::function<double(double)> apply;
};

Scale Times(uint32_t bits, double factor) {
  return {bits, [factor](double x) { return F(x * factor); }};
}
Scale Over(uint32_t bits, double divisor) {
  return {bits, [divisor](double x) { return F(x / divisor); }};
}

// The error of a search, before the scale's own weight.
double Error(const std::vector<double>& values, const Scale& scale) {
  double sum = 0;
  for (const double value : values) {
    const double cut = std::floor(std::min(std::abs(scale.apply(value)), 12.0) * 1024) / 1024;
    sum += std::pow(cut - kE2M1.Round(std::min(cut, 6.0)), 2);
  }
  return F(sum);
}

// The first with the least error. Each candidate comes with its value.
Scale Best(const std::vector<double>& values, const std::vector<std::pair<Scale, double>>& tried) {
  return std::ranges::min(
             tried, {},
             [&](const auto& candidate) {
               return F(Error(values, candidate.first) * candidate.second * candidate.second);
             })
      .first;
}

Scale SearchedMxScale(const std::vector<double>& values, int chosen) {
  const auto of = [](int code) { return Times(code, std::ldexp(1.0, 127 - code)); };
  if (chosen == 0) return of(0);
  return Best(values, {{of(chosen), 1}, {of(chosen - 1), 0.5}});
}

Scale NvFp4Scale(const std::vector<double>& values, double most, const MxOptions& options,
                 const FloatFormat& narrow, double amax, double& stored) {
  const bool stored_divides = options.tensor_scale == TensorScaling::kDivides;
  MxRecipe recipe = options.recipe;
  if (recipe == MxRecipe::kDefault) {
    recipe = stored_divides ? MxRecipe::kCompressedTensors : MxRecipe::kTorchao;
  }
  const double a = std::max(amax, kLeastMaximum);
  double wanted;
  std::function<Scale(uint32_t, double)> of;
  if (recipe == MxRecipe::kTorchao) {
    const double d = amax == 0 ? 1 : F(a / 2688);
    stored = stored_divides ? F(1 / d) : d;
    wanted = std::max(F(F(most / 6) / d), 1.0 / 64);
    of = [d](uint32_t code, double s) { return Times(code, F(F(1 / d) / s)); };
  } else if (recipe == MxRecipe::kCompressedTensors) {
    const double g = amax == 0 ? 1 : narrow.Round(F(narrow.Round(F(1 / a)) * 2688));
    stored = stored_divides ? g : F(1 / g);
    wanted = F(g * narrow.Round(F(most / 6)));
    if (kE4M3.Round(std::min(wanted, 1.0)) == 0) wanted = 0.125;
    of = [g](uint32_t code, double s) { return Over(code, F(s / g)); };
  } else {
    const double g = amax == 0 ? 1 : F(2688 / a);
    stored = stored_divides ? g : F(1 / g);
    wanted = F(most * F(g * F(1.0 / 6)));
    of = [g](uint32_t code, double s) {
      const double step = F(s * F(1 / g));
      return Times(code, step == 0 ? kFloat32.largest : std::min(F(1 / step), kFloat32.largest));
    };
  }
  if (!std::isfinite(most)) return Times(0x7F, NAN);
  const auto chosen = static_cast<int>(kE4M3.Encode(std::min(wanted, 448.0)));
  std::vector<std::pair<Scale, double>> tried;
  for (const int step : {0, -2, -1, 1, 2, 3, 4, 5, 6}) {
    const int code = chosen + step;
    if (step != 0 && (options.rounding != MxRounding::kSearch || code < 1 || code > 0x7E)) continue;
    tried.emplace_back(of(code, kE4M3.Decode(code)), kE4M3.Decode(code));
  }
  return tried.size() == 1 ? tried[0].first : Best(values, tried);
}

Scale Fp8Scale(double most, const MxOptions& options, const FloatFormat& narrow) {
  const bool powers = options.scale_type == DType::kFloat8E8M0;
  const auto bits = [powers](double s) -> uint32_t {
    if (!powers) return kFloat32.Encode(s);
    return std::isnan(s) ? 255 : std::ilogb(s) + 127;
  };
  const auto up = [powers](double s) { return powers ? std::exp2(std::ceil(F(std::log2(s)))) : s; };
  const double top = FormatOf(options.element).largest;
  if (!std::isfinite(most)) return Times(bits(NAN), NAN);
  if (options.recipe == MxRecipe::kDeepSeek) {
    const double s = up(F(std::max(most, F(1e-4)) / top));
    return Over(bits(s), s);
  }
  if (most == 0) return Times(bits(1), 1);
  most = std::max(most, kLeastMaximum);
  if (options.recipe == MxRecipe::kTorchao) {
    const double s = narrow.Round(F(most / top));
    return Over(bits(s), s);
  }
  if (options.recipe == MxRecipe::kTransformers) {
    const double q = F(F(1 / most) * top);
    const double s = up(F(1 / q));
    return Times(bits(s), powers ? 1 / s : q);
  }
  const double q = powers ? std::ldexp(1.0, std::ilogb(F(top / most))) : F(top / most);
  return Times(bits(F(1 / q)), q);
}

}  // namespace

Block QuantizeBlock(const std::vector<double>& values, const MxOptions& options, DType value_dtype,
                    double amax) {
  double most = 0;
  for (const double value : values) {
    if (std::isnan(value) || std::abs(value) > most) most = std::abs(value);
  }
  const FloatFormat& narrow = value_dtype == DType::kBFloat16 ? kBFloat16 : kFloat32;
  Block block;
  Scale scale;
  if (options.block.cols == 32) {
    std::array<double, 32> padded = {};
    std::ranges::copy(values, padded.begin());
    const MxBlock plain = Quantize(padded, options);
    if (options.rounding != MxRounding::kSearch || !std::isfinite(most)) {
      return {{plain.codes.begin(), plain.codes.begin() + std::ssize(values)}, plain.scale};
    }
    scale = SearchedMxScale(values, plain.scale);
  } else if (options.block.cols == 16) {
    scale = NvFp4Scale(values, most, options, narrow, amax, block.tensor_scale);
  } else {
    scale = Fp8Scale(options.block == kBlockMatrix ? amax : most, options, narrow);
  }
  const FloatFormat& format = FormatOf(options.element);
  block.scale = scale.bits;
  for (const double value : values) {
    block.codes.push_back(
        format.Encode(std::clamp(scale.apply(value), -format.largest, format.largest)));
  }
  return block;
}

double DequantizeElement(const BlockFormat& format, uint8_t code, uint32_t scale,
                         double tensor_scale) {
  if (format.scale_type == DType::kFloat8E8M0) return Dequantize(format.element, code, scale);
  double multiplier = (format.scale_type == DType::kFloat32 ? kFloat32 : kE4M3).Decode(scale);
  if (format.tensor_scale == TensorScaling::kMultiplies) multiplier = F(multiplier * tensor_scale);
  if (format.tensor_scale == TensorScaling::kDivides) multiplier = F(multiplier / tensor_scale);
  return F(FormatOf(format.element).Decode(code) * multiplier);
}

}  // namespace stridewise::proptest::model

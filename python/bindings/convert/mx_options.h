// The options of quantizing, which Python spells as strings.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_MX_OPTIONS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_MX_OPTIONS_H_

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "stridewise/core/ops/mx.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/options.h"

namespace stridewise::python {

using Element = Like<MxElement>;
using Rounding = Like<MxRounding>;
using NonFinite = Like<MxNonFinite>;
using Format = Like<BlockFormat>;
using Recipe = Like<MxRecipe>;
using Direction = Like<MxDirection>;
using ScaleLayout = Like<MxScaleLayout>;

template <>
struct Option<MxElement> {
  static constexpr std::string_view kName = "element";
  static constexpr Choice<MxElement> kChoices[] = {
      {"e4m3", MxElement::kE4M3}, {"e5m2", MxElement::kE5M2}, {"e2m1", MxElement::kE2M1}};
};

template <>
struct Option<MxRounding> {
  static constexpr std::string_view kName = "rounding";
  static constexpr Choice<MxRounding> kChoices[] = {{"rceil", MxRounding::kRceil},
                                                    {"floor", MxRounding::kFloor},
                                                    {"ceil", MxRounding::kCeil},
                                                    {"even", MxRounding::kEven},
                                                    {"search", MxRounding::kSearch}};
};

template <>
struct Option<MxNonFinite> {
  static constexpr std::string_view kName = "non_finite";
  static constexpr Choice<MxNonFinite> kChoices[] = {{"per_element", MxNonFinite::kPerElement},
                                                     {"whole_block", MxNonFinite::kWholeBlock}};
};

template <>
struct Option<MxDirection> {
  static constexpr std::string_view kName = "direction";
  static constexpr Choice<MxDirection> kChoices[] = {{"rowwise", MxDirection::kRowwise},
                                                     {"columnwise", MxDirection::kColumnwise}};
};

template <>
struct Option<MxScaleLayout> {
  static constexpr std::string_view kName = "scale_layout";
  static constexpr Choice<MxScaleLayout> kChoices[] = {{"compact", MxScaleLayout::kCompact},
                                                       {"padded", MxScaleLayout::kPadded},
                                                       {"swizzled", MxScaleLayout::kSwizzled}};
};

template <>
struct Option<BlockFormat> {
  static constexpr std::string_view kName = "format";
  static constexpr auto kChoices = [] {
    std::array<Choice<BlockFormat>, std::size(kBlockFormats)> choices{};
    for (size_t i = 0; i < choices.size(); ++i) {
      choices[i] = {kBlockFormats[i].name, kBlockFormats[i].format};
    }
    return choices;
  }();
};

template <>
struct Option<MxRecipe> {
  static constexpr std::string_view kName = "recipe";
  static constexpr auto kChoices = [] {
    using enum MxRecipe;
    const auto named = [](MxRecipe recipe) {
      return Choice<MxRecipe>{MxRecipeName(recipe), recipe};
    };
    return std::array{named(kDefault),           named(kTorchao),      named(kCompressedTensors),
                      named(kTransformerEngine), named(kTransformers), named(kDeepSeek)};
  }();
};

// What every function that quantizes takes. `element` names an MX format.
inline MxOptions OptionsOf(std::optional<Format> format, std::optional<Element> element,
                           Rounding rounding, NonFinite non_finite, Recipe recipe,
                           std::optional<Like<double>> amax = {}, bool per_matrix = false) {
  if (format && element && format->value.element != element->value) {
    Raise(InvalidArgument("the elements of ", format->value, " are not ", NameOf(element->value)));
  }
  const MxOptions options{
      element ? element->value : MxElement::kE4M3, rounding, non_finite, recipe, per_matrix,
      amax ? static_cast<float>(amax->value) : 0};
  return format ? options.With(*format) : options;
}

inline Like<double> ParseReal(nb::handle object) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return {value};
}

// One scale stands for all of `sizes`, and sizes of 1 that follow them are dropped. Anything else
// is left for the caller's check to refuse.
inline Tensor Spread(const Tensor& scale, IntSpan sizes) {
  if (scale.numel() == 1) return OrRaise(scale.Squeeze().Expand(sizes));
  const bool fits = scale.rank() > std::ssize(sizes) && scale.sizes().first(sizes.size()) == sizes;
  return fits ? scale.View(sizes).value_or(scale) : scale;
}

}  // namespace stridewise::python

namespace nanobind::detail {

template <>
struct type_caster<swp::Like<sw::MxElement>> : swp::OptionCaster<sw::MxElement> {
  static constexpr auto Name = const_name("stridewise._typing.MxElement");
};

template <>
struct type_caster<swp::Format> : swp::OptionCaster<sw::BlockFormat> {
  static constexpr auto Name = const_name("stridewise._typing.BlockFormat");
};

template <>
struct type_caster<swp::Recipe> : swp::OptionCaster<sw::MxRecipe> {
  static constexpr auto Name = const_name("stridewise._typing.MxRecipe");
};

template <>
struct type_caster<swp::Like<double>> : swp::ParsingCaster<swp::Like<double>, swp::ParseReal> {
  static constexpr auto Name = const_name("typing.SupportsFloat");
};

template <>
struct type_caster<swp::Like<sw::MxRounding>> : swp::OptionCaster<sw::MxRounding> {
  static constexpr auto Name = const_name("stridewise._typing.MxRounding");
};

template <>
struct type_caster<swp::Like<sw::MxNonFinite>> : swp::OptionCaster<sw::MxNonFinite> {
  static constexpr auto Name = const_name("stridewise._typing.MxNonFinite");
};

template <>
struct type_caster<swp::Like<sw::MxDirection>> : swp::OptionCaster<sw::MxDirection> {
  static constexpr auto Name = const_name("stridewise._typing.MxDirection");
};

template <>
struct type_caster<swp::Like<sw::MxScaleLayout>> : swp::OptionCaster<sw::MxScaleLayout> {
  static constexpr auto Name = const_name("stridewise._typing.MxScaleLayout");
};

}  // namespace nanobind::detail

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_MX_OPTIONS_H_

// The MX options, which Python spells as strings.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_MX_OPTIONS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_MX_OPTIONS_H_

#include <string_view>

#include "stridewise/core/ops/mx.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/options.h"

namespace stridewise::python {

using Element = Like<MxElement>;
using Rounding = Like<MxRounding>;
using NonFinite = Like<MxNonFinite>;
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
                                                    {"even", MxRounding::kEven}};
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

}  // namespace stridewise::python

namespace nanobind::detail {

template <>
struct type_caster<swp::Like<sw::MxElement>> : swp::OptionCaster<sw::MxElement> {
  static constexpr auto Name = const_name("stridewise._typing.MxElement");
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

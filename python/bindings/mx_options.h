// The MX options, which Python spells as strings.

#ifndef STRIDEWISE_PYTHON_BINDINGS_MX_OPTIONS_H_
#define STRIDEWISE_PYTHON_BINDINGS_MX_OPTIONS_H_

#include <string_view>

#include "stridewise/core/ops/mx.h"
#include "stridewise/python/bindings/arguments.h"
#include "stridewise/python/bindings/options.h"

namespace stridewise::python {

using Element = Like<MxElement>;
using Rounding = Like<MxRounding>;
using NonFinite = Like<MxNonFinite>;
using Direction = Like<MxDirection>;
using ScaleLayout = Like<MxScaleLayout>;

template <>
inline constexpr std::string_view kOptionNames<MxElement>[] = {"element", "e4m3", "e5m2", "e2m1"};
template <>
inline constexpr std::string_view kOptionNames<MxRounding>[] = {"rounding", "rceil", "floor",
                                                                "ceil", "even"};
template <>
inline constexpr std::string_view kOptionNames<MxNonFinite>[] = {"non_finite", "per_element",
                                                                 "whole_block"};
template <>
inline constexpr std::string_view kOptionNames<MxDirection>[] = {"direction", "rowwise",
                                                                 "columnwise"};
template <>
inline constexpr std::string_view kOptionNames<MxScaleLayout>[] = {"scale_layout", "compact",
                                                                   "padded", "swizzled"};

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

#endif  // STRIDEWISE_PYTHON_BINDINGS_MX_OPTIONS_H_

// Placements, to and from the classes of stridewise/_sharding.py.

#ifndef STRIDEWISE_PYTHON_BINDINGS_CONVERT_PLACEMENTS_H_
#define STRIDEWISE_PYTHON_BINDINGS_CONVERT_PLACEMENTS_H_

#include "stridewise/core/sharding/placement.h"
#include "stridewise/python/bindings/convert/arguments.h"

namespace stridewise::python {

// A list or tuple of ours, of DTensor's, or of text such as "S(0)".
Placements ParsePlacementList(nb::handle object);

// A Shard, a Replicate or a Partial.
nb::object PlacementObject(const Placement& placement);

}  // namespace stridewise::python

namespace nanobind::detail {

template <>
struct type_caster<sw::Placements> : swp::ParsingCaster<sw::Placements, swp::ParsePlacementList> {
  static constexpr auto Name = const_name("stridewise._sharding.PlacementsLike");
};

}  // namespace nanobind::detail

#endif  // STRIDEWISE_PYTHON_BINDINGS_CONVERT_PLACEMENTS_H_

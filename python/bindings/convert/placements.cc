#include "stridewise/python/bindings/convert/placements.h"

#include <string_view>

#include "nanobind/stl/string_view.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/options.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

template <>
struct Option<Placement::Reduction> {
  static constexpr std::string_view kName = "reduce_op";
  static constexpr Choice<Placement::Reduction> kChoices[] = {
      {"sum", Placement::Reduction::kSum},
      {"avg", Placement::Reduction::kAvg},
      {"min", Placement::Reduction::kMin},
      {"max", Placement::Reduction::kMax},
      {"product", Placement::Reduction::kProduct}};
};

namespace {

nb::object Class(const char* name) { return ImportFrom("stridewise._sharding", name); }

bool IsA(const char* name, nb::handle object) {
  return PyType_IsSubtype(Py_TYPE(object.ptr()),
                          reinterpret_cast<PyTypeObject*>(Class(name).ptr())) != 0;
}

// One item is several placements only if it is text such as "S(0), R".
Placements ParseItem(nb::handle item) {
  if (PyUnicode_Check(item.ptr())) return OrRaise(ParsePlacements(Utf8Of(item)));
  if (IsA("Shard", item)) return {Shard(ParseInt(GetAttribute(item, "dim")))};
  if (IsA("StridedShard", item)) {
    return {StridedShard(ParseInt(GetAttribute(item, "dim")),
                         ParseInt(GetAttribute(item, "split_factor")))};
  }
  if (IsA("Replicate", item)) return {Replicate()};
  if (IsA("Partial", item)) {
    return {Partial(ParseOption<Placement::Reduction>(GetAttribute(item, "reduce_op")))};
  }
  if (!EnterPython([&] { return nb::hasattr(item, "is_replicate"); }))
    RaiseWrongType("a placement", item);
  // DTensor has private variants that mean something else, such as a partial with a mask, which is
  // a subclass of its Partial. They print differently, so reading the printed form refuses them.
  const nb::object text = OrRaise(EnterPython([&] { return PyObject_Str(item.ptr()); }));
  return {OrRaise(ParsePlacement(Utf8Of(text)))};
}

}  // namespace

Placements ParsePlacementList(nb::handle object) {
  Placements all;
  for (const Placements& some :
       ParseEach<Placements>("a list or tuple of placements", object, ParseItem)) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

nb::object PlacementObject(const Placement& placement) {
  switch (placement.kind) {
    case Placement::Kind::kShard:
      if (placement.is_strided_shard()) {
        return CallWithKeywords(Class("StridedShard"),
                                {{"dim", placement.dim}, {"split_factor", placement.split_factor}});
      }
      return CallWithKeywords(Class("Shard"), {{"dim", placement.dim}});
    case Placement::Kind::kPartial:
      return CallWithKeywords(Class("Partial"), {{"reduce_op", NameOf(placement.reduction)}});
    case Placement::Kind::kReplicate:
      break;
  }
  return CallWithKeywords(Class("Replicate"), {});
}

}  // namespace stridewise::python

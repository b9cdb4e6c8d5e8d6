// What stridewise/_sharding.py and stridewise/cost.py are built on. Results are instances of the
// classes there, made by the names of their fields.

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/cost/collectives.h"
#include "stridewise/core/cost/estimate.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/cost/measure.h"
#include "stridewise/core/cost/profile_json.h"
#include "stridewise/core/sharding/local_layout.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/containers.h"
#include "stridewise/python/bindings/convert/mx_options.h"
#include "stridewise/python/bindings/convert/options.h"
#include "stridewise/python/bindings/convert/paths.h"
#include "stridewise/python/bindings/convert/placements.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/calls.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

template <>
struct Option<cost::Scaling> {
  static constexpr std::string_view kName = "scaling";
  static constexpr Choice<cost::Scaling> kChoices[] = {
      {"tensor", cost::Scaling::kTensor}, {"row", cost::Scaling::kRow}, {"mx", cost::Scaling::kMx}};
};

template <>
struct Option<Causal> {
  static constexpr std::string_view kName = "causal_corner";
  static constexpr Choice<Causal> kChoices[] = {{"none", Causal::kNo},
                                                {"upper_left", Causal::kUpperLeft},
                                                {"lower_right", Causal::kLowerRight}};
};

namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using cost::DeviceProfile;
using cost::TensorSpec;
using Text = std::string_view;

struct OperationObject {
  cost::Operation operation;
};

}  // namespace

template <>
inline constexpr bool kReturnedByValue<DeviceProfile> = true;
template <>
inline constexpr bool kReturnedByValue<TensorSpec> = true;
template <>
inline constexpr bool kReturnedByValue<OperationObject> = true;

namespace {

Mesh MeshOf(const IntVector& sizes) { return OrRaise(Mesh::Make(sizes)); }

Layout LayoutOf(const IntVector& shape, const std::optional<IntVector>& stride) {
  return OrRaise(stride ? Layout::Lowest(shape, *stride) : Layout::RowMajor(shape));
}

EmbeddingFormat ParseRowFormat(Text name) {
  using enum EmbeddingFormat;
  for (const EmbeddingFormat format : {kFp32, kFp16, kInt8, kInt4, kInt2, kFp8}) {
    if (name == EmbeddingFormatName(format) || name == absl::StrCat(EmbeddingBits(format)))
      return format;
  }
  Raise(InvalidArgument("bits must be 32, 16, 8, 4, 2 or the name of a row format, not '",
                        name.substr(0, 64), "'"));
}

// An instance of the class of stridewise.cost that has this name.
nb::object Make(const char* name, std::initializer_list<Keyword> fields) {
  return CallWithKeywords(ImportFrom("stridewise.cost", name), fields);
}

// Counts of bytes and FLOPs are doubles here, since they may pass 2^63, and ints in Python.
nb::object Rounded(double count) { return OrRaise(PyLong_FromDouble(std::nearbyint(count))); }

template <typename Range, typename Convert>
nb::tuple TupleOf(const Range& values, Convert convert) {
  nb::list items;
  for (const auto& value : values) items.append(convert(value));
  return Items(items);
}

nb::object ShardObject(const Layout& shard) {
  return Make("ShardLayout",
              {{"shape", ToTuple(shard.sizes())}, {"stride", ToTuple(shard.strides())}});
}

nb::object SpecObject(const TensorSpec& spec) {
  return Make("TensorSpec", {{"shape", ToTuple(spec.layout.sizes())},
                             {"dtype", spec.dtype},
                             {"stride", ToTuple(spec.layout.strides())},
                             {"placements", TupleOf(spec.placements, PlacementObject)}});
}

nb::object StepObject(const cost::StepEstimate& step) {
  return Make("RedistributionStep", {{"collective", std::string(CollectiveName(step.collective))},
                                     {"mesh_dim", step.mesh_dim},
                                     {"source", PlacementObject(step.from)},
                                     {"target", PlacementObject(step.to)},
                                     {"bytes", Rounded(step.bytes)},
                                     {"collective_us", step.collective_us},
                                     {"copy_us", step.copy_us}});
}

nb::object RedistributionObject(const cost::RedistributionEstimate& estimate) {
  return Make("Redistribution",
              {{"steps", TupleOf(estimate.steps, StepObject)}, {"time_us", estimate.time_us}});
}

nb::object StrategyObject(const cost::LinearStrategy& strategy) {
  const auto wrap = [](const cost::Operation& operation) { return OperationObject{operation}; };
  return Make("LinearStrategy", {{"name", strategy.Name()},
                                 {"time_us", strategy.time_us},
                                 {"quantize_us", strategy.quantize_us},
                                 {"product_us", strategy.product_us},
                                 {"weight_bytes", Rounded(strategy.weight_bytes)},
                                 {"operations", TupleOf(strategy.operations, wrap)},
                                 {"input", RedistributionObject(strategy.input)},
                                 {"weight", RedistributionObject(strategy.weight)},
                                 {"output", RedistributionObject(strategy.output)}});
}

nb::object Estimate(const OperationObject& op, const DeviceProfile& device, const IntVector& mesh) {
  const cost::Estimate estimate = OrRaise(EstimateOperation(op.operation, device, MeshOf(mesh)));
  return Make("Estimate", {{"kernel", std::string(KernelName(estimate.kernel))},
                           {"flops", Rounded(estimate.flops)},
                           {"bytes", Rounded(estimate.bytes)},
                           {"compute_us", estimate.compute_us},
                           {"memory_us", estimate.memory_us},
                           {"copy_us", estimate.copy_us},
                           {"time_us", estimate.time_us},
                           {"copies", TupleOf(estimate.copies, std::identity())},
                           {"shards", TupleOf(estimate.shards, ShardObject)},
                           {"result", SpecObject(estimate.result)}});
}

nb::object Redistribute(const TensorSpec& tensor, const Placements& to, const DeviceProfile& device,
                        const IntVector& mesh) {
  return RedistributionObject(OrRaise(EstimateRedistribution(tensor, to, device, MeshOf(mesh))));
}

nb::object RankLinear(Int tokens, Int in_features, Int out_features, Text precision,
                      bool column_major, const Placements& input, const Placements& output,
                      const DeviceProfile& device, const IntVector& mesh) {
  const cost::LinearLayer layer{
      tokens,       in_features, out_features, OrRaise(cost::ParsePrecision(precision)),
      column_major, input,       output};
  nb::list ranked;
  nb::dict refused;
  for (const auto& strategy : OrRaise(RankLinearStrategies(layer, device, MeshOf(mesh)))) {
    if (strategy.refusal.ok()) {
      ranked.append(StrategyObject(strategy));
    } else {
      refused[strategy.Name().c_str()] = std::string(strategy.refusal.message());
    }
  }
  return Make("LinearRanking", {{"strategies", Items(ranked)}, {"refused", refused}});
}

nb::object MeasureOperation(const OperationObject& op, const IntVector& sizes, double seconds,
                            double max_bytes, double max_flops) {
  const Mesh mesh = MeshOf(sizes);
  const cost::Measurement measured = RunKernel([&](const Context& context) {
    return Measure(context, op.operation, mesh, {seconds, max_bytes, max_flops});
  });
  return Make("Measurement", {{"runs", measured.runs},
                              {"median_us", measured.median_us},
                              {"fastest_us", measured.fastest_us}});
}

nb::object LocalShardOf(const IntVector& shape, const std::optional<IntVector>& stride,
                        const IntVector& mesh, const Placements& placements,
                        const IntVector& coordinate) {
  const LocalShard shard =
      OrRaise(LocalLayout(LayoutOf(shape, stride), MeshOf(mesh), placements, coordinate));
  return CallWithKeywords(ImportFrom("stridewise._sharding", "LocalShard"),
                          {{"shape", ToTuple(shard.layout.sizes())},
                           {"stride", ToTuple(shard.layout.strides())},
                           {"global_offset", ToTuple(shard.global_offset)}});
}

// For each dimension, the start and the end of each range, in one tuple.
nb::list LocalBounds(const IntVector& shape, const IntVector& mesh, const Placements& placements,
                     const IntVector& coordinate) {
  nb::list dims;
  for (const auto& ranges : OrRaise(LocalRanges(shape, MeshOf(mesh), placements, coordinate))) {
    IntVector bounds;
    for (const auto [start, length] : ranges) bounds.insert(bounds.end(), {start, start + length});
    dims.append(ToTuple(bounds));
  }
  return dims;
}

// The name of the function _NAME_op below that makes an operation, and then its arguments, with a
// stridewise.cost.TensorSpec for each _TensorSpec.
struct SaveOperation {
  nb::tuple operator()(const cost::MatmulOp& op) const {
    return nb::make_tuple("matmul", SpecObject(op.a), SpecObject(op.b), OrNone(op.dtype));
  }
  nb::tuple operator()(const cost::ScaledMmOp& op) const {
    return nb::make_tuple("scaled_mm", SpecObject(op.a), SpecObject(op.b), NameOf(op.scaling),
                          op.dtype);
  }
  nb::tuple operator()(const cost::GroupedMmOp& op) const {
    return nb::make_tuple("grouped_mm", SpecObject(op.a), SpecObject(op.b), op.mx,
                          OrNone(op.dtype));
  }
  nb::tuple operator()(const cost::AttentionOp& op) const {
    return nb::make_tuple("attention", SpecObject(op.query), SpecObject(op.key),
                          SpecObject(op.value), op.mask ? SpecObject(*op.mask) : nb::none(),
                          NameOf(op.options.causal), op.options.enable_gqa);
  }
  nb::tuple operator()(const cost::EmbeddingLookupOp& op) const {
    return nb::make_tuple("embedding_lookup", op.table.rows, op.table.dim,
                          std::string(EmbeddingFormatName(op.table.format)), SpecObject(op.indices),
                          TupleOf(op.table_placements, PlacementObject), op.row_alignment);
  }
  nb::tuple operator()(const cost::QuantizeOp& op) const {
    return nb::make_tuple("quantize", SpecObject(op.values), NameOf(op.element),
                          NameOf(op.direction), NameOf(op.scale_layout));
  }
  nb::tuple operator()(const cost::CopyOp& op) const {
    return nb::make_tuple("copy", SpecObject(op.source), OrNone(op.dtype),
                          op.layout ? nb::object(ToTuple(op.layout->strides())) : nb::none());
  }
};

void BindDeviceProfile(nb::module_& module) {
  nb::class_<DeviceProfile>(module, "DeviceProfile", nb::is_final(), NoConstructor(),
                            "The rates of a device. The static methods make one.")
      .def_static(
          "builtin", [](Text name) { return OrRaise(cost::BuiltinDevice(name)); }, "name"_a,
          "A100, H100, H200 or B200.")
      .def_static(
          "from_json", [](Text text) { return OrRaise(cost::ParseDeviceProfile(text)); }, "text"_a,
          "From the text of a profile's file.")
      .def_static(
          "load", [](nb::handle path) { return OrRaise(cost::ReadDeviceProfile(ParsePath(path))); },
          "path"_a, nb::sig("def load(path: stridewise._typing.Path) -> DeviceProfile"),
          "From a JSON file.")
      .def_static(
          "measure",
          [](double seconds, Int probe_bytes, Int probe_side) {
            return RunKernel([&](const Context& context) {
              return cost::MeasureDevice(context, {seconds, probe_bytes, probe_side});
            });
          },
          nb::kw_only(), "seconds"_a = cost::MeasureDeviceOptions().seconds,
          "probe_bytes"_a = cost::MeasureDeviceOptions().probe_bytes,
          "probe_side"_a = cost::MeasureDeviceOptions().probe_side,
          "Of this machine, on get_num_threads() threads.")
      .def(
          "save",
          [](const DeviceProfile& self, nb::handle path) {
            OrRaise(WriteDeviceProfile(ParsePath(path), self));
          },
          "path"_a, nb::sig("def save(self, path: stridewise._typing.Path) -> None"),
          "Writes a JSON file, which appears atomically.")
      .def("to_json", cost::FormatDeviceProfile, "The text of that file.")
      .def_ro("name", &DeviceProfile::name, "What errors and reports call it.")
      .def("__repr__", [](const DeviceProfile& self) {
        return absl::StrCat("<DeviceProfile ", absl::CHexEscape(self.name), ">");
      });
}

void BindOperations(nb::module_& module) {
  using Spec = const TensorSpec&;
  using Type = std::optional<DTypeLike>;
  const nb::class_<TensorSpec> spec(module, "_TensorSpec", nb::is_final(), NoConstructor());
  const nb::class_<OperationObject> operation(module, "Operation", nb::is_final(), NoConstructor(),
                                              "An operation on tensors that need not exist.");
  module.def(
      "_tensor_spec",
      [](const IntVector& shape, const std::optional<IntVector>& stride, DTypeLike dtype,
         const Placements& placements) {
        return TensorSpec{LayoutOf(shape, stride), dtype, placements};
      },
      "shape"_a, "stride"_a.none(), "dtype"_a, "placements"_a.none());
  module.def(
      "_matmul_op",
      [](Spec a, Spec b, Type dtype) { return OperationObject{cost::MatmulOp{a, b, dtype}}; },
      "a"_a, "b"_a, "dtype"_a.none());
  module.def("_scaled_mm_op", [](Spec a, Spec b, nb::handle scaling, DTypeLike dtype) {
    return OperationObject{cost::ScaledMmOp{a, b, ParseOption<cost::Scaling>(scaling), dtype}};
  });
  module.def(
      "_grouped_mm_op",
      [](Spec a, Spec b, bool mx, Type dtype) {
        return OperationObject{cost::GroupedMmOp{a, b, mx, dtype}};
      },
      "a"_a, "b"_a, "mx"_a, "dtype"_a.none());
  module.def(
      "_attention_op",
      [](Spec query, Spec key, Spec value, const TensorSpec* mask, nb::handle corner, bool gqa) {
        return OperationObject{
            cost::AttentionOp{query,
                              key,
                              value,
                              mask ? std::optional(*mask) : std::nullopt,
                              {.causal = ParseOption<Causal>(corner), .enable_gqa = gqa}}};
      },
      "query"_a, "key"_a, "value"_a, "mask"_a.none(), "corner"_a, "gqa"_a);
  module.def(
      "_embedding_lookup_op",
      [](Int rows, Int dim, Text bits, Spec indices, const Placements& placements,
         Int row_alignment) {
        return OperationObject{cost::EmbeddingLookupOp{
            {rows, dim, ParseRowFormat(bits)}, indices, placements, row_alignment}};
      },
      "rows"_a, "dim"_a, "bits"_a, "indices"_a, "placements"_a.none(), "row_alignment"_a);
  module.def("_quantize_op",
             [](Spec values, Element element, Direction direction, ScaleLayout layout) {
               return OperationObject{cost::QuantizeOp{values, element, direction, layout}};
             });
  module.def(
      "_copy_op",
      [](Spec source, Type dtype, const std::optional<IntVector>& stride) {
        cost::CopyOp copy{source, dtype};
        if (stride) copy.layout = OrRaise(Layout::Lowest(source.layout.sizes(), *stride));
        return OperationObject{copy};
      },
      "source"_a, "dtype"_a.none(), "stride"_a.none());
  module.def(
      "_save_operation",
      [](const OperationObject& self) { return std::visit(SaveOperation(), self.operation); },
      nb::sig("def _save_operation(operation: Operation, /) -> tuple[typing.Any, ...]"));
}

}  // namespace

void BindCost(nb::module_& module) {
  BindDeviceProfile(module);
  BindOperations(module);
  module.def("_local_layout", LocalShardOf, "shape"_a, "stride"_a.none(), "mesh"_a,
             "placements"_a.none(), "coordinate"_a);
  module.def("_local_bounds", LocalBounds, "shape"_a, "mesh"_a, "placements"_a.none(),
             "coordinate"_a,
             nb::sig("def _local_bounds(shape: typing.Any, mesh: typing.Any, "
                     "placements: typing.Any, coordinate: typing.Any) -> list[tuple[int, ...]]"));
  module.def("_estimate", Estimate);
  module.def("_estimate_redistribution", Redistribute, "tensor"_a, "placements"_a.none(),
             "device"_a, "mesh"_a);
  module.def("_rank_linear", RankLinear, "tokens"_a, "in_features"_a, "out_features"_a,
             "precision"_a, "column_major"_a, "input"_a.none(), "output"_a.none(), "device"_a,
             "mesh"_a);
  module.def("_measure", MeasureOperation);
}

}  // namespace stridewise::python

// What stridewise/_sharding.py and stridewise/cost.py are built on. Placements cross as text, and
// results as the fields of the classes there.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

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
#include "stridewise/python/bindings/arguments.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/mx_options.h"
#include "stridewise/python/bindings/options.h"
#include "stridewise/python/bindings/paths.h"
#include "stridewise/python/bindings/threads.h"

namespace stridewise::python {

template <>
inline constexpr std::string_view kOptionNames<cost::Scaling>[] = {"scaling", "tensor", "row",
                                                                   "mx"};
template <>
inline constexpr std::string_view kOptionNames<Causal>[] = {"causal_corner", "none", "upper_left",
                                                            "lower_right"};

namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)
using cost::DeviceProfile;
using cost::TensorSpec;
using Fields = nb::typed<nb::tuple, nb::any, nb::ellipsis>;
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

Fields FieldsOf(const Layout& layout) {
  return nb::make_tuple(ToTuple(layout.sizes()), ToTuple(layout.strides()));
}

Fields FieldsOf(const cost::RedistributionEstimate& estimate) {
  nb::list steps;
  for (const cost::StepEstimate& step : estimate.steps) {
    steps.append(nb::make_tuple(std::string(CollectiveName(step.collective)), step.mesh_dim,
                                step.from.ToString(), step.to.ToString(), step.bytes,
                                step.collective_us, step.copy_us));
  }
  return nb::make_tuple(steps, estimate.time_us);
}

Fields Estimate(const OperationObject& op, const DeviceProfile& device, const IntVector& mesh) {
  const cost::Estimate estimate = OrRaise(EstimateOperation(op.operation, device, MeshOf(mesh)));
  nb::list copies;
  nb::list shards;
  for (const std::string& reason : estimate.copies) copies.append(reason);
  for (const Layout& shard : estimate.shards) shards.append(FieldsOf(shard));
  return nb::make_tuple(std::string(KernelName(estimate.kernel)), estimate.flops, estimate.bytes,
                        estimate.compute_us, estimate.memory_us, estimate.copy_us, estimate.time_us,
                        copies, shards, FieldsOf(estimate.result.layout), estimate.result.dtype,
                        FormatPlacements(estimate.result.placements));
}

Fields RankLinear(Int tokens, Int in_features, Int out_features, Text precision, bool column_major,
                  Text input, Text output, const DeviceProfile& device, const IntVector& mesh) {
  const cost::LinearLayer layer{tokens,
                                in_features,
                                out_features,
                                OrRaise(cost::ParsePrecision(precision)),
                                column_major,
                                OrRaise(ParsePlacements(input)),
                                OrRaise(ParsePlacements(output))};
  nb::list ranked;
  nb::list refused;
  for (const auto& strategy : OrRaise(RankLinearStrategies(layer, device, MeshOf(mesh)))) {
    if (!strategy.refusal.ok()) {
      refused.append(nb::make_tuple(strategy.Name(), std::string(strategy.refusal.message())));
      continue;
    }
    nb::list operations;
    for (const cost::Operation& operation : strategy.operations) {
      operations.append(OperationObject{operation});
    }
    ranked.append(nb::make_tuple(strategy.Name(), strategy.time_us, strategy.quantize_us,
                                 strategy.product_us, strategy.weight_bytes, operations,
                                 FieldsOf(strategy.input), FieldsOf(strategy.weight),
                                 FieldsOf(strategy.output)));
  }
  return nb::make_tuple(ranked, refused);
}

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
         Text placements) {
        return TensorSpec{LayoutOf(shape, stride), dtype, OrRaise(ParsePlacements(placements))};
      },
      "shape"_a, "stride"_a.none(), "dtype"_a, "placements"_a);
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
  module.def("_embedding_lookup_op",
             [](Int rows, Int dim, Text bits, Spec indices, Text placements, Int row_alignment) {
               return OperationObject{cost::EmbeddingLookupOp{{rows, dim, ParseRowFormat(bits)},
                                                              indices,
                                                              OrRaise(ParsePlacements(placements)),
                                                              row_alignment}};
             });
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
}

}  // namespace

void BindCost(nb::module_& module) {
  BindDeviceProfile(module);
  BindOperations(module);
  module.def(
      "_local_layout",
      [](const IntVector& shape, const std::optional<IntVector>& stride, const IntVector& mesh,
         Text placements, const IntVector& coordinate) -> Fields {
        const LocalShard shard =
            OrRaise(LocalLayout(LayoutOf(shape, stride), MeshOf(mesh),
                                OrRaise(ParsePlacements(placements)), coordinate));
        return nb::make_tuple(ToTuple(shard.layout.sizes()), ToTuple(shard.layout.strides()),
                              ToTuple(shard.global_offset));
      },
      "shape"_a, "stride"_a.none(), "mesh"_a, "placements"_a, "coordinate"_a);
  module.def("_estimate", Estimate);
  module.def("_estimate_redistribution", [](const TensorSpec& tensor, Text to,
                                            const DeviceProfile& device, const IntVector& mesh) {
    return FieldsOf(OrRaise(
        EstimateRedistribution(tensor, OrRaise(ParsePlacements(to)), device, MeshOf(mesh))));
  });
  module.def("_rank_linear", RankLinear);
  module.def("_measure",
             [](const OperationObject& op, const IntVector& sizes, double seconds, double max_bytes,
                double max_flops) -> Fields {
               const Mesh mesh = MeshOf(sizes);
               const cost::Measurement measured = RunKernel([&](const Context& context) {
                 return Measure(context, op.operation, mesh, {seconds, max_bytes, max_flops});
               });
               return nb::make_tuple(measured.runs, measured.median_us, measured.fastest_us);
             });
}

}  // namespace stridewise::python

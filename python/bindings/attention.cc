// Attention, and the planner of its operands' layouts.

#include "stridewise/core/autograd/attention.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/strings/str_cat.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "stridewise/core/attention/operand.h"
#include "stridewise/core/attention/plan.h"
#include "stridewise/core/attention/repair.h"
#include "stridewise/core/base/status.h"
#include "stridewise/python/bindings/convert/arguments.h"
#include "stridewise/python/bindings/convert/layouts.h"
#include "stridewise/python/bindings/convert/options.h"
#include "stridewise/python/bindings/module.h"
#include "stridewise/python/bindings/runtime/threads.h"

namespace stridewise::python {

// Where the triangle of a causal call touches the scores' corner.
enum class CausalCorner : uint8_t { kUpperLeft, kLowerRight };

template <>
struct Option<CausalCorner> {
  static constexpr std::string_view kName = "causal_corner";
  static constexpr Choice<CausalCorner> kChoices[] = {{"upper_left", CausalCorner::kUpperLeft},
                                                      {"lower_right", CausalCorner::kLowerRight}};
};

template <>
struct Option<AttentionRules> {
  static constexpr std::string_view kName = "rules";
  static constexpr Choice<AttentionRules> kChoices[] = {
      {"kernel", AttentionRules::kKernel},
      {"inductor", AttentionRules::kInductor},
      {"inductor_cpu", AttentionRules::kInductorCpu}};
};

template <>
struct Option<AttentionRole> {
  static constexpr std::string_view kName = "role";
  static constexpr Choice<AttentionRole> kChoices[] = {
      {"query", AttentionRole::kQuery},   {"key", AttentionRole::kKey},
      {"value", AttentionRole::kValue},   {"mask", AttentionRole::kMask},
      {"output", AttentionRole::kOutput}, {"output_gradient", AttentionRole::kOutputGradient}};
};

template <>
struct Option<AttentionAction> {
  static constexpr std::string_view kName = "action";
  static constexpr Choice<AttentionAction> kChoices[] = {
      {"keep", AttentionAction::kKeep},
      {"store", AttentionAction::kStore},
      {"pad_and_slice", AttentionAction::kPadAndSlice}};
};

namespace {

using OperandLike = Like<AttentionOperand>;

OperandLike ParseOperand(nb::handle object) {
  if (const auto* operand = Instance<AttentionOperand>(object)) return {*operand};
  return {AttentionOperandOf(ParseTensor(object))};
}

Like<double> ParseReal(nb::handle object) {
  return {std::visit([](auto number) { return static_cast<double>(number); }, ParseScalar(object))};
}

}  // namespace
}  // namespace stridewise::python

namespace nanobind::detail {

template <>
struct type_caster<swp::OperandLike> : swp::ParsingCaster<swp::OperandLike, swp::ParseOperand> {
  static constexpr auto Name =
      const_name("stridewise._core.AttentionOperand | stridewise._typing.TensorLike");
};

template <>
struct type_caster<swp::Like<double>> : swp::ParsingCaster<swp::Like<double>, swp::ParseReal> {
  static constexpr auto Name = const_name("typing.SupportsFloat");
};

template <>
struct type_caster<swp::Like<swp::CausalCorner>> : swp::OptionCaster<swp::CausalCorner> {
  static constexpr auto Name = const_name("stridewise._typing.CausalCorner");
};

template <>
struct type_caster<swp::Like<sw::AttentionRules>> : swp::OptionCaster<sw::AttentionRules> {
  static constexpr auto Name = const_name("stridewise._typing.AttentionRules");
};

template <>
struct type_caster<swp::Like<sw::AttentionRole>> : swp::OptionCaster<sw::AttentionRole> {
  static constexpr auto Name = const_name("stridewise._typing.AttentionRole");
};

}  // namespace nanobind::detail

namespace stridewise::python {
namespace {

using namespace nb::literals;  // NOLINT(google-build-using-namespace)

using Plan = AttentionOperandPlan;
using RoleLike = Like<AttentionRole>;
using Rules = Like<AttentionRules>;
using OptionalOperand = std::optional<OperandLike>;

TensorVariable Attend(const TensorVariable& query, const TensorVariable& key,
                      const TensorVariable& value, const std::optional<TensorVariable>& mask,
                      Like<double> dropout, bool is_causal, std::optional<Like<double>> scale,
                      bool enable_gqa, Like<CausalCorner> corner) {
  if (dropout.value != 0) {
    Raise(InvalidArgument("attention: there is no dropout, so dropout_p must be 0, not ",
                          dropout.value));
  }
  const bool lower_right = corner.value == CausalCorner::kLowerRight;
  if (lower_right && !is_causal) {
    Raise(InvalidArgument("attention: causal_corner needs is_causal=True"));
  }
  const AttentionOptions options{lower_right ? Causal::kLowerRight
                                 : is_causal ? Causal::kUpperLeft
                                             : Causal::kNo,
                                 scale, enable_gqa};
  return RunKernel([&](const Context& context) {
    return ScaledDotProductAttention(context, query, key, value, mask, options);
  });
}

AttentionPass PassOf(bool backward) {
  return backward ? AttentionPass::kBackward : AttentionPass::kForward;
}

nb::typed<nb::dict, nb::str, Plan> PlanCall(const OperandLike& query, const OperandLike& key,
                                            const OperandLike& value, const OptionalOperand& mask,
                                            const OptionalOperand& output,
                                            const OptionalOperand& output_gradient, bool enable_gqa,
                                            Rules rules) {
  const auto if_any = [](const OptionalOperand& operand) {
    return operand ? std::optional(operand->value) : std::nullopt;
  };
  const AttentionPlan plan = OrRaise(PlanAttention(
      {query.value, key.value, value.value, if_any(mask), if_any(output), if_any(output_gradient)},
      {enable_gqa, rules}));
  nb::dict plans;
  for (const Plan& part : plan.operands) plans[nb::cast(NameOf(part.role))] = nb::cast(part);
  return plans;
}

void BindOperand(nb::module_& module) {
  nb::class_<AttentionOperand>(module, "AttentionOperand", nb::is_final(), NoConstructor(),
                               "An operand of attention that need not exist yet.\n\n"
                               "The static methods make one, and the others make lazy views.")
      .def_static(
          "realized",
          [](const IntVector& shape, const IntVector& stride, DTypeLike dtype, Int offset,
             Int base_address) {
            return AttentionOperand::Realized(OrRaise(Layout::Make(shape, stride, offset)), dtype,
                                              static_cast<uintptr_t>(base_address.value));
          },
          "shape"_a, "stride"_a, "dtype"_a, "storage_offset"_a = 0, "base_address"_a = 0,
          "One that has strides, over a storage at `base_address`.")
      .def_static(
          "unrealized",
          [](const IntVector& shape, DTypeLike dtype) {
            return OrRaise(AttentionOperand::Unrealized(shape, dtype));
          },
          "shape"_a, "dtype"_a, "One that is yet to be computed, in any layout.")
      .def(
          "slice",
          [](const AttentionOperand& self, Int dim, Int start, Int end, Int step) {
            return OrRaise(self.Slice(dim, start, end, step));
          },
          "dim"_a, "start"_a, "end"_a, "step"_a = 1, "start:end:step along `dim`.")
      .def(
          "expand",
          [](const AttentionOperand& self, const nb::args& sizes) {
            return OrRaise(self.Expand(ParseVariadicInts(sizes)));
          },
          nb::sig("def expand(self, *sizes: stridewise._typing.Ints) -> AttentionOperand"),
          "As Tensor.expand.")
      .def(
          "permute",
          [](const AttentionOperand& self, const nb::args& dims) {
            return OrRaise(self.Permute(ParseVariadicInts(dims)));
          },
          nb::sig("def permute(self, *dims: stridewise._typing.Ints) -> AttentionOperand"),
          "As Tensor.permute.")
      .def(
          "reshape",
          [](const AttentionOperand& self, const nb::args& shape) {
            return OrRaise(self.Reshape(ParseVariadicInts(shape)));
          },
          nb::sig("def reshape(self, *shape: stridewise._typing.Ints) -> AttentionOperand"),
          "As Tensor.reshape.")
      .def_prop_ro(
          "shape", [](const AttentionOperand& self) { return ToTuple(self.sizes()); }, "The sizes.")
      .def_prop_ro("dtype", &AttentionOperand::dtype, "The type of the elements.")
      .def("__repr__", [](const AttentionOperand& self) {
        const std::string base =
            self.base_is_realized()
                ? absl::StrCat("realized ", self.base())
                : absl::StrCat("unrealized sizes ", FormatInts(self.base().sizes()));
        return absl::StrCat(
            "AttentionOperand(", self.dtype(), ", ",
            self.is_view() ? absl::StrCat("a view ", FormatInts(self.sizes()), " of ") : "", base,
            ")");
      });
}

void BindPlan(nb::module_& module) {
  nb::class_<Plan>(module, "AttentionOperandPlan", nb::is_final(), NoConstructor(),
                   "How one operand of attention reaches the kernel.")
      .def_prop_ro(
          "action", [](const Plan& self) { return NameOf(self.action); },
          "'keep', 'store' or 'pad_and_slice'.")
      .def_ro("reason", &Plan::reason, "Why.")
      .def_prop_ro(
          "shape", [](const Plan& self) { return ToTuple(self.layout.sizes()); },
          "The sizes that the kernel is given.")
      .def_prop_ro(
          "stride", [](const Plan& self) { return ToTuple(self.layout.strides()); },
          "The strides that the kernel is given.")
      .def_prop_ro(
          "storage_offset", [](const Plan& self) { return self.layout.offset(); },
          "The offset that the kernel is given.")
      .def_ro("aligned", &Plan::aligned, "Whether that layout meets the rules 'kernel'.")
      .def_prop_ro(
          "buffer_shape",
          [](const Plan& self) {
            return self.buffer ? nb::object(ToTuple(self.buffer->sizes())) : nb::none();
          },
          nb::sig("def buffer_shape(self) -> tuple[int, ...] | None"),
          "The sizes of the new buffer, padding included, if there is one.")
      .def_ro("stores_base", &Plan::stores_base,
              "Whether the buffer receives the base of a lazy view, not the view's own elements.")
      .def_ro("buffer_bytes", &Plan::buffer_bytes, "The size of the new buffer.")
      .def_ro("copied_bytes", &Plan::copied_bytes,
              "The bytes that are written although they lie in memory already.")
      .def(
          "store",
          [](const Plan& self, const TensorVariable& values) {
            RefuseGradients("store", {values});
            return RunKernel([&](const Context& context) {
              return StoreAttentionOperand(context, self, values.tensor());
            });
          },
          "values"_a,
          "Fills a new buffer with the operand's values, or its base's if `stores_base`, and\n"
          "returns the kernel's view of it.")
      .def("__repr__", [](const Plan& self) {
        return absl::StrCat("AttentionOperandPlan(", NameOf(self.action), ", strides ",
                            FormatInts(self.layout.strides()), ", copies ", self.copied_bytes,
                            " bytes: ", self.reason, ")");
      });

  module.def(
      "plan_attention_operand",
      [](const OperandLike& operand, RoleLike role, bool backward, Rules rules) {
        return OrRaise(PlanAttentionOperand(operand.value, role, PassOf(backward), rules));
      },
      "operand"_a, "role"_a, nb::kw_only(), "backward"_a = false, "rules"_a = "kernel",
      "Whether to keep an operand, store it, or pad and slice it. Reads no element.");
  module.def("plan_attention", PlanCall, "query"_a, "key"_a, "value"_a, "attn_mask"_a = nb::none(),
             nb::kw_only(), "output"_a = nb::none(), "output_gradient"_a = nb::none(),
             "enable_gqa"_a = false, "rules"_a = "kernel",
             "The plan of each operand that one call reads, by role.\n\n"
             "With `output` and `output_gradient`, it is that of the backward pass.");
  module.def(
      "repair_attention_operand",
      [](const TensorVariable& tensor, RoleLike role, bool backward, Rules rules) {
        RefuseGradients("repair_attention_operand", {tensor});
        return RunKernel([&](const Context& context) {
          return RepairAttentionOperand(context, tensor.tensor(), role, PassOf(backward), rules);
        });
      },
      "tensor"_a, "role"_a, nb::kw_only(), "backward"_a = false, "rules"_a = "kernel",
      "The same values in the planned layout: a view if the plan keeps them, else a copy.");
}

// The arguments of LoadOperand.
nb::tuple SaveOperand(const AttentionOperand& operand) {
  return nb::make_tuple(LayoutObject(operand.base()), operand.dtype(), operand.base_is_realized(),
                        static_cast<int64_t>(operand.base_address()),
                        operand.is_view() ? LayoutObject(operand.traced()) : nb::none(),
                        operand.addresses_base());
}

AttentionOperand LoadOperand(nb::handle base, DTypeLike dtype, bool realized, Int base_address,
                             nb::handle traced, bool addresses_base) {
  const Layout layout = ParseLayoutObject(base);
  AttentionOperand operand =
      realized
          ? AttentionOperand::Realized(layout, dtype, static_cast<uintptr_t>(base_address.value))
          : OrRaise(AttentionOperand::Unrealized(layout.sizes(), dtype));
  if (traced.is_none()) return operand;
  return OrRaise(operand.WithTrace(ParseLayoutObject(traced), addresses_base));
}

// The arguments of LoadPlan.
nb::tuple SavePlan(const Plan& plan) {
  return nb::make_tuple(NameOf(plan.role), plan.dtype, plan.reason, LayoutObject(plan.layout),
                        plan.aligned, plan.buffer ? LayoutObject(*plan.buffer) : nb::none(),
                        plan.padding, plan.stores_base, plan.buffer_bytes, plan.copied_bytes);
}

Plan LoadPlan(RoleLike role, DTypeLike dtype, nb::handle reason, nb::handle layout, bool aligned,
              nb::handle buffer, Int padding, bool stores_base, Int buffer_bytes,
              Int copied_bytes) {
  const std::optional<Layout> stored = ParseOptional<ParseLayoutObject>(buffer);
  const Layout given = ParseLayoutObject(layout);
  const int64_t row = stored && stored->rank() > 0 ? stored->sizes().back() : 0;
  if (padding < 0 || padding > row) {
    Raise(InvalidArgument("a padding of ", padding.value, " does not fit rows of ", row));
  }
  if (stored && (!stored->IsDense() || given.span_end() > stored->numel())) {
    Raise(InvalidArgument("a buffer of ", *stored, " has gaps, or does not hold ", given));
  }
  using enum AttentionAction;
  const AttentionAction action = !stored ? kKeep : padding == 0 ? kStore : kPadAndSlice;
  return {role,   dtype,   action,      ParseText(reason), given,       aligned,
          stored, padding, stores_base, buffer_bytes,      copied_bytes};
}

// For stridewise/_pickling.py.
void BindState(nb::module_& module) {
  module.def("_save_operand", SaveOperand,
             nb::sig("def _save_operand(operand: AttentionOperand, /) -> tuple[typing.Any, ...]"));
  module.def("_load_operand", LoadOperand, "base"_a, "dtype"_a, "realized"_a, "base_address"_a,
             "traced"_a.none(), "addresses_base"_a);
  module.def(
      "_save_operand_plan", SavePlan,
      nb::sig("def _save_operand_plan(plan: AttentionOperandPlan, /) -> tuple[typing.Any, ...]"));
  module.def("_load_operand_plan", LoadPlan, "role"_a, "dtype"_a, "reason"_a, "layout"_a,
             "aligned"_a, "buffer"_a.none(), "padding"_a, "stores_base"_a, "buffer_bytes"_a,
             "copied_bytes"_a);
}

}  // namespace

void BindAttention(nb::module_& module) {
  module.def(
      "scaled_dot_product_attention", Attend, "query"_a, "key"_a, "value"_a,
      "attn_mask"_a = nb::none(), "dropout_p"_a = 0.0, "is_causal"_a = false, nb::kw_only(),
      "scale"_a = nb::none(), "enable_gqa"_a = false, "causal_corner"_a = "upper_left",
      "softmax(query @ key.mT * scale + attn_mask) @ value, as in PyTorch, without dropout.\n\n"
      "In a bool mask, true means attend. A query that may attend to no key gives zeros. With\n"
      "is_causal, query i sees the keys up to i, or up to i + S - L for the corner 'lower_right'.");
  BindOperand(module);
  BindPlan(module);
  BindState(module);
}

}  // namespace stridewise::python

#include "stridewise/core/autograd/quantize.h"

#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/autograd/view_gradients.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise::autograd {
namespace {

// The spare capacity of a rounded group does not depend on that of the original.
internal::BackwardFunction WithoutSpare(const GroupLayout& layout) {
  if (layout.numel() == layout.capacity()) return internal::PassThrough;
  return [layout](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    const Context& context = call.context();
    SW_ASSIGN_OR_RETURN(Tensor gradient, Empty(context, layout.sizes(), call.gradient().dtype()));
    SW_RETURN_IF_ERROR(Copy(context, gradient, call.gradient()));
    const Tensor spare = *gradient.View({-1})->Slice(0, layout.numel(), layout.capacity());
    SW_RETURN_IF_ERROR(Fill(context, spare, 0.0));
    return Gradients{std::move(gradient)};
  };
}

template <typename T>
absl::StatusOr<Variable> Through(const char* name, const Variable& x, absl::StatusOr<T> rounded) {
  if (!rounded.ok()) return rounded.status();
  return StraightThrough(x, *std::move(rounded), name);
}

// `cut` makes the same view of an MxTensor and of a Layout.
template <typename Cut>
absl::StatusOr<Variable> ViewOfMx(const char* name, const Variable& whole, const Cut& cut) {
  const auto* mx = std::get_if<MxTensor>(&whole.value());
  if (mx == nullptr) return InvalidArgument(name, ": expected a quantized tensor");
  SW_ASSIGN_OR_RETURN(Value view, cut(*mx));
  internal::Edge edge = internal::EdgeOf(whole);
  if (edge) {
    SW_ASSIGN_OR_RETURN(const Layout all, Layout::RowMajor(mx->sizes()), name);
    SW_ASSIGN_OR_RETURN(const Layout part, cut(all));
    edge = internal::ViewEdge(name, edge, internal::SlotOf(view), all, part);
  }
  return internal::VariableState::MakeView(whole, internal::ViewKind::kOpaqueView, std::move(view),
                                           std::move(edge));
}

}  // namespace

absl::StatusOr<Variable> SelectMx(const Variable& mx, int64_t dim, int64_t index) {
  return ViewOfMx("select", mx, [&]<typename T>(const T& whole) {
    if constexpr (std::is_same_v<T, Layout>) {
      return Select(whole, dim, index);
    } else {
      return whole.Select(dim, index);
    }
  });
}

absl::StatusOr<Variable> NarrowMx(const Variable& mx, int64_t dim, int64_t start, int64_t length) {
  return ViewOfMx("narrow", mx, [&]<typename T>(const T& whole) {
    if constexpr (std::is_same_v<T, Layout>) {
      return Narrow(whole, dim, start, length);
    } else {
      return whole.Narrow(dim, start, length);
    }
  });
}

absl::StatusOr<Variable> StraightThrough(const Variable& x, Value rounded, std::string name) {
  for (const Value* value : {&x.value(), &std::as_const(rounded)}) {
    if (const auto* mx = std::get_if<MxTensor>(value)) SW_RETURN_IF_ERROR(mx->Check(), name);
  }
  const auto* group = std::get_if<GroupedTensor>(&x.value());
  const auto* rounded_group = std::get_if<GroupedTensor>(&rounded);
  if ((group == nullptr) != (rounded_group == nullptr)) {
    return InvalidArgument(name, ": only one of the two is a group");
  }
  if (group != nullptr && group->layout() != rounded_group->layout()) {
    return InvalidArgument(name, ": ", rounded_group->layout(), " cannot stand for ",
                           group->layout());
  }
  const internal::Slot before = internal::SlotOf(x.value());
  const internal::Slot after = internal::SlotOf(rounded);
  if (before.sizes != after.sizes) {
    return InvalidArgument(name, ": sizes ", FormatInts(after.sizes), " cannot stand for ",
                           FormatInts(before.sizes));
  }
  if (x.requires_grad()) SW_RETURN_IF_ERROR(internal::CheckDifferentiable(name, after.dtype));
  return Record({std::move(name),
                 {x},
                 group != nullptr ? WithoutSpare(group->layout()) : internal::PassThrough},
                std::move(rounded));
}

absl::StatusOr<Variable> QuantizeMx(const Context& context, const Variable& values,
                                    MxOptions options, MxDirection direction,
                                    MxScaleLayout scale_layout) {
  constexpr const char* kName = "quantize_mx";
  if (const auto* group = std::get_if<GroupedTensor>(&values.value())) {
    return Through(kName, values, QuantizeMx(context, *group, options, direction, scale_layout));
  }
  SW_RETURN_IF_ERROR(internal::CheckIsTensor(kName, values));
  return Through(kName, values,
                 QuantizeMx(context, values.tensor(), options, direction, scale_layout));
}

absl::StatusOr<Variable> DequantizeMx(const Context& context, const Variable& mx, DType dtype) {
  constexpr const char* kName = "dequantize_mx";
  if (std::holds_alternative<Tensor>(mx.value())) {
    return InvalidArgument(kName, ": the tensor is not quantized");
  }
  if (const auto* group = std::get_if<GroupedTensor>(&mx.value())) {
    return Through(kName, mx, DequantizeMx(context, *group, dtype));
  }
  return Through(kName, mx, DequantizeMx(context, mx.mx(), dtype));
}

}  // namespace stridewise::autograd

#include "stridewise/core/autograd/view_gradients.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/overlap.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise::autograd::internal {
namespace {

// Two non-empty layouts over one new buffer of zeros.
absl::StatusOr<std::pair<Tensor, Tensor>> LayOverZeros(const Context& context, const Layout& a,
                                                       const Layout& b, DType dtype) {
  const int64_t begin = std::min(a.span_begin(), b.span_begin());
  const int64_t end = std::max(a.span_end(), b.span_end());
  SW_ASSIGN_OR_RETURN(const Tensor zeros, Zeros(context, {end - begin}, dtype));
  SW_ASSIGN_OR_RETURN(Tensor first, zeros.AsStrided(a.sizes(), a.strides(), a.offset() - begin));
  SW_ASSIGN_OR_RETURN(Tensor second, zeros.AsStrided(b.sizes(), b.strides(), b.offset() - begin));
  return std::pair(std::move(first), std::move(second));
}

// dst += terms, where `dst` may overlap itself: it is cut along its shortest dimension until it
// does not.
absl::Status ScatterAdd(const Context& context, const Tensor& dst, const Tensor& terms) {
  if (SelfOverlap(dst.layout()) == Overlap::kNo) return AddInto(context, dst, dst, terms);
  const int64_t dim = std::ranges::min_element(dst.sizes()) - dst.sizes().begin();
  for (int64_t i = 0; i < dst.sizes()[dim]; ++i) {
    SW_RETURN_IF_ERROR(ScatterAdd(context, *dst.Select(dim, i), *terms.Select(dim, i)));
  }
  return absl::OkStatus();
}

// Rids a non-empty `view` of strides that are zero or negative, and has its `gradient` follow.
absl::Status Straighten(const Context& context, Layout& view, Tensor& gradient) {
  IntVector repeated;
  IntVector reversed;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (view.size(d) > 1 && view.stride(d) == 0) repeated.push_back(d);
    if (view.size(d) > 1 && view.stride(d) < 0) reversed.push_back(d);
  }
  if (!repeated.empty()) {
    SW_ASSIGN_OR_RETURN(gradient, Sum(context, gradient, repeated, /*keep_dims=*/true));
    SW_ASSIGN_OR_RETURN(view, Layout::Make(gradient.sizes(), view.strides(), view.offset()));
  }
  if (!reversed.empty()) {
    SW_ASSIGN_OR_RETURN(gradient, gradient.Flip(reversed));
    SW_ASSIGN_OR_RETURN(view, Flip(view, reversed));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ViewGradient(const Context& context, const Layout& base, Layout view,
                                    Tensor gradient) {
  if (base.empty() || view.empty()) return Zeros(context, base.sizes(), gradient.dtype());
  SW_RETURN_IF_ERROR(Straighten(context, view, gradient));
  // A view that only rearranges its base is undone by a view.
  if (base.IsContiguous() && view.IsDense() && view.numel() == base.numel() &&
      view.offset() == base.offset()) {
    IntVector order = DimOrder(view);
    std::ranges::reverse(order);
    SW_ASSIGN_OR_RETURN(gradient, gradient.Permute(order));
    return Reshape(context, gradient, base.sizes());
  }
  SW_ASSIGN_OR_RETURN(auto laid, LayOverZeros(context, base, view, gradient.dtype()));
  SW_RETURN_IF_ERROR(ScatterAdd(context, laid.second, gradient));
  return std::move(laid.first);
}

}  // namespace

bool LiesWithin(const Layout& view, const Layout& base) {
  return view.empty() || (base.IsDense() && base.span_begin() <= view.span_begin() &&
                          view.span_end() <= base.span_end());
}

Edge ViewEdge(std::string name, Edge input, Slot output, const Layout& base, const Layout& view) {
  if (view.numel() < base.numel() && LiesWithin(view, base)) {
    return {Node::MakeWindow(std::move(name), {std::move(input)}, std::move(output),
                             {Window::kRead, base, view})};
  }
  const auto backward = [base, view](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(Tensor gradient, ViewGradient(call.context(), base, view, call.gradient()));
    return Gradients{std::move(gradient)};
  };
  return {Node::Make(std::move(name), {std::move(input)}, {std::move(output)}, {backward})};
}

absl::Status GradientSum::Add(const Context& context, Tensor term) {
  if (tensor_) {
    SW_ASSIGN_OR_RETURN(term, stridewise::Add(context, *tensor_, term));
  }
  exclusive_ = tensor_.has_value();
  tensor_ = std::move(term);
  return absl::OkStatus();
}

absl::Status GradientSum::Add(const Context& context, GradientSum terms) {
  if (!terms.tensor_) return absl::OkStatus();
  if (tensor_) return Add(context, *std::move(terms.tensor_));
  *this = std::move(terms);
  return absl::OkStatus();
}

absl::Status GradientSum::AddAt(const Context& context, const Window& window,
                                const Tensor& gradient) {
  SW_ASSIGN_OR_RETURN(const Tensor part, Open(context, window, gradient.dtype()));
  if (part.empty()) return absl::OkStatus();
  Layout view = part.layout();
  Tensor terms = gradient;
  SW_RETURN_IF_ERROR(Straighten(context, view, terms));
  SW_ASSIGN_OR_RETURN(const Tensor straight, Tensor::Make(part.storage(), view, part.dtype()));
  return ScatterAdd(context, straight, terms);
}

absl::StatusOr<Tensor> GradientSum::TakeAt(const Context& context, const Window& window) {
  SW_ASSIGN_OR_RETURN(const Tensor part, Open(context, window, tensor_->dtype()));
  SW_ASSIGN_OR_RETURN(Tensor taken, Clone(context, part));
  SW_RETURN_IF_ERROR(Fill(context, part, 0.0));
  return taken;
}

absl::StatusOr<Tensor> GradientSum::Open(const Context& context, const Window& window,
                                         DType dtype) {
  const Layout& base = window.base;
  const Layout& view = window.view;
  if (!tensor_ || !exclusive_ || !stridewise::internal::SameSteps(tensor_->layout(), base)) {
    SW_ASSIGN_OR_RETURN(Tensor own, EmptyStrided(context, base.sizes(), base.strides(), dtype));
    SW_RETURN_IF_ERROR(tensor_ ? Copy(context, own, *tensor_) : Fill(context, own, 0.0));
    tensor_ = std::move(own);
    exclusive_ = true;
  }
  if (view.empty()) return Empty(context, view.sizes(), dtype);
  return tensor_->AsStrided(view.sizes(), view.strides(),
                            tensor_->offset() + (view.offset() - base.offset()));
}

}  // namespace stridewise::autograd::internal

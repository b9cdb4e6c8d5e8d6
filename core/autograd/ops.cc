#include "stridewise/core/autograd/ops.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/node.h"
#include "stridewise/core/autograd/variable_state.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/create.h"

namespace stridewise::autograd {
namespace {

using internal::CheckIsTensor;
using internal::PassThrough;
using internal::TensorsOf;
using internal::VariableState;

// Records a result in new memory. One that is a constant needs no Function, whose allocations would
// be a good part of a small call.
template <typename... Inputs>
absl::StatusOr<Variable> RecordNew(absl::StatusOr<Tensor> result,
                                   absl::FunctionRef<Function()> describe,
                                   const Inputs&... inputs) {
  if (!result.ok()) return result.status();
  if (!(inputs.requires_grad() || ...)) return Variable(*std::move(result));
  Function function = describe();
  SW_RETURN_IF_ERROR(internal::CheckDifferentiable(function.name, result->dtype()));
  return Record(std::move(function), *std::move(result));
}

// For a copy of `src`, through which the gradient passes unchanged.
absl::StatusOr<Variable> RecordCopy(const char* name, const Variable& src,
                                    absl::StatusOr<Tensor> copy) {
  return RecordNew(std::move(copy), [&] { return Function{name, {src}, PassThrough}; }, src);
}

absl::StatusOr<Gradients> AddBackward(const BackwardCall& call) {
  return Gradients{call.gradient(), call.gradient()};
}

absl::StatusOr<Gradients> MulBackward(const BackwardCall& call) {
  Gradients gradients(2);
  for (size_t i = 0; i < 2; ++i) {
    if (!call.Needs(i)) continue;
    SW_ASSIGN_OR_RETURN(const Tensor other, call.Saved<Tensor>(i == 0 ? "b" : "a"));
    SW_ASSIGN_OR_RETURN(gradients[i], Mul(call.context(), call.gradient(), other));
  }
  return gradients;
}

// For tensors that were laid end to end along `dim`: each gets its stretch, in its own sizes.
internal::BackwardFunction JoinBackward(const std::vector<Tensor>& tensors, int64_t dim,
                                        std::vector<int64_t> lengths) {
  std::vector<std::vector<int64_t>> sizes;
  sizes.reserve(tensors.size());
  for (const Tensor& part : tensors) sizes.emplace_back(part.sizes().begin(), part.sizes().end());
  return [dim, lengths = std::move(lengths),
          sizes = std::move(sizes)](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> pieces,
                        call.gradient().SplitWithSizes(lengths, dim));
    Gradients gradients(pieces.size());
    for (size_t i = 0; i < pieces.size(); ++i) {
      SW_ASSIGN_OR_RETURN(gradients[i], pieces[i].View(sizes[i]));
    }
    return gradients;
  };
}

}  // namespace

absl::StatusOr<Variable> Add(const Context& context, const Variable& a, const Variable& b) {
  SW_RETURN_IF_ERROR(CheckIsTensor("add", a));
  SW_RETURN_IF_ERROR(CheckIsTensor("add", b));
  const auto describe = [&] { return Function{"add", {a, b}, AddBackward}; };
  return RecordNew(Add(context, a.tensor(), b.tensor()), describe, a, b);
}

absl::StatusOr<Variable> Mul(const Context& context, const Variable& a, const Variable& b) {
  SW_RETURN_IF_ERROR(CheckIsTensor("mul", a));
  SW_RETURN_IF_ERROR(CheckIsTensor("mul", b));
  const auto describe = [&] {
    Function function{"mul", {a, b}, MulBackward};
    if (b.requires_grad()) function.saved.emplace_back("a", a.value());
    if (a.requires_grad()) function.saved.emplace_back("b", b.value());
    return function;
  };
  return RecordNew(Mul(context, a.tensor(), b.tensor()), describe, a, b);
}

absl::StatusOr<Variable> Sum(const Context& context, const Variable& src, IntSpan dims,
                             bool keep_dims) {
  SW_RETURN_IF_ERROR(CheckIsTensor("sum", src));
  SW_ASSIGN_OR_RETURN(Tensor total, Sum(context, src.tensor(), dims, keep_dims));
  if (!src.requires_grad()) return Variable(std::move(total));
  const IntVector sizes(src.tensor().sizes().begin(), src.tensor().sizes().end());
  IntVector kept = sizes;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    const auto names_d = [&](int64_t dim) { return dim == d || dim == d - std::ssize(sizes); };
    if (dims.empty() || std::ranges::any_of(dims, names_d)) kept[d] = 1;
  }
  const auto backward = [sizes, kept](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(const Tensor aligned, call.gradient().View(kept));
    SW_ASSIGN_OR_RETURN(Tensor repeated, aligned.Expand(sizes));
    return Gradients{std::move(repeated)};
  };
  return Record({"sum", {src}, backward}, std::move(total));
}

absl::StatusOr<Variable> Clone(const Context& context, const Variable& src) {
  SW_RETURN_IF_ERROR(CheckIsTensor("clone", src));
  return RecordCopy("clone", src, Clone(context, src.tensor()));
}

absl::StatusOr<Variable> Cast(const Context& context, const Variable& src, DType dtype) {
  SW_RETURN_IF_ERROR(CheckIsTensor("cast", src));
  return RecordCopy("cast", src, Cast(context, src.tensor(), dtype));
}

absl::StatusOr<Variable> Contiguous(const Context& context, const Variable& src) {
  SW_RETURN_IF_ERROR(CheckIsTensor("contiguous", src));
  if (src.tensor().IsContiguous()) return src;
  return RecordCopy("contiguous", src, Contiguous(context, src.tensor()));
}

absl::StatusOr<Variable> Reshape(const Context& context, const Variable& src, IntSpan sizes) {
  SW_RETURN_IF_ERROR(CheckIsTensor("reshape", src));
  SW_ASSIGN_OR_RETURN(const IntVector inferred, InferSizes("reshape", sizes, src.tensor().numel()));
  if (absl::StatusOr<Variable> view = src.View(inferred); view.ok()) return view;
  SW_ASSIGN_OR_RETURN(const Variable copy, Contiguous(context, src), "reshape");
  return copy.View(inferred);
}

absl::StatusOr<Variable> Cat(const Context& context, absl::Span<const Variable> tensors,
                             int64_t dim) {
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> parts, TensorsOf("cat", tensors));
  SW_ASSIGN_OR_RETURN(Tensor joined, Cat(context, parts, dim));
  if (std::ranges::none_of(tensors, &Variable::requires_grad)) return Variable(std::move(joined));
  // Tensors of sizes (0) join anything, and alone they join along any dimension.
  dim = WrapDim("cat", dim, joined.rank()).value_or(0);
  std::vector<int64_t> lengths;
  lengths.reserve(parts.size());
  for (const Tensor& part : parts) {
    lengths.push_back(part.rank() == joined.rank() ? part.sizes()[dim] : 0);
  }
  return Record(
      {"cat", {tensors.begin(), tensors.end()}, JoinBackward(parts, dim, std::move(lengths))},
      std::move(joined));
}

absl::Status Copy(const Context& context, const Variable& dst, const Variable& src) {
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> sides, TensorsOf("copy", {dst, src}));
  const auto write = [&] { return Copy(context, sides[0], sides[1]); };
  const internal::Edge source = internal::EdgeOf(src);
  if (!source && !dst.requires_grad()) return write();
  return VariableState::Of(dst).RecordWrite(context, "copy", source, write);
}

absl::Status Fill(const Context& context, const Variable& dst, Scalar value) {
  SW_RETURN_IF_ERROR(CheckIsTensor("fill", dst));
  const auto write = [&] { return Fill(context, dst.tensor(), value); };
  return dst.requires_grad() ? VariableState::Of(dst).RecordWrite(context, "fill", {}, write)
                             : write();
}

absl::StatusOr<Variable> FlattenDenseTensors(const Context& context,
                                             absl::Span<const Variable> tensors) {
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> parts, TensorsOf("flatten", tensors));
  SW_ASSIGN_OR_RETURN(Tensor flat, FlattenDenseTensors(context, parts));
  if (std::ranges::none_of(tensors, &Variable::requires_grad)) return Variable(std::move(flat));
  std::vector<int64_t> lengths;
  lengths.reserve(parts.size());
  for (const Tensor& part : parts) lengths.push_back(part.numel());
  return Record(
      {"flatten", {tensors.begin(), tensors.end()}, JoinBackward(parts, 0, std::move(lengths))},
      std::move(flat));
}

absl::StatusOr<std::vector<Variable>> UnflattenDenseTensors(const Context& context,
                                                            const Variable& flat,
                                                            absl::Span<const Tensor> templates) {
  SW_RETURN_IF_ERROR(CheckIsTensor("unflatten", flat));
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> members,
                      UnflattenDenseTensors(context, flat.tensor(), templates));
  const auto backward = [](const BackwardCall& call) -> absl::StatusOr<Gradients> {
    SW_ASSIGN_OR_RETURN(Tensor whole, FlattenDenseTensors(call.context(), call.gradients()));
    return Gradients{std::move(whole)};
  };
  return internal::RecordViews("unflatten", flat, std::move(members), backward);
}

}  // namespace stridewise::autograd

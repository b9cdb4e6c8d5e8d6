#include "stridewise/core/attention/attention.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "stridewise/core/attention/call.h"
#include "stridewise/core/attention/kernels/kernels.h"
#include "stridewise/core/attention/rules.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/unbroadcast.h"

namespace stridewise {
namespace {

using internal::AttentionCall;

constexpr char kAttention[] = "attention";

absl::StatusOr<Tensor> NewTensor(const Context& context, const Layout& layout, DType dtype,
                                 bool zero) {
  SW_ASSIGN_OR_RETURN(Tensor tensor, EmptyWithLayout(context, layout, dtype));
  if (zero) SW_RETURN_IF_ERROR(Fill(context, tensor, 0.0));
  return tensor;
}

// Sets `statistics` too, unless that is null.
absl::StatusOr<Tensor> Forward(const Context& context, AttentionCall& call, DType dtype,
                               std::optional<Tensor>* statistics) {
  SW_ASSIGN_OR_RETURN(Tensor output, NewTensor(context, call.plan().output, dtype, call.trivial()));
  if (statistics != nullptr) {
    SW_ASSIGN_OR_RETURN(const Layout layout,
                        Layout::RowMajor(call.QuerySizes(kAttentionStatistics)));
    SW_ASSIGN_OR_RETURN(*statistics, NewTensor(context, layout, DType::kFloat32, call.trivial()));
  }
  if (call.trivial()) return output;

  AttentionArgs args{};
  SW_RETURN_IF_ERROR(call.Bind(args.problem));
  SW_RETURN_IF_ERROR(call.Bind(output, args.output));
  if (statistics != nullptr) SW_RETURN_IF_ERROR(call.Bind(**statistics, args.statistics));
  SW_RETURN_IF_ERROR(
      call.Run(args.problem.sizes, [&] { return context.Run(kAttentionKernel, args); }));
  return output;
}

// Where the kernel writes the gradient of `operand`, which it reads as `read`. If that broadcasts
// it, the terms stay in float32 until they are summed.
absl::StatusOr<Tensor> NewGradient(const Context& context, const Tensor& operand, IntSpan read) {
  SW_ASSIGN_OR_RETURN(const Layout expanded, Expand(operand.layout(), read));
  return EmptyWithLayout(context,
                         *Layout::Packed(read, internal::OrderWithContiguousRows(expanded)),
                         expanded.numel() == operand.numel() ? operand.dtype() : DType::kFloat32);
}

// The queries that share a row of the mask add to its gradient one after another. float32 would
// drift if they are many, and then the rows are few enough for float64 to cost little.
DType MaskSumType(const Tensor& mask, const Tensor& statistics) {
  constexpr int64_t kMostFloat32Terms = 128;
  const int64_t queries = statistics.numel() / kAttentionStatistics;
  const int64_t rows = mask.numel() / mask.sizes().back();
  return queries / rows > kMostFloat32Terms ? DType::kFloat64 : DType::kFloat32;
}

absl::StatusOr<AttentionGradients> Backward(const Context& context, AttentionCall& call,
                                            const Tensor* const (&wanted)[4],
                                            const Tensor& statistics) {
  const IntVector sizes = call.QuerySizes(kAttentionStatistics);
  if (statistics.dtype() != DType::kFloat32 || statistics.sizes() != sizes) {
    return InvalidArgument("statistics: must be float32 of sizes ", FormatInts(sizes), ", not ",
                           statistics.dtype(), " of ", FormatInts(statistics.sizes()));
  }
  AttentionBackwardArgs args{};
  AttentionOutput* const outputs[] = {&args.query_gradient, &args.key_gradient,
                                      &args.value_gradient, &args.mask_gradient};
  std::optional<Tensor> gradients[4];
  for (int i = 0; i < 4; ++i) {
    if (wanted[i] == nullptr) continue;
    const Tensor& operand = *wanted[i];
    const bool of_mask = outputs[i] == &args.mask_gradient;
    // A mask that is the same for all of a query's keys changes no weight.
    const bool zero =
        call.trivial() || (of_mask && (operand.rank() == 0 || operand.sizes().back() == 1));
    if (zero || of_mask) {
      const DType dtype = zero ? operand.dtype() : MaskSumType(operand, statistics);
      SW_ASSIGN_OR_RETURN(gradients[i], Zeros(context, operand.sizes(), dtype));
    } else {
      SW_ASSIGN_OR_RETURN(gradients[i],
                          NewGradient(context, operand, call.plan().operands[i].layout.sizes()));
    }
    if (!zero) SW_RETURN_IF_ERROR(call.Bind(*gradients[i], *outputs[i]));
  }
  if (!call.trivial()) {
    SW_RETURN_IF_ERROR(call.Bind(args.problem));
    SW_RETURN_IF_ERROR(call.Bind(AttentionRole::kOutput, args.output));
    SW_RETURN_IF_ERROR(call.Bind(AttentionRole::kOutputGradient, args.output_gradient));
    SW_RETURN_IF_ERROR(call.Bind(statistics, args.statistics), "statistics");
    SW_RETURN_IF_ERROR(
        call.Run(args.problem.sizes, [&] { return context.Run(kAttentionBackwardKernel, args); }));
  }
  for (int i = 0; i < 4; ++i) {
    if (wanted[i] == nullptr) continue;
    SW_ASSIGN_OR_RETURN(
        gradients[i],
        internal::Unbroadcast(context, *gradients[i], wanted[i]->sizes(), wanted[i]->dtype()));
  }
  return AttentionGradients{gradients[0], gradients[1], gradients[2], gradients[3]};
}

const Tensor* IfAny(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

}  // namespace

absl::StatusOr<Tensor> ScaledDotProductAttention(const Context& context, const Tensor& query,
                                                 const Tensor& key, const Tensor& value,
                                                 const std::optional<Tensor>& mask,
                                                 const AttentionOptions& options) {
  SW_ASSIGN_OR_RETURN(AttentionCall call,
                      AttentionCall::Plan(context, {&query, &key, &value, IfAny(mask)}, options));
  SW_ASSIGN_OR_RETURN(Tensor output, Forward(context, call, query.dtype(), nullptr), kAttention);
  return output;
}

absl::StatusOr<AttentionResult> AttentionForward(const Context& context, const Tensor& query,
                                                 const Tensor& key, const Tensor& value,
                                                 const std::optional<Tensor>& mask,
                                                 const AttentionOptions& options) {
  SW_ASSIGN_OR_RETURN(AttentionCall call,
                      AttentionCall::Plan(context, {&query, &key, &value, IfAny(mask)}, options));
  std::optional<Tensor> statistics;
  SW_ASSIGN_OR_RETURN(Tensor output, Forward(context, call, query.dtype(), &statistics),
                      kAttention);
  return AttentionResult{std::move(output), *std::move(statistics)};
}

absl::StatusOr<AttentionGradients> AttentionBackward(const Context& context, const Tensor& query,
                                                     const Tensor& key, const Tensor& value,
                                                     const std::optional<Tensor>& mask,
                                                     const AttentionOptions& options,
                                                     const AttentionResult& forward,
                                                     const Tensor& output_gradient,
                                                     WantedAttentionGradients wanted) {
  if (wanted.mask && !(mask && IsFloating(mask->dtype()))) {
    return InvalidArgument(kAttention, ": only a floating-point mask has a gradient");
  }
  SW_ASSIGN_OR_RETURN(AttentionCall call, AttentionCall::Plan(context,
                                                              {&query, &key, &value, IfAny(mask),
                                                               &forward.output, &output_gradient},
                                                              options));
  const Tensor* const operands[] = {wanted.query ? &query : nullptr, wanted.key ? &key : nullptr,
                                    wanted.value ? &value : nullptr,
                                    wanted.mask ? &*mask : nullptr};
  SW_ASSIGN_OR_RETURN(AttentionGradients gradients,
                      Backward(context, call, operands, forward.statistics), kAttention);
  return gradients;
}

}  // namespace stridewise

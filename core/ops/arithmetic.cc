#include "stridewise/core/ops/arithmetic.h"

#include <bitset>
#include <cstdint>
#include <optional>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"
#include "stridewise/core/ops/type_checks.h"

namespace stridewise {
namespace {

enum class Kind : uint8_t { kBool, kInteger, kFloat };

Kind KindOf(DType dtype) {
  if (dtype == DType::kBool) return Kind::kBool;
  return IsFloating(dtype) ? Kind::kFloat : Kind::kInteger;
}

absl::StatusOr<DType> ResultType(const Tensor& a, const Tensor& b) {
  SW_RETURN_IF_ERROR(internal::CheckComputes(a.dtype()));
  SW_RETURN_IF_ERROR(internal::CheckComputes(b.dtype()));
  if (a.rank() > 0 && b.rank() == 0 && KindOf(a.dtype()) >= KindOf(b.dtype())) return a.dtype();
  if (b.rank() > 0 && a.rank() == 0 && KindOf(b.dtype()) >= KindOf(a.dtype())) return b.dtype();
  if (const std::optional<DType> dtype = PromoteTypes(a.dtype(), b.dtype())) return *dtype;
  return InvalidArgument(a.dtype(), " and ", b.dtype(), " do not mix");
}

// `operand`, or a copy of it if a write to `out` could change it before it is read.
absl::StatusOr<Tensor> SafeOperand(const Context& context, const Tensor& out,
                                   const Tensor& operand) {
  const absl::StatusOr<Layout> broadcast = Expand(operand.layout(), out.sizes());
  if (!broadcast.ok()) {
    return InvalidArgument("sizes ", FormatInts(operand.sizes()),
                           " do not broadcast to the output's ", FormatInts(out.sizes()));
  }
  const bool in_place = out.address() == operand.address() && out.dtype() == operand.dtype() &&
                        out.strides() == broadcast->strides();
  if (in_place || MemoryOverlap(out, operand) == Overlap::kNo) return operand;
  return Clone(context, operand);
}

// The operands broadcast to `out`, and writing it changes none of their elements too soon.
absl::Status Compute(BinaryOp op, DType dtype, const Context& context, const Tensor& out,
                     const Tensor& a, const Tensor& b) {
  if (out.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const ReadPin a_pin, a.PinRead(context.stream()), "first operand");
  SW_ASSIGN_OR_RETURN(const ReadPin b_pin, b.PinRead(context.stream()), "second operand");
  SW_ASSIGN_OR_RETURN(const WritePin out_pin, out.PinWrite(context.stream()), "output");
  return context.Run(
      kBinaryKernel,
      PlanBinary(op, ComputeType(dtype), {out_pin.data(), out.layout(), out.dtype()},
                 {a_pin.data(), a.layout(), a.dtype()}, {b_pin.data(), b.layout(), b.dtype()}));
}

absl::Status BinaryInto(BinaryOp op, const Context& context, const Tensor& out, const Tensor& a,
                        const Tensor& b) {
  SW_ASSIGN_OR_RETURN(const DType dtype, ResultType(a, b));
  SW_RETURN_IF_ERROR(internal::CheckComputes(out.dtype()), "output");
  if (KindOf(out.dtype()) < KindOf(dtype)) {
    return InvalidArgument("a result of ", dtype, " does not fit an output of ", out.dtype());
  }
  SW_ASSIGN_OR_RETURN(const Tensor left, SafeOperand(context, out, a));
  SW_ASSIGN_OR_RETURN(const Tensor right, SafeOperand(context, out, b));
  // Kernels compute integers in int64, so a narrower result wraps only where it is stored.
  if (!IsFloating(dtype) && dtype != DType::kInt64 && dtype != out.dtype()) {
    SW_RETURN_IF_ERROR(out.CheckWritable(context.stream()), "output");
    SW_ASSIGN_OR_RETURN(const Tensor wrapped, EmptyLike(context, out, dtype));
    SW_RETURN_IF_ERROR(Compute(op, dtype, context, wrapped, left, right));
    return Copy(context, out, wrapped);
  }
  return Compute(op, dtype, context, out, left, right);
}

absl::StatusOr<Tensor> Binary(BinaryOp op, const Context& context, const Tensor& a,
                              const Tensor& b) {
  SW_ASSIGN_OR_RETURN(const DType dtype, ResultType(a, b));
  SW_ASSIGN_OR_RETURN(const Layout layout, ElementwiseLayout(a.layout(), b.layout()));
  SW_ASSIGN_OR_RETURN(Tensor out, EmptyWithLayout(context, layout, dtype));
  SW_RETURN_IF_ERROR(Compute(op, dtype, context, out, a, b));
  return out;
}

// `kept` has the sizes of `src`, but 1 in each dimension to sum over. The result's `sizes` may lack
// those dimensions.
absl::StatusOr<Tensor> SumTo(const Context& context, const Tensor& src, IntSpan kept,
                             IntSpan sizes) {
  SW_RETURN_IF_ERROR(internal::CheckComputes(src.dtype()));
  const DType dtype = IsFloating(src.dtype()) ? src.dtype() : DType::kInt64;
  if (src.empty()) return Zeros(context, sizes, dtype);
  if (src.numel() > kMaxTerms) return InvalidArgument(src.numel(), " terms are more than 2^40");
  SW_ASSIGN_OR_RETURN(const ReadPin src_pin, src.PinRead(context.stream()));
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, sizes, dtype));
  SW_ASSIGN_OR_RETURN(const WritePin out_pin, out.PinWrite(context.stream()));
  SW_RETURN_IF_ERROR(
      context.Run(kSumKernel, PlanSum({out_pin.data(), *Layout::RowMajor(kept), dtype},
                                      {src_pin.data(), src.layout(), src.dtype()})));
  return out;
}

}  // namespace

absl::StatusOr<Tensor> Add(const Context& context, const Tensor& a, const Tensor& b) {
  SW_ASSIGN_OR_RETURN(Tensor out, Binary(BinaryOp::kAdd, context, a, b), "add");
  return out;
}

absl::StatusOr<Tensor> Mul(const Context& context, const Tensor& a, const Tensor& b) {
  SW_ASSIGN_OR_RETURN(Tensor out, Binary(BinaryOp::kMul, context, a, b), "mul");
  return out;
}

absl::Status AddInto(const Context& context, const Tensor& out, const Tensor& a, const Tensor& b) {
  return Annotate(BinaryInto(BinaryOp::kAdd, context, out, a, b), "add");
}

absl::Status MulInto(const Context& context, const Tensor& out, const Tensor& a, const Tensor& b) {
  return Annotate(BinaryInto(BinaryOp::kMul, context, out, a, b), "mul");
}

absl::StatusOr<Tensor> Sum(const Context& context, const Tensor& src, IntSpan dims,
                           bool keep_dims) {
  std::bitset<kMaxRank> summed;
  for (int64_t dim : dims) {
    // As in PyTorch, a tensor of rank 0 has a dimension 0 to sum over.
    SW_ASSIGN_OR_RETURN(dim, WrapDim("sum", dim, src.rank() == 0 ? 1 : src.rank()));
    if (summed[dim]) return InvalidArgument("sum: dimension ", dim, " is named twice");
    summed[dim] = true;
  }
  if (dims.empty()) summed.set();
  IntVector with_ones;
  IntVector without;
  for (int64_t d = 0; d < src.rank(); ++d) {
    with_ones.push_back(summed[d] ? 1 : src.sizes()[d]);
    if (!summed[d]) without.push_back(src.sizes()[d]);
  }
  SW_ASSIGN_OR_RETURN(Tensor out, SumTo(context, src, with_ones, keep_dims ? with_ones : without),
                      "sum");
  return out;
}

}  // namespace stridewise

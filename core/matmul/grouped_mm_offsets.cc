// The form of GroupedMm that takes PyTorch's `offs`.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/kernels/kernels.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/matmul/products.h"
#include "stridewise/core/matmul/ragged_side.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/access.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise {
namespace {

using enum RaggedCut;
using internal::ByteStride;
using internal::Products;
using internal::RaggedSide;

constexpr char kName[] = "grouped_mm";

// A call whose arguments fit each other.
struct Call {
  static absl::StatusOr<Call> Make(const Context& context, const RaggedOperand& left,
                                   const RaggedOperand& right, const std::optional<Tensor>& offs);

  int64_t rows() const { return a.sizes()[a.sizes().size() - 2]; }
  int64_t depth() const { return a.sizes().back(); }
  int64_t cols() const { return b.sizes().back(); }
  RaggedCut cut() const { return b.is_stack() ? kRows : a.is_stack() ? kCols : kDepth; }
  int64_t cut_size() const { return cut() == kRows ? rows() : cut() == kCols ? cols() : depth(); }
  int64_t groups() const {
    return a.is_stack() ? a.sizes()[0] : b.is_stack() ? b.sizes()[0] : offs->numel();
  }
  IntVector result_sizes() const {
    if (offs && cut() != kDepth) return {rows(), cols()};
    return {groups(), rows(), cols()};
  }

  RaggedSide a;
  RaggedSide b;
  std::optional<Tensor> offs;
};

absl::StatusOr<Call> Call::Make(const Context& context, const RaggedOperand& left,
                                const RaggedOperand& right, const std::optional<Tensor>& offs) {
  SW_ASSIGN_OR_RETURN(RaggedSide a, RaggedSide::Make(left, /*depth_dim=*/1), "a");
  SW_ASSIGN_OR_RETURN(RaggedSide b, RaggedSide::Make(right, /*depth_dim=*/0), "b");
  const IntVector x = a.sizes();
  const IntVector y = b.sizes();
  const auto mismatch = [&](const char* cause) { return internal::CannotMultiply(x, y, cause); };
  if (x.size() < 2 || x.size() > 3 || y.size() < 2 || y.size() > 3) {
    return mismatch("each must have rank 2 or 3");
  }
  if (x.back() != y[y.size() - 2]) return mismatch("the summed sizes differ");
  Call call{std::move(a), std::move(b), offs};
  if (x.size() == 3 && y.size() == 3) {
    if (offs) return mismatch("two stacks take no offs");
    if (x[0] != y[0]) return mismatch("the numbers of groups differ");
    return call;
  }
  if (!offs) return mismatch("an operand of rank 2 needs offs");
  if (offs->dtype() != DType::kInt32 || offs->rank() != 1 || offs->numel() > kMaxGroupMembers) {
    return InvalidArgument("offs: must be an int32 vector of at most ", kMaxGroupMembers,
                           " elements, not ", offs->dtype(), " of sizes ",
                           FormatInts(offs->sizes()));
  }
  const bool cuts_depth = call.cut() == kDepth;
  SW_RETURN_IF_ERROR(call.a.Prepare(context, *offs, cuts_depth ? 1 : 0), "a");
  SW_RETURN_IF_ERROR(call.b.Prepare(context, *offs, cuts_depth ? 0 : 1), "b");
  return call;
}

absl::Status MultiplyOnHost(const Context& context, const Tensor& out, const Call& call) {
  SW_ASSIGN_OR_RETURN(const std::vector<int32_t> ends, ToVector<int32_t>(*call.offs), "offs");
  SW_ASSIGN_OR_RETURN(const GroupLayout groups,
                      GroupLayout::FromRowEnds(ends, call.groups(), call.cut_size(), /*cols=*/1),
                      "offs");
  const int out_dim = call.cut() == kRows ? 0 : 1;
  Products products(context);
  for (int64_t g = 0; g < groups.members(); ++g) {
    const int64_t start = groups.offsets()[g];
    const int64_t length = groups.rows()[g];
    SW_ASSIGN_OR_RETURN(const Tensor result, call.cut() == kDepth
                                                 ? out.Select(0, g)
                                                 : out.Narrow(out_dim, start, length));
    SW_ASSIGN_OR_RETURN(const MatmulOperand x, call.a.Part(g, start, length), "a");
    SW_ASSIGN_OR_RETURN(const MatmulOperand y, call.b.Part(g, start, length), "b");
    SW_RETURN_IF_ERROR(products.Add(result, x, y));
  }
  SW_RETURN_IF_ERROR(products.Run());
  if (call.cut() == kDepth) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Tensor spare, out.Slice(out_dim, groups.numel(), call.cut_size()));
  return Fill(context, spare, 0.0);
}

absl::Status MultiplyOnDevice(const Context& context, const Tensor& out, const Call& call) {
  if (call.offs->numel() != call.groups()) {
    return InvalidArgument("offs: ", call.offs->numel(), " ends do not fit ", call.groups(),
                           " members");
  }
  if (out.empty()) return absl::OkStatus();
  RaggedMatmulArgs args{};
  args.whole = {call.rows(),
                call.cols(),
                call.depth(),
                {},
                {},
                nullptr,
                ByteStride(out, out.rank() - 2),
                ByteStride(out, out.rank() - 1)};
  args.cut = call.cut();
  args.out_stride = out.rank() == 3 ? ByteStride(out, 0) : 0;
  args.ends_stride = ByteStride(*call.offs, 0);
  args.groups = call.groups();
  args.unit = std::max(call.a.unit(), call.b.unit());
  args.out_dtype = out.dtype();
  Products inputs(context);
  SW_RETURN_IF_ERROR(call.a.Pin(inputs, args.whole.a, args.a), "a");
  SW_RETURN_IF_ERROR(call.b.Pin(inputs, args.whole.b, args.b), "b");
  SW_ASSIGN_OR_RETURN(const ReadPin ends, call.offs->PinRead(context.stream()), "offs");
  SW_ASSIGN_OR_RETURN(const WritePin result, out.PinWrite(context.stream()), "out");
  args.ends = ends.data();
  args.whole.out = result.data();
  return context.Run(kRaggedMatmulKernel, args);
}

// `out` has the result's sizes, and lies apart from the operands.
absl::Status Multiply(const Context& context, const Tensor& out, const Call& call) {
  if (!call.offs) return MatmulInto(context, out, call.a.stack(), call.b.stack());
  return (context.stream() == nullptr ? MultiplyOnHost : MultiplyOnDevice)(context, out, call);
}

}  // namespace

absl::StatusOr<Tensor> GroupedMm(const Context& context, const RaggedOperand& a,
                                 const RaggedOperand& b, const std::optional<Tensor>& offs,
                                 std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const Call call, Call::Make(context, a, b, offs), kName);
  SW_ASSIGN_OR_RETURN(const DType type, internal::ResultType(call.a.dtype(), call.b.dtype(), dtype),
                      kName);
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, call.result_sizes(), type), kName);
  SW_RETURN_IF_ERROR(Multiply(context, out, call), kName);
  return out;
}

absl::Status GroupedMmInto(const Context& context, const Tensor& out, const RaggedOperand& a,
                           const RaggedOperand& b, const std::optional<Tensor>& offs) {
  SW_ASSIGN_OR_RETURN(const Call call, Call::Make(context, a, b, offs), kName);
  SW_RETURN_IF_ERROR(internal::CheckOutput(context, out, call.result_sizes()), kName);
  if (call.a.MayOverlap(out) || call.b.MayOverlap(out) ||
      (offs && internal::MayOverlap(out, *offs))) {
    SW_ASSIGN_OR_RETURN(const Tensor result, GroupedMm(context, a, b, offs, out.dtype()));
    return Annotate(Copy(context, out, result), kName);
  }
  return Annotate(Multiply(context, out, call), kName);
}

}  // namespace stridewise

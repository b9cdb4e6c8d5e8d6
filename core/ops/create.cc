#include "stridewise/core/ops/create.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"

namespace stridewise {
namespace {

absl::StatusOr<int64_t> BytesFor(const Layout& layout, DType dtype) {
  const CheckedInt nbytes = CheckedInt(layout.span_end()) * ElementSize(dtype);
  if (nbytes.ok()) return nbytes.value();
  return InvalidArgument("the size in bytes of ", dtype, ", ", layout, " overflows int64");
}

// A new tensor with a row-major `layout`, filled from the host's elements at `source`, which lie
// `stride` apart: 0 or 1.
absl::StatusOr<Tensor> EmptyThenCopy(const Context& context, const Layout& layout, DType dtype,
                                     const void* source, int64_t stride) {
  SW_ASSIGN_OR_RETURN(Tensor tensor, EmptyWithLayout(context, layout, dtype));
  if (tensor.empty()) return tensor;
  SW_ASSIGN_OR_RETURN(const WritePin pin, tensor.PinWrite(context.stream()));
  const Layout run = *Layout::Make({layout.numel()}, {1});
  const Layout source_run = *Layout::Make({layout.numel()}, {stride});
  const CopyArgs args = PlanCopy({pin.data(), run, dtype},
                                 {static_cast<const std::byte*>(source), source_run, dtype});
  if (stride == 0) {
    SW_RETURN_IF_ERROR(context.Run(kFillKernel, {args}));
  } else if (context.stream() != nullptr) {
    const auto nbytes = static_cast<size_t>(layout.numel() * ElementSize(dtype));
    SW_RETURN_IF_ERROR(context.stream()->Upload(args.dst, {args.src, nbytes}));
  } else {
    SW_RETURN_IF_ERROR(context.Run(kCopyKernel, args));
  }
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> EmptyWithLayout(const Context& context, const Layout& layout, DType dtype) {
  SW_ASSIGN_OR_RETURN(const int64_t nbytes, BytesFor(layout, dtype), "empty");
  SW_ASSIGN_OR_RETURN(const Storage storage, Storage::Allocate(context.allocator(), nbytes));
  return Tensor::Make(storage, layout, dtype);
}

absl::StatusOr<Tensor> Empty(const Context& context, IntSpan sizes, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes), "empty");
  return EmptyWithLayout(context, layout, dtype);
}

absl::StatusOr<Tensor> EmptyStrided(const Context& context, IntSpan sizes, IntSpan strides,
                                    DType dtype) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Lowest(sizes, strides), "empty_strided");
  return EmptyWithLayout(context, layout, dtype);
}

absl::StatusOr<Tensor> EmptyLike(const Context& context, const Tensor& like,
                                 std::optional<DType> dtype) {
  return EmptyWithLayout(context, PackedLike(like.layout()), dtype.value_or(like.dtype()));
}

absl::StatusOr<Tensor> Zeros(const Context& context, IntSpan sizes, DType dtype) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes), "zeros");
  constexpr std::byte kZero[kLargestElementSize] = {};
  return EmptyThenCopy(context, layout, dtype, kZero, 0);
}

absl::StatusOr<Tensor> internal::FromElements(const Context& context, IntSpan sizes, DType dtype,
                                              const void* elements, int64_t count) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes), "from_values");
  if (count != layout.numel()) {
    return InvalidArgument("from_values: ", count, " values do not fill sizes ", FormatInts(sizes));
  }
  return EmptyThenCopy(context, layout, dtype, elements, 1);
}

absl::Status Resize(const Context& context, Tensor& tensor, IntSpan sizes) {
  if (sizes == tensor.sizes()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::RowMajor(sizes, tensor.offset()), "resize");
  if (tensor.empty() && !layout.empty()) {
    SW_ASSIGN_OR_RETURN(tensor, Zeros(context, sizes, tensor.dtype()), "resize");
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const int64_t nbytes, BytesFor(layout, tensor.dtype()), "resize");
  const Storage storage = tensor.storage();
  SW_RETURN_IF_ERROR(tensor.empty() ? absl::OkStatus() : storage.PinRead(context.device()).status(),
                     "resize");
  if (nbytes > storage.nbytes()) SW_RETURN_IF_ERROR(storage.Resize(nbytes));
  SW_ASSIGN_OR_RETURN(tensor, tensor.WithLayout(layout, tensor.dtype()), "resize");
  return absl::OkStatus();
}

}  // namespace stridewise

#include "stridewise/core/ops/copy.h"

#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"
#include "stridewise/core/ops/scalar_element.h"
#include "stridewise/core/ops/type_checks.h"

namespace stridewise {
namespace {

// `src` has the sizes of `dst`, and does not overlap it.
absl::Status Write(const Context& context, const Tensor& dst,
                   const Elements<const std::byte>& src) {
  if (dst.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const WritePin pin, dst.PinWrite(context.stream()));
  return context.Run(kCopyKernel, PlanCopy({pin.data(), dst.layout(), dst.dtype()}, src));
}

absl::StatusOr<Tensor> CopyToNew(absl::string_view operation, const Context& context,
                                 const Tensor& src, const Layout& layout, DType dtype) {
  SW_ASSIGN_OR_RETURN(const ReadPin pin, src.PinRead(context.stream()), operation);
  SW_ASSIGN_OR_RETURN(Tensor result, EmptyWithLayout(context, layout, dtype), operation);
  SW_RETURN_IF_ERROR(Write(context, result, {pin.data(), src.layout(), src.dtype()}), operation);
  return result;
}

// `src` with its broadcast dimensions narrowed to 1, so that a temporary copy holds each element
// once.
absl::StatusOr<Tensor> WithoutRepeats(const Tensor& src) {
  IntVector sizes(src.sizes().begin(), src.sizes().end());
  for (int64_t d = 0; d < src.rank(); ++d) {
    if (src.layout().stride(d) == 0) sizes[d] = 1;
  }
  return src.AsStrided(sizes, src.strides());
}

}  // namespace

absl::Status Copy(const Context& context, const Tensor& dst, const Tensor& src) {
  SW_RETURN_IF_ERROR(internal::CheckConverts(src.dtype(), dst.dtype()), "copy");
  const absl::StatusOr<Layout> broadcast = Expand(src.layout(), dst.sizes());
  if (!broadcast.ok()) {
    return InvalidArgument("copy: source sizes ", FormatInts(src.sizes()),
                           " do not broadcast to destination sizes ", FormatInts(dst.sizes()));
  }
  if (dst.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const ReadPin pin, src.PinRead(context.stream()), "copy: source");
  if (MemoryOverlap(dst, src) == Overlap::kNo) {
    return Annotate(Write(context, dst, {pin.data(), *broadcast, src.dtype()}),
                    "copy: destination");
  }
  SW_RETURN_IF_ERROR(dst.CheckWritable(context.stream()), "copy: destination");
  if (dst.address() == src.address() && dst.dtype() == src.dtype() &&
      dst.strides() == broadcast->strides()) {
    return dst.PinWrite(context.stream())
        .status();  // Each element is its own source. It still counts as a write.
  }
  SW_ASSIGN_OR_RETURN(const Tensor distinct, WithoutRepeats(src), "copy");
  SW_ASSIGN_OR_RETURN(const Tensor temporary, Clone(context, distinct), "copy");
  return Copy(context, dst, temporary);
}

absl::Status Fill(const Context& context, const Tensor& dst, Scalar value) {
  SW_ASSIGN_OR_RETURN(const auto element, internal::ScalarElement(value, dst.dtype()), "fill");
  if (dst.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const WritePin pin, dst.PinWrite(context.stream()), "fill");
  const CopyArgs args = PlanCopy({pin.data(), dst.layout(), dst.dtype()},
                                 {element.data(), *Expand(Layout(), dst.sizes()), dst.dtype()});
  return Annotate(context.Run(kFillKernel, {args}), "fill");
}

absl::StatusOr<Tensor> Clone(const Context& context, const Tensor& src) {
  return CopyToNew("clone", context, src, PackedLike(src.layout()), src.dtype());
}

absl::StatusOr<Tensor> Cast(const Context& context, const Tensor& src, DType dtype) {
  SW_RETURN_IF_ERROR(internal::CheckConverts(src.dtype(), dtype), "cast");
  return CopyToNew("cast", context, src, PackedLike(src.layout()), dtype);
}

absl::StatusOr<Tensor> Contiguous(const Context& context, const Tensor& src) {
  if (src.IsContiguous()) return src;
  return CopyToNew("contiguous", context, src, *Layout::RowMajor(src.sizes()), src.dtype());
}

absl::StatusOr<Tensor> Reshape(const Context& context, const Tensor& src, IntSpan sizes) {
  SW_ASSIGN_OR_RETURN(const IntVector inferred, InferSizes("reshape", sizes, src.numel()));
  if (absl::StatusOr<Tensor> view = src.View(inferred); view.ok()) return view;
  SW_ASSIGN_OR_RETURN(const Tensor copy, Contiguous(context, src), "reshape");
  return copy.View(inferred);
}

}  // namespace stridewise

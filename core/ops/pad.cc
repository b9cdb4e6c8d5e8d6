#include "stridewise/core/ops/pad.h"

#include <cstdint>

#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"

namespace stridewise {
namespace {

absl::Status Pad(const Context& context, const Tensor& dst, const Tensor& src) {
  const int64_t last = dst.rank() - 1;
  if (last < 0 || src.rank() != dst.rank() || src.dtype() != dst.dtype() ||
      src.sizes().first(last) != dst.sizes().first(last) || src.sizes()[last] > dst.sizes()[last]) {
    return InvalidArgument("rows of ", src.dtype(), " ", FormatInts(src.sizes()),
                           " do not fit those of ", dst.dtype(), " ", FormatInts(dst.sizes()));
  }
  const int64_t length = src.sizes()[last];
  const int64_t padded = dst.sizes()[last];
  SW_RETURN_IF_ERROR(dst.CheckWritable(context.stream()), "destination");
  if (dst.empty() || length == padded) return Copy(context, *dst.Narrow(last, 0, length), src);
  // The device's kernel gathers elements of up to 8 bytes.
  if (context.stream() == nullptr || ElementSize(dst.dtype()) > 8 || src.empty() ||
      dst.strides()[last] != 1 || MemoryOverlap(dst, src) != Overlap::kNo) {
    SW_RETURN_IF_ERROR(Copy(context, *dst.Narrow(last, 0, length), src));
    return Fill(context, *dst.Narrow(last, length, padded - length), false);
  }

  SW_ASSIGN_OR_RETURN(const ReadPin from, src.PinRead(context.stream()), "source");
  SW_ASSIGN_OR_RETURN(const WritePin to, dst.PinWrite(context.stream()), "destination");
  const CopyArgs rows = PlanCopy({to.data(), *Select(dst.layout(), last, 0), dst.dtype()},
                                 {from.data(), *Select(src.layout(), last, 0), src.dtype()});
  const int64_t stride = (length == 1 ? 1 : src.strides()[last]) * ElementSize(src.dtype());
  return context.Run(kPadRowsKernel,
                     {rows.loop, rows.dst, rows.src, dst.dtype(), length, padded, stride});
}

}  // namespace

absl::Status CopyPadded(const Context& context, const Tensor& dst, const Tensor& src) {
  return Annotate(Pad(context, dst, src), "copy_padded");
}

}  // namespace stridewise

#include "stridewise/core/ops/plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "stridewise/core/kernel/loop_order.h"

namespace stridewise {
namespace {

static_assert(kMaxLoopRank >= kMaxRank);

template <typename Byte>
int64_t ByteStride(const Elements<Byte>& elements, int64_t dim) {
  return elements.layout.stride(dim) * ElementSize(elements.dtype);
}

// Along the dimension that is `from_end` places from the end: 0 where the elements broadcast.
int64_t BroadcastStride(const Elements<const std::byte>& elements, int64_t from_end) {
  const int64_t dim = elements.layout.rank() - from_end;
  return dim < 0 || elements.layout.size(dim) == 1 ? 0 : ByteStride(elements, dim);
}

}  // namespace

CopyArgs PlanCopy(const Elements<std::byte>& dst, const Elements<const std::byte>& src) {
  CopyArgs args;  // Only the dimensions in use are set: this runs once for each tiny copy.
  args.dst = dst.data;
  args.src = src.data;
  args.dst_dtype = dst.dtype;
  args.src_dtype = src.dtype;
  Loop<2>& loop = args.loop;
  loop.rank = 0;
  for (int64_t d = dst.layout.rank() - 1; d >= 0; --d) {
    const int64_t size = dst.layout.size(d);
    if (size == 1) continue;
    int64_t dst_stride = dst.layout.stride(d) * ElementSize(dst.dtype);
    int64_t src_stride = src.layout.stride(d) * ElementSize(src.dtype);
    if (dst_stride < 0) {  // Walk it from the other end.
      args.dst += (size - 1) * dst_stride;
      args.src += (size - 1) * src_stride;
      dst_stride = -dst_stride;
      src_stride = -src_stride;
    }
    loop.dims[loop.rank++] = {size, {dst_stride, src_stride}};
  }
  if (loop.rank == 0)
    loop.dims[loop.rank++] = {1, {ElementSize(dst.dtype), ElementSize(src.dtype)}};
  SortDims(loop, 0, CopyArgs::kDst);
  MergeDims(loop);
  return args;
}

BinaryArgs PlanBinary(BinaryOp op, DType compute_dtype, const Elements<std::byte>& dst,
                      const Elements<const std::byte>& a, const Elements<const std::byte>& b) {
  BinaryArgs args{{}, dst.data, a.data, b.data, dst.dtype, a.dtype, b.dtype, compute_dtype, op};
  Loop<3>& loop = args.loop;
  for (int64_t d = dst.layout.rank() - 1; d >= 0; --d) {
    if (dst.layout.size(d) == 1) continue;
    const int64_t from_end = dst.layout.rank() - d;
    loop.dims[loop.rank++] = {
        dst.layout.size(d),
        {ByteStride(dst, d), BroadcastStride(a, from_end), BroadcastStride(b, from_end)}};
  }
  Simplify(loop, BinaryArgs::kDst);
  return args;
}

SumArgs PlanSum(const Elements<std::byte>& dst, const Elements<const std::byte>& src) {
  SumArgs args{{}, {}, dst.data, src.data, dst.dtype, src.dtype};
  for (int64_t d = src.layout.rank() - 1; d >= 0; --d) {
    const int64_t size = src.layout.size(d);
    if (size == 1) continue;
    if (dst.layout.size(d) == 1) {
      args.summed.dims[args.summed.rank++] = {size, {ByteStride(src, d)}};
    } else {
      args.kept.dims[args.kept.rank++] = {size, {ByteStride(dst, d), ByteStride(src, d)}};
    }
  }
  Simplify(args.kept, SumArgs::kSrc);
  Simplify(args.summed, 0);
  return args;
}

}  // namespace stridewise

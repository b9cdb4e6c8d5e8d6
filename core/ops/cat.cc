#include "stridewise/core/ops/cat.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/str_cat.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/ops/kernels/kernels.h"
#include "stridewise/core/ops/plan.h"

namespace stridewise {
namespace {

bool JoinsAnything(const Tensor& tensor) { return tensor.rank() == 1 && tensor.empty(); }

absl::StatusOr<DType> CommonType(absl::Span<const Tensor> tensors) {
  DType common = tensors[0].dtype();
  for (const Tensor& tensor : tensors) {
    const std::optional<DType> promoted = PromoteTypes(common, tensor.dtype());
    if (!promoted) return InvalidArgument("cat: ", common, " and ", tensor.dtype(), " do not mix");
    common = *promoted;
  }
  return common;
}

absl::StatusOr<Layout> JoinedLayout(absl::Span<const Tensor> tensors, IntSpan first, int64_t dim) {
  IntVector sizes(first.begin(), first.end());
  CheckedInt total = 0;
  bool channels_last = true;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Layout& layout = tensors[i].layout();
    channels_last &= LooksChannelsLast(layout);
    if (JoinsAnything(tensors[i])) continue;
    if (layout.rank() == std::ssize(sizes)) sizes[dim] = layout.size(dim);
    if (layout.sizes() != sizes) {
      return InvalidArgument("cat: sizes ", FormatInts(layout.sizes()), " of tensor ", i,
                             " do not match ", FormatInts(first), " outside dimension ", dim);
    }
    total += layout.size(dim);
  }
  if (!total.ok()) return InvalidArgument("cat: the size of dimension ", dim, " overflows int64");
  sizes[dim] = total.value();
  return channels_last ? Layout::Packed(sizes, ChannelsLastOrder(std::ssize(sizes)))
                       : Layout::RowMajor(sizes);
}

absl::Status WritePart(const Context& context, const Elements<std::byte>& part, const Tensor& src) {
  SW_ASSIGN_OR_RETURN(const ReadPin pin, src.PinRead(context.stream()));
  return context.Run(kCopyKernel, PlanCopy(part, {pin.data(), src.layout(), src.dtype()}));
}

}  // namespace

absl::StatusOr<Tensor> Cat(const Context& context, absl::Span<const Tensor> tensors, int64_t dim) {
  if (tensors.empty()) return InvalidArgument("cat: the list of tensors is empty");
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].rank() == 0) return InvalidArgument("cat: tensor ", i, " has no dimensions");
  }
  SW_ASSIGN_OR_RETURN(const DType dtype, CommonType(tensors));
  const Tensor* first = std::find_if_not(tensors.begin(), tensors.end(), JoinsAnything);
  if (first == tensors.end()) return Empty(context, {0}, dtype);
  SW_ASSIGN_OR_RETURN(dim, WrapDim("cat", dim, first->rank()));
  SW_ASSIGN_OR_RETURN(const Layout layout, JoinedLayout(tensors, first->sizes(), dim));

  SW_ASSIGN_OR_RETURN(Tensor result, EmptyWithLayout(context, layout, dtype), "cat");
  SW_ASSIGN_OR_RETURN(const WritePin out, result.PinWrite(context.stream()), "cat");
  int64_t start = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].empty()) continue;
    const int64_t length = tensors[i].layout().size(dim);
    const Layout part = *Narrow(layout, dim, start, length);
    SW_RETURN_IF_ERROR(
        WritePart(context, {out.data() + part.offset() * ElementSize(dtype), part, dtype},
                  tensors[i]),
        absl::StrCat("cat: tensor ", i));
    start += length;
  }
  return result;
}

}  // namespace stridewise

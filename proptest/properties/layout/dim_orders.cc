// Channels-last is recognised in just the layouts that have it, and orders pass to results.

#include <cstdint>

#include "stridewise/core/layout/dim_order.h"
#include "stridewise/core/layout/transforms.h"
#include "stridewise/proptest/generators.h"
#include "stridewise/proptest/property.h"

namespace stridewise::proptest {
namespace {

absl::Status ChannelsLastIsRecognised(Source& source) {
  const int64_t rank = source.Pick({4, 5, 3});
  IntVector sizes(rank);
  for (int64_t& size : sizes) size = source.Int(2, 3);
  IntVector channels_last = {1};
  for (int64_t d = rank - 1; d > 1; --d) channels_last.push_back(d);
  channels_last.push_back(0);
  const IntVector order = source.Bool() ? channels_last : DrawPermutation(source, rank);
  IntVector strides(rank);
  int64_t stride = source.Int(0, 2);
  for (const int64_t d : order) {
    strides[d] = stride;
    stride *= sizes[d] + source.Int(0, 1);
  }
  const Layout layout = *Layout::Make(sizes, strides);
  source.Log(layout);
  const bool wanted = rank > 3 && order == channels_last && stride > 0;
  source.Reached("channels-last", wanted);
  SW_CLAIM(LooksChannelsLast(layout) == wanted);
  if (stride == 0) return absl::OkStatus();
  const Layout other =
      *Layout::Packed(sizes, source.Bool() ? channels_last : DrawPermutation(source, rank));
  SW_CLAIM(ElementwiseLayout(layout, other) == Layout::Packed(sizes, order));
  return absl::OkStatus();
}

// As in PyTorch, a new dimension steps over the whole of the next one.
absl::Status NewDimensionsKeepTheOrder(Source& source) {
  const Layout layout = DrawLayout(source, DrawSizes(source));
  const int64_t dim = source.Int(0, layout.rank());
  source.Log("unsqueeze(", layout, ", ", dim, ")");
  SW_ASSIGN_OR_RETURN(const Layout wider, Unsqueeze(layout, dim));
  SW_CLAIM(wider.stride(dim) == (dim == layout.rank() ? 1 : layout.size(dim) * layout.stride(dim)));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ChannelsLastIsRecognised, "channels-last");
SW_PROPERTY(NewDimensionsKeepTheOrder);

}  // namespace stridewise::proptest

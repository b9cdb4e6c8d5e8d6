// MX for a group whose row counts only the device knows, as after routing tokens to experts.
//
//   SW_ASSIGN_OR_RETURN(RaggedMx packed, QuantizeMxRagged(gpu, tokens, ends, {},
//                                            {MxDirection::kRowwise, MxDirection::kColumnwise},
//                                            MxScaleLayout::kSwizzled));
//
// `ends` is PyTorch's `offs`: int32 of rank 1, the row at which each member ends. A device reads
// it by itself, so nothing waits. The buffers are those that grouped_mx.h gives for
// GroupLayout::FromRowEnds, and GroupedTensor::WrapMx takes them; but there are as many scales as
// any ends could need. Spare rows are not read, and are zero in a result, as are spare scales.
//
// The format is MX, without a scale search.
//
// Ends that decrease or leave the matrix are InvalidArgument. On a device the next
// Context::Synchronize returns that, and the kernels clamp the ends into range and order.

#ifndef STRIDEWISE_CORE_GROUPED_RAGGED_MX_H_
#define STRIDEWISE_CORE_GROUPED_RAGGED_MX_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

struct RaggedMx {
  const std::optional<MxBuffers>& form(MxDirection direction) const {
    return direction == MxDirection::kRowwise ? rowwise : columnwise;
  }

  int64_t rows;  // Spare ones included.
  int64_t cols;
  Tensor ends;
  // Each buffer is contiguous.
  std::optional<MxBuffers> rowwise = {};
  std::optional<MxBuffers> columnwise = {};
};

// `values` is a matrix, which is read once for one or both `directions`.
absl::StatusOr<RaggedMx> QuantizeMxRagged(
    const Context& context, const Tensor& values, const Tensor& ends, MxOptions options = {},
    absl::Span<const MxDirection> directions = {MxDirection::kRowwise},
    MxScaleLayout scale_layout = MxScaleLayout::kCompact);

// `mx`, which has only a rowwise form, with a columnwise one of the values that it stands for.
absl::StatusOr<RaggedMx> RequantizeMxRagged(const Context& context, const RaggedMx& mx,
                                            MxOptions options = {},
                                            MxScaleLayout scale_layout = MxScaleLayout::kCompact);

// A row-major matrix, from `direction`: by default rowwise, if the group has that.
absl::StatusOr<Tensor> DequantizeMxRagged(const Context& context, const RaggedMx& mx,
                                          DType dtype = DType::kFloat32,
                                          std::optional<MxDirection> direction = {});

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_GROUPED_RAGGED_MX_H_

// The operations of ops/mx.h on every member of a group at once.
//
//   SW_ASSIGN_OR_RETURN(GroupedTensor packed, QuantizeMx(context, tokens));
//   SW_ASSIGN_OR_RETURN(GroupedTensor saved, RequantizeMxColumnwise(context, packed));
//   SW_RETURN_IF_ERROR(packed.Release());  // `saved` keeps its columnwise copy.
//
// Each member gets the bits that it would get alone, so no block or scale crosses members. Spare
// capacity is never read; it is zero in a new result, and left as it is in `out`.

#ifndef STRIDEWISE_CORE_GROUPED_GROUPED_MX_H_
#define STRIDEWISE_CORE_GROUPED_GROUPED_MX_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise {

absl::StatusOr<GroupedTensor> QuantizeMx(const Context& context, const GroupedTensor& values,
                                         MxOptions options = {},
                                         MxDirection direction = MxDirection::kRowwise,
                                         MxScaleLayout scale_layout = MxScaleLayout::kCompact);
absl::StatusOr<GroupedTensor> QuantizeMxBothWays(
    const Context& context, const GroupedTensor& values, MxOptions options = {},
    MxScaleLayout scale_layout = MxScaleLayout::kCompact);

// Writes every direction that `out` has. The two groups must have equal layouts.
absl::Status QuantizeMxInto(const Context& context, const GroupedTensor& out,
                            const GroupedTensor& values, MxOptions options = {});

// Reads `direction`: by default rowwise, if the group has that.
absl::StatusOr<GroupedTensor> DequantizeMx(const Context& context, const GroupedTensor& mx,
                                           DType dtype = DType::kFloat32,
                                           std::optional<MxDirection> direction = {});
absl::Status DequantizeMxInto(const Context& context, const GroupedTensor& out,
                              const GroupedTensor& mx, std::optional<MxDirection> direction = {});

// Dequantizes the rowwise form of `mx`, quantizes that columnwise, and attaches it by
// WithColumnwise. The format stays that of `mx`, whichever the options name. On a device
// the values stay in registers.
absl::StatusOr<GroupedTensor> RequantizeMxColumnwise(
    const Context& context, const GroupedTensor& mx, MxOptions options = {},
    MxScaleLayout scale_layout = MxScaleLayout::kCompact);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_GROUPED_GROUPED_MX_H_

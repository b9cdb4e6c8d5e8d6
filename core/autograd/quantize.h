// Straight-through quantization: backward treats the rounding as if it had not happened.
//
//   SW_ASSIGN_OR_RETURN(Variable packed, QuantizeMx(context, weights));
//   SW_ASSIGN_OR_RETURN(GroupedTensor both, QuantizeMxBothWays(context, tokens.group()));
//   SW_ASSIGN_OR_RETURN(Variable input, StraightThrough(tokens, both));

#ifndef STRIDEWISE_CORE_AUTOGRAD_QUANTIZE_H_
#define STRIDEWISE_CORE_AUTOGRAD_QUANTIZE_H_

#include <string>

#include "absl/status/statusor.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"

namespace stridewise::autograd {

// Records `rounded` as another form of `x`, which gets its gradient unchanged, except that spare
// capacity gets zero. InvalidArgument unless both are groups of one layout, or neither is a group
// and their sizes are equal.
absl::StatusOr<Variable> StraightThrough(const Variable& x, Value rounded,
                                         std::string name = "straight_through");

// StraightThrough of their namesakes in ops/mx.h and grouped/grouped_mx.h, for groups too.
absl::StatusOr<Variable> QuantizeMx(const Context& context, const Variable& values,
                                    MxOptions options = {},
                                    MxDirection direction = MxDirection::kRowwise,
                                    MxScaleLayout scale_layout = MxScaleLayout::kCompact);
absl::StatusOr<Variable> DequantizeMx(const Context& context, const Variable& mx,
                                      DType dtype = DType::kFloat32);

// The views of an MxTensor. The gradient of each is part of the gradient of the whole.
absl::StatusOr<Variable> SelectMx(const Variable& mx, int64_t dim, int64_t index);
absl::StatusOr<Variable> NarrowMx(const Variable& mx, int64_t dim, int64_t start, int64_t length);

}  // namespace stridewise::autograd

#endif  // STRIDEWISE_CORE_AUTOGRAD_QUANTIZE_H_

// Making groups and taking them apart, on Variables.
//
//   SW_ASSIGN_OR_RETURN(Variable tokens, Wrap(layout, received));
//   SW_ASSIGN_OR_RETURN(std::vector<Variable> members, Split(tokens));
//
// Each has the contract of its namesake in GroupedTensor. The identity view is Variable::View, or
// Identity in function.h.

#ifndef STRIDEWISE_CORE_AUTOGRAD_GROUPED_H_
#define STRIDEWISE_CORE_AUTOGRAD_GROUPED_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/autograd/variable.h"
#include "stridewise/core/grouped/group_layout.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::autograd {

absl::StatusOr<Variable> FromTensors(const Context& context, absl::Span<const Variable> members);
absl::StatusOr<Variable> Wrap(const GroupLayout& layout, const Variable& values);

// The buffer of a plain group, as a view of rank 1.
absl::StatusOr<Variable> Values(const Variable& group);

// A view of each member: a Tensor, or for a quantized group an MxTensor in `direction`.
absl::StatusOr<std::vector<Variable>> Split(const Variable& group,
                                            MxDirection direction = MxDirection::kRowwise);

// One of those, at a cost that does not grow with the number of members.
absl::StatusOr<Variable> Member(const Variable& group, int64_t index,
                                MxDirection direction = MxDirection::kRowwise);

}  // namespace stridewise::autograd

#endif  // STRIDEWISE_CORE_AUTOGRAD_GROUPED_H_

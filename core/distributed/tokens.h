// Expert parallelism: each token goes to the ranks that hold its experts, and their results return.
//
//   SW_ASSIGN_OR_RETURN(TokenRoutes routes, TokenRoutes::Make(context, comm, top_k_experts, 64));
//   SW_ASSIGN_OR_RETURN(GroupedTensor received, routes.Dispatch(context, mx_tokens));
//   SW_ASSIGN_OR_RETURN(GroupedTensor results, RunMyExperts(received));
//   SW_ASSIGN_OR_RETURN(Tensor returned, routes.Combine(context, results));  // (tokens, k, cols)
//
// Bytes arrive as they were sent: nothing is converted or added up. An expert may get no tokens,
// and a rank may have no tokens or no experts. The rules of coalesced.h hold.

#ifndef STRIDEWISE_CORE_DISTRIBUTED_TOKENS_H_
#define STRIDEWISE_CORE_DISTRIBUTED_TOKENS_H_

#include <mpi.h>

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "stridewise/core/grouped/grouped_tensor.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::distributed {

// An immutable value, cheap to copy. It serves any number of calls, such as those of the backward
// pass, for as long as its communicator lives.
class TokenRoutes {
 public:
  // `experts` is int32 or int64 of sizes (tokens) or (tokens, k): each token's choices, in
  // [0, expert_count), or -1 for one that is dropped. OutOfRange for any other. Each rank in turn
  // holds the next ceil(expert_count / ranks) experts, while there are any.
  static absl::StatusOr<TokenRoutes> Make(const Context& context, MPI_Comm comm,
                                          const Tensor& experts, int64_t expert_count);

  // This rank's first expert, and the number of rows that each of its experts receives.
  int64_t first_expert() const;
  IntSpan expert_rows() const;

  // A group with a member for each of this rank's experts, whose rows are ordered by the rank that
  // sent them, then by token and choice. `tokens` has any layout, and sizes (tokens, cols), or
  // (tokens, k, cols) to send another row for each choice. Quantized tokens are rowwise, in a
  // format whose rows share no scale, and arrive with compact scales.
  absl::StatusOr<GroupedTensor> Dispatch(const Context& context, const Tensor& tokens) const;
  absl::StatusOr<GroupedTensor> Dispatch(const Context& context, const MxTensor& tokens) const;

  // The inverse of Dispatch. `results` has expert_rows(), and any common number of columns. What
  // returns has the sizes of `experts`, then those columns; a dropped choice is zero. CombineMx is
  // for a group with a rowwise form and compact scales.
  absl::StatusOr<Tensor> Combine(const Context& context, const GroupedTensor& results) const;
  absl::StatusOr<MxTensor> CombineMx(const Context& context, const GroupedTensor& results) const;

 private:
  struct State;

  explicit TokenRoutes(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace stridewise::distributed

#endif  // STRIDEWISE_CORE_DISTRIBUTED_TOKENS_H_

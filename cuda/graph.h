// CUDA graphs: record the work of some calls once, and then queue all of it with one launch.
//
//   SW_ASSIGN_OR_RETURN(const cuda::Graph step,
//                       cuda::Graph::Capture(gpu, [&] { return TrainingStep(gpu, model); }));
//   for (int i = 0; i < steps; ++i) SW_RETURN_IF_ERROR(step.Launch());
//
// It works on the host executor too. Include gpu.h or executor.h, which bring this with them.

#ifndef STRIDEWISE_CUDA_GRAPH_H_
#define STRIDEWISE_CUDA_GRAPH_H_

#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::cuda {

// A cheap handle. It pins every tensor that its work uses, temporaries included, so none can be
// freed or moved under it. Dropping the last copy waits for nothing.
class Graph {
 public:
  // Calls `work`, and records whatever that adds to the context's stream, without running it.
  // Tensors that `work` makes may outlive it, and get their values at each Launch. Whatever it
  // reads from the host, such as a size, a number or a group's layout, stays as it is now.
  //
  // FailedPrecondition if `work` waits for the stream. No other thread may use the context
  // meanwhile.
  static absl::StatusOr<Graph> Capture(const Context& context,
                                       absl::FunctionRef<absl::Status()> work);

  // Adds the work to the stream, and does not wait. It does not move the versions of what it
  // writes.
  absl::Status Launch() const;

 private:
  struct State;

  explicit Graph(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_GRAPH_H_

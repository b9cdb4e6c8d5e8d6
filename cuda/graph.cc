#include "stridewise/cuda/graph.h"

#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/runtime/backend.h"
#include "stridewise/cuda/runtime/queue.h"

namespace stridewise::cuda {

struct Graph::State {
  // A launch may still be running. Memory is freed in the stream's order, and pins go to the
  // stream.
  ~State() {
    for (ReadPin& pin : captured.pins) queue->Keep(std::move(pin));
  }

  std::shared_ptr<Queue> queue;
  Queue::Captured captured;
};

absl::StatusOr<Graph> Graph::Capture(const Context& context,
                                     absl::FunctionRef<absl::Status()> work) {
  constexpr char kName[] = "capture";
  auto state = std::make_shared<State>();
  SW_ASSIGN_OR_RETURN(state->queue, QueueOf(context), kName);
  SW_RETURN_IF_ERROR(state->queue->BeginCapture(), kName);
  absl::Cleanup abandon = [&] { state->queue->EndCapture().IgnoreError(); };
  SW_RETURN_IF_ERROR(work(), kName);
  std::move(abandon).Cancel();
  SW_ASSIGN_OR_RETURN(state->captured, state->queue->EndCapture(), kName);
  return Graph(std::move(state));
}

absl::Status Graph::Launch() const {
  return Annotate(state_->queue->Replay(state_->captured), "graph");
}

}  // namespace stridewise::cuda

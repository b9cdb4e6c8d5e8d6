// One mixture-of-experts layer in MXFP8, trained the way a pipelined trainer does.
//
// Tokens are scaled by a learned gain, dispatched to their experts, and quantized. The expert stage
// detaches what it receives, and later hands the gradient back. One expert gets no tokens. The same
// code runs on the CPU, on the host executor and on a GPU.

#ifndef STRIDEWISE_EXAMPLES_EXPERT_LAYER_LAYER_H_
#define STRIDEWISE_EXAMPLES_EXPERT_LAYER_LAYER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/stridewise.h"

namespace expert_layer {

struct Problem {
  stridewise::autograd::Variable tokens;
  stridewise::Tensor negated_targets;  // In the order of dispatch.
  stridewise::Tensor negated_rate;
  stridewise::autograd::Variable gain;
  stridewise::autograd::Variable weights;
};

absl::StatusOr<Problem> MakeProblem(const stridewise::Context& context);

struct Outcome {
  stridewise::Tensor loss;  // Before the update.
  stridewise::Tensor weight_grad;
};

// Updates the parameters. On a device it only queues work, so it can be captured in a graph.
absl::StatusOr<Outcome> Step(const stridewise::Context& context, const Problem& problem);

// Calls `step` 20 times and prints each loss. Fails unless that falls, and the idle expert's
// gradient is zero.
absl::Status Train(const stridewise::Context& context,
                   absl::FunctionRef<absl::StatusOr<Outcome>()> step);

}  // namespace expert_layer

#endif  // STRIDEWISE_EXAMPLES_EXPERT_LAYER_LAYER_H_

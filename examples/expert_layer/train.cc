// Trains the layer on the CPU.
//
//   bazel run //examples/expert_layer:train

#include <iostream>

#include "stridewise/examples/expert_layer/layer.h"

namespace expert_layer {
namespace {

absl::Status TrainOnHost() {
  const stridewise::Context context;
  SW_ASSIGN_OR_RETURN(const Problem problem, MakeProblem(context));
  return Train(context, [&] { return Step(context, problem); });
}

}  // namespace
}  // namespace expert_layer

int main() {
  const absl::Status status = expert_layer::TrainOnHost();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

// Trains the layer on a GPU if there is one, and otherwise on the host executor. The step is
// captured in a CUDA graph once, and then launched for each update.
//
//   bazel run //examples/expert_layer:train_on_device

#include <iostream>
#include <optional>

#include "stridewise/cuda/executor.h"
#include "stridewise/cuda/gpu.h"
#include "stridewise/examples/expert_layer/layer.h"

namespace expert_layer {
namespace {

namespace cuda = ::stridewise::cuda;

absl::Status TrainOnDevice() {
  absl::StatusOr<stridewise::Context> device = cuda::GpuContext();
  if (absl::IsUnavailable(device.status())) {
    std::cout << device.status().message() << "\n";
    device = cuda::ExecutorContext();
  }
  SW_RETURN_IF_ERROR(device.status());
  std::cout << "training on " << device->device().ToString() << "\n";

  SW_ASSIGN_OR_RETURN(const Problem problem, MakeProblem(*device));
  std::optional<Outcome> outcome;
  const auto record = [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(outcome, Step(*device, problem));
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const cuda::Graph step, cuda::Graph::Capture(*device, record));
  return Train(*device, [&]() -> absl::StatusOr<Outcome> {
    SW_RETURN_IF_ERROR(step.Launch());
    return *outcome;
  });
}

}  // namespace
}  // namespace expert_layer

int main() {
  const absl::Status status = expert_layer::TrainOnDevice();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}

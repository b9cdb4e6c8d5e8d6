// Takes one box of a tensor from the mapped input to the output file.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_WORKER_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_WORKER_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/tools/cli/checkpoint/boxes.h"
#include "stridewise/tools/cli/checkpoint/commands/deviation.h"
#include "stridewise/tools/cli/checkpoint/commands/step.h"

namespace stridewise::cli {

// For one thread, with the scratch memory that it uses again for every box.
class Worker {
 public:
  explicit Worker(const SafetensorsCheckpoint& checkpoint) : checkpoint_(checkpoint) {}

  // Of the finite values that the step reads.
  absl::StatusOr<float> LargestMagnitude(const Step& step, const Box& box) const;

  // `options` are for a step that quantizes, and the deviation is zero for any other.
  absl::StatusOr<Deviation> Convert(const Step& step, const MxOptions& options, const Box& box,
                                    SafetensorsWriter& writer);

  // Takes what the two above have read out of this process's memory.
  absl::Status Evict(const Step& step, const Box& box) const;

 private:
  absl::StatusOr<Tensor> Read(const Step& step, const Box& box) const;

  // `values` itself if it is contiguous and of this type, else a copy that is.
  absl::StatusOr<Tensor> Pack(const Tensor& values, DType dtype);

  absl::Status Write(const Window& window, const Box& box, Tensor values,
                     SafetensorsWriter& writer);

  absl::StatusOr<Deviation> Quantize(const Step& step, const MxOptions& options, const Box& box,
                                     SafetensorsWriter& writer);

  // Keeps `mx` from decoding to infinity in the type of `values`, and measures it.
  absl::StatusOr<Deviation> Finish(const Tensor& values, const MxTensor& mx);

  const Context context_{{.threads = 1}};
  const SafetensorsCheckpoint& checkpoint_;
  Scratch packed_;
  Scratch result_;
  Scratch scales_;
  Scratch tensor_scales_;
  Scratch floats_;
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_WORKER_H_

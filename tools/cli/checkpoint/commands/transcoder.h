// Carries out a plan: reads, converts and writes the tensors.
//
// Tensors are cut into pieces of about 2 MiB. Each thread takes a piece all the way from the
// mapped input to the output file and then evicts it, so the threads never wait for each other's
// stages, and memory depends on their number alone. A matrix that is transposed is evicted once,
// after its last piece, since each piece touches all of its pages.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/tools/cli/checkpoint/commands/deviation.h"
#include "stridewise/tools/cli/checkpoint/commands/plan.h"
#include "stridewise/tools/cli/checkpoint/commands/worker.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {

class Transcoder {
 public:
  // More would add memory and no speed: the file system is the limit long before.
  static constexpr int kMaxThreads = 24;

  // `threads` is 0 for one on each processor. `checkpoint` and `plan` must outlive this.
  Transcoder(const SafetensorsCheckpoint& checkpoint, const Plan& plan, int threads);

  // Writes the outputs of a shard's steps, and returns the deviation of each. Neither that nor the
  // file depends on the number of threads.
  absl::StatusOr<std::vector<Deviation>> WriteShard(size_t shard, SafetensorsWriter& writer);

 private:
  // The weights that share a tensor scale. vLLM joins them and keeps one scale, so that with scales
  // of their own all but one would be read wrongly.
  struct Family {
    std::vector<const Step*> steps;
    std::optional<float> amax;  // Their largest magnitude, once it is known.
  };

  // Calls `task` for each number below `count`, in order as far as threads allow.
  absl::Status ForEach(size_t count, absl::FunctionRef<absl::Status(Worker&, size_t)> task);

  // Null if the step writes no tensor scale.
  Family* FamilyOf(const Step& step);

  absl::Status MeasureFamilies(absl::Span<const Step> steps);
  absl::Status WriteSteps(absl::Span<const Step> steps, SafetensorsWriter& writer,
                          std::vector<Deviation>& deviations);

  const SafetensorsCheckpoint& checkpoint_;
  const Plan& plan_;
  std::map<std::string, Family> families_;  // By JoinedName.
  ThreadPool pool_;
  support::ProgressBar progress_;
};

// The size of all shards.
int64_t TotalBytes(const SafetensorsCheckpoint& checkpoint);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_

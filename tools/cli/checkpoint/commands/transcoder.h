// Carries out a plan: reads, converts and writes the tensors.
//
// Tensors are cut into pieces of at most 2 MiB. Each thread takes a piece all the way from the
// mapped input to the output file and then evicts it, so the threads never wait for each other's
// stages, and memory depends on their number alone.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/tools/cli/checkpoint/commands/deviation.h"
#include "stridewise/tools/cli/checkpoint/commands/plan.h"
#include "stridewise/tools/support/terminal.h"

namespace stridewise::cli {

class Transcoder {
 public:
  // More would add memory and no speed: the file system is the limit long before.
  static constexpr int kMaxThreads = 24;

  // `threads` is 0 for one on each processor. `checkpoint` must outlive this.
  Transcoder(const SafetensorsCheckpoint& checkpoint, int threads);

  // Writes the outputs of `steps`, and returns the deviation of each. Neither that nor the file
  // depends on the number of threads.
  absl::StatusOr<std::vector<Deviation>> WriteShard(absl::Span<const Step> steps,
                                                    SafetensorsWriter& writer);

 private:
  const SafetensorsCheckpoint& checkpoint_;
  ThreadPool pool_;
  support::ProgressBar progress_;
};

// The size of all shards.
int64_t TotalBytes(const SafetensorsCheckpoint& checkpoint);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_TRANSCODER_H_

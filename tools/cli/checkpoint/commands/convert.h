// The commands `quantize` and `dequantize`, from a checked command line to finished output.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_CONVERT_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_CONVERT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/tools/cli/checkpoint/commands/deviation.h"
#include "stridewise/tools/cli/checkpoint/commands/options.h"
#include "stridewise/tools/cli/checkpoint/commands/step.h"
#include "stridewise/tools/cli/checkpoint/formats.h"

namespace stridewise::cli {

// What was done. Points into the checkpoint.
struct Conversion {
  struct Row {
    Step step;
    Deviation deviation;  // Zero unless the step quantized, and in a dry run.
  };

  std::vector<Row> rows;
  std::vector<std::string> warnings;
  Rounding rounding = Rounding::kRceil;
  // The sizes of all shards together. A dry run leaves out the headers of the output.
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  double seconds = 0;
};

// A failure, an interrupt included, leaves every file as it was.
absl::StatusOr<Conversion> Convert(const Options& options, const SafetensorsCheckpoint& checkpoint);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_CONVERT_H_

// What the command lines of `inspect`, `quantize` and `dequantize` ask for.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_OPTIONS_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_OPTIONS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/tools/cli/checkpoint/formats.h"

namespace stridewise::cli {

enum class Command : uint8_t { kHelp, kVersion, kInspect, kQuantize, kDequantize };

struct Options {
  Command command = Command::kHelp;
  std::filesystem::path input;
  std::filesystem::path output;
  bool json = false;
  bool dry_run = false;
  int threads = 0;  // 0 for one on each processor.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  bool trust_names = false;
  std::optional<DType> dtype;
  std::optional<BlockFormat> format;
  std::optional<Rounding> rounding;
};

extern const char kUsage[];

absl::StatusOr<Options> ParseOptions(int argc, char** argv);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_OPTIONS_H_

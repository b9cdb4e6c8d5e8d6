// What the command line asks for.

#ifndef STRIDEWISE_TOOLS_CLI_OPTIONS_H_
#define STRIDEWISE_TOOLS_CLI_OPTIONS_H_

#include <getopt.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/mx_block.h"

namespace stridewise::cli {

enum class Command : uint8_t { kHelp, kVersion, kInspect, kQuantize, kDequantize };

struct Options {
  Command command = Command::kHelp;
  std::filesystem::path input;
  std::filesystem::path output;
  bool json = false;
  int threads = 0;  // 0 for one on each processor.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  bool trust_names = false;
  std::optional<DType> dtype;
  std::optional<MxElement> element;  // From --format.
};

extern const char kUsage[];

absl::StatusOr<Options> ParseOptions(int argc, char** argv);

// Passes each flag that getopt_long finds to `apply`, and returns the other words. The flag 'h'
// sets `help` instead, and ends the reading.
absl::StatusOr<std::vector<std::string>> ReadFlags(
    int argc, char** argv, const char* short_flags, const option* long_flags, bool& help,
    absl::FunctionRef<absl::Status(int flag, const char* value)> apply);

// Under `bazel run`, relative paths start from the folder in which that was typed. Expands
// "~/", which a shell leaves alone in `--output=~/x`.
std::filesystem::path UserPath(const char* word);

// The same for the value of -o. Refuses "-", and a long flag that follows a forgotten value.
absl::StatusOr<std::filesystem::path> ParseOutput(const char* word);

absl::StatusOr<int> ParseThreads(const char* word);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_OPTIONS_H_

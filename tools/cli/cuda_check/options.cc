#include "stridewise/tools/cli/cuda_check/options.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/tools/support/flags.h"

namespace stridewise::cli {

const char kCudaCheckUsage[] =
    R"(Runs a CUDA program without a GPU, and checks everything that its kernels do.

Usage:
  stridewise cuda-check [OPTION]... PROGRAM [ARGUMENT]...

Build the program with
  nvcc -cudart shared -arch=sm_80 -lineinfo ...

It checks bounds, use after free, alignment, use of unwritten memory, races,
divergent barriers, missing waits, deadlock, launch limits and leaks. A finding
goes to standard error and makes the exit status 1. Without one, the status is
the program's.

Options:
  --architecture N      80, the default, poses as an A100, and 90 as an H100.
  --schedule N          The order of blocks, warps and atomic operations: 0
                        ascends, 1 descends, and any other number seeds a random
                        order. The default is 2.
  --early-exit RULE     Which threads a barrier may miss because they have ended:
                        none; returned, the default; or any.
  --allow-leaks         Device memory may stay allocated at the end.
  --allow-unwritten-copies
                        A kernel may copy unwritten memory, if nothing uses it.
  --exempt NAME         Do not look for races, undefined values or missing waits
                        in kernels whose names contain NAME. It may be repeated.
  --stats               Count each kernel's sectors, bank conflicts and
                        instructions. These are counts, and not times.
  --json                Print the findings as JSON on standard output. What the
                        program prints there goes to standard error.
  -h, --help            Print this text.
)";

absl::StatusOr<CudaCheckOptions> ParseCudaCheckOptions(int argc, char** argv) {
  CudaCheckOptions options;
  cuda::cudart::Settings& settings = options.settings;
  const auto read_early_exit = [&settings](const char* value) {
    using enum cuda::interpreter::EarlyExit;
    for (const auto& [name, rule] :
         {std::pair("none", kForbidden), std::pair("returned", kByReturn),
          std::pair("any", kAllowed)}) {
      if (std::string_view(value) != name) continue;
      settings.early_exit = rule;
      return absl::OkStatus();
    }
    return InvalidArgument("--early-exit must be none, returned or any, not '", value, "'");
  };
  size_t exempt_bytes = 0;
  const auto read_exempt = [&](const char* value) {
    const std::string line = std::string(value) + '\n';
    if (line.size() == 1) return InvalidArgument("--exempt needs a part of a kernel's name");
    if (line.size() > settings.exempt.size() - exempt_bytes) {
      return InvalidArgument("the names after --exempt have more than ", settings.exempt.size(),
                             " bytes");
    }
    exempt_bytes += line.copy(&settings.exempt[exempt_bytes], line.size());
    return absl::OkStatus();
  };
  const support::Flag flags[] = {
      {"--allow-leaks", nullptr, &settings.may_leak},
      {"--allow-unwritten-copies", nullptr, &settings.may_copy_unwritten},
      {"--architecture", "N", &settings.architecture},
      {"--early-exit", "RULE", read_early_exit},
      {"--exempt", "NAME", read_exempt},
      {"--json", nullptr, &options.json},
      {"--schedule", "N", &settings.schedule},
      {"--stats", nullptr, &settings.counts},
  };
  SW_ASSIGN_OR_RETURN(support::CommandLine line,
                      support::ParseFlags(argc, argv, flags, support::FlagsEnd::kAtFirstWord));
  options.help = line.help;
  if (options.help) return options;
  if (settings.architecture != 80 && settings.architecture != 90) {
    return InvalidArgument("--architecture must be 80 or 90, not ", settings.architecture);
  }
  if (line.words.empty()) return InvalidArgument("name the PROGRAM to run");
  options.command = std::move(line.words);
  return options;
}

}  // namespace stridewise::cli

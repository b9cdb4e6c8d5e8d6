// What the command lines of `estimate` and `profile` ask for.

#ifndef STRIDEWISE_TOOLS_CLI_ESTIMATE_OPTIONS_H_
#define STRIDEWISE_TOOLS_CLI_ESTIMATE_OPTIONS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/cost/linear.h"
#include "stridewise/core/sharding/placement.h"

namespace stridewise::cli {

struct NamedLayer {
  std::string name;
  cost::LinearLayer layer;
};

struct EstimateOptions {
  bool help = false;
  bool profile = false;  // Whether the command is `profile`, and not `estimate`.
  std::optional<std::string> device;
  int threads = 0;

  std::vector<NamedLayer> layers;
  Mesh mesh;
  bool json = false;
  bool measure = false;

  std::filesystem::path output;  // Where `profile` writes. Empty for standard output.
};

extern const char kEstimateUsage[];

bool IsEstimateCommand(std::string_view word);

// argv[1] is one of those commands.
absl::StatusOr<EstimateOptions> ParseEstimateOptions(int argc, char** argv);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_ESTIMATE_OPTIONS_H_

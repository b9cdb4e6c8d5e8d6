#include "stridewise/tools/cli/estimate/options.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/cost/device.h"
#include "stridewise/tools/support/common_flags.h"
#include "stridewise/tools/support/flags.h"

namespace stridewise::cli {

const char kEstimateUsage[] =
    R"(Ranks the ways to shard the forward pass of linear layers over a mesh.

Usage:
  stridewise estimate [NAME=]INxOUT... --tokens N --device DEVICE [--mesh SIZES]
  stridewise profile [DEVICE] [-o FILE]

A layer has IN input and OUT output features, as in up_proj=4096x14336. DEVICE
is A100, H100, H200, B200 or a JSON file. profile prints such a file for DEVICE,
or measures this machine if there is none.

Options of estimate:
  --tokens N           The rows of the input.
  --device DEVICE      What each point of the mesh is.
  --mesh SIZES         Such as 8 or 2x4. The default is 1.
  --format FORMAT      bfloat16, the default; float16, float32, fp8, mxfp8, mxfp4.
  --input PLACEMENTS   How the input (tokens, IN) arrives: R, S0, S1 or P for each
                       mesh dimension, as in S0,R, or a strided shard such as
                       _S(0,2). The default is replicated.
  --output PLACEMENTS  How the output (tokens, OUT) must leave.
  --weight ORDER       column-major, the default, which is how torch.nn.Linear
                       holds an (IN, OUT) weight; or row-major.
  --measure            Also run each strategy's kernels on this machine.
  --json               Print the ranking as JSON.

Options of profile:
  -o FILE              Where to write. It appears complete or not at all.

Options of both:
  --threads N          For measuring. The default is one for each processor.
  -h, --help           Print this text.
)";

namespace {

// "2x4" or "2,4". Empty unless all are positive integers.
IntVector ParseSizes(absl::string_view text) {
  IntVector sizes;
  for (absl::string_view piece : absl::StrSplit(text, absl::ByAnyChar("xX,"))) {
    if (!absl::SimpleAtoi(piece, &sizes.emplace_back()) || sizes.back() < 1) return {};
  }
  return sizes;
}

// kEstimateUsage describes them. `common` receives what all layers share.
std::vector<support::Flag> EstimateFlags(EstimateOptions& options, cost::LinearLayer& common) {
  const auto read_format = [&common](const char* value) -> absl::Status {
    SW_ASSIGN_OR_RETURN(common.precision, cost::ParsePrecision(value), "--format");
    return absl::OkStatus();
  };
  const auto placements_flag = [](const char* name, auto& placements) -> support::Flag {
    return {name, "PLACEMENTS", [name, &placements](const char* value) -> absl::Status {
              SW_ASSIGN_OR_RETURN(placements, ParsePlacements(value), name);
              return absl::OkStatus();
            }};
  };
  const auto read_mesh = [&options](const char* value) -> absl::Status {
    const IntVector sizes = ParseSizes(value);
    if (sizes.empty()) return InvalidArgument("--mesh must be like 8 or 2x4, not '", value, "'");
    SW_ASSIGN_OR_RETURN(options.mesh, Mesh::Make(sizes));
    return absl::OkStatus();
  };
  const auto read_tokens = [&common](const char* value) {
    if (absl::SimpleAtoi(value, &common.tokens) && common.tokens > 0) return absl::OkStatus();
    return InvalidArgument("--tokens must be a positive integer, not '", value, "'");
  };
  const auto read_weight = [&common](const char* value) {
    common.column_major_weight = value == std::string_view("column-major");
    if (common.column_major_weight || value == std::string_view("row-major"))
      return absl::OkStatus();
    return InvalidArgument("--weight must be column-major or row-major, not '", value, "'");
  };
  return {placements_flag("--input", common.input), placements_flag("--output", common.output),
          support::ThreadsFlag(options.threads),    {"--device", "DEVICE", &options.device},
          {"--format", "FORMAT", read_format},      {"--json", nullptr, &options.json},
          {"--measure", nullptr, &options.measure}, {"--mesh", "SIZES", read_mesh},
          {"--tokens", "N", read_tokens},           {"--weight", "ORDER", read_weight}};
}

std::vector<support::Flag> ProfileFlags(EstimateOptions& options) {
  return {support::OutputFlag(options.output), support::ThreadsFlag(options.threads)};
}

absl::Status AddLayers(const std::vector<std::string>& words, cost::LinearLayer layer,
                       EstimateOptions& options) {
  if (words.empty()) return InvalidArgument("name a layer by its features, such as 4096x14336");
  if (layer.tokens == 0) return InvalidArgument("--tokens N is missing");
  if (!options.device) {
    return InvalidArgument("--device is missing: name A100, H100, H200, B200 or a JSON file");
  }
  for (const auto& [flag, placements] :
       {std::pair("--input", &layer.input), std::pair("--output", &layer.output)}) {
    if (placements->empty()) placements->resize(options.mesh.rank());
    SW_ASSIGN_OR_RETURN(*placements, WrapPlacements(*placements, options.mesh, /*rank=*/2), flag);
  }
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    const IntVector features = ParseSizes(equals == word.npos ? word : word.substr(equals + 1));
    if (features.size() != 2) {
      return InvalidArgument("a layer must be like 4096x14336 or up=4096x14336, not '", word, "'");
    }
    layer.in_features = features[0];
    layer.out_features = features[1];
    options.layers.push_back({word.substr(0, equals), layer});
  }
  return absl::OkStatus();
}

}  // namespace

bool IsEstimateCommand(std::string_view word) { return word == "estimate" || word == "profile"; }

absl::StatusOr<EstimateOptions> ParseEstimateOptions(int argc, char** argv) {
  EstimateOptions options;
  options.profile = argv[1] == std::string_view("profile");
  options.mesh = *Mesh::Make({1});
  cost::LinearLayer common = {};
  const std::vector<support::Flag> flags =
      options.profile ? ProfileFlags(options) : EstimateFlags(options, common);
  // The command takes the place of the program's name.
  SW_ASSIGN_OR_RETURN(const support::CommandLine line,
                      support::ParseFlags(argc - 1, argv + 1, flags));
  options.help = line.help;
  if (options.help) return options;
  const std::vector<std::string>& words = line.words;
  if (!options.profile) {
    SW_RETURN_IF_ERROR(AddLayers(words, common, options));
  } else if (words.size() > 1) {
    return InvalidArgument("unexpected '", words[1], "': there is one DEVICE, and FILE follows -o");
  } else if (!words.empty()) {
    options.device = words[0];
  }
  return options;
}

}  // namespace stridewise::cli

#include "stridewise/tools/cli/estimate_options.h"

#include <getopt.h>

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
#include "stridewise/tools/cli/options.h"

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
                       mesh dimension, as in S0,R. The default is replicated.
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

enum Flag {
  kDevice = 256,
  kFormat,
  kInput,
  kJson,
  kMeasure,
  kMesh,
  kOutput,
  kThreads,
  kTokens,
  kWeight
};

constexpr option kEstimateFlags[] = {
    {"device", required_argument, nullptr, kDevice},
    {"format", required_argument, nullptr, kFormat},
    {"help", no_argument, nullptr, 'h'},
    {"input", required_argument, nullptr, kInput},
    {"json", no_argument, nullptr, kJson},
    {"measure", no_argument, nullptr, kMeasure},
    {"mesh", required_argument, nullptr, kMesh},
    {"output", required_argument, nullptr, kOutput},
    {"threads", required_argument, nullptr, kThreads},
    {"tokens", required_argument, nullptr, kTokens},
    {"weight", required_argument, nullptr, kWeight},
    {},
};

constexpr option kProfileFlags[] = {
    {"help", no_argument, nullptr, 'h'},
    {"output", required_argument, nullptr, 'o'},
    {"threads", required_argument, nullptr, kThreads},
    {},
};

// "2x4" or "2,4". Empty unless all are positive integers.
IntVector ParseSizes(absl::string_view text) {
  IntVector sizes;
  for (absl::string_view piece : absl::StrSplit(text, absl::ByAnyChar("xX,"))) {
    if (!absl::SimpleAtoi(piece, &sizes.emplace_back()) || sizes.back() < 1) return {};
  }
  return sizes;
}

// `common` receives what all layers share.
absl::Status Apply(int flag, const char* value, EstimateOptions& options,
                   cost::LinearLayer& common) {
  if (flag == 'o') {
    SW_ASSIGN_OR_RETURN(options.output, ParseOutput(value));
    if (options.output.empty()) return InvalidArgument("-o needs the name of a file");
  } else if (flag == kDevice) {
    options.device = value;
  } else if (flag == kFormat) {
    SW_ASSIGN_OR_RETURN(common.precision, cost::ParsePrecision(value), "--format");
  } else if (flag == kInput) {
    SW_ASSIGN_OR_RETURN(common.input, ParsePlacements(value), "--input");
  } else if (flag == kOutput) {
    SW_ASSIGN_OR_RETURN(common.output, ParsePlacements(value), "--output");
  } else if (flag == kJson) {
    options.json = true;
  } else if (flag == kMeasure) {
    options.measure = true;
  } else if (flag == kMesh) {
    const IntVector sizes = ParseSizes(value);
    if (sizes.empty()) return InvalidArgument("--mesh must be like 8 or 2x4, not '", value, "'");
    SW_ASSIGN_OR_RETURN(options.mesh, Mesh::Make(sizes));
  } else if (flag == kThreads) {
    SW_ASSIGN_OR_RETURN(options.threads, ParseThreads(value));
  } else if (flag == kTokens) {
    if (!absl::SimpleAtoi(value, &common.tokens) || common.tokens < 1) {
      return InvalidArgument("--tokens must be a positive integer, not '", value, "'");
    }
  } else if (flag == kWeight) {
    common.column_major_weight = value == std::string_view("column-major");
    if (!common.column_major_weight && value != std::string_view("row-major")) {
      return InvalidArgument("--weight must be column-major or row-major, not '", value, "'");
    }
  }
  return absl::OkStatus();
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
  SW_ASSIGN_OR_RETURN(
      std::vector<std::string> words,
      ReadFlags(argc, argv, options.profile ? "ho:" : "h",
                options.profile ? kProfileFlags : kEstimateFlags, options.help,
                [&](int flag, const char* value) { return Apply(flag, value, options, common); }));
  if (options.help) return options;
  words.erase(words.begin());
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

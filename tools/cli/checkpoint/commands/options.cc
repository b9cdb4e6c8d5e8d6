#include "stridewise/tools/cli/checkpoint/commands/options.h"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "stridewise/core/base/status.h"
#include "stridewise/tools/support/common_flags.h"
#include "stridewise/tools/support/flags.h"
#include "stridewise/tools/support/user_path.h"

namespace stridewise::cli {

const char kUsage[] = R"(Inspects safetensors checkpoints, and quantizes and dequantizes them.

Usage:
  stridewise inspect INPUT
  stridewise quantize INPUT -o OUTPUT [--format FORMAT] [--rounding RULE]
                      [--include PATTERN]... [--exclude PATTERN]...
                      [--trust-names] [--dry-run]
  stridewise dequantize INPUT -o OUTPUT [--dtype TYPE] [--dry-run]

To rank the ways to shard a layer instead, see `stridewise estimate --help`.
To check a CUDA program without a GPU, see `stridewise cuda-check --help`.

INPUT is a .safetensors file or a model folder, and OUTPUT is of the same kind.

quantize turns each 2-D or 3-D float NAME.weight, and fused experts, into codes
and scales as compressed-tensors expects, or as gpt-oss does. Embeddings, norms,
routers and the output head pass through, and so does a weight of a model folder
that transformers would misread.

dequantize reads MXFP8, MXFP4, NVFP4, and FP8 with a scale for each tensor, row,
or block of 128 x 128 or 1 x 128, as compressed-tensors, ModelOpt, DeepSeek,
Mistral and gpt-oss store them; and compressed-tensors' int2, int4 and int8.

Options:
  -o, --output OUTPUT    Where to write. It appears complete or not at all.
      --format FORMAT    Which elements share a scale, and the rules for it:
                           mxfp8    32 in a row  rceil, floor, ceil, even
                           mxfp4    32 in a row  even, rceil, floor, ceil, search
                           nvfp4    16 in a row  search, nearest
                           fp8      128 x 128    nearest, rceil
                           fp8_row  a whole row  nearest, rceil
                         The default is mxfp8.
      --rounding RULE    How a scale is chosen. The first above is the default.
                         search takes the one with the least error, and rceil
                         the least power of two under which nothing saturates.
      --dry-run          Print what would be done, and write nothing. Needs no -o.
      --include PATTERN  Also quantize these embeddings, norms, routers, heads or
                         other layers that are not Linear.
      --exclude PATTERN  Pass these tensors through. Wins over --include.
      --trust-names      Choose by names and shapes alone, for a loader of your
                         own. transformers may then misread the result.
      --dtype TYPE       bfloat16, float16 or float32. The default is the type
                         that each weight had.
      --threads N        The default is one for each processor, up to 24.
      --json             Print the report as JSON.
  -h, --help             Print this text.
      --version          Print the version.

A PATTERN is a shell glob for one or more dot-separated parts of a tensor's
name, such as lm_head, layers.0 or 'mlp.*_proj'.
)";

namespace {

constexpr char kCommands[] = "inspect, quantize, dequantize, estimate, profile or cuda-check";

absl::StatusOr<Command> ParseCommand(const std::string& word) {
  if (word == "help") return Command::kHelp;
  if (word == "version") return Command::kVersion;
  if (word == "inspect") return Command::kInspect;
  if (word == "quantize") return Command::kQuantize;
  if (word == "dequantize") return Command::kDequantize;
  if (word == "estimate" || word == "profile" || word == "cuda-check") {
    return InvalidArgument(word, " must come before its options");
  }
  return InvalidArgument("unknown command '", word, "'; use ", kCommands);
}

absl::StatusOr<DType> ParseValueType(const std::string& word) {
  const std::string name = absl::AsciiStrToLower(word);  // inspect prints BF16.
  if (name == "bfloat16" || name == "bf16") return DType::kBFloat16;
  if (name == "float16" || name == "f16" || name == "fp16") return DType::kFloat16;
  if (name == "float32" || name == "f32" || name == "fp32") return DType::kFloat32;
  return InvalidArgument("--dtype must be bfloat16, float16 or float32, not '", word, "'");
}

absl::Status CheckFlagsFitCommand(const Options& options) {
  if (options.input.empty()) return InvalidArgument("INPUT is missing: name a file or a folder");
  if (options.command == Command::kInspect) {
    if (!options.output.empty())
      return InvalidArgument("inspect writes nothing, so it takes no -o");
    if (options.dry_run) return InvalidArgument("--dry-run is for quantize and dequantize");
  } else if (options.output.empty() && !options.dry_run) {
    return InvalidArgument("-o OUTPUT is missing");
  }
  if (options.command != Command::kQuantize &&
      !(options.include.empty() && options.exclude.empty())) {
    return InvalidArgument("--include and --exclude are for quantize");
  }
  if (options.command != Command::kQuantize && options.trust_names) {
    return InvalidArgument("--trust-names is for quantize");
  }
  if (options.command != Command::kQuantize && options.format) {
    return InvalidArgument("--format is for quantize");
  }
  if (options.rounding) {
    if (options.command != Command::kQuantize) return InvalidArgument("--rounding is for quantize");
    SW_RETURN_IF_ERROR(CheckRounding(options.format.value_or(kMxFp8), *options.rounding));
  }
  if (options.command != Command::kDequantize && options.dtype) {
    return InvalidArgument("--dtype is for dequantize");
  }
  return absl::OkStatus();
}

// kUsage describes them.
std::vector<support::Flag> FlagsOf(Options& options, bool& version) {
  const auto append_to = [](std::vector<std::string>& patterns) {
    return [&patterns](const char* value) {
      patterns.emplace_back(value);
      return absl::OkStatus();
    };
  };
  const auto read_dtype = [&options](const char* value) -> absl::Status {
    SW_ASSIGN_OR_RETURN(options.dtype, ParseValueType(value));
    return absl::OkStatus();
  };
  const auto read_format = [&options](const char* value) -> absl::Status {
    SW_ASSIGN_OR_RETURN(options.format, ParseFormat(value));
    return absl::OkStatus();
  };
  const auto read_rounding = [&options](const char* value) -> absl::Status {
    SW_ASSIGN_OR_RETURN(options.rounding, ParseRounding(value));
    return absl::OkStatus();
  };
  return {support::OutputFlag(options.output),
          support::ThreadsFlag(options.threads),
          {"--dtype", "TYPE", read_dtype},
          {"--exclude", "PATTERN", append_to(options.exclude)},
          {"--format", "FORMAT", read_format},
          {"--include", "PATTERN", append_to(options.include)},
          {"--json", nullptr, &options.json},
          {"--trust-names", nullptr, &options.trust_names},
          {"--dry-run", nullptr, &options.dry_run},
          {"--rounding", "RULE", read_rounding},
          {"--version", nullptr, &version}};
}

}  // namespace

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  bool version = false;
  SW_ASSIGN_OR_RETURN(const support::CommandLine line,
                      support::ParseFlags(argc, argv, FlagsOf(options, version)));
  if (line.help || version) {
    options.command = line.help ? Command::kHelp : Command::kVersion;
    return options;
  }
  const std::vector<std::string>& words = line.words;
  if (words.empty()) return InvalidArgument("name a command: ", kCommands);
  SW_ASSIGN_OR_RETURN(options.command, ParseCommand(words[0]));
  if (options.command == Command::kHelp || options.command == Command::kVersion) return options;
  if (words.size() > 2) {
    return InvalidArgument("unexpected '", words[2],
                           "': there is one INPUT, which may be a folder, and OUTPUT follows -o");
  }
  if (words.size() == 2) options.input = support::UserPath(words[1]);
  SW_RETURN_IF_ERROR(CheckFlagsFitCommand(options));
  return options;
}

}  // namespace stridewise::cli

#include "stridewise/tools/cli/options.h"

#include <getopt.h>

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "stridewise/core/base/status.h"

namespace stridewise::cli {

const char kUsage[] = R"(Inspects safetensors checkpoints and converts them to and from MX formats.

Usage:
  stridewise inspect INPUT
  stridewise quantize INPUT -o OUTPUT [--format FORMAT]
                      [--include PATTERN]... [--exclude PATTERN]...
                      [--trust-names]
  stridewise dequantize INPUT -o OUTPUT [--dtype TYPE]

To rank the ways to shard a layer instead, see `stridewise estimate --help`.

INPUT is a .safetensors file or a model folder, and OUTPUT is of the same kind.

quantize turns each 2-D or 3-D float NAME.weight whose last size is a multiple
of 32 into NAME.weight (F8_E4M3) and NAME.weight_scale (U8), as
compressed-tensors expects. Embeddings, norms, routers and the output head pass
through, and so does a weight of a model folder that transformers would misread.

Options:
  -o, --output OUTPUT    Where to write. It appears complete or not at all.
      --format FORMAT    mxfp8, the default, or mxfp4, which writes pairs of E2M1
                         as NAME.weight_packed (U8).
      --include PATTERN  Also quantize these embeddings, norms, routers, heads or
                         other layers that are no Linear.
      --exclude PATTERN  Pass these tensors through. Wins over --include.
      --trust-names      Choose by names and shapes alone, for a loader of your
                         own. transformers may then misread the result.
      --dtype TYPE       bfloat16, float16 or float32. The default is the type
                         that each weight had.
      --threads N        The default is one for each processor.
      --json             Print the report as JSON.
  -h, --help             Print this text.
      --version          Print the version.

A PATTERN is a shell glob for one or more dot-separated parts of a tensor's
name, such as lm_head, layers.0 or 'mlp.*_proj'.
)";

namespace {

constexpr char kCommands[] = "inspect, quantize, dequantize, estimate or profile";

// Above every character, which getopt_long returns for the short flags.
enum Flag { kDType = 256, kExclude, kFormat, kInclude, kJson, kThreads, kTrustNames, kVersion };

constexpr option kFlags[] = {
    {"dtype", required_argument, nullptr, kDType},
    {"exclude", required_argument, nullptr, kExclude},
    {"format", required_argument, nullptr, kFormat},
    {"help", no_argument, nullptr, 'h'},
    {"include", required_argument, nullptr, kInclude},
    {"json", no_argument, nullptr, kJson},
    {"output", required_argument, nullptr, 'o'},
    {"threads", required_argument, nullptr, kThreads},
    {"trust-names", no_argument, nullptr, kTrustNames},
    {"version", no_argument, nullptr, kVersion},
    {},
};

absl::StatusOr<Command> ParseCommand(const std::string& word) {
  if (word == "help") return Command::kHelp;
  if (word == "version") return Command::kVersion;
  if (word == "inspect") return Command::kInspect;
  if (word == "quantize") return Command::kQuantize;
  if (word == "dequantize") return Command::kDequantize;
  if (word == "estimate" || word == "profile") {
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

absl::StatusOr<MxElement> ParseFormat(const std::string& word) {
  const std::string name = absl::AsciiStrToLower(word);
  if (name == "mxfp8") return MxElement::kE4M3;
  if (name == "mxfp4") return MxElement::kE2M1;
  return InvalidArgument("--format must be mxfp8 or mxfp4, not '", word, "'");
}

absl::Status CheckFlagsFitCommand(const Options& options) {
  if (options.input.empty()) return InvalidArgument("INPUT is missing: name a file or a folder");
  if (options.command == Command::kInspect) {
    if (!options.output.empty())
      return InvalidArgument("inspect writes nothing, so it takes no -o");
  } else if (options.output.empty()) {
    return InvalidArgument("-o OUTPUT is missing");
  }
  if (options.command != Command::kQuantize &&
      !(options.include.empty() && options.exclude.empty())) {
    return InvalidArgument("--include and --exclude are for quantize");
  }
  if (options.command != Command::kQuantize && options.trust_names) {
    return InvalidArgument("--trust-names is for quantize");
  }
  if (options.command != Command::kQuantize && options.element) {
    return InvalidArgument("--format is for quantize");
  }
  if (options.command != Command::kDequantize && options.dtype) {
    return InvalidArgument("--dtype is for dequantize");
  }
  return absl::OkStatus();
}

absl::Status Apply(int flag, const char* value, Options& options) {
  if (flag == 'o') {
    SW_ASSIGN_OR_RETURN(options.output, ParseOutput(value));
  } else if (flag == kDType) {
    SW_ASSIGN_OR_RETURN(options.dtype, ParseValueType(value));
  } else if (flag == kExclude || flag == kInclude) {
    (flag == kExclude ? options.exclude : options.include).emplace_back(value);
  } else if (flag == kFormat) {
    SW_ASSIGN_OR_RETURN(options.element, ParseFormat(value));
  } else if (flag == kJson) {
    options.json = true;
  } else if (flag == kThreads) {
    SW_ASSIGN_OR_RETURN(options.threads, ParseThreads(value));
  } else if (flag == kTrustNames) {
    options.trust_names = true;
  } else if (flag == kVersion) {
    options.command = Command::kVersion;
  }
  return absl::OkStatus();
}

}  // namespace

std::filesystem::path UserPath(const char* word) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && std::string_view(word).starts_with("~/"))
    return std::string(home) + (word + 1);
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  return typed_in == nullptr || *word == '\0' ? word : std::filesystem::path(typed_in) / word;
}

absl::StatusOr<std::filesystem::path> ParseOutput(const char* word) {
  if (const std::string_view name = word; name == "-" || name.starts_with("--")) {
    return InvalidArgument("-o takes a path, not '", word, "'; for a file of that name, write ./",
                           word);
  }
  return UserPath(word);
}

absl::StatusOr<int> ParseThreads(const char* word) {
  if (int threads = 0; absl::SimpleAtoi(word, &threads) && threads > 0) return threads;
  return InvalidArgument("--threads must be a positive integer, not '", word, "'");
}

absl::StatusOr<std::vector<std::string>> ReadFlags(
    int argc, char** argv, const char* short_flags, const option* long_flags, bool& help,
    absl::FunctionRef<absl::Status(int flag, const char* value)> apply) {
  std::vector<std::string> words;
  optind = 0;  // Starts getopt_long afresh.
  // '-' returns the other words in place, as flag 1, and ':' leaves the messages to us.
  const std::string letters = std::string("-:") + short_flags;
  for (int flag = 0, at = 1;
       (flag = getopt_long(argc, argv, letters.c_str(), long_flags, nullptr)) != -1; at = optind) {
    if (flag == ':') return InvalidArgument(argv[at], " needs a value");
    if (flag == '?') return InvalidArgument("unknown option '", argv[at], "'");
    help = flag == 'h';
    if (help) return words;
    if (flag == 1) {
      words.emplace_back(optarg);
    } else {
      // Of "-o=x", getopt_long gives "=x".
      const bool equals = optarg == argv[at] + 2 && *optarg == '=';
      SW_RETURN_IF_ERROR(apply(flag, equals ? optarg + 1 : optarg));
    }
  }
  if (optind < argc) words.insert(words.end(), argv + optind, argv + argc);  // Those after "--".
  return words;
}

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  bool help = false;
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> words,
                      ReadFlags(argc, argv, "ho:", kFlags, help, [&](int flag, const char* value) {
                        return Apply(flag, value, options);
                      }));
  if (help) return Options();
  if (options.command == Command::kVersion) return options;
  if (words.empty()) return InvalidArgument("name a command: ", kCommands);
  SW_ASSIGN_OR_RETURN(options.command, ParseCommand(words[0]));
  if (options.command == Command::kHelp || options.command == Command::kVersion) return options;
  if (words.size() > 2) {
    return InvalidArgument("unexpected '", words[2],
                           "': there is one INPUT, which may be a folder, and OUTPUT follows -o");
  }
  if (words.size() == 2) options.input = UserPath(words[1].c_str());
  SW_RETURN_IF_ERROR(CheckFlagsFitCommand(options));
  return options;
}

}  // namespace stridewise::cli

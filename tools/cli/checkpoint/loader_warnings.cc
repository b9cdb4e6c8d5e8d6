#include "stridewise/tools/cli/checkpoint/loader_warnings.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/tools/cli/checkpoint/architecture_table.h"
#include "stridewise/tools/cli/checkpoint/formats.h"

namespace stridewise::cli {
namespace {

bool MeetsDemands(const Selection& selection) {
  std::vector<std::string_view> demands = selection.loader->Demands();
  for (const Choice& choice : selection.choices) {
    if (!choice.quantized()) continue;
    for (const std::string& module : choice.destination.modules) {
      std::erase_if(demands, [&](std::string_view suffix) { return module.ends_with(suffix); });
    }
  }
  return demands.empty();
}

bool Runs(const Selection& selection, const BlockFormat& format) {
  return selection.decode_on_load || selection.CanDecodeLazily(format);
}

// Whether the loader's decoder for experts can take those that are quantized. For 8-bit elements
// it broadcasts the scales over the weight.
bool DecodesExperts(const Selection& selection) {
  const BlockFormat& format = selection.format;
  if (format == kMxFp4) return !selection.LeavesExpertsAsTheyAre();
  if (format != kFp8Blocks) return format == kFp8Rows;
  return std::ranges::none_of(selection.choices, [&](const Choice& choice) {
    return choice.quantized() && choice.destination.scales == Scales::kStacked &&
           std::ranges::max(choice.entry->sizes) > format.block.cols;
  });
}

// What transformers raises an error on, and what it loads besides the output of `dequantize`.
struct Failure {
  std::string what;
  std::string remedies = {};
};

std::optional<Failure> FindFailure(const Selection& selection) {
  const BlockFormat& format = selection.format;
  const std::string title = absl::AsciiStrToUpper(WordFor(format));
  const bool bfloat16 = selection.model_type == DType::kBFloat16;
  const bool experts = selection.Quantizes(Scales::kStacked);
  const bool leaves_experts = selection.LeavesExpertsAsTheyAre();
  if (!MeetsDemands(selection)) {
    // These two leave the weights that the loader splits.
    const bool lacks_splits = format == kNvFp4Divided || format == kFp8Blocks;
    return Failure{lacks_splits ? "this architecture in " + title
                                : "this model once it is quantized"};
  }
  if (format.microscaled() && !Runs(selection, kMxFp8)) {
    const bool narrows = !experts && !leaves_experts && selection.LoadsLazily(format);
    return Failure{
        absl::StrCat("this architecture in ", selection.model_type, " once it is quantized"),
        narrows ? "this with dtype=torch.bfloat16, or " : ""};
  }
  if (!Runs(selection, format)) {
    return Failure{"this architecture in " + title,
                   experts || !bfloat16 ? "" : "the output of --format mxfp8, or "};
  }
  if (!experts || DecodesExperts(selection)) return std::nullopt;
  const bool packs = bfloat16 && Runs(selection, kMxFp4) && !leaves_experts;
  return Failure{format == kMxFp4 ? "MXFP4 experts unless every weight that it joins is quantized"
                                  : title + " experts",
                 absl::StrCat("the output of ", packs ? "--format mxfp4 or " : "",
                              "--format fp8_row or --exclude experts, or ")};
}

}  // namespace

std::vector<std::string> LoaderWarnings(const Selection& selection) {
  std::vector<std::string> warnings;
  const auto warn = [&](const auto&... parts) {
    warnings.push_back(absl::StrCat(LoaderVersion(), parts...));
  };
  if (const std::optional<Failure> failure = FindFailure(selection)) {
    warn(" raises an error on ", failure->what, ". It loads ", failure->remedies,
         "the output of `stridewise dequantize`");
  } else if (!selection.decode_on_load) {
    warn(
        " decodes this architecture only when the whole model is first called. It fails if a part "
        "is called first, ",
        selection.format.microscaled() ? "if `dtype` is not bfloat16, " : "",
        "and on some embeddings from --include. The output of `stridewise dequantize` has no such "
        "limits");
  } else if (selection.format.has_tensor_scale() && selection.model_type != DType::kBFloat16) {
    warn(" rounds NVFP4 weights to bfloat16, even in this ", selection.model_type,
         " model. `stridewise dequantize` does not");
  }
  if (selection.RoundsScales() && selection.rounding == Rounding::kNearest) {
    warn(" rounds the scales of this architecture to ", selection.model_type,
         ". Those of --rounding rceil stay exact");
  }
  if (selection.Quantizes(Scales::kLazyOnly)) {
    warnings.emplace_back(
        "load this model without dequantize=True, under which transformers misreads some scales");
  }
  return warnings;
}

}  // namespace stridewise::cli

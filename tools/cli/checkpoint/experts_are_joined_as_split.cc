// The matrices that Llama 4's fused experts are split into are joined to the same tensors, each at
// the place that it came from. If one is lost, the error names it.

#include <cstdint>
#include <iterator>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stridewise/core/base/status.h"
#include "stridewise/proptest/property.h"
#include "stridewise/tools/cli/checkpoint/experts.h"
#include "stridewise/tools/cli/checkpoint/loader.h"
#include "stridewise/tools/cli/checkpoint/model_config.h"

namespace stridewise::proptest {
namespace {

// Where a matrix starts within its fused tensor, whose sizes are (experts, inputs, outputs).
struct Place {
  SafetensorsEntry fused;
  int64_t expert;
  int64_t offset;
};

// By the name of each matrix.
std::map<std::string, Place> PlacesIn(const SafetensorsEntry& fused, const std::string& owner,
                                      bool gated) {
  std::map<std::string, Place> places;
  for (int64_t expert = 0; expert < fused.sizes[0]; ++expert) {
    const int64_t first = expert * fused.sizes[1] * fused.sizes[2];
    const auto add = [&](const char* projection, int64_t offset) {
      places[absl::StrCat(owner, expert, ".", projection, ".weight")] = {fused, expert, offset};
    };
    add(gated ? "gate_proj" : "down_proj", first);
    if (gated) add("up_proj", first + fused.sizes[2] / 2);
  }
  return places;
}

absl::Status ExpertsAreJoinedAsSplit(Source& source) {
  static const cli::Loader kLoader =
      *cli::Loader::For(*cli::ModelConfig::Parse(R"({"model_type": "llama4_text"})"));
  std::map<std::string, Place> places;
  std::map<std::string, SafetensorsEntry> matrices;
  int64_t layer = 0;
  for (int64_t left = source.Int(1, 3); left > 0; --left, layer += source.Int(1, 10)) {
    const bool gated = source.Bool();
    const std::string owner = absl::StrCat("model.layers.", layer, ".feed_forward.experts.");
    const int64_t count = source.Int(1, source.Pick<int64_t>({3, 22, 128}));
    const SafetensorsEntry fused = {owner + (gated ? "gate_up_proj" : "down_proj"),
                                    "BF16",
                                    {count, source.Int(1, 3), 2 * source.Int(1, 3)}};
    source.Reached("over 10 experts", count > 10);
    source.Log(fused.name, " of ", FormatInts(fused.sizes));
    places.merge(PlacesIn(fused, owner, gated));
    for (const auto& expert : cli::SplitExperts(kLoader, fused)) {
      matrices[expert->matrix.name] = expert->matrix;
    }
  }

  SW_ASSIGN_OR_RETURN(const cli::Experts joined, cli::ExpertsToJoin(kLoader, matrices));
  SW_CLAIM(joined.size() == places.size());
  for (const auto& expert : joined) {
    SW_CLAIM(places.contains(expert->matrix.name));
    const Place& place = places.at(expert->matrix.name);
    SW_CLAIM(expert->fused.name == place.fused.name && expert->fused.sizes == place.fused.sizes);
    SW_CLAIM(expert->layout.offset() == place.offset);
  }

  // Without the first expert there is nothing to join, and without the last there are just fewer.
  const auto& [name, lost] = *std::next(places.begin(), source.Int(0, std::ssize(places) - 1));
  if (lost.expert == 0 || lost.expert == lost.fused.sizes[0] - 1) return absl::OkStatus();
  source.Reached("a gap");
  source.Log("lose ", name);
  matrices.erase(name);
  SW_CLAIM(absl::StrContains(cli::ExpertsToJoin(kLoader, matrices).status().message(), name));
  return absl::OkStatus();
}

}  // namespace

SW_PROPERTY(ExpertsAreJoinedAsSplit, "over 10 experts", "a gap");

}  // namespace stridewise::proptest

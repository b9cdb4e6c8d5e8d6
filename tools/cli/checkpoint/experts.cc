#include "stridewise/tools/cli/checkpoint/experts.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/safetensors/header.h"
#include "stridewise/tools/cli/checkpoint/architecture_table.h"
#include "stridewise/tools/cli/checkpoint/names.h"
#include "stridewise/tools/cli/checkpoint/quantized_tensors.h"

namespace stridewise::cli {
namespace {

// What the projections in a fused tensor may be called. The loader's rules tell which is right.
struct Form {
  std::string_view fused;
  std::vector<std::string_view> projections;
};

const std::vector<Form>& Forms() {
  static const std::vector<Form> kForms = {{"gate_up_proj", {"gate_proj", "up_proj"}},
                                           {"down_proj", {"down_proj"}},
                                           {"up_proj", {"up_proj"}},
                                           {"gate_up_proj", {"w1", "w3"}},
                                           {"down_proj", {"w2"}},
                                           {"gate_up_proj", {"fc1", "fc3"}},
                                           {"down_proj", {"fc2"}}};
  return kForms;
}

// The first two forms are Llama 4's.
constexpr size_t kRebuiltForms = 2;

std::string MatrixName(std::string_view owner, int64_t expert, std::string_view projection) {
  return absl::StrCat(owner, expert, ".", projection, ".weight");
}

// One more than the highest expert that has a matrix of `form`, so that a gap does not end them.
int64_t CountExperts(const std::map<std::string, SafetensorsEntry>& tensors, std::string_view owner,
                     const Form& form) {
  int64_t count = 0;
  for (auto it = tensors.lower_bound(std::string(owner));
       it != tensors.end() && it->first.starts_with(owner); ++it) {
    const std::string_view rest = std::string_view(it->first).substr(owner.size());
    uint32_t expert = 0;
    if (!absl::SimpleAtoi(rest.substr(0, rest.find('.')), &expert)) continue;
    for (const std::string_view projection : form.projections) {
      if (rest == MatrixName("", expert, projection)) count = std::max(count, int64_t{expert} + 1);
    }
  }
  return count;
}

// A rebuilt module's fused matrices are (in, out), and the others' are (out, in).
Experts Split(const SafetensorsEntry& fused, const Form& form, bool rebuilt) {
  const int64_t count = std::ssize(form.projections);
  const int64_t out = fused.sizes[rebuilt ? 2 : 1];
  const int64_t in = fused.sizes[rebuilt ? 1 : 2];
  if (out % count != 0 || fused.sizes[0] > kMaxSafetensorsEntries) return {};
  const int64_t rows = out / count;
  const int64_t row_stride = rebuilt ? 1 : in;
  Experts experts;
  for (int64_t expert = 0; expert < fused.sizes[0]; ++expert) {
    for (int64_t i = 0; i < count; ++i) {
      experts.push_back(std::make_shared<const Expert>(Expert{
          {MatrixName(OwnerOf(fused.name), expert, form.projections[i]), fused.type, {rows, in}},
          fused,
          *Layout::Make({1, rows, in}, {out * in, row_stride, rebuilt ? out : 1},
                        expert * out * in + i * rows * row_stride),
          rebuilt}));
    }
  }
  return experts;
}

}  // namespace

bool IsFusedExperts(const SafetensorsEntry& entry) {
  return entry.sizes.size() == 3 && absl::StrCat(".", OwnerOf(entry.name)).ends_with(".experts.") &&
         !ModuleOf(entry.name) && !absl::StrContains(LeafOf(entry.name), "bias");
}

Experts SplitExperts(const Loader& loader, const SafetensorsEntry& fused) {
  if (!IsFusedExperts(fused) || !HoldsValues(fused) || *fused.nbytes() == 0) return {};
  const Destination whole = loader.Follow(fused.name);
  if (whole.scales != Scales::kFollow) return {};  // A rule changes its layout.
  for (const Form& form : Forms()) {
    if (form.fused != LeafOf(fused.name)) continue;
    if (whole.kind == ModuleKind::kRebuilt) return Split(fused, form, /*rebuilt=*/true);
    const auto is_stacked_into_it = [&](std::string_view projection) {
      const Destination part = loader.Follow(MatrixName(OwnerOf(fused.name), 0, projection));
      return part.scales == Scales::kStacked && part.modules.empty() &&
             part.parameters == whole.parameters;
    };
    if (std::ranges::all_of(form.projections, is_stacked_into_it)) {
      return Split(fused, form, /*rebuilt=*/false);
    }
  }
  return {};
}

absl::StatusOr<Experts> ExpertsToJoin(const Loader& loader,
                                      const std::map<std::string, SafetensorsEntry>& tensors) {
  Experts all;
  for (const auto& [name, first] : tensors) {
    for (const Form& form : absl::MakeSpan(Forms()).first(kRebuiltForms)) {
      std::string_view owner = name;
      if (!absl::ConsumeSuffix(&owner, MatrixName("", 0, form.projections[0])) ||
          owner != OwnerOf(owner)) {  // Expert 10 also ends in 0.
        continue;
      }
      SafetensorsEntry fused{absl::StrCat(owner, form.fused), first.type, {0, 0, 0}};
      if (!IsFusedExperts(fused) || first.sizes.size() != 2 || tensors.contains(fused.name) ||
          loader.Follow(fused.name).kind != ModuleKind::kRebuilt) {
        continue;
      }
      const int64_t count = CountExperts(tensors, owner, form);
      for (int64_t expert = 0; expert < count; ++expert) {
        for (const std::string_view projection : form.projections) {
          const std::string wanted = MatrixName(owner, expert, projection);
          const auto found = tensors.find(wanted);
          if (found == tensors.end() || found->second.sizes != first.sizes ||
              !HoldsValues(found->second) || *first.nbytes() == 0) {
            return InvalidArgument(internal::MentionTensor(wanted),
                                   " is missing, empty or unlike the other experts of its layer");
          }
          if (found->second.type != first.type) fused.type = SafetensorsType(DType::kFloat32);
        }
      }
      fused.sizes = {count, first.sizes[1], first.sizes[0] * std::ssize(form.projections)};
      std::ranges::move(Split(fused, form, /*rebuilt=*/true), std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace stridewise::cli

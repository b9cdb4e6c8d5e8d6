#include "stridewise/core/sharding/placement.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "stridewise/core/base/status.h"

namespace stridewise {
namespace {

using Reduction = Placement::Reduction;

constexpr Reduction kReductions[] = {Reduction::kSum, Reduction::kAvg, Reduction::kMin,
                                     Reduction::kMax, Reduction::kProduct};

constexpr absl::string_view NameOf(Reduction reduction) {
  switch (reduction) {
    case Reduction::kSum:
      return "sum";
    case Reduction::kAvg:
      return "avg";
    case Reduction::kMin:
      return "min";
    case Reduction::kMax:
      return "max";
    case Reduction::kProduct:
      return "product";
  }
  return "";
}

static_assert(NameOf(static_cast<Reduction>(std::size(kReductions))).empty(), "one is not listed");

constexpr size_t kMaxQuotedBytes = 64;

// What follows `word` or its initial, without parentheses. False if `text` starts with neither.
bool ConsumeKind(absl::string_view text, absl::string_view word, absl::string_view& argument) {
  if (!absl::ConsumePrefix(&text, word) && !absl::ConsumePrefix(&text, word.substr(0, 1))) {
    return false;
  }
  if (absl::ConsumePrefix(&text, "(") && !absl::ConsumeSuffix(&text, ")")) return false;
  argument = text;
  return true;
}

std::optional<Placement> ParseStridedShard(absl::string_view text) {
  const bool named = absl::ConsumePrefix(&text, "_s(") ||
                     absl::ConsumePrefix(&text, "stridedshard(") ||
                     absl::ConsumePrefix(&text, "_stridedshard(");
  if (!named || !absl::ConsumeSuffix(&text, ")")) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> numbers =
      absl::StrSplit(text, absl::MaxSplits(',', 1));
  Placement placement = Shard(0);
  if (!absl::SimpleAtoi(numbers.first, &placement.dim) ||
      !absl::SimpleAtoi(numbers.second, &placement.split_factor)) {
    return std::nullopt;
  }
  return placement;
}

}  // namespace

absl::StatusOr<Mesh> Mesh::Make(IntSpan sizes) {
  Mesh mesh;
  for (int64_t size : sizes) {
    if (size < 1) return InvalidArgument("mesh: sizes ", FormatInts(sizes), " must be positive");
    if (size > kMaxMeshDevices / mesh.devices_) {
      return InvalidArgument("mesh: sizes ", FormatInts(sizes), " exceed the limit of ",
                             kMaxMeshDevices, " devices");
    }
    mesh.devices_ *= size;
  }
  mesh.sizes_.assign(sizes.begin(), sizes.end());
  return mesh;
}

IntVector Mesh::CoordinateOf(int64_t device) const {
  IntVector coordinate(sizes_.size());
  for (int64_t dim = rank() - 1; dim >= 0; --dim) {
    coordinate[dim] = device % sizes_[dim];
    device /= sizes_[dim];
  }
  return coordinate;
}

std::string Placement::ToString() const {
  switch (kind) {
    case Kind::kReplicate:
      return "R";
    case Kind::kShard:
      return is_strided_shard() ? absl::StrCat("_S(", dim, ", ", split_factor, ")")
                                : absl::StrCat("S(", dim, ")");
    case Kind::kPartial:
      return absl::StrCat("P(", NameOf(reduction), ")");
  }
  return "";
}

std::string FormatPlacements(PlacementSpan placements) { return absl::StrJoin(placements, ", "); }

absl::StatusOr<Placement> ParsePlacement(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view argument;
  if (ConsumeKind(lower, "replicate", argument) && argument.empty()) return Replicate();
  if (int64_t dim = 0; ConsumeKind(lower, "shard", argument) && absl::SimpleAtoi(argument, &dim)) {
    return Shard(dim);
  }
  if (const std::optional<Placement> strided = ParseStridedShard(lower)) return *strided;
  if (ConsumeKind(lower, "partial", argument)) {
    if (argument.empty()) return Partial();
    for (const Reduction reduction : kReductions) {
      if (argument == NameOf(reduction)) return Partial(reduction);
    }
  }
  const auto append_name = [](std::string* out, Reduction r) { out->append(NameOf(r)); };
  return InvalidArgument("placement '", absl::CHexEscape(text.substr(0, kMaxQuotedBytes)),
                         "' is not R, S(dim), _S(dim, split_factor) or P(op), where op is one of ",
                         absl::StrJoin(kReductions, ", ", append_name));
}

absl::StatusOr<Placements> ParsePlacements(absl::string_view text) {
  Placements placements;
  if (text.empty()) return placements;
  bool in_parentheses = false;
  for (size_t start = 0, at = 0; at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && !in_parentheses)) {
      SW_ASSIGN_OR_RETURN(placements.emplace_back(),
                          ParsePlacement(text.substr(start, at - start)));
      start = at + 1;
    } else if (text[at] == '(' || text[at] == ')') {
      in_parentheses = text[at] == '(';
    }
  }
  return placements;
}

absl::StatusOr<Placements> WrapPlacements(PlacementSpan placements, const Mesh& mesh,
                                          int64_t rank) {
  if (std::ssize(placements) != mesh.rank()) {
    return InvalidArgument("a mesh of sizes ", FormatInts(mesh.sizes()),
                           " takes one placement for each dimension, not [",
                           FormatPlacements(placements), "]");
  }
  Placements wrapped(placements.begin(), placements.end());
  for (Placement& placement : wrapped) {
    if (!placement.is_shard()) continue;
    if (placement.split_factor < 1) {
      return InvalidArgument("the split factor of ", placement, " must be positive");
    }
    if (rank < 0 || placement.dim < -rank || placement.dim >= rank) {
      return OutOfRange(placement, " names no dimension of a tensor of rank ", rank);
    }
    if (placement.dim < 0) placement.dim += rank;
  }
  return wrapped;
}

}  // namespace stridewise

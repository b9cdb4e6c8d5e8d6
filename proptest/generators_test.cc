// Tests that the generators often reach each kind of case, and report that truthfully. Each operand
// is classified from its elements' addresses, and not by the library.

#include "stridewise/proptest/generators.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace stridewise::proptest {
namespace {

using Kinds = std::set<std::string>;

constexpr int kCases = 3000;
constexpr const char* kKinds[] = {"empty", "stride 0", "negative stride", "misaligned",
                                  "overlapping"};

Kinds KindsOf(const Operand& operand) {
  const model::View view = ModelOf(operand.tensor.layout());
  if (view.offsets.empty()) return {"empty"};
  Kinds kinds;
  model::View distinct = view;
  for (int64_t d = 0; d < view.rank(); ++d) {
    if (view.sizes[d] == 1) continue;
    if (view.Step(d) < 0) kinds.insert("negative stride");
    if (view.Step(d) != 0) continue;
    kinds.insert("stride 0");
    distinct = distinct.Slice(d, 0, 1, 1);
  }
  if (distinct.HasRepeats()) kinds.insert("overlapping");
  const auto address = reinterpret_cast<uintptr_t>(&operand.memory[operand.byte_offsets[0]]);
  if (address % ElementSize(operand.tensor.dtype()) != 0) kinds.insert("misaligned");
  return kinds;
}

std::map<std::string, int> CountKinds(Repeats repeats) {
  std::mt19937 random(1);
  std::map<std::string, int> counts;
  for (int i = 0; i < kCases; ++i) {
    std::vector<uint8_t> tape(64);
    std::ranges::generate(tape, [&] { return static_cast<uint8_t>(random()); });
    Kinds reported;
    Source source(tape, {.on_reached = [&](auto kind) { reported.emplace(kind); }});
    const IntVector sizes = DrawSizes(source);
    const Operand operand = DrawOperand(source, "x", sizes, DrawDType(source), repeats);
    const Kinds real = KindsOf(operand);
    for (const char* kind : kKinds) {
      EXPECT_EQ(reported.contains(kind), real.contains(kind))
          << kind << ": " << operand.tensor.layout().ToString();
      counts[kind] += real.contains(kind) ? 1 : 0;
    }
  }
  return counts;
}

TEST(DrawOperand, ReachesEveryKind) {
  for (const auto& [kind, count] : CountKinds(Repeats::kAllowed)) {
    EXPECT_GE(count, kCases / 200) << kind;
  }
}

TEST(DrawOperand, RepeatsNoElementUnlessAllowed) {
  for (const auto& [kind, count] : CountKinds(Repeats::kNever)) {
    EXPECT_EQ(count == 0, kind == "stride 0" || kind == "overlapping") << kind;
  }
}

}  // namespace
}  // namespace stridewise::proptest

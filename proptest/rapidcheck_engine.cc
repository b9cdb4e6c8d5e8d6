#include "stridewise/proptest/rapidcheck_engine.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "rapidcheck.h"
#include "rapidcheck/detail/TestListenerAdapter.h"
#include "stridewise/proptest/replay.h"

namespace stridewise::proptest {
namespace {

// RapidCheck's sizes stop at 100, which is too few bytes for a program of several steps.
constexpr double kLengthScale = 5;

// RapidCheck reserves memory for every case that it is asked for.
constexpr int kRunsAtOnce = 1 << 20;

Tape current_tape;

}  // namespace

Tape CurrentTape() { return current_tape; }

bool CheckWithRapidCheck(const Property& property, int runs, uint64_t seed, std::ostream& out) {
  // Without the resize, the bytes of early cases would all be small.
  const auto bytes = rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint8_t>());
  const auto tapes = rc::gen::scale(kLengthScale, rc::gen::container<std::vector<uint8_t>>(bytes));

  std::map<std::string, int64_t> reached;
  // Shrinking moves only to tapes that fail, so the last of those is the smallest.
  std::optional<std::vector<uint8_t>> failing;
  absl::Status failure;
  const auto holds = [&] {
    const std::vector<uint8_t> tape = *tapes;
    Source source(tape, {.on_reached = [&](auto kind) { ++reached[std::string(kind)]; }});
    current_tape = tape;
    absl::Status status = absl::UnknownError("an exception");
    try {
      status = property.check(source);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a failure; the replay throws it again.
    }
    current_tape = {};
    if (status.ok()) return true;
    failing = tape;
    failure = status;
    return false;
  };
  for (int done = 0; done < runs && !failing.has_value();) {
    rc::detail::TestParams params;
    params.seed = seed + (static_cast<uint64_t>(done) << 32);
    params.maxSuccess = std::min(runs - done, kRunsAtOnce);
    done += params.maxSuccess;
    rc::detail::TestListenerAdapter silent;
    rc::detail::checkTestable(holds, rc::detail::TestMetadata(), params, silent,
                              std::unordered_map<std::string, rc::detail::Reproduce>());
  }

  if (failing.has_value()) {
    if (Replay(property, *failing, "_test", out)) {
      out << "FAILED: the result depends on more than the tape, such as memory that was never "
          << "written. Before, it gave: " << absl::CHexEscape(failure.message()) << '\n';
    }
    return false;
  }
  out << property.name << " holds for " << runs << " cases from seed " << seed << '\n';
  for (const auto& [kind, count] : reached) out << "  " << kind << ": " << count << '\n';
  bool complete = true;
  for (absl::string_view kind : property.required_kinds) {
    if (reached.contains(std::string(kind))) continue;
    out << "FAILED: no case reached \"" << kind << "\"\n";
    complete = false;
  }
  return complete;
}

}  // namespace stridewise::proptest

#include "stridewise/fuzz/campaign/schedule.h"

#include <algorithm>
#include <tuple>

namespace stridewise::fuzz {
namespace {

constexpr absl::Duration kShortestSlice = absl::Milliseconds(300);
constexpr absl::Duration kUsualSlice = absl::Seconds(10);
constexpr absl::Duration kLongestSlice = absl::Minutes(5);
constexpr int kLoadsPerSlice = 5;
constexpr int64_t kHalvings = 3;

}  // namespace

Schedule::Schedule(const std::vector<Stats>& fuzzers, int jobs, absl::Duration budget)
    : jobs_(jobs), budget_(budget) {
  for (const Stats& stats : fuzzers) entries_.push_back({stats});
}

std::optional<Schedule::Slice> Schedule::Next(absl::Duration elapsed) {
  const absl::Duration left = std::max(budget_ - elapsed, absl::ZeroDuration());
  const bool first = started_ < entries_.size();
  const auto urgency = [](const Entry& e) { return std::tuple(e.retired, e.running, e.charged); };
  const auto entry =
      first ? entries_.begin() + started_ : std::ranges::min_element(entries_, {}, urgency);
  if (!first && (left < kShortestSlice || entry->retired)) return std::nullopt;

  // Each fuzzer's part of `time`, when `among` fuzzers share the jobs equally.
  const auto share = [&](absl::Duration time, size_t among) {
    return time * jobs_ / std::max<int64_t>(among, jobs_);
  };
  const absl::Duration wanted =
      std::max({kUsualSlice, kLoadsPerSlice * entry->stats.load_time,
                std::min(share(elapsed, entries_.size()) / 4, kLongestSlice)});
  absl::Duration length = std::min({wanted, share(budget_, entries_.size()) / 2, left});
  length = first ? std::min(length, share(left, entries_.size() - started_++))
                 : std::max(length, kShortestSlice);
  ++entry->running;
  return Slice{static_cast<size_t>(entry - entries_.begin()), length, first};
}

void Schedule::Finish(const Slice& slice, const Stats& stats) {
  Entry& entry = entries_[slice.fuzzer];
  entry.stats = stats;
  // The whole slice is charged even if the fuzzer crashed at once. Otherwise a fuzzer with a
  // shallow bug would get every slice.
  entry.charged +=
      slice.length / (1 << (kHalvings - std::min(stats.slices_without_coverage, kHalvings)));
  --entry.running;
}

}  // namespace stridewise::fuzz

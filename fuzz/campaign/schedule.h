// Decides which fuzzer gets the next time slice, and how long that slice is.
//
// Every fuzzer gets a first slice, and together these take at most half of the time. After that, a
// fuzzer's share halves with each slice in which it covers no new edge, down to an eighth. Slices
// lengthen as the campaign goes on, because each one starts by loading a corpus.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_SCHEDULE_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_SCHEDULE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"

namespace stridewise::fuzz {

class Schedule {
 public:
  struct Slice {
    size_t fuzzer;
    absl::Duration length;
    bool first;  // Whether it is the fuzzer's first in this campaign.
  };

  // What has been measured in a fuzzer's earlier slices.
  struct Stats {
    int64_t slices_without_coverage = 0;
    absl::Duration load_time;
  };

  // `budget` may be infinite.
  Schedule(const std::vector<Stats>& fuzzers, int jobs, absl::Duration budget);

  // Null when the campaign is over. With more jobs than fuzzers, slices of one fuzzer overlap.
  std::optional<Slice> Next(absl::Duration elapsed);

  void Finish(const Slice& slice, const Stats& stats);

  // The fuzzer gets no more slices.
  void Retire(size_t fuzzer) { entries_[fuzzer].retired = true; }

 private:
  struct Entry {
    Stats stats;
    absl::Duration charged = {};  // The length of each slice so far, divided by its share then.
    int running = 0;
    bool retired = false;
  };

  std::vector<Entry> entries_;
  const int jobs_;
  const absl::Duration budget_;
  size_t started_ = 0;
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_SCHEDULE_H_

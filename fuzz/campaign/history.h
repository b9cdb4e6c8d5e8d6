// What a campaign remembers of a fuzzer between runs, besides its corpus. Losing it costs only
// time.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_HISTORY_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_HISTORY_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "stridewise/fuzz/campaign/files.h"

namespace stridewise::fuzz {

struct History {
  static History Read(const Path& file);
  absl::Status Write(const Path& file) const;

  // Records that loading this many inputs took this long.
  void NoteLoad(int64_t inputs, absl::Duration time);
  // Whether a corpus of this many inputs has grown enough to be minimised again.
  bool MergeIsDue(int64_t inputs) const;

  std::string seeds;  // The fingerprint of the seed file that was last added to the corpus.
  int64_t edges = 0;
  int64_t slices_without_coverage = 0;  // In a row, since the last new edge.
  int64_t merged_inputs = 0;            // How many inputs the last merge left.
  absl::Duration time_per_input = absl::Milliseconds(2);
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_HISTORY_H_

// A campaign shares the processors among many fuzzers in time slices, and keeps what they find in a
// state folder:
//
//   corpora/NAME/   the inputs          history/NAME.json   what the next run resumes from
//   findings/ID/    see finding.h       status.json         this run, rewritten every few seconds

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_CAMPAIGN_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_CAMPAIGN_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stridewise/fuzz/campaign/display.h"
#include "stridewise/fuzz/campaign/engine.h"
#include "stridewise/fuzz/campaign/targets.h"

namespace stridewise::fuzz {

struct CampaignOptions {
  Path state;
  Workspace workspace;
  absl::Duration duration;  // If zero, nothing is fuzzed and the corpora are only exported.
  int jobs;
  Limits limits;
  int64_t corpus_bytes;     // The limit on each fuzzer's corpus.
  Path export_folder = {};  // If set, receives a minimised NAME.txt for each fuzzer.
};

// Runs until the time is up or the user interrupts. A fuzzer that cannot run is a finding too, and
// so is a saved finding that still fails: no findings means that all ran and nothing is known to be
// wrong.
absl::StatusOr<CampaignStatus> RunCampaign(const std::vector<Target>& targets,
                                           const CampaignOptions& options, Display& display);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_CAMPAIGN_H_

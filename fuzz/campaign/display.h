// Shows a campaign: as a live table on a terminal, as plain lines elsewhere, and as JSON.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_DISPLAY_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_DISPLAY_H_

#include <cstdint>
#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "stridewise/fuzz/campaign/finding.h"

namespace stridewise::fuzz {

// The counts cover this run only, except that edges and inputs include what earlier runs found.
struct FuzzerStatus {
  std::string name;
  std::string label;
  int64_t runs = 0;
  int64_t edges = 0;
  int64_t new_edges = 0;
  int64_t inputs = 0;
  absl::Duration time = {};
  int running = 0;
  std::set<std::string> findings = {};
};

struct CampaignStatus {
  struct Group {
    Finding finding;
    int64_t hits = 0;
  };

  std::string ToJson() const;

  absl::Duration elapsed;
  bool finished = false;
  std::vector<FuzzerStatus> fuzzers;
  std::map<std::string, Group> findings;  // By id.
};

class Display {
 public:
  explicit Display(std::FILE* out);

  // May be called at any rate: it draws only when an update is due.
  void Update(const CampaignStatus& status);

  // Prints text that stays, above the live table.
  void Print(const std::string& text);

  // Prints the whole table, and a line for each finding.
  void Finish(const CampaignStatus& status);

 private:
  std::FILE* const out_;
  const bool live_;
  int lines_drawn_ = 0;
  absl::Duration due_;
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_DISPLAY_H_

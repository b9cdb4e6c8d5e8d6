// Reads what went wrong from a fuzzer's output.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_FAILURE_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_FAILURE_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace stridewise::fuzz {

struct Failure {
  // One line, the same for every input that meets the same bug: the claim that failed, or the kind
  // of error and the innermost line of the project's own code.
  std::string cause;
  // The verdict of the property, or the sanitizer's report.
  std::string details;
  // It ran out of time or memory. The line that was running then says little, so `cause` omits it.
  bool exhausted = false;
  // The program ended without a report, perhaps with status 0.
  bool silent = false;
};

// The first failure that a property, a sanitizer or libFuzzer reports.
std::optional<Failure> ParseFailure(absl::string_view output);

// The steps that a property printed while replaying a tape. Null for any other program.
std::optional<std::string> ParseProgram(absl::string_view output);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_FAILURE_H_

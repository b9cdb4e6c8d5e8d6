// Makes a failing input short and its bytes small. libFuzzer's own minimiser takes any crash for
// the one it started from, so a shallow bug would replace a deep one.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_SHRINK_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_SHRINK_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "stridewise/fuzz/campaign/engine.h"

namespace stridewise::fuzz {

// The simplest input found by `deadline` that fails for the same cause; `input` if there is none.
absl::StatusOr<std::string> Shrink(const Engine& engine, std::string input, absl::Time deadline);

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_SHRINK_H_

// Notices a fuzzer that has stopped making progress. libFuzzer's own timeout covers neither
// start-up nor exit, and the code under test can disarm it by taking SIGALRM.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_WATCHDOG_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_WATCHDOG_H_

#include <map>
#include <optional>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "stridewise/fuzz/campaign/files.h"
#include "stridewise/tools/support/process.h"

namespace stridewise::fuzz {

class Watchdog {
 public:
  // `limit` is the longest time without progress.
  explicit Watchdog(absl::Duration limit) : limit_(limit) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { StopWatching(); }

  // From here on, opening a file in `corpus` counts as progress, for a total time of `limit` for
  // each file that it holds at this call. libFuzzer opens each input just before it runs it, and
  // says little while it loads or merges.
  void Watch(const Path& corpus);
  void StopWatching();

  void NoteProgress() { idle_ = absl::ZeroDuration(); }

  // To be called many times a second. Returns expired().
  bool Tick();
  bool expired() const { return idle_ > limit_; }

  // The latest file of a watched corpus to be opened for the first time. At the end of a merge
  // some are opened again, only to be copied.
  const std::optional<Path>& LastOpened();

  // Like support::Run, but also kills the program when the watchdog expires.
  support::Outcome Run(const support::Command& command, absl::Time deadline,
                       absl::FunctionRef<void(absl::string_view)> on_line);

 private:
  // Returns whether a file has been opened since the last call.
  bool ReadEvents();

  const absl::Duration limit_;
  absl::Duration idle_;
  absl::Duration allowance_;  // For how much longer opening a file counts as progress.
  std::optional<absl::Time> last_tick_;
  int events_ = -1;
  std::map<int, Path> watched_;
  std::set<std::string> opened_;
  std::optional<Path> last_opened_;
};

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_WATCHDOG_H_

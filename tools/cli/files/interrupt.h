// Turns Ctrl-C into an error, so that destructors remove unfinished output before the process ends.

#ifndef STRIDEWISE_TOOLS_CLI_FILES_INTERRUPT_H_
#define STRIDEWISE_TOOLS_CLI_FILES_INTERRUPT_H_

#include <signal.h>

#include <array>

#include "absl/status/status.h"

namespace stridewise::cli {

// While one lives, a signal that would end the process is only recorded, and exceeding the limit on
// file size is an ordinary write error. Signals that are ignored, as under nohup, stay so.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  static constexpr std::array kSignals = {SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

  std::array<struct sigaction, kSignals.size()> previous_ = {};
};

// Cancelled once a signal has been recorded. Thread-safe.
absl::Status CheckInterrupt();

// For after the scope. Returns 0 if no signal was recorded. Otherwise it dies of that signal, which
// is what stops a shell's loop, or, if the host program handles it, returns 128 plus its number.
int DeliverInterrupt();

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_FILES_INTERRUPT_H_

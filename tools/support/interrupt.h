// Turns Ctrl-C and every like signal into an error, so that destructors remove unfinished output
// before the process ends.

#ifndef STRIDEWISE_TOOLS_SUPPORT_INTERRUPT_H_
#define STRIDEWISE_TOOLS_SUPPORT_INTERRUPT_H_

#include <signal.h>

#include <vector>

#include "absl/status/status.h"

namespace stridewise::support {

// At most one lives at a time. While it does:
// - A signal that would end the process is only recorded. One that is ignored, as under nohup, or
//   that has a handler, as a profiler's does, is left alone.
// - Exceeding the limit on file size is an ordinary write error.
// - A page of a mapped file that is gone or unreadable reads as zeros, and that is recorded.
// - A crash removes the UnfinishedOutput, and then takes its course.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  std::vector<int> caught_;
};

// Cancelled once a signal has been recorded, and DataLoss once a page has. Thread-safe.
absl::Status CheckInterrupt();

// Whether CheckInterrupt fails.
inline bool Interrupted() { return !CheckInterrupt().ok(); }

// Call this after the scope has ended. Returns 0 if no signal was recorded. Otherwise it dies of
// that signal, which is what stops a shell's loop, or, if the host program handles it, returns 128
// plus its number.
int DeliverInterrupt();

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_INTERRUPT_H_

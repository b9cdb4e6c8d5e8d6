#include "stridewise/tools/cli/files/interrupt.h"

#include <signal.h>

#include <atomic>
#include <cstddef>

namespace stridewise::cli {
namespace {

std::atomic<int> recorded_signal = 0;
static_assert(decltype(recorded_signal)::is_always_lock_free, "a signal handler writes it");

void Record(int number) { recorded_signal = number; }

}  // namespace

InterruptScope::InterruptScope() {
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &previous_[i]);
    if (previous_[i].sa_handler == SIG_IGN) continue;
    struct sigaction action = {};
    action.sa_handler = kSignals[i] == SIGXFSZ ? SIG_IGN : Record;
    action.sa_flags = SA_RESTART;
    sigaction(kSignals[i], &action, nullptr);
  }
}

InterruptScope::~InterruptScope() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

absl::Status CheckInterrupt() {
  if (recorded_signal == 0) return absl::OkStatus();
  return absl::CancelledError("interrupted; no file was changed");
}

int DeliverInterrupt() {
  const int number = recorded_signal.exchange(0);
  if (number == 0) return 0;
  struct sigaction action = {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_DFL) raise(number);
  return 128 + number;
}

}  // namespace stridewise::cli

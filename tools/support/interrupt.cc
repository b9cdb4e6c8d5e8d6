#include "stridewise/tools/support/interrupt.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "stridewise/tools/support/unfinished.h"

namespace stridewise::support {
namespace {

// By default every other signal ends the process.
constexpr std::array kHarmless = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
// A program cannot go on after it has caused one of these itself.
constexpr std::array kCrashes = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

std::array<struct sigaction, NSIG> previous_actions;
uintptr_t page_bytes = 0;
std::atomic<int> recorded_signal = 0;
std::atomic<bool> lost_a_page = false;
static_assert(decltype(recorded_signal)::is_always_lock_free, "a signal handler writes it");

bool IsCrash(int number) { return std::ranges::count(kCrashes, number) > 0; }

bool ReplaceByZeros(void* address) {
  char* page = static_cast<char*>(address) - reinterpret_cast<uintptr_t>(address) % page_bytes;
  return mmap(page, page_bytes, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
         MAP_FAILED;
}

void Handle(int number, siginfo_t* info, void* /*context*/) {
  const bool from_another_process = info->si_code <= 0 && info->si_pid != getpid();
  if (!IsCrash(number) || from_another_process) {
    if (previous_actions[number].sa_handler != SIG_IGN) recorded_signal = number;
  } else if (number == SIGBUS && info->si_code == BUS_ADRERR && ReplaceByZeros(info->si_addr)) {
    lost_a_page = true;
  } else {
    UnfinishedOutput::RemoveNow();
    sigaction(number, &previous_actions[number], nullptr);
    raise(number);
  }
}

}  // namespace

InterruptScope::InterruptScope() {
  page_bytes = sysconf(_SC_PAGESIZE);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction& previous = previous_actions[number];
    if (std::ranges::count(kHarmless, number) > 0 || sigaction(number, nullptr, &previous) != 0)
      continue;
    if (previous.sa_handler != SIG_DFL && !IsCrash(number)) continue;
    struct sigaction action = {};
    if (number == SIGXFSZ) {
      action.sa_handler = SIG_IGN;
    } else {
      action.sa_sigaction = Handle;
      action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
    }
    if (sigaction(number, &action, nullptr) == 0) caught_.push_back(number);
  }
}

InterruptScope::~InterruptScope() {
  for (const int number : caught_) sigaction(number, &previous_actions[number], nullptr);
}

absl::Status CheckInterrupt() {
  if (recorded_signal != 0) return absl::CancelledError("interrupted; no file was changed");
  if (lost_a_page) return absl::DataLossError("the input was cut short or could not be read");
  return absl::OkStatus();
}

int DeliverInterrupt() {
  const int number = recorded_signal.exchange(0);
  if (number == 0) return 0;
  struct sigaction action = {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_DFL) raise(number);
  return 128 + number;
}

}  // namespace stridewise::support

#include "stridewise/fuzz/campaign/watchdog.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"

namespace stridewise::fuzz {
namespace {

// A longer gap between ticks means that we were suspended. It does not count against the fuzzer,
// which may have been waiting for us to read its output.
constexpr absl::Duration kLongestTick = absl::Seconds(1);

}  // namespace

void Watchdog::Watch(const Path& corpus) {
  if (events_ < 0) events_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  watched_[inotify_add_watch(events_, corpus.c_str(), IN_OPEN)] = corpus;
  allowance_ += limit_ * std::ssize(ListFolder(corpus));
}

void Watchdog::StopWatching() {
  if (events_ >= 0) close(std::exchange(events_, -1));
  allowance_ = absl::ZeroDuration();
}

bool Watchdog::ReadEvents() {
  bool opened = false;
  alignas(inotify_event) char buffer[1 << 16];
  for (ssize_t size; events_ >= 0 && (size = read(events_, buffer, sizeof(buffer))) > 0;) {
    for (const char* record = buffer; record < buffer + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(record);
      record += sizeof(inotify_event) + event->len;
      if (event->len == 0) continue;  // The folder itself was opened.
      const Path file = watched_[event->wd] / event->name;
      if (opened_.insert(file).second) last_opened_ = file;
      opened = true;
    }
  }
  return opened;
}

bool Watchdog::Tick() {
  const absl::Time now = absl::Now();
  const absl::Duration step =
      std::clamp(now - last_tick_.value_or(now), absl::ZeroDuration(), kLongestTick);
  last_tick_ = now;
  idle_ += step;
  allowance_ -= step;
  // The system limits the number of watches. Without one, assume progress until the allowance ends.
  const bool blind = watched_.contains(-1);
  if ((ReadEvents() || blind) && allowance_ > absl::ZeroDuration()) NoteProgress();
  return expired();
}

const std::optional<Path>& Watchdog::LastOpened() {
  ReadEvents();
  return last_opened_;
}

support::Outcome Watchdog::Run(const support::Command& command, absl::Time deadline,
                               absl::FunctionRef<void(absl::string_view)> on_line) {
  return support::Run(command, deadline, on_line, [&] { return Tick(); });
}

}  // namespace stridewise::fuzz

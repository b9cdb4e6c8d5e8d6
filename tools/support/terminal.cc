#include "stridewise/tools/support/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>

#include "absl/strings/str_format.h"

namespace stridewise::support {
namespace {

constexpr int kBarWidth = 30;
constexpr std::chrono::milliseconds kDrawInterval(100);
constexpr char kEraseLine[] = "\r\033[K";

}  // namespace

std::string FormatBytes(double bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < std::size(kUnits); ++unit) bytes /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 ? 0 : 1, bytes, kUnits[unit]);
}

ProgressBar::ProgressBar(int64_t total_bytes)
    : visible_(total_bytes > 0 && isatty(STDERR_FILENO) != 0), total_bytes_(total_bytes) {}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::Advance(int64_t bytes) {
  if (!visible_) return;
  const std::lock_guard lock(mutex_);
  done_bytes_ = std::min(done_bytes_ + bytes, total_bytes_);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kDrawInterval;
  const auto total = static_cast<double>(total_bytes_);
  const double fraction = static_cast<double>(done_bytes_) / total;
  absl::FPrintF(stderr, "%s[%-*s] %3.0f%% of %s", kEraseLine, kBarWidth,
                std::string(static_cast<size_t>(fraction * kBarWidth), '#'), 100 * fraction,
                FormatBytes(total));
}

}  // namespace stridewise::support

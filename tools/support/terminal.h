// Sizes and progress, for people to read.

#ifndef STRIDEWISE_TOOLS_SUPPORT_TERMINAL_H_
#define STRIDEWISE_TOOLS_SUPPORT_TERMINAL_H_

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

namespace stridewise::support {

// "812 B", "86.7 MiB"
std::string FormatBytes(double bytes);

// Draws on standard error if that is a terminal, and erases itself at the end.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Thread-safe.
  void Advance(int64_t bytes);

 private:
  const bool visible_;
  const int64_t total_bytes_;
  std::mutex mutex_;
  int64_t done_bytes_ = 0;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace stridewise::support

#endif  // STRIDEWISE_TOOLS_SUPPORT_TERMINAL_H_

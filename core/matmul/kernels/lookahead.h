// Fetches memory that will be read later, a little at a time, from loops that are busy computing.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "stridewise/core/base/checked_int.h"

namespace stridewise::cpu {

class Lookahead {
 public:
  // Has nothing to fetch.
  Lookahead() = default;

  // `runs` runs of `run_bytes` each, `stride` apart, to be fetched in `steps` calls of Step.
  Lookahead(const std::byte* first, int64_t runs, int64_t run_bytes, int64_t stride, int64_t steps)
      : run_(reinterpret_cast<uintptr_t>(first)),
        next_(run_ & ~(kLine - 1)),
        run_bytes_(run_bytes),
        stride_(stride),
        runs_(CeilDiv(runs, kStreams)),
        between_streams_(runs_ * stride_) {
    if (stride == run_bytes) run_bytes_ *= std::exchange(runs_, 1);
    fetches_per_step_ = CeilDiv(runs_ * CeilDiv(static_cast<int64_t>(run_bytes_), kLine), steps);
  }

  // Fetches one line of each stream. A stream goes in order of address, which lets the hardware
  // prefetcher run further ahead still, and several keep more lines in flight than one.
  void FetchLines() {
    if (runs_ == 0) return;
    for (int64_t stream = 0; stream < kStreams; ++stream) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(next_ + stream * between_streams_), 0,
                         kSecondLevel);
    }
    next_ += kLine;
    if (next_ >= run_ + run_bytes_) [[unlikely]] {
      run_ += stride_;
      next_ = run_ & ~(kLine - 1);
      --runs_;
    }
  }

  void Step() {
    Lookahead own = *this;  // Stays in registers.
    for (int64_t left = fetches_per_step_; left > 0; --left) own.FetchLines();
    *this = own;
  }

 private:
  static constexpr uintptr_t kLine = 64;
  static constexpr int64_t kStreams = 4;
  static constexpr int kSecondLevel = 2;

  // Integers, because they step past the ends of the buffer.
  uintptr_t run_ = 0;
  uintptr_t next_ = 0;
  uintptr_t run_bytes_ = 0;
  uintptr_t stride_ = 0;
  int64_t runs_ = 0;  // That each stream has left.
  uintptr_t between_streams_ = 0;
  int64_t fetches_per_step_ = 0;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_

// Fetches memory that will be read later, a little at a time, from loops that are busy computing.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace stridewise::cpu {

class Lookahead {
 public:
  // Has nothing to fetch.
  Lookahead() = default;

  // `runs` runs of `run_bytes` each, `stride` apart. Each Step fetches `lines_per_step` cache
  // lines.
  Lookahead(const std::byte* first, int64_t runs, int64_t run_bytes, int64_t stride,
            int64_t lines_per_step)
      : run_(reinterpret_cast<uintptr_t>(first)),
        next_(run_ & ~(kLine - 1)),
        run_bytes_(run_bytes),
        stride_(stride),
        runs_(runs),
        lines_per_step_(lines_per_step) {}

  // Goes in order of address, which lets the hardware prefetcher run further ahead still.
  void Step() {
    uintptr_t next = next_;
    for (int64_t left = lines_per_step_; left > 0 && runs_ > 0; --left) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, kSecondLevel);
      next += kLine;
      if (next >= run_ + run_bytes_) [[unlikely]] {
        run_ += stride_;
        next = run_ & ~(kLine - 1);
        --runs_;
      }
    }
    next_ = next;
  }

 private:
  static constexpr uintptr_t kLine = 64;
  static constexpr int kSecondLevel = 2;

  // Integers, because they step past the ends of the buffer.
  uintptr_t run_ = 0;
  uintptr_t next_ = 0;
  uintptr_t run_bytes_ = 0;
  uintptr_t stride_ = 0;
  int64_t runs_ = 0;
  int64_t lines_per_step_ = 0;
};

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_LOOKAHEAD_H_

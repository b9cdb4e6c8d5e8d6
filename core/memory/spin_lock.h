// A lock for sections of a few instructions. It takes one atomic operation where a mutex takes two
// and two calls.

#ifndef STRIDEWISE_CORE_MEMORY_SPIN_LOCK_H_
#define STRIDEWISE_CORE_MEMORY_SPIN_LOCK_H_

#include <atomic>
#include <chrono>
#include <thread>

namespace stridewise::internal {

class SpinLock {
 public:
  void lock() {
    for (int tries = 0; held_.exchange(true, std::memory_order_acquire); ++tries) [[unlikely]] {
      // Sleeping lets a holder of lower priority run, which yielding need not.
      if (tries < kYields) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
        tries = kYields;
      }
    }
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  static constexpr int kYields = 16;

  std::atomic<bool> held_ = false;
};

}  // namespace stridewise::internal

#endif  // STRIDEWISE_CORE_MEMORY_SPIN_LOCK_H_

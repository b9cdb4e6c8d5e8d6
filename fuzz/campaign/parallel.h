// A parallel loop whose iterations mostly wait for child processes.

#ifndef STRIDEWISE_FUZZ_CAMPAIGN_PARALLEL_H_
#define STRIDEWISE_FUZZ_CAMPAIGN_PARALLEL_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace stridewise::fuzz {

// Calls `body` with 0 to `count` - 1, on `jobs` threads.
inline void ForEachInParallel(size_t count, int jobs, absl::FunctionRef<void(size_t)> body) {
  std::atomic<size_t> next = 0;
  std::vector<std::thread> threads(std::min<size_t>(count, jobs));
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (size_t index; (index = next++) < count;) body(index);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace stridewise::fuzz

#endif  // STRIDEWISE_FUZZ_CAMPAIGN_PARALLEL_H_

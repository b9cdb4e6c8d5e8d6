// An allocator for tests: it counts, fills fresh memory with junk, and fails on request.

#ifndef STRIDEWISE_CORE_TESTING_COUNTING_ALLOCATOR_H_
#define STRIDEWISE_CORE_TESTING_COUNTING_ALLOCATOR_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/memory/allocator.h"

namespace stridewise::testing {

class CountingAllocator final : public Allocator {
 public:
  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    if (successes_left_-- == 0) return ResourceExhausted("allocate: failing on request");
    SW_ASSIGN_OR_RETURN(Buffer inner, HostAllocator()->Allocate(nbytes));
    const absl::Span<std::byte> bytes = inner.bytes();
    std::fill(bytes.begin(), bytes.end(), std::byte{0xA5});
    live_bytes_ += nbytes;
    total_bytes_ += nbytes;
    return Buffer(bytes, Access::kReadWrite,
                  [this, held = std::move(inner)] { live_bytes_ -= held.size(); });
  }

  int64_t live_bytes() const { return live_bytes_; }
  int64_t total_bytes() const { return total_bytes_; }  // Freed or not.

  // Lets `successes` allocations through and fails the next one, once. A negative count fails none.
  void FailAfter(int64_t successes) { successes_left_ = successes; }

 private:
  std::atomic<int64_t> live_bytes_ = 0;
  std::atomic<int64_t> total_bytes_ = 0;
  std::atomic<int64_t> successes_left_ = -1;
};

}  // namespace stridewise::testing

#endif  // STRIDEWISE_CORE_TESTING_COUNTING_ALLOCATOR_H_

// A FaultInjector supplies a context whose allocator has a cap, and whose allocator or kernels fail
// on request.

#ifndef STRIDEWISE_PROPTEST_FAULT_INJECTION_FAULT_INJECTOR_H_
#define STRIDEWISE_PROPTEST_FAULT_INJECTION_FAULT_INJECTOR_H_

#include <cstdint>
#include <memory>

#include "absl/strings/string_view.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/proptest/source.h"

namespace stridewise::proptest {

// The most tensor memory that may be live at once.
inline constexpr int64_t kTensorCap = int64_t{4} << 20;

// What is made to fail: an allocation, with ResourceExhausted; a kernel, with Aborted; or operator
// new, whose failure the caller must arrange.
enum class FaultTarget : uint8_t { kAllocation, kKernel, kNew };

// "allocation", "kernel" or "operator new".
absl::string_view FaultTargetName(FaultTarget target);

class FaultInjector {
 public:
  // Draws the target, and the backend to wrap.
  explicit FaultInjector(Source& source);

  FaultTarget target() const { return target_; }
  const Context& context() const { return context_; }
  int64_t live_bytes() const;

  // Moves the context to `device`, where only allocations can be made to fail.
  void MoveTo(const Context& device);

  // Lets `successes` uses of the target through, and fails the next.
  void Arm(int64_t successes);
  // Cancels Arm, and returns whether the failure happened.
  bool Disarm();

 private:
  class Countdown;
  class CappedAllocator;
  class FailingBackend;

  const FaultTarget target_;
  const std::shared_ptr<Countdown> countdown_;
  std::shared_ptr<CappedAllocator> allocator_;
  Context context_;
};

}  // namespace stridewise::proptest

#endif  // STRIDEWISE_PROPTEST_FAULT_INJECTION_FAULT_INJECTOR_H_

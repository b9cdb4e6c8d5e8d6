#include "stridewise/proptest/fault_injection/fault_injector.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"

namespace stridewise::proptest {

absl::string_view FaultTargetName(FaultTarget target) {
  switch (target) {
    case FaultTarget::kAllocation:
      return "allocation";
    case FaultTarget::kKernel:
      return "kernel";
    case FaultTarget::kNew:
      return "operator new";
  }
  return {};
}

// Counts the uses of the target down to the one that fails.
class FaultInjector::Countdown {
 public:
  bool FailsNow(FaultTarget use) {
    if (use != target || successes_left-- != 0) return false;
    return fired = true;
  }

  FaultTarget target;
  int64_t successes_left = -1;
  bool fired = false;
};

class FaultInjector::CappedAllocator final : public Allocator {
 public:
  CappedAllocator(std::shared_ptr<Countdown> countdown, std::shared_ptr<Allocator> inner)
      : countdown_(std::move(countdown)), inner_(std::move(inner)) {}

  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    if (countdown_->FailsNow(FaultTarget::kAllocation))
      return ResourceExhausted("allocate: injected failure");
    if (nbytes > kTensorCap - live_bytes_) return ResourceExhausted("allocate: past the cap");
    SW_ASSIGN_OR_RETURN(Buffer held, inner_->Allocate(nbytes));
    const absl::Span<std::byte> bytes = held.bytes();
    if (device().is_host()) std::memset(bytes.data(), 0xA5, bytes.size());
    Buffer counted(bytes, Access::kReadWrite,
                   [this, held = std::move(held)] { live_bytes_ -= held.size(); });
    live_bytes_ += nbytes;
    return counted;
  }

  Device device() const override { return inner_->device(); }

  absl::Status Initialize(absl::Span<std::byte> fresh, absl::Span<const std::byte> kept) override {
    return inner_->Initialize(fresh, kept);
  }

  int64_t live_bytes() const { return live_bytes_; }

 private:
  const std::shared_ptr<Countdown> countdown_;
  const std::shared_ptr<Allocator> inner_;
  int64_t live_bytes_ = 0;
};

class FaultInjector::FailingBackend final : public Backend {
 public:
  FailingBackend(std::shared_ptr<Countdown> countdown, bool reference)
      : countdown_(std::move(countdown)), inner_(reference ? ReferenceBackend() : CpuBackend()) {}

  absl::Status Run(const KernelCall& call, ThreadPool& pool) const override {
    if (countdown_->FailsNow(FaultTarget::kKernel)) return absl::AbortedError("injected failure");
    return inner_->Run(call, pool);
  }

 private:
  const std::shared_ptr<Countdown> countdown_;
  const std::shared_ptr<const Backend> inner_;
};

// A call uses operator new far more often than the other targets, and each use costs a run. So that
// target is drawn rarely.
FaultInjector::FaultInjector(Source& source)
    : target_(source.OneIn(12)  ? FaultTarget::kNew
              : source.OneIn(3) ? FaultTarget::kKernel
                                : FaultTarget::kAllocation),
      countdown_(std::make_shared<Countdown>(Countdown{target_})),
      allocator_(std::make_shared<CappedAllocator>(countdown_, HostAllocator())),
      context_({.threads = 1,
                .allocator = allocator_,
                .backend = std::make_shared<FailingBackend>(countdown_, source.OneIn(4))}) {
  source.Log("# Failing each ", FaultTargetName(target_));
}

int64_t FaultInjector::live_bytes() const { return allocator_->live_bytes(); }

void FaultInjector::MoveTo(const Context& device) {
  allocator_ = std::make_shared<CappedAllocator>(countdown_, device.allocator());
  context_ = Context({.threads = 1,
                      .allocator = allocator_,
                      .backend = {std::make_shared<Context>(device), &device.backend()}});
}

void FaultInjector::Arm(int64_t successes) { countdown_->successes_left = successes; }

bool FaultInjector::Disarm() { return std::exchange(*countdown_, {target_}).fired; }

}  // namespace stridewise::proptest

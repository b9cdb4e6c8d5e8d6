#include "stridewise/proptest/calls/saboteur.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/cpu/reference_backend.h"

namespace stridewise::proptest {

class Saboteur::Fuse {
 public:
  bool Blows(Sabotage use) {
    if (use != target || successes_left-- != 0) return false;
    return blown = true;
  }

  Sabotage target;
  int64_t successes_left = -1;
  bool blown = false;
};

class Saboteur::CappedAllocator final : public Allocator {
 public:
  CappedAllocator(std::shared_ptr<Fuse> fuse, std::shared_ptr<Allocator> inner)
      : fuse_(std::move(fuse)), inner_(std::move(inner)) {}

  absl::StatusOr<Buffer> Allocate(int64_t nbytes) override {
    if (fuse_->Blows(Sabotage::kAllocation)) return ResourceExhausted("allocate: sabotaged");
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
  const std::shared_ptr<Fuse> fuse_;
  const std::shared_ptr<Allocator> inner_;
  int64_t live_bytes_ = 0;
};

class Saboteur::FailingBackend final : public Backend {
 public:
  FailingBackend(std::shared_ptr<Fuse> fuse, bool reference)
      : fuse_(std::move(fuse)), inner_(reference ? ReferenceBackend() : CpuBackend()) {}

  absl::Status Run(const KernelCall& call, ThreadPool& pool) const override {
    if (fuse_->Blows(Sabotage::kKernel)) return absl::AbortedError("sabotaged");
    return inner_->Run(call, pool);
  }

 private:
  const std::shared_ptr<Fuse> fuse_;
  const std::shared_ptr<const Backend> inner_;
};

// A call makes many more calls to operator new than of the others, so that walk is the rare one.
Saboteur::Saboteur(Source& source)
    : target_(source.OneIn(12)  ? Sabotage::kNew
              : source.OneIn(3) ? Sabotage::kKernel
                                : Sabotage::kAllocation),
      fuse_(std::make_shared<Fuse>(Fuse{target_})),
      allocator_(std::make_shared<CappedAllocator>(fuse_, HostAllocator())),
      context_({.threads = 1,
                .allocator = allocator_,
                .backend = std::make_shared<FailingBackend>(fuse_, source.OneIn(4))}) {
  source.Log("# Failing each ", target_ == Sabotage::kAllocation ? "allocation"
                                : target_ == Sabotage::kKernel   ? "kernel"
                                                                 : "operator new");
}

int64_t Saboteur::live_bytes() const { return allocator_->live_bytes(); }

void Saboteur::MoveTo(const Context& device) {
  allocator_ = std::make_shared<CappedAllocator>(fuse_, device.allocator());
  context_ = Context({.threads = 1,
                      .allocator = allocator_,
                      .backend = {std::make_shared<Context>(device), &device.backend()}});
}

void Saboteur::Arm(int64_t successes) { fuse_->successes_left = successes; }

bool Saboteur::Disarm() { return std::exchange(*fuse_, {target_}).blown; }

}  // namespace stridewise::proptest

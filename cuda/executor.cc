#include "stridewise/cuda/executor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/any_invocable.h"
#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/executor/grid.h"
#include "stridewise/cuda/executor_runtime.h"
#include "stridewise/cuda/kernels/all_kernels.h"
#include "stridewise/cuda/runtime/backend.h"

namespace stridewise::cuda {
namespace {

using executor::Region;

Region RegionOf(const void* first, size_t nbytes) {
  const auto begin = reinterpret_cast<uintptr_t>(first);
  return {begin, begin + nbytes};
}

// A launch with its own copy of the arguments.
class SavedCall {
 public:
  explicit SavedCall(const internal::LaunchCall& call) : call_(call), name_(call.name) {
    for (size_t i = 0; i < call.sizes.size(); ++i) {
      auto& value = values_.emplace_back(CeilDiv(call.sizes[i], sizeof(std::max_align_t)));
      arguments_.push_back(std::memcpy(value.data(), call.arguments[i], call.sizes[i]));
    }
  }

  absl::Status Run(const ExecutorOptions& options, const std::vector<Region>& memory) const {
    // Read by `invoke`, which is checked too if it was built beside the kernel.
    std::vector<Region> own = {RegionOf(arguments_.data(), arguments_.size() * sizeof(void*))};
    for (const auto& value : values_)
      own.push_back(RegionOf(value.data(), value.size() * sizeof(value[0])));
    const std::string fault =
        executor::RunGrid({call_.shape, [this] { call_.invoke(call_.function, arguments_.data()); },
                           memory, own, options.schedule, options.allow_early_exit});
    if (fault.empty()) return absl::OkStatus();
    return MakeError(absl::StatusCode::kInternal, "kernel ", name_, ", ", fault);
  }

 private:
  internal::LaunchCall call_;
  std::string name_;
  std::vector<std::vector<std::max_align_t>> values_;
  std::vector<void*> arguments_;
};

// The buffers of every executor device. Each is a heap block of its exact size.
class Heap {
 public:
  static Heap& Get() {
    static absl::NoDestructor<Heap> heap;
    return *heap;
  }

  std::byte* Allocate(int device, size_t nbytes) {
    void* memory = nullptr;
    if (posix_memalign(&memory, 256, nbytes) != 0) return nullptr;
    auto* bytes = static_cast<std::byte*>(memory);
    // Of a huge buffer only the start, so that a view with vast gaps costs only what it touches.
    const size_t poisoned = std::min<size_t>(nbytes, 16 << 20);
    size_t done = std::min(poisoned, sizeof(executor::kPoison));
    std::memcpy(bytes, &executor::kPoison, done);
    for (; done < poisoned; done *= 2)
      std::memcpy(bytes + done, bytes, std::min(done, poisoned - done));
    const std::lock_guard lock(mutex_);
    buffers_[device][bytes] = nbytes;
    return bytes;
  }

  size_t SizeOf(int device, std::byte* bytes) {
    const std::lock_guard lock(mutex_);
    return buffers_[device].at(bytes);
  }

  void Free(int device, std::byte* bytes) {
    const std::lock_guard lock(mutex_);
    buffers_[device].erase(bytes);
    std::free(bytes);
  }

  std::vector<Region> Regions(int device) {
    const std::lock_guard lock(mutex_);
    std::vector<Region> regions;
    for (const auto& [bytes, nbytes] : buffers_[device]) regions.push_back(RegionOf(bytes, nbytes));
    return regions;
  }

 private:
  std::mutex mutex_;
  std::map<int, std::map<std::byte*, size_t>> buffers_;
};

class Executor final : public Runtime {
 public:
  explicit Executor(ExecutorOptions options) : options_(std::move(options)) {}
  ~Executor() override { RunAllBut(0); }

  Device device() const override { return {Device::Kind::kExecutor, options_.device}; }

  absl::StatusOr<std::byte*> Allocate(int64_t nbytes) override {
    const std::lock_guard lock(mutex_);
    std::byte* bytes = nbytes > options_.memory_bytes - held_bytes_
                           ? nullptr
                           : Heap::Get().Allocate(options_.device, nbytes);
    if (bytes == nullptr) return ResourceExhausted("out of memory");
    held_bytes_ += nbytes;
    return bytes;
  }

  void Free(std::byte* memory, int64_t /*nbytes*/) override {
    const std::lock_guard lock(mutex_);
    held_bytes_ -= static_cast<int64_t>(Heap::Get().SizeOf(options_.device, memory));
    if (work_.empty()) return Heap::Get().Free(options_.device, memory);
    work_.emplace_back([this, memory] { Heap::Get().Free(options_.device, memory); });
  }
  absl::Status Trim() override { return absl::OkStatus(); }  // It keeps nothing for reuse.

  absl::StatusOr<std::byte*> AllocateStaging(int64_t nbytes) override {
    return new std::byte[nbytes];
  }
  void FreeStaging(std::byte* memory) override { delete[] memory; }

  absl::Status Copy(std::byte* dst, const std::byte* src, int64_t nbytes) override {
    return Add([=] { std::memcpy(dst, src, nbytes); });
  }
  absl::Status Zero(std::byte* dst, int64_t nbytes) override {
    return Add([=] { std::memset(dst, 0, nbytes); });
  }

  absl::Status Launch(const internal::LaunchCall& call) override {
    if (options_.on_launch) options_.on_launch(call.name);
    return Add([this, saved = SavedCall(call)] {
      if (fault_.ok()) fault_ = saved.Run(options_, Heap::Get().Regions(options_.device));
    });
  }

  absl::StatusOr<int64_t> Mark() override {
    const std::lock_guard lock(mutex_);
    work_.emplace_back([this] { ++marks_passed_; });
    return ++marks_;
  }
  absl::StatusOr<int64_t> MarksPassed() override {
    const std::lock_guard lock(mutex_);
    return marks_passed_;
  }

  absl::Status Synchronize() override {
    if (options_.on_wait) options_.on_wait();
    const std::lock_guard lock(mutex_);
    RunAllBut(0);
    return std::exchange(fault_, absl::OkStatus());
  }

 private:
  // How far the host may run ahead.
  static constexpr size_t kDepth = 256;

  absl::Status Add(absl::AnyInvocable<void()> work) {
    const std::lock_guard lock(mutex_);
    work_.push_back(std::move(work));
    RunAllBut(kDepth);
    return absl::OkStatus();
  }

  void RunAllBut(size_t left) {
    for (; work_.size() > left; work_.pop_front()) work_.front()();
  }

  const ExecutorOptions options_;
  std::mutex mutex_;  // Guards all below, and is held while work runs.
  std::deque<absl::AnyInvocable<void()>> work_;
  int64_t held_bytes_ = 0;
  int64_t marks_ = 0;
  int64_t marks_passed_ = 0;
  absl::Status fault_;
};

}  // namespace

std::shared_ptr<Runtime> ExecutorRuntime(ExecutorOptions options) {
  return std::make_shared<Executor>(std::move(options));
}

Context ExecutorContext(ExecutorOptions options) {
  const bool wide_indices = options.wide_indices;
  return MakeContext(ExecutorRuntime(std::move(options)), AllKernels(ForHost()), wide_indices);
}

absl::Status internal::RunOnHost(const ExecutorOptions& options, HostMemory memory,
                                 const LaunchCall& call) {
  if (const auto limit = call.shape.BrokenLimit()) {
    return InvalidArgument("kernel ", call.name, ": ", *limit);
  }
  std::vector<Region> regions;
  for (const auto& bytes : memory) regions.push_back(RegionOf(bytes.data(), bytes.size()));
  return SavedCall(call).Run(options, regions);
}

}  // namespace stridewise::cuda

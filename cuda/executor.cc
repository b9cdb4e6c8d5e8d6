#include "stridewise/cuda/executor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/any_invocable.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/executor_runtime.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/memory.h"
#include "stridewise/cuda/interpreter/registry.h"
#include "stridewise/cuda/kernels/all_kernels.h"
#include "stridewise/cuda/ptx/error.h"
#include "stridewise/cuda/runtime/backend.h"

namespace stridewise::cuda {
namespace {

absl::Status StatusOf(const std::optional<interpreter::Finding>& finding) {
  return finding ? absl::InternalError(finding->ToString()) : absl::OkStatus();
}

interpreter::Dim3 Dim3Of(Extent extent) {
  return {static_cast<uint32_t>(extent.x), static_cast<uint32_t>(extent.y),
          static_cast<uint32_t>(extent.z)};
}

// A launch with its own copy of the arguments.
struct SavedCall {
  // The call's shape is within a GPU's limits.
  static absl::StatusOr<SavedCall> Make(const ExecutorOptions& options,
                                        const internal::LaunchCall& call) {
    const interpreter::Kernel* kernel = nullptr;
    try {
      kernel = &interpreter::KernelAt(reinterpret_cast<const void*>(call.function),
                                      options.architecture);
    } catch (const ptx::Error& error) {
      return MakeError(absl::StatusCode::kUnimplemented, "cannot run ", call.name, ": ",
                       error.what());
    }
    interpreter::Launch launch = {.grid = Dim3Of(call.shape.grid),
                                  .block = Dim3Of(call.shape.block),
                                  .shared_bytes = static_cast<size_t>(call.shape.shared_bytes),
                                  .parameters = kernel->Pack(call.arguments),
                                  .device = options.device,
                                  .schedule = options.schedule,
                                  .early_exit = options.allow_early_exit
                                                    ? interpreter::EarlyExit::kAllowed
                                                    : interpreter::EarlyExit::kForbidden,
                                  .may_copy_unwritten = call.may_copy_unwritten,
                                  .counts_accesses = options.on_counts != nullptr};
    if (const auto limit = interpreter::BrokenLimit(*kernel, launch))
      return InvalidArgument("kernel ", call.name, ": ", *limit);
    return SavedCall{std::string(call.name), kernel, std::move(launch)};
  }

  // It may run late, in a destructor, so it throws nothing.
  absl::Status Run(const ExecutorOptions& options) const try {
    interpreter::Outcome outcome = interpreter::Run(*kernel, launch);
    std::fwrite(outcome.printed.data(), 1, outcome.printed.size(), stdout);
    if (outcome.finding) outcome.finding->kernel = name;
    if (!outcome.finding && options.on_counts) options.on_counts(name, outcome.counts);
    return StatusOf(outcome.finding);
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("kernel ", name, ": the host has no memory left to check it");
  }

  std::string name;
  const interpreter::Kernel* kernel;
  interpreter::Launch launch;
};

class Executor final : public Runtime {
 public:
  explicit Executor(ExecutorOptions options) : options_(std::move(options)) {}
  ~Executor() override { RunAllBut(0); }

  Device device() const override { return {Device::Kind::kExecutor, options_.device}; }

  absl::StatusOr<std::byte*> Allocate(int64_t nbytes) override {
    const std::lock_guard lock(mutex_);
    void* const bytes = nbytes > options_.memory_bytes - held_bytes_
                            ? nullptr
                            : interpreter::Allocate(nbytes, options_.device);
    if (bytes == nullptr) return ResourceExhausted("out of memory");
    held_bytes_ += nbytes;
    return static_cast<std::byte*>(bytes);
  }

  void Free(std::byte* memory, int64_t nbytes) override {
    const std::lock_guard lock(mutex_);
    held_bytes_ -= nbytes;
    const auto free = [this, memory] { fault_.Update(StatusOf(interpreter::Free(memory))); };
    if (work_.empty()) return free();
    work_.emplace_back(free);
  }
  absl::Status Trim() override { return absl::OkStatus(); }  // It keeps nothing for reuse.

  absl::StatusOr<std::byte*> AllocateStaging(int64_t nbytes) override {
    return new std::byte[nbytes];
  }
  void FreeStaging(std::byte* memory) override { delete[] memory; }

  absl::StatusOr<std::byte*> AllocateMapped(int64_t nbytes) override {
    auto memory = std::make_unique<std::byte[]>(nbytes);
    if (interpreter::AttachHostMemory(memory.get(), nbytes)) return memory.release();
    return FailedPrecondition("kernels can already use this memory of the host's");
  }
  void FreeMapped(std::byte* memory) override {
    interpreter::DetachHostMemory(memory);
    delete[] memory;
  }

  absl::Status Copy(std::byte* dst, const std::byte* src, int64_t nbytes) override {
    return Add([=, this] { fault_.Update(StatusOf(interpreter::Copy(dst, src, nbytes))); });
  }
  absl::Status Zero(std::byte* dst, int64_t nbytes) override {
    return Add([=, this] { fault_.Update(StatusOf(interpreter::Fill(dst, 0, nbytes))); });
  }

  absl::Status Launch(const internal::LaunchCall& call) override {
    if (options_.on_launch) options_.on_launch(call.name);
    SW_ASSIGN_OR_RETURN(SavedCall saved, SavedCall::Make(options_, call));
    return Add([this, saved = std::move(saved)] {
      if (fault_.ok()) fault_ = saved.Run(options_);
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

  absl::Status BeginCapture() override {
    const std::lock_guard lock(mutex_);
    captured_ = std::make_shared<Steps>();
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Recording>> EndCapture() override {
    const std::lock_guard lock(mutex_);
    return std::make_unique<Replay>(*this, std::exchange(captured_, nullptr));
  }
  bool Capturing() override { return false; }  // Its stream has no other owner.

 private:
  using Steps = std::vector<absl::AnyInvocable<void()>>;

  class Replay final : public Recording {
   public:
    Replay(Executor& executor, std::shared_ptr<Steps> steps)
        : executor_(executor), steps_(std::move(steps)) {}

    absl::Status Launch() override {
      return executor_.Add([steps = steps_] {
        for (auto& step : *steps) step();
      });
    }

   private:
    Executor& executor_;
    const std::shared_ptr<Steps> steps_;
  };

  // How far the host may run ahead.
  static constexpr size_t kDepth = 256;

  absl::Status Add(absl::AnyInvocable<void()> work) {
    const std::lock_guard lock(mutex_);
    if (captured_ != nullptr) {
      captured_->push_back(std::move(work));
      return absl::OkStatus();
    }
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
  std::shared_ptr<Steps> captured_;  // Null outside a capture.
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
  SW_ASSIGN_OR_RETURN(const SavedCall saved, SavedCall::Make(options, call));
  return WithHostMemory(memory, [&] { return saved.Run(options); });
}

absl::Status internal::WithHostMemory(HostMemory memory, absl::FunctionRef<absl::Status()> work) {
  std::map<const std::byte*, const std::byte*> ends;
  for (const absl::Span<const std::byte> part : memory) {
    if (!part.empty()) ends[part.begin()] = std::max(ends[part.begin()], part.end());
  }
  std::vector<const std::byte*> attached;
  attached.reserve(ends.size());
  const absl::Cleanup detach = [&] {
    std::ranges::for_each(attached, interpreter::DetachHostMemory);
  };
  for (auto part = ends.begin(); part != ends.end();) {
    auto [first, end] = *part;
    while (++part != ends.end() && part->first <= end) end = std::max(end, part->second);
    if (!interpreter::AttachHostMemory(first, end - first)) {
      return FailedPrecondition("run_on_host: kernels can already use some of this memory");
    }
    attached.push_back(first);
  }
  return work();
}

}  // namespace stridewise::cuda

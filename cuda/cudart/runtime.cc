#include "stridewise/cuda/cudart/runtime.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <mutex>
#include <new>
#include <optional>
#include <thread>
#include <utility>

namespace stridewise::cuda::cudart {
namespace {

constexpr std::chrono::seconds kPatience(2);
// A program that ignores errors may repeat one mistake in many ways.
constexpr size_t kMaxReported = 20;

Observer* observer = nullptr;
std::atomic<bool> used = false;

// Whether this thread holds the runtime's lock. If it calls the runtime, that is from a host
// function.
thread_local bool inside = false;

class Inside {
 public:
  explicit Inside(std::mutex& mutex) : lock_(mutex) { inside = true; }
  ~Inside() { inside = false; }

 private:
  const std::lock_guard<std::mutex> lock_;
};

// What a GPU returns after such a fault, or after the nearest one that it would notice.
cudaError_t ErrorOf(const Finding& finding) {
  switch (finding.check) {
    case Check::kOutOfBounds:
    case Check::kInGap:
    case Check::kUseAfterFree:
      return cudaErrorIllegalAddress;
    case Check::kMisaligned:
      return cudaErrorMisalignedAddress;
    case Check::kTrap:
      return finding.message.find("assertion") != std::string::npos ? cudaErrorAssert
                                                                    : cudaErrorLaunchFailure;
    case Check::kUnsupported:
      return cudaErrorNotSupported;
    case Check::kInvalidFree:
    case Check::kUndefinedValue:
    case Check::kMissingWait:
    case Check::kRace:
    case Check::kDivergentBarrier:
    case Check::kDivergentWarp:
    case Check::kDeadlock:
    case Check::kLaunchLimit:
    case Check::kLeak:
    case Check::kRuntimeMisuse:
      break;
  }
  return cudaErrorLaunchFailure;
}

void Print(const Finding& finding) {
  const std::string line =
      ptx::Text("stridewise: ", NameOf(finding.check), ": ", finding.ToString(), "\n");
  std::fputs(line.c_str(), stderr);
}

}  // namespace

void SetObserver(Observer* new_observer) { observer = new_observer; }

Runtime::Runtime() {
  if (observer != nullptr) set_settings(observer->Start());
  used = true;
  // A child may go on using the runtime, as a death test does. It answers only for what it adds.
  pthread_atfork([] { inside ? void() : Global<Runtime>().mutex_.lock(); },
                 [] { inside ? void() : Global<Runtime>().mutex_.unlock(); },
                 [] {
                   Runtime& runtime = Global<Runtime>();
                   ++runtime.generation_;
                   runtime.has_own_work_ = runtime.watched_ = false;
                   runtime.first_.reset();
                   if (!inside) runtime.mutex_.unlock();
                 });
}

bool Runtime::Reachable() { return used && !inside; }

void Runtime::set_settings(const Settings& settings) {
  settings_ = settings;
  queue_.set_oldest_first(settings.schedule == 0);
}

Queue::Ticket Runtime::Enqueue(Stream stream, std::function<void()> work,
                               Queue::Ticket also_after) {
  has_own_work_ = true;
  if (!std::exchange(watched_, true)) std::thread(&Runtime::Watch, this).detach();
  return queue_.Add(stream, std::move(work), also_after);
}

void Runtime::Watch() {
  for (std::optional<uint64_t> seen;;) {
    std::this_thread::sleep_for(kPatience);
    const Inside lock(mutex_);
    if (std::exchange(seen, queue_.activity()) == queue_.activity()) queue_.FinishAll();
    if (queue_.empty()) {
      watched_ = false;
      return;
    }
  }
}

void Runtime::Report(const std::string& kernel, const Counts& counts) {
  if (observer != nullptr) observer->Counted(kernel, counts);
}

void Runtime::RunOnDevice(const DeviceWork& work) {
  if (fault_ != cudaSuccess) return;
  if (const std::optional<Finding> finding = work()) {
    fault_ = ErrorOf(*finding);
    Report(*finding);
  }
}

Queue::Ticket Runtime::EnqueueOnDevice(Stream stream, DeviceWork work) {
  return Enqueue(stream, [this, work = std::move(work)] { RunOnDevice(work); });
}

void Runtime::EnqueueKernel(Stream stream, DeviceWork work) {
  if (observer != nullptr) observer->KernelQueued();
  Enqueue(stream, [this, work = std::move(work), launcher = generation_] {
    const bool runs = fault_ == cudaSuccess;
    RunOnDevice(work);
    if (observer != nullptr && launcher == generation_) observer->KernelDequeued(runs);
  });
}

void Runtime::FinishOwnWork() {
  if (has_own_work_) queue_.FinishAll();
}

void Runtime::Report(const Finding& finding) {
  if (!first_) first_ = finding;
  if (reported_.size() == kMaxReported || !reported_.insert(finding.ToString()).second) return;
  if (observer != nullptr) {
    observer->Found(finding);
  } else if (!settings_.quiet) {
    Print(finding);
  }
}

std::optional<Finding> Runtime::TakeFinding() {
  reported_.clear();
  return std::exchange(first_, std::nullopt);
}

void Runtime::ExitIfFound() {
  if (!first_ || observer != nullptr) return;
  std::fflush(nullptr);
  std::fputs("stridewise: this program fails, because nothing took this finding:\n", stderr);
  Print(*first_);
  _exit(1);
}

cudaError_t& Runtime::LastError() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t Runtime::Attempt(const char* name, const std::function<void(Runtime&)>& body) {
  Failure failure = {cudaSuccess};
  try {
    body(*this);
  } catch (const Failure& thrown) {
    failure = thrown;
  } catch (const ptx::Error& error) {
    failure = {cudaErrorNotSupported, Finding{Check::kUnsupported, error.what()}};
  } catch (const std::bad_alloc&) {
    failure = {cudaErrorMemoryAllocation};
  }
  if (std::optional<Finding>& finding = failure.finding) {
    if (*name != '\0') finding->message = ptx::Text(name, ": ", finding->message);
    // What follows a call that was left out would only give false findings.
    if (finding->check == Check::kUnsupported) fault_ = failure.error;
    Report(*finding);
  }
  return failure.error;
}

cudaError_t Runtime::Enter(const char* name, bool needs_device,
                           const std::function<void(Runtime&)>& body) {
  Runtime& runtime = Global<Runtime>();
  if (inside) {
    runtime.Report({Check::kRuntimeMisuse, ptx::Text(name, ": a host function may not call CUDA")});
    return cudaErrorNotPermitted;
  }
  const Inside lock(runtime.mutex_);
  cudaError_t error = cudaSuccess;
  if (!needs_device || runtime.fault_ == cudaSuccess) error = runtime.Attempt(name, body);
  if (needs_device && runtime.fault_ != cudaSuccess) error = runtime.fault_;
  if (error != cudaSuccess && error != cudaErrorNotReady) LastError() = error;
  return error;
}

}  // namespace stridewise::cuda::cudart

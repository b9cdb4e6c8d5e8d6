#include "stridewise/python/bindings/runtime/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "stridewise/python/bindings/runtime/devices.h"

namespace stridewise::python {
namespace {

// Rises only under the GIL, so it cannot rise while os.fork waits for it.
std::atomic<int> running_kernels = 0;

// With this model, glibc makes all thread_local variables of the extension together with each
// thread, and not on their first use, when it might find no memory.
[[gnu::tls_model("initial-exec")]] thread_local bool prepared = false;
[[gnu::tls_model("initial-exec")]] thread_local DeferredDeleters* deferred = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local PyThreadState* this_thread = nullptr;

void WaitForKernels() {
  while (running_kernels.load(std::memory_order_acquire) != 0) usleep(100);
}

void LeavePython() {
  [[maybe_unused]] static const int registered = pthread_atfork(WaitForKernels, nullptr, [] {
    running_kernels = 0;  // A fork from C need not hold the GIL.
  });
  running_kernels.fetch_add(1, std::memory_order_relaxed);
  this_thread = PyEval_SaveThread();
}

void ReturnToPython() {
  running_kernels.fetch_sub(1, std::memory_order_release);
  EnterPython([&] { PyEval_RestoreThread(this_thread); });
}

// Never destroyed: a daemon thread may still be in a kernel when the process exits.
std::shared_ptr<const Context>& ContextSlot() {
  static absl::NoDestructor<std::shared_ptr<const Context>> slot(std::make_shared<Context>());
  return *slot;
}

}  // namespace

// The C++ runtime throws through thread_local variables of its own. glibc allocates those on first
// use, which might be to throw std::bad_alloc, and aborts if it cannot. So this makes sure of the
// memory by taking it and giving it back, and then uses them.
bool PrepareThread() noexcept {
  if (prepared) return true;
  // The small block is of their size, and goes to a cache of this thread, where no other can take
  // it. The large one is for glibc's tables. Without `volatile` the compiler would drop both.
  void* volatile large = std::malloc(32 << 10);
  void* volatile small = std::malloc(32);
  prepared = large != nullptr && small != nullptr;
  std::free(small);
  std::free(large);
  if (prepared) std::ignore = std::current_exception();
  return prepared;
}

std::shared_ptr<const Context> CurrentContext() {
  std::shared_ptr<const Context> gpu = GpuContextOfCall();
  return gpu != nullptr ? gpu : ContextSlot();
}

void SetThreads(int threads) {
  ContextSlot() = std::make_shared<Context>(ContextOptions{.threads = threads});
}

void RunDeleter(void (*deleter)(void*), void* argument) {
  // Destructors call this, and the deleter may not be safe to run here. So without the memory to
  // make it wait, its own memory leaks.
  if (!PrepareThread()) return;
  // A tensor passed back and forth is a chain of imports, each of which frees the next. So nested
  // calls wait too, or a long chain would overflow the stack.
  std::optional<DeferredDeleters> own;
  if (deferred == nullptr) own.emplace();
  try {
    deferred->waiting_.emplace_back(deleter, argument);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
}

DeferredDeleters::DeferredDeleters() : outer_(std::exchange(deferred, this)) {}

DeferredDeleters::~DeferredDeleters() {
  // A deleter may run Python code while an exception is on its way up.
  std::optional<nb::error_scope> pending_exception;
  if (!waiting_.empty() && Py_IsInitialized() != 0 && PyGILState_Check() != 0) {
    pending_exception.emplace();
  }
  while (!waiting_.empty()) {
    const auto next = waiting_.back();
    waiting_.pop_back();
    EnterPython([&] { next.first(next.second); });
  }
  deferred = outer_;
}

ReleasedGil::ReleasedGil() { LeavePython(); }

ReleasedGil::~ReleasedGil() { ReturnToPython(); }

HeldGil::HeldGil() : deleters_(std::exchange(deferred, nullptr)) { ReturnToPython(); }

HeldGil::~HeldGil() {
  LeavePython();
  deferred = deleters_;
}

}  // namespace stridewise::python

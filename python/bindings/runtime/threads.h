// Running kernels without the GIL, in a process that may fork or shut down at any moment.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_THREADS_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_THREADS_H_

#include <unistd.h>

#include <memory>
#include <utility>
#include <vector>

#include "nanobind/nanobind.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/python/bindings/interop/version_counters.h"
#include "stridewise/python/bindings/runtime/errors.h"

namespace stridewise::python {

// Whether this thread can throw an exception without ending the process, which it cannot if the
// heap has been full ever since it first asked.
bool PrepareThread() noexcept;

// The context of this call from Python (see devices.h), and the threads of the host's. Both need
// the GIL. A running kernel keeps its old context.
std::shared_ptr<const Context> CurrentContext();
void SetThreads(int threads);

// Returns `call()`, a call of the C API that may run Python code or wait for the GIL.
//
// At shutdown, older CPythons end a daemon thread in such a call by unwinding its stack, which
// aborts the process at the first noexcept frame. The thread sleeps here instead, as it would in
// CPython 3.14.
template <typename Call>
auto EnterPython(Call&& call) noexcept {
  try {
    return call();
  } catch (...) {
    while (true) pause();
  }
}

// Calls `deleter(argument)`, which may run Python code: at once, or at the end of the
// DeferredDeleters that this thread is in.
void RunDeleter(void (*deleter)(void*), void* argument);

class DeferredDeleters {
 public:
  DeferredDeleters();
  DeferredDeleters(const DeferredDeleters&) = delete;
  DeferredDeleters& operator=(const DeferredDeleters&) = delete;
  ~DeferredDeleters();

 private:
  friend void RunDeleter(void (*)(void*), void*);

  std::vector<std::pair<void (*)(void*), void*>> waiting_;
  DeferredDeleters* outer_;
};

// Releases the GIL for its lifetime, during which a fork waits: a child must not inherit a storage
// that a vanished thread has locked or pinned.
//
// The forking thread holds the GIL, so nothing in this scope may wait for it, except through
// HeldGil. Deleters therefore run at its end.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();

 private:
  DeferredDeleters deleters_;
};

// Interrupts the ReleasedGil that this thread is in. No lock or pin may be held.
class HeldGil {
 public:
  HeldGil();
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil();

 private:
  DeferredDeleters* deleters_;
};

// Runs `kernel(context)` without the GIL, and tells PyTorch what it wrote. Returns its value, or
// raises its error.
template <typename Kernel>
auto RunKernel(Kernel&& kernel) {
  const std::shared_ptr<const Context> context = CurrentContext();
  auto result = [&] {
    const ReleasedGil released;
    return kernel(*context);
  }();
  MoveVersionCounters();
  return OrRaise(std::move(result));
}

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_THREADS_H_

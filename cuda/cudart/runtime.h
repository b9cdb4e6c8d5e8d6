// What all calls of the runtime share: one lock, the queue, and the errors and findings so far.
//
//   cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
//     return Call([&](Runtime& runtime) { runtime.Wait(StreamOf(stream)); });
//   }

#ifndef STRIDEWISE_CUDA_CUDART_RUNTIME_H_
#define STRIDEWISE_CUDA_CUDART_RUNTIME_H_

#include <driver_types.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "stridewise/cuda/cudart/observer.h"
#include "stridewise/cuda/cudart/queue.h"
#include "stridewise/cuda/cudart/settings.h"
#include "stridewise/cuda/interpreter/finding.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::cudart {

using interpreter::Check;
using interpreter::Finding;

// Thrown to end a call with an error. A finding's message will follow the call's name.
struct Failure {
  cudaError_t error;
  std::optional<Finding> finding = std::nullopt;
};

// For an error that a correct program may meet and handle.
inline void Require(bool condition, cudaError_t error = cudaErrorInvalidValue) {
  if (!condition) throw Failure{error};
}

// For an error that is a finding, whatever the program makes of it.
template <typename... Pieces>
[[noreturn]] void Fail(cudaError_t error, Check check, const Pieces&... pieces) {
  throw Failure{error, Finding{check, ptx::Text(pieces...)}};
}

template <typename... Pieces>
[[noreturn]] void Unsupported(const Pieces&... what) {
  Fail(cudaErrorNotSupported, Check::kUnsupported, what..., " is not supported");
}

// An argument that must not be null.
template <typename T>
T& Given(T* pointer) {
  Require(pointer != nullptr);
  return *pointer;
}

// The one T of the process. It is never destroyed, for static destructors call the runtime.
template <typename T>
T& Global() {
  static T* const instance = new T;
  return *instance;
}

// What a handle stands for, in a Global map. `what` is such as "stream".
template <typename Table>
auto& Live(typename Table::key_type handle, const char* what) {
  const auto found = Global<Table>().find(handle);
  if (found == Global<Table>().end()) {
    Fail(cudaErrorInvalidResourceHandle, Check::kRuntimeMisuse, "the ", what,
         " has been destroyed, or was never created");
  }
  return found->second;
}

// Reached only through Call and Query, which hold its lock. So are the Globals of this package.
class Runtime {
 public:
  Runtime();

  // Whether the process has called the runtime, and this thread is not in a host function.
  static bool Reachable();

  const Settings& settings() const { return settings_; }
  void set_settings(const Settings& settings);

  Queue& queue() { return queue_; }

  // Work that nothing waits for runs once the queue has stood still for a while, as a program may
  // wait by other means: for a host function, or for a flag in pinned memory.
  Queue::Ticket Enqueue(Stream stream, std::function<void()> work, Queue::Ticket also_after = 0);

  // For work of the device, which a fault cancels. Its finding is such a fault.
  using DeviceWork = std::function<std::optional<Finding>()>;
  Queue::Ticket EnqueueOnDevice(Stream stream, DeviceWork work);
  void EnqueueKernel(Stream stream, DeviceWork work);

  void Wait(Stream stream) { queue_.Finish(queue_.End(stream)); }

  // Runs what is queued, unless all of that is a parent process's.
  void FinishOwnWork();

  // The sticky error: what every call that needs the device returns after a fault.
  cudaError_t fault() const { return fault_; }
  void ClearFault() { fault_ = cudaSuccess; }

  void Report(const Finding& finding);
  static void Report(const std::string& kernel, const Counts& counts);
  bool has_finding() const { return first_.has_value(); }
  std::optional<Finding> TakeFinding();

  // Ends the process if a finding is untaken and there is no observer.
  void ExitIfFound();

  // Of a stream, an event or another object. None is used twice, so a stale one is always known.
  template <typename Handle>
  Handle NewHandle() {
    return std::bit_cast<Handle>(next_handle_++);
  }

  // Differs between a process and its parent.
  int generation() const { return generation_; }

  static cudaError_t& LastError();  // Of this thread.

  // Returns the error of `body`, or else the fault if `needs_device`.
  static cudaError_t Enter(const char* name, bool needs_device,
                           const std::function<void(Runtime&)>& body);

 private:
  cudaError_t Attempt(const char* name, const std::function<void(Runtime&)>& body);
  void RunOnDevice(const DeviceWork& work);
  void Watch();

  std::mutex mutex_;
  Settings settings_;
  Queue queue_;
  cudaError_t fault_ = cudaSuccess;
  std::optional<Finding> first_;
  std::set<std::string> reported_;
  uintptr_t next_handle_ = 0x100;  // Past cudaStreamLegacy and cudaStreamPerThread.
  int generation_ = 0;
  bool has_own_work_ = false;
  bool watched_ = false;
};

// Queues some work whose arguments have been checked. A graph does so at each of its launches.
using Step = std::function<void(Runtime&, Stream)>;

// A call that needs the device: after a fault, `body` is not run.
inline cudaError_t Call(const std::function<void(Runtime&)>& body,
                        const char* name = __builtin_FUNCTION()) {
  return Runtime::Enter(name, /*needs_device=*/true, body);
}

// A call that works even after a fault.
inline cudaError_t Query(const std::function<void(Runtime&)>& body,
                         const char* name = __builtin_FUNCTION()) {
  return Runtime::Enter(name, /*needs_device=*/false, body);
}

// A call that gives something back. It returns the fault as a GPU's would, but takes effect, so
// that a test which goes on after an expected finding has leaked nothing.
inline cudaError_t Release(const std::function<void(Runtime&)>& body,
                           const char* name = __builtin_FUNCTION()) {
  return Query(
      [&](Runtime& runtime) {
        body(runtime);
        Require(runtime.fault() == cudaSuccess, runtime.fault());
      },
      name);
}

// There is one device.
inline void RequireDevice(int device) { Require(device == 0, cudaErrorInvalidDevice); }

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_RUNTIME_H_

#include "stridewise/cuda/cudart/device/grid_streams.h"

#include <cstdint>
#include <utility>

#include "stridewise/cuda/cudart/runtime.h"

namespace stridewise::cuda::cudart {
namespace {

using interpreter::DeviceCall;
using interpreter::DeviceTask;

template <typename Table>
auto Find(Table& table, uint64_t handle, const char* what) {
  const auto found = table.find(handle);
  if (found == table.end()) {
    Fail(cudaErrorInvalidResourceHandle, Check::kRuntimeMisuse, "the ", what,
         " has been destroyed, or was not created by this grid");
  }
  return found;
}

}  // namespace

uint64_t GridStreams::NewStream() {
  return streams_.try_emplace(Global<Runtime>().NewHandle<uint64_t>()).first->first;
}

uint64_t GridStreams::NewEvent() {
  return events_.try_emplace(Global<Runtime>().NewHandle<uint64_t>()).first->first;
}

void GridStreams::DestroyStream(uint64_t stream) {
  streams_.erase(Find(streams_, stream, "stream"));
}
void GridStreams::DestroyEvent(uint64_t event) { events_.erase(Find(events_, event, "event")); }

GridStreams::Last& GridStreams::LastOf(const DeviceCall& call, uint64_t stream) {
  if (stream == kTail || stream == kFireAndForget) {
    Fail(cudaErrorInvalidValue, Check::kRuntimeMisuse,
         "the tail and fire-and-forget streams cannot record an event, or wait for one");
  }
  if (stream > kOfThread) return Find(streams_, stream, "stream")->second;
  return implicit_[{call.block(), stream == kOfThread ? call.thread() : -1}];
}

size_t GridStreams::Append(const DeviceCall& call, uint64_t stream, DeviceTask task) {
  Last& last = LastOf(call, stream);
  if (last) task.after.push_back(*last);
  return last.emplace(call.Enqueue(std::move(task)));
}

void GridStreams::Enqueue(const DeviceCall& call, uint64_t stream, DeviceTask task) {
  task.is_tail = stream == kTail;
  if (stream == kTail || stream == kFireAndForget) {
    call.Enqueue(std::move(task));
  } else {
    Append(call, stream, std::move(task));
  }
}

void GridStreams::Record(const DeviceCall& call, uint64_t event, uint64_t stream) {
  Last& marked = Find(events_, event, "event")->second;
  marked = Append(call, stream, {});
}

void GridStreams::Wait(const DeviceCall& call, uint64_t stream, uint64_t event) {
  DeviceTask task;
  if (const Last marked = Find(events_, event, "event")->second) task.after = {*marked};
  Append(call, stream, std::move(task));
}

}  // namespace stridewise::cuda::cudart

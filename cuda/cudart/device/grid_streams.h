// The streams and events of one grid, which say what each of its launches follows.

#ifndef STRIDEWISE_CUDA_CUDART_DEVICE_GRID_STREAMS_H_
#define STRIDEWISE_CUDA_CUDART_DEVICE_GRID_STREAMS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "stridewise/cuda/interpreter/device_call.h"

namespace stridewise::cuda::cudart {

// Each function throws a Failure for a handle that is not one of this grid's live ones.
class GridStreams {
 public:
  // The handles of the streams that need no creating.
  enum Named : uint8_t { kOfBlock, kLegacy, kOfThread, kTail, kFireAndForget };

  uint64_t NewStream();
  uint64_t NewEvent();
  void DestroyStream(uint64_t stream);
  void DestroyEvent(uint64_t event);

  void Enqueue(const interpreter::DeviceCall& call, uint64_t stream, interpreter::DeviceTask task);
  void Record(const interpreter::DeviceCall& call, uint64_t event, uint64_t stream);
  void Wait(const interpreter::DeviceCall& call, uint64_t stream, uint64_t event);

 private:
  using Last = std::optional<size_t>;  // The latest task of a stream, or that which an event marks.

  Last& LastOf(const interpreter::DeviceCall& call, uint64_t stream);
  size_t Append(const interpreter::DeviceCall& call, uint64_t stream, interpreter::DeviceTask task);

  std::map<uint64_t, Last> streams_;
  std::map<uint64_t, Last> events_;
  std::map<std::pair<uint64_t, int>, Last> implicit_;  // By block, and by thread or -1.
};

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_DEVICE_GRID_STREAMS_H_

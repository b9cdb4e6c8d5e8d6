// Which device and stream a call from Python runs on.
//
// A call runs on the GPU of its first operand that is on one, and otherwise on the host. The stream
// is PyTorch's current one if PyTorch uses CUDA, and otherwise CUDA's default stream. All of this
// needs the GIL, except where it says otherwise.

#ifndef STRIDEWISE_PYTHON_BINDINGS_RUNTIME_DEVICES_H_
#define STRIDEWISE_PYTHON_BINDINGS_RUNTIME_DEVICES_H_

#include <cstdint>
#include <memory>

#include "stridewise/core/memory/device.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::python {

// One call on this thread. Python code that it runs may make others meanwhile.
class CallScope {
 public:
  CallScope() noexcept;
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();

 private:
  int outer_gpu_;
};

void NoteOperand(Device device);

// Null if the call runs on the host. Raises what a kernel of an earlier call has reported.
std::shared_ptr<const Context> GpuContextOfCall();

std::shared_ptr<const Context> GpuContext(int gpu);

// As DLPack numbers a stream: 1 for the default one.
uintptr_t CurrentStream(int gpu);

// PyTorch and we reuse freed memory in the order of the stream, so a kernel need not keep its
// operands. Another library may reuse it at once. So kernels keep their operands while any such
// memory is imported, which these count. They need no GIL.
void NoteForeignImport();
void NoteForeignReturn();

}  // namespace stridewise::python

#endif  // STRIDEWISE_PYTHON_BINDINGS_RUNTIME_DEVICES_H_

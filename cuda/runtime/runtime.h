// The few things that a stream needs of a device. There are two: CUDA's runtime, and the host
// executor. All that is above this line is common to both, and so is tested without a GPU.

#ifndef STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_
#define STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/memory/device.h"
#include "stridewise/cuda/launch.h"

namespace stridewise::cuda {

// Work that was captured. It must not outlive its Runtime.
class Recording {
 public:
  virtual ~Recording() = default;

  // Adds all of it to the stream.
  virtual absl::Status Launch() = 0;
};

// Methods only add work to one stream, unless they say otherwise. They are thread-safe.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Device device() const = 0;

  // Device memory, on a multiple of 256. The next Synchronize reports a failure to free.
  virtual absl::StatusOr<std::byte*> Allocate(int64_t nbytes) = 0;
  virtual void Free(std::byte* memory, int64_t nbytes) = 0;
  // Gives back the freed memory that the device should not keep for reuse. Waits if there is any.
  virtual absl::Status Trim() = 0;

  // Host memory that Copy can use without waiting. These take effect at once.
  virtual absl::StatusOr<std::byte*> AllocateStaging(int64_t nbytes) = 0;
  virtual void FreeStaging(std::byte* memory) = 0;

  // A few bytes of the host's that kernels can write. These take effect at once, in a capture too.
  virtual absl::StatusOr<std::byte*> AllocateMapped(int64_t nbytes) = 0;
  virtual void FreeMapped(std::byte* memory) = 0;

  // Either side may be the host's, and must then stay until the copy has ended.
  virtual absl::Status Copy(std::byte* dst, const std::byte* src, int64_t nbytes) = 0;
  virtual absl::Status Zero(std::byte* dst, int64_t nbytes) = 0;

  // The caller has checked the shape against a GPU's limits.
  virtual absl::Status Launch(const internal::LaunchCall& call) = 0;

  // Adds a mark to the stream and returns its number, from 1; and counts the marks that the device
  // has passed, without waiting.
  virtual absl::StatusOr<int64_t> Mark() = 0;
  virtual absl::StatusOr<int64_t> MarksPassed() = 0;

  // Waits.
  virtual absl::Status Synchronize() = 0;

  // Between the first two, work is recorded and not run, and Allocate takes effect at once. The
  // stream's owner may capture it too, which is what Capturing tells. Allocate and Free are then
  // recorded like any other work. The next Synchronize reports a failure to tell.
  virtual absl::Status BeginCapture() = 0;
  virtual absl::StatusOr<std::unique_ptr<Recording>> EndCapture() = 0;
  virtual bool Capturing() = 0;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_

// The few things that a stream needs of a device. There are two: CUDA's runtime, and the host
// executor. All that is above this line is common to both, and so is tested without a GPU.

#ifndef STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_
#define STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/memory/device.h"
#include "stridewise/cuda/launch.h"

namespace stridewise::cuda {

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
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_RUNTIME_RUNTIME_H_

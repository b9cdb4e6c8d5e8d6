// Times each kernel on a device, beside a device-to-device copy.

#ifndef STRIDEWISE_TOOLS_GPU_CHECK_TIMINGS_H_
#define STRIDEWISE_TOOLS_GPU_CHECK_TIMINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/ops/context.h"

namespace stridewise::gpu_check {

struct Timing {
  double copy_fraction() const { return copy_seconds / seconds; }

  std::string name;
  int64_t bytes;                 // Read and written, each counted once.
  double seconds;                // For one call, the host's part included.
  double copy_seconds;           // For a copy with as much traffic.
  std::optional<double> target;  // The least copy_fraction that is expected on an H100.
  // The case of PyTorch's that this stands beside, and the least share of its speed that is
  // expected.
  std::string peer = name;
  std::optional<double> peer_target = std::nullopt;
};

// Most operands are `side` x `side`, a multiple of 128. Each figure is the best of `rounds`, in
// which the kernel and the copy take turns, `calls` at a time.
absl::StatusOr<std::vector<Timing>> TimeKernels(const Context& device, int64_t side, int rounds,
                                                int calls);

}  // namespace stridewise::gpu_check

#endif  // STRIDEWISE_TOOLS_GPU_CHECK_TIMINGS_H_

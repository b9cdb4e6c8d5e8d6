// Runs one launch on the calling thread: a fiber for each CUDA thread, one block at a time.

#ifndef STRIDEWISE_CUDA_EXECUTOR_GRID_H_
#define STRIDEWISE_CUDA_EXECUTOR_GRID_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "stridewise/cuda/executor/memory.h"
#include "stridewise/cuda/launch_shape.h"

namespace stridewise::cuda::executor {

struct Grid {
  LaunchShape shape;  // Within a GPU's limits.
  std::function<void()> thread;
  std::span<const Region> buffers;
  std::span<const Region> arguments;  // Also accessible, but never named in a message.
  uint64_t schedule;
  bool allow_early_exit;
};

// Stops at the first fault and describes it. Empty if there was none.
std::string RunGrid(const Grid& grid);

}  // namespace stridewise::cuda::executor

#endif  // STRIDEWISE_CUDA_EXECUTOR_GRID_H_

// What a user may choose about a run.

#ifndef STRIDEWISE_CUDA_CUDART_SETTINGS_H_
#define STRIDEWISE_CUDA_CUDART_SETTINGS_H_

#include <array>
#include <cstdint>

#include "stridewise/cuda/interpreter/launch.h"

namespace stridewise::cuda::cudart {

struct Settings {
  int architecture = 80;  // 80 poses as an A100, and 90 as an H100.

  // As in interpreter::Launch. Under schedule 0, streams also run in the order of their calls.
  uint64_t schedule = 2;
  interpreter::EarlyExit early_exit = interpreter::EarlyExit::kByReturn;
  bool may_copy_unwritten = false;

  // Parts of names, with a line feed after each. The kernels that have one in theirs are exempt,
  // as in interpreter::Launch. It is an array because processes share these settings.
  std::array<char, 1024> exempt = {};
  // Whether device memory may still be allocated at cudaDeviceReset, or when the process ends.
  bool may_leak = false;
  // Whether a finding is kept off standard error unless the process ends with it still untaken.
  bool quiet = false;
  // Whether an observer is told the Counts of each kernel.
  bool counts = false;
};

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_SETTINGS_H_

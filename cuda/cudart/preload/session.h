// What `stridewise cuda-check` shares with the processes that it checks: one file, whose path is in
// an environment variable.
//
// The file starts with a Session, which each process maps. They append their findings and counts
// after it, one line of JSON each, and hold a shared flock on it for as long as they live. Nothing
// is thus lost however a process ends, and the command can wait for those that outlive the program.

#ifndef STRIDEWISE_CUDA_CUDART_PRELOAD_SESSION_H_
#define STRIDEWISE_CUDA_CUDART_PRELOAD_SESSION_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "stridewise/cuda/counts.h"
#include "stridewise/cuda/cudart/settings.h"

namespace stridewise::cuda::cudart {

inline constexpr char kSessionVariable[] = "STRIDEWISE_CUDA_CHECK";

// A line with the key "counts" has these there, and a "kernel". Any other line is a finding.
using CountWords = std::array<uint64_t, sizeof(Counts) / sizeof(uint64_t)>;

struct Session {
  Settings settings;
  std::atomic<int64_t> kernels_queued = 0;  // At this moment.
  std::atomic<int64_t> kernels_run = 0;
};

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_PRELOAD_SESSION_H_

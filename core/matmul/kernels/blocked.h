// The blocked, threaded matrix product: the loops around pack.h and panel.h.

#ifndef STRIDEWISE_CORE_MATMUL_KERNELS_BLOCKED_H_
#define STRIDEWISE_CORE_MATMUL_KERNELS_BLOCKED_H_

#include "absl/status/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/matmul/kernels/args.h"

namespace stridewise::cpu {

// Takes up to 2 MiB of heap for each thread. Without it: ResourceExhausted, and nothing is written.
absl::Status BlockedMatmul(const MatmulArgs& args, const CpuTuning& tuning, ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MATMUL_KERNELS_BLOCKED_H_

// Requantizes the formats that have no shortcut from codes to codes. Their values are made a part
// at a time, and go no further than the cache.

#ifndef STRIDEWISE_CORE_MX_KERNELS_REQUANTIZE_BLOCKS_H_
#define STRIDEWISE_CORE_MX_KERNELS_REQUANTIZE_BLOCKS_H_

#include "absl/status/status.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::cpu {

// No block may span a whole dimension. Keeps 264 KiB for each thread that calls it, and fails if
// there is no such memory to be had.
absl::Status RequantizeBlocks(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                              ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_REQUANTIZE_BLOCKS_H_

// Chooses how a copy or a cast is cut into tiles, and which kernel takes them.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_COPY_H_
#define STRIDEWISE_CORE_OPS_KERNELS_COPY_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise::cpu {

void RunCopy(const CopyArgs& args, const CpuTuning& tuning, ThreadPool& pool);
void RunCopies(const CopyManyArgs& list, const CpuTuning& tuning, ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_OPS_KERNELS_COPY_H_

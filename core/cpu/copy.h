// Chooses how a copy or a cast is cut into tiles, and which kernel takes them.

#ifndef STRIDEWISE_CORE_CPU_COPY_H_
#define STRIDEWISE_CORE_CPU_COPY_H_

#include "absl/types/span.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/args.h"
#include "stridewise/core/kernel/thread_pool.h"

namespace stridewise::cpu {

void RunCopy(const CopyArgs& args, const CpuTuning& tuning, ThreadPool& pool);
void RunCopies(absl::Span<const CopyArgs> copies, const CpuTuning& tuning, ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_CPU_COPY_H_

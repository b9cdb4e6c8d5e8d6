// The CPU backend's elementwise arithmetic and sums, over any layout.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_H_
#define STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise::cpu {

void RunBinary(const BinaryArgs& args, const CpuTuning& tuning, ThreadPool& pool);

// Neither the tuning nor the number of threads changes the order of the additions.
void RunSum(const SumArgs& args, const CpuTuning& tuning, ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_H_

// The CPU backend's kernels for lists of MX matrices: cuts them into strips of 32 rows, and spreads
// those over threads.

#ifndef STRIDEWISE_CORE_MX_KERNELS_MATRICES_H_
#define STRIDEWISE_CORE_MX_KERNELS_MATRICES_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::cpu {

void QuantizeMxMatrices(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning,
                        ThreadPool& pool);
void RequantizeMxMatrices(const RequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                          ThreadPool& pool);
void DequantizeMxMatrices(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                          ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_MATRICES_H_

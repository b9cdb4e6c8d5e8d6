// The vector kernels for rowwise MXFP8 with compact scales: one loop over blocks, of any rank.

#ifndef STRIDEWISE_CORE_MX_KERNELS_ROWS_H_
#define STRIDEWISE_CORE_MX_KERNELS_ROWS_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::cpu {

void QuantizeMxRows(const QuantizeMxArgs& args, const CpuTuning& tuning, ThreadPool& pool);
void DequantizeMxRows(const DequantizeMxArgs& args, const CpuTuning& tuning, ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_ROWS_H_

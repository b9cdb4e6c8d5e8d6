// The CPU backend's kernels for lists of matrices in any block format. matrices.h is quicker for
// MX, whose scales need no multiply.

#ifndef STRIDEWISE_CORE_MX_KERNELS_BLOCKS_H_
#define STRIDEWISE_CORE_MX_KERNELS_BLOCKS_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::cpu {

// The options are not IsPlainMx.
void QuantizeBlocks(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning, ThreadPool& pool);
void DequantizeBlocks(const DequantizeMxMatricesArgs& args, const CpuTuning& tuning,
                      ThreadPool& pool);
void LargestMagnitudes(const LargestMagnitudesArgs& args, const CpuTuning& tuning,
                       ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_BLOCKS_H_

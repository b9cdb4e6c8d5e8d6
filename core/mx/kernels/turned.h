// Quantizes matrices whose memory runs down their columns, such as the transpose of a row-major
// one.
//
// To turn a matrix is to take its transpose, whose rows are packed, and to exchange its rowwise and
// columnwise forms. Only the codes must then be transposed, and they are at most half the bytes.

#ifndef STRIDEWISE_CORE_MX_KERNELS_TURNED_H_
#define STRIDEWISE_CORE_MX_KERNELS_TURNED_H_

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"
#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::cpu {

using QuantizeKernel = void (*)(const QuantizeMxMatricesArgs&, const CpuTuning&, ThreadPool&);

// Whether QuantizeTurned takes them all, and is then the faster way.
bool RepaysTurning(const QuantizeMxMatricesArgs& args);

// Gives the same bytes as `quantize`, which it calls on turned parts. Keeps 544 KiB for each thread
// that calls it, and is slow if there is no such memory to be had.
void QuantizeTurned(const QuantizeMxMatricesArgs& args, const CpuTuning& tuning, ThreadPool& pool,
                    QuantizeKernel quantize);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_MX_KERNELS_TURNED_H_

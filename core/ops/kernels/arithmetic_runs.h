// Arithmetic on packed runs of float32, float64 or int64. Integers wrap.

#ifndef STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_
#define STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/tile.h"
#include "stridewise/core/ops/kernels/args.h"

namespace stridewise::cpu {

// dst[i] = a[i] op b[i]. An input may be `dst` itself.
void BinaryRun(BinaryOp op, DType dtype, std::byte* dst, const std::byte* a, const std::byte* b,
               int64_t count, Stores stores);

// The totals of both float types are float64.

// totals[i] += terms[i].
void AccumulateRun(std::byte* totals, const std::byte* terms, DType dtype, int64_t count);

// *total += terms[0] + ... + terms[count - 1].
void SumRun(std::byte* total, const std::byte* terms, DType dtype, int64_t count);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_OPS_KERNELS_ARITHMETIC_RUNS_H_

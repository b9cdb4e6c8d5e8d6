// Whether a GPU's scaled matrix product would take two operands as they lie in memory.
//
//   CheckGpuScaledMm(tokens, weights);
//   // InvalidArgument: "scaled_mm on a GPU: b must be column-major, but has strides (48, 1)"
//
// The CPU takes any layout, so code that passes there can still be refused on a device. This check
// needs no GPU and reads no element.

#ifndef STRIDEWISE_CORE_MATMUL_GPU_RULES_H_
#define STRIDEWISE_CORE_MATMUL_GPU_RULES_H_

#include "absl/status/status.h"
#include "stridewise/core/matmul/operand.h"

namespace stridewise {

// `a` is (M, K) and `b` is (K, N); either may be a stack, as the weights of a grouped product are.
// InvalidArgument names every rule that they break:
//  - Both are 8-bit floats, or both are MX; not both are E5M2; E2M1 meets only E2M1.
//  - K and N are multiples of 16.
//  - `a` is row-major and `b` column-major, without overlap, and each row of `a` and column of `b`
//    starts on a multiple of 16 bytes. An empty operand is exempt.
//  - MX blocks run along K, and their scales are swizzled and contiguous.
// NVFP4 counts as MX here. Unimplemented for FP8 blocks, whose rules for scales are not known.
absl::Status CheckGpuScaledMm(const MatmulOperand& a, const MatmulOperand& b);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MATMUL_GPU_RULES_H_

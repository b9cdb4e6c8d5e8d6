// Matrix products of plain and quantized operands.
//
//   SW_ASSIGN_OR_RETURN(MxTensor packed, QuantizeMx(context, weights));  // (N, K)
//   SW_ASSIGN_OR_RETURN(Tensor y, Matmul(context, x, Transposed(packed)));
//
// An operand is float32, bfloat16, float16, an 8-bit float, or quantized in any format, direction
// and scale layout, and the two need not match. Each may have any layout and alignment, and may be
// empty. A result is float32, bfloat16 or float16. A call that fails has written nothing.
//
// Elements are decoded to float32. Their products are summed in short float32 blocks, and long sums
// carry those into float64. Unless something overflows, a sum of K products differs from the exact
// one by at most
//
//   min(K, 128) * 2^-23 * sum(|a| * |b|) + K * 2^-125
//
// before it is rounded once to the result's type. A scale that is the same all along the sum, such
// as NVFP4's tensor scale, is applied to the sum instead. Each operand that has one adds
// 2^-22 * sum(|a| * |b|), and multiplies the last term by that scale. bfloat16 dot instructions
// also read elements below 2^-126 as zero. On one backend and processor, a result depends only on
// its row of `a` and its column of `b`: not on layouts, threads, or the other rows and columns.
// NaNs may differ in their bits.
//
// On CUDA the sums stay in float32, and their order depends on sizes and layouts. docs/matmul.md
// has that bound.

#ifndef STRIDEWISE_CORE_MATMUL_MATMUL_H_
#define STRIDEWISE_CORE_MATMUL_MATMUL_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/matmul/operand.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// (..., M, K) times (..., K, N), as a row-major (..., M, N). As in PyTorch, the leading sizes
// broadcast, and a plain vector is a row on the left or a column on the right, which the result
// then lacks.
//
// By default, operands of 8 bits or fewer do not affect the result's type: it is that of the
// others, float32 if they differ, and bfloat16 if there are none.
absl::StatusOr<Tensor> Matmul(const Context& context, const MatmulOperand& a,
                              const MatmulOperand& b, std::optional<DType> dtype = std::nullopt);

// The same into a tensor of the result's sizes. It may overlap an operand, as in Copy.
absl::Status MatmulInto(const Context& context, const Tensor& out, const MatmulOperand& a,
                        const MatmulOperand& b);

struct ScaledMmOptions {
  // N floating-point values, added to every row.
  std::optional<Tensor> bias = std::nullopt;
  DType dtype = DType::kBFloat16;
};

// PyTorch's _scaled_mm: (a * scale_a) times (b * scale_b), plus the bias. `a` (M, K) and `b` (K, N)
// hold 8-bit floats. Both scales are of one type:
//  - float32: one element; or one for each row of `a`, (M, 1), and each column of `b`, (1, N); or
//    one for each block of 1 x 128 along K, or of 128 x 128.
//  - float8_e8m0fnu or uint8, for MX blocks along K: (M, K / 32) and (K / 32, N), or swizzled and
//    of rank 1. An operand may then hold pairs of E2M1 along K.
//  - float8_e4m3fn, for NVFP4 without a tensor scale: the same with 16 in place of 32.
absl::StatusOr<Tensor> ScaledMm(const Context& context, const Tensor& a, const Tensor& b,
                                const Tensor& scale_a, const Tensor& scale_b,
                                const ScaledMmOptions& options = {});

// The same into a tensor of the result's sizes. It may overlap an operand, as in Copy.
absl::Status ScaledMmInto(const Context& context, const Tensor& out, const Tensor& a,
                          const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                          const std::optional<Tensor>& bias = std::nullopt);

// Whether ScaledMm takes these scales for those of blocks, and not of rows, columns or tensors.
bool HasBlockScales(const Tensor& a, const Tensor& b, const Tensor& scale_a, const Tensor& scale_b);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_MATMUL_MATMUL_H_

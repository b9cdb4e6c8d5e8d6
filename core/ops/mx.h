// Quantized tensors: narrow floats with one scale for each block. The formats are MXFP8, MXFP4,
// NVFP4 and block-scaled FP8, and numeric/block_format.h lists them.
//
//   SW_ASSIGN_OR_RETURN(MxTensor packed, QuantizeMx(context, weights));  // MXFP8.
//   SW_ASSIGN_OR_RETURN(MxTensor small, QuantizeMx(context, weights, MxOptions::For(kNvFp4)));
//   SW_ASSIGN_OR_RETURN(Tensor restored, DequantizeMx(context, packed, DType::kBFloat16));
//
// Values are float32, bfloat16 or float16, of sizes (..., M, N): a stack of matrices. A block at
// the edge of a matrix may be short, and is quantized as if zeros followed, except that:
//  - Rowwise, N is a multiple of 32 for MX and of 16 for NVFP4.
//  - N is even for E2M1.
// Rowwise with compact scales, rank 1 will do.
//
// Every operand may have any layout and alignment, and may be empty. numeric/mx_options.h has the
// options. A call that fails has written nothing.

#ifndef STRIDEWISE_CORE_OPS_MX_H_
#define STRIDEWISE_CORE_OPS_MX_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/numeric/mx_block.h"
#include "stridewise/core/numeric/mx_options.h"
#include "stridewise/core/numeric/mx_scales.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// The inverse of MxDataType. InvalidArgument for other types.
absl::StatusOr<MxElement> MxElementOf(DType data_type);

// The format that data of this type has if the caller names none: uint8 is taken for MXFP4. For a
// type that no format has it returns kMxFp8, and the check of the data then fails.
BlockFormat DefaultBlockFormat(DType data_type);

// The sizes of the scales for values of `sizes`. With B = ceil(M / 32), and up(x, n) for x rounded
// up to a multiple of n, those of an MX format are:
//
//              rowwise                              columnwise
//   compact    (..., M, N / 32)                     (..., B, N)
//   padded     (..., up(M, 128), up(N / 32, 4))     (..., up(B, 4), up(N, 128))
//   swizzled   (..., up(M, 128) * up(N / 32, 4))    (..., up(B, 4) * up(N, 128))
//
// NVFP4 has 16 in place of 32. FP8 has only compact scales, one for each block, so (..., M, 1) if
// a block is a row. Quantizing sets padding to 0, and nothing reads it.
absl::StatusOr<IntVector> MxScaleSizes(IntSpan sizes, MxDirection direction, MxScaleLayout layout,
                                       const BlockFormat& format = kMxFp8);

struct MxTensor {
  // InvalidArgument unless the fields fit each other. The methods below assume that they do.
  absl::Status Check() const;

  MxElement element() const { return format.element; }

  // The sizes of the values.
  IntVector sizes() const;

  // Finds a block's scale from the first scale of its matrix. Needs rank 2 or more.
  MxScaleMap scale_map() const;

  // `data`, `scales`, and `tensor_scale` if there is one.
  absl::InlinedVector<Tensor, 3> buffers() const;

  // Views, as those of a Tensor of the values. They copy nothing, so InvalidArgument if a cut would
  // split a block, a byte or a tile of scales. A block that is a whole row or matrix may be cut.
  // Select takes a matrix of a stack, or a row where that leaves a valid tensor.
  absl::StatusOr<MxTensor> Select(int64_t dim, int64_t index) const;
  absl::StatusOr<MxTensor> Narrow(int64_t dim, int64_t start, int64_t length) const;
  absl::StatusOr<std::vector<MxTensor>> Split(int64_t length, int64_t dim = 0) const;
  absl::StatusOr<std::vector<MxTensor>> SplitWithSizes(IntSpan lengths, int64_t dim = 0) const;

  // float8_e4m3fn or float8_e5m2 of sizes (..., M, N). For E2M1, uint8 or float4_e2m1fn_x2 of sizes
  // (..., M, N / 2).
  Tensor data;
  // Of the format's type and MxScaleSizes. uint8 may stand in for a type of one byte.
  Tensor scales;
  MxDirection direction = MxDirection::kRowwise;
  MxScaleLayout scale_layout = MxScaleLayout::kCompact;
  // The default is taken once, at construction. Assigning to `data` does not change it.
  BlockFormat format = DefaultBlockFormat(data.dtype());
  // Present just for NVFP4: float32 of sizes (...), one for each matrix. Expand shares one.
  std::optional<Tensor> tensor_scale = std::nullopt;
  // Set in a view that has a scale in common with elements outside it. Quantizing into it would
  // change those, and is refused.
  bool shares_scales = false;
};

// New results are row-major, which is what readers of the format expect.
absl::StatusOr<MxTensor> QuantizeMx(const Context& context, const Tensor& values,
                                    MxOptions options = {},
                                    MxDirection direction = MxDirection::kRowwise,
                                    MxScaleLayout scale_layout = MxScaleLayout::kCompact);
absl::StatusOr<Tensor> DequantizeMx(const Context& context, const MxTensor& mx,
                                    DType dtype = DType::kFloat32);

// The same into existing tensors of the right sizes and types. An output may overlap an input, as
// in Copy; outputs must not overlap each other.
absl::Status QuantizeMxInto(const Context& context, const MxTensor& out, const Tensor& values,
                            MxOptions options = {});
absl::Status DequantizeMxInto(const Context& context, const Tensor& out, const MxTensor& mx);

struct MxPair {
  MxTensor rowwise;
  MxTensor columnwise;
};

// Both directions, with the bits that two calls would give. They share their passes over `values`,
// unless a block is a whole row.
absl::StatusOr<MxPair> QuantizeMxBothWays(const Context& context, const Tensor& values,
                                          MxOptions options = {},
                                          MxScaleLayout scale_layout = MxScaleLayout::kCompact);
absl::Status QuantizeMxBothWaysInto(const Context& context, const MxPair& out, const Tensor& values,
                                    MxOptions options = {});

// Quantizes the float32 values of `mx` anew. That rounds twice, so it may differ from quantizing
// the original.
absl::StatusOr<MxTensor> RequantizeMx(const Context& context, const MxTensor& mx,
                                      MxOptions options = {},
                                      MxDirection direction = MxDirection::kColumnwise,
                                      MxScaleLayout scale_layout = MxScaleLayout::kCompact);

// The same data, not copied, with a new copy of its scales in `scale_layout`.
absl::StatusOr<MxTensor> ConvertMxScales(const Context& context, const MxTensor& mx,
                                         MxScaleLayout scale_layout);

// The largest finite magnitude of each matrix, as float32 of sizes (...): what MxOptions::amax
// takes. It is 0 for a matrix that has no finite value.
absl::StatusOr<Tensor> LargestMagnitudes(const Context& context, const Tensor& values);

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_OPS_MX_H_

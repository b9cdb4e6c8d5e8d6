#include <cstdint>
#include <utility>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/matmul/products.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/addresses.h"

namespace stridewise {
namespace {

using internal::Products;

// Whether a float32 scale is for the whole of `data`, or for each of its lines along K, which is
// its dimension `depth_dim`.
bool ScalesLines(const Tensor& data, const Tensor& scale, int depth_dim) {
  if (scale.numel() == 1 || data.rank() != 2) return true;
  return scale.rank() == 2 && scale.sizes()[depth_dim] == 1 &&
         scale.sizes()[1 - depth_dim] == data.sizes()[1 - depth_dim];
}

absl::Status CheckFp8(const Tensor& data) {
  if (data.dtype() == DType::kFloat8E4M3 || data.dtype() == DType::kFloat8E5M2) {
    return absl::OkStatus();
  }
  return InvalidArgument("must be float8_e4m3fn or float8_e5m2, not ", data.dtype());
}

// Gives `mx`, in which K is last, the format that its scales imply.
absl::Status InferFormat(const Context& context, MxTensor& mx, bool transposed) {
  if (mx.scales.dtype() != DType::kFloat32) {
    if (mx.scales.rank() == 1) mx.scale_layout = MxScaleLayout::kSwizzled;
    if (mx.scales.dtype() != DType::kFloat8E4M3) return absl::OkStatus();
    mx.format = kNvFp4;
    SW_ASSIGN_OR_RETURN(mx.tensor_scale, Empty(context, {}, DType::kFloat32));
    return Fill(context, *mx.tensor_scale, 1.0);
  }
  SW_RETURN_IF_ERROR(CheckFp8(mx.data));
  if (mx.scales.numel() == 1) mx.scales = *mx.scales.View({1, 1});
  for (const BlockShape block : {kBlockMatrix, kBlockRow, kBlock1x128, kBlock128x128}) {
    mx.format = Fp8Format(block, DType::kFloat32, mx.element());
    if (mx.Check().ok()) return absl::OkStatus();
  }
  const auto sizes = [&](BlockShape block) {
    IntVector wanted =
        *MxScaleSizes(mx.data.sizes(), mx.direction, mx.scale_layout, Fp8Format(block));
    if (transposed) std::swap(wanted[0], wanted[1]);
    return FormatInts(wanted);
  };
  return InvalidArgument("its scale needs one element or sizes ", sizes(kBlockRow), ", or ",
                         sizes(kBlock1x128), " or ", sizes(kBlock128x128), " for blocks of 128");
}

// `data` with its scales if they belong to blocks. `depth_dim` is where K lies in it.
absl::StatusOr<MatmulOperand> OperandOf(const Context& context, const Tensor& data,
                                        const Tensor& scale, int depth_dim, bool blocks) {
  if (data.rank() != 2) return InvalidArgument("sizes ", FormatInts(data.sizes()), " are not 2-D");
  if (!blocks) {
    SW_RETURN_IF_ERROR(CheckFp8(data));
    return data;
  }
  MxTensor mx{data, scale};
  if (depth_dim == 0) {
    mx.data = *data.Transpose(0, 1);
    if (scale.rank() == 2) mx.scales = *scale.Transpose(0, 1);
  }
  SW_RETURN_IF_ERROR(InferFormat(context, mx, depth_dim == 0));
  if (depth_dim == 1) {
    SW_RETURN_IF_ERROR(mx.Check());
    return mx;
  }
  SW_RETURN_IF_ERROR(mx.Check(), "transposed");
  return Transposed(mx);
}

// One scale, or one for each line, spread over `out`.
absl::StatusOr<MatmulInput> PinScale(Products& products, const Tensor& scale, const Tensor& out) {
  SW_ASSIGN_OR_RETURN(const Tensor spread,
                      (scale.numel() == 1 ? scale.Squeeze() : scale).Expand(out.sizes()));
  return products.Pin(spread);
}

absl::StatusOr<MatmulInput> PinBias(const Context& context, Products& products, const Tensor& bias,
                                    const Tensor& out) {
  if (!IsFloating(bias.dtype()) || bias.sizes() != out.sizes().subspan(1)) {
    return InvalidArgument("must be floating-point of sizes ", FormatInts(out.sizes().subspan(1)),
                           ", not ", bias.dtype(), " of ", FormatInts(bias.sizes()));
  }
  SW_ASSIGN_OR_RETURN(const Tensor floats, Cast(context, bias, DType::kFloat32));
  SW_ASSIGN_OR_RETURN(const Tensor spread, floats.Expand(out.sizes()));
  return products.Pin(spread);
}

absl::StatusOr<Tensor> Multiply(const Context& context, const Tensor& a, const Tensor& b,
                                const Tensor& scale_a, const Tensor& scale_b,
                                const ScaledMmOptions& options, const Tensor* into) {
  const auto kind = [](const Tensor& scale) {
    return scale.dtype() == DType::kUInt8 ? DType::kFloat8E8M0 : scale.dtype();
  };
  const DType scales = kind(scale_a);
  if (scales != kind(scale_b) ||
      (scales != DType::kFloat32 && scales != DType::kFloat8E8M0 && scales != DType::kFloat8E4M3)) {
    return InvalidArgument(
        "both scales must be float32, both MX block scales or both "
        "float8_e4m3fn, but they are ",
        scale_a.dtype(), " and ", scale_b.dtype());
  }
  const bool blocks = HasBlockScales(a, b, scale_a, scale_b);
  SW_ASSIGN_OR_RETURN(const MatmulOperand left, OperandOf(context, a, scale_a, 1, blocks), "a");
  SW_ASSIGN_OR_RETURN(const MatmulOperand right, OperandOf(context, b, scale_b, 0, blocks), "b");
  if (left.sizes()[1] != right.sizes()[0]) {
    return internal::CannotMultiply(left.sizes(), right.sizes(), "the summed sizes differ");
  }
  const int64_t rows = a.sizes()[0];
  const int64_t cols = b.sizes()[1];
  SW_ASSIGN_OR_RETURN(const DType type, internal::ResultType(a.dtype(), b.dtype(), options.dtype));
  if (into != nullptr) SW_RETURN_IF_ERROR(internal::CheckOutput(context, *into, {rows, cols}));
  const auto overlaps = [&](const Tensor& operand) { return internal::MayOverlap(*into, operand); };
  const bool direct = into != nullptr && !overlaps(a) && !overlaps(b) && !overlaps(scale_a) &&
                      !overlaps(scale_b) && !(options.bias && overlaps(*options.bias));
  SW_ASSIGN_OR_RETURN(Tensor out, direct ? *into : Empty(context, {rows, cols}, type));

  Products products(context);
  MatmulEpilogue epilogue;
  if (!blocks) {
    SW_ASSIGN_OR_RETURN(epilogue.a_scale, PinScale(products, scale_a, out), "scale_a");
    SW_ASSIGN_OR_RETURN(epilogue.b_scale, PinScale(products, scale_b, out), "scale_b");
  }
  if (options.bias.has_value()) {
    SW_ASSIGN_OR_RETURN(epilogue.bias, PinBias(context, products, *options.bias, out), "bias");
  }
  SW_RETURN_IF_ERROR(products.Add(out, left, right));
  SW_RETURN_IF_ERROR(products.Run(epilogue));
  if (into != nullptr && !direct) SW_RETURN_IF_ERROR(Copy(context, *into, out));
  return out;
}

}  // namespace

bool HasBlockScales(const Tensor& a, const Tensor& b, const Tensor& scale_a,
                    const Tensor& scale_b) {
  return scale_a.dtype() != DType::kFloat32 || !ScalesLines(a, scale_a, 1) ||
         !ScalesLines(b, scale_b, 0);
}

absl::StatusOr<Tensor> ScaledMm(const Context& context, const Tensor& a, const Tensor& b,
                                const Tensor& scale_a, const Tensor& scale_b,
                                const ScaledMmOptions& options) {
  SW_ASSIGN_OR_RETURN(Tensor out, Multiply(context, a, b, scale_a, scale_b, options, nullptr),
                      "scaled_mm");
  return out;
}

absl::Status ScaledMmInto(const Context& context, const Tensor& out, const Tensor& a,
                          const Tensor& b, const Tensor& scale_a, const Tensor& scale_b,
                          const std::optional<Tensor>& bias) {
  return Annotate(Multiply(context, a, b, scale_a, scale_b, {bias, out.dtype()}, &out).status(),
                  "scaled_mm");
}

}  // namespace stridewise

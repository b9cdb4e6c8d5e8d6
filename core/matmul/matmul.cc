#include "stridewise/core/matmul/matmul.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/products.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"

namespace stridewise {
namespace {

using internal::Products;

// Keeps what describes a long stack of small matrices in the cache.
constexpr int64_t kMaxProductsPerRun = 512;

absl::StatusOr<IntVector> ResultSizes(const MatmulOperand& a, const MatmulOperand& b) {
  SW_RETURN_IF_ERROR(internal::CheckOperand(a), "a");
  SW_RETURN_IF_ERROR(internal::CheckOperand(b), "b");
  const IntVector left = a.sizes();
  const IntVector right = b.sizes();
  const auto mismatch = [&](const char* cause) {
    return internal::CannotMultiply(left, right, cause);
  };
  // Counts from the last dimension, which is 1. Missing ones have size 1.
  const auto from_end = [](const IntVector& sizes, int64_t i) {
    return i <= std::ssize(sizes) ? sizes[sizes.size() - i] : 1;
  };
  if (left.back() != from_end(right, right.size() == 1 ? 1 : 2)) {
    return mismatch("the summed sizes differ");
  }
  IntVector result;
  for (int64_t i = std::max(std::ssize(left), std::ssize(right)); i > 2; --i) {
    const int64_t x = from_end(left, i);
    const int64_t y = from_end(right, i);
    if (x != y && x != 1 && y != 1) return mismatch("the leading sizes do not broadcast");
    result.push_back(x == 1 ? y : x);
  }
  if (left.size() > 1) result.push_back(from_end(left, 2));
  if (right.size() > 1) result.push_back(right.back());
  return result;
}

// The part of `operand` that goes with entry `index` of the first dimension of `out`.
absl::StatusOr<MatmulOperand> Broadcast(const MatmulOperand& operand, const Tensor& out,
                                        int64_t index) {
  if (operand.data().rank() < out.rank()) return operand;
  return internal::SelectMatrix(operand, operand.data().sizes()[0] == 1 ? 0 : index);
}

absl::Status AddStack(Products& products, const Tensor& out, const MatmulOperand& a,
                      const MatmulOperand& b) {
  if (out.rank() == 2) return products.Add(out, a, b);
  if (out.rank() == 3) {
    for (int64_t first = 0; first < out.sizes()[0]; first += kMaxProductsPerRun) {
      const int64_t count = std::min(kMaxProductsPerRun, out.sizes()[0] - first);
      if (products.size() + count > kMaxProductsPerRun) SW_RETURN_IF_ERROR(products.Run());
      SW_RETURN_IF_ERROR(products.AddEach(out, a, b, first, count));
    }
    return absl::OkStatus();
  }
  for (int64_t i = 0; i < out.sizes()[0]; ++i) {
    SW_ASSIGN_OR_RETURN(const Tensor part, out.Select(0, i));
    SW_ASSIGN_OR_RETURN(const MatmulOperand left, Broadcast(a, out, i));
    SW_ASSIGN_OR_RETURN(const MatmulOperand right, Broadcast(b, out, i));
    SW_RETURN_IF_ERROR(AddStack(products, part, left, right));
  }
  return absl::OkStatus();
}

// Views a stack as one tall matrix where the strides allow, so that `b` is decoded once.
void MergeRows(Tensor& out, MatmulOperand& a, const MatmulOperand& b) {
  if (out.rank() == 2 || b.data().rank() != 2 || a.mx() != nullptr || a.transposed()) return;
  const int64_t rows = out.numel() / out.sizes().back();
  const absl::StatusOr<Tensor> tall_out = out.View({rows, out.sizes().back()});
  const absl::StatusOr<Tensor> tall_a = a.data().View({rows, a.data().sizes().back()});
  if (!tall_out.ok() || !tall_a.ok()) return;
  out = *tall_out;
  a = *tall_a;
}

// `out` has the result's sizes, and lies apart from the operands.
absl::Status Multiply(const Context& context, Tensor out, MatmulOperand a, MatmulOperand b) {
  if (out.empty()) return absl::OkStatus();
  if (b.data().rank() == 1) {
    SW_ASSIGN_OR_RETURN(b, b.data().Unsqueeze(1));
    SW_ASSIGN_OR_RETURN(out, out.Unsqueeze(-1));
  }
  if (a.data().rank() == 1) {
    SW_ASSIGN_OR_RETURN(a, a.data().Unsqueeze(0));
    SW_ASSIGN_OR_RETURN(out, out.Unsqueeze(-2));
  }
  MergeRows(out, a, b);
  Products products(context);
  SW_RETURN_IF_ERROR(AddStack(products, out, a, b));
  return products.Run();
}

constexpr char kMatmul[] = "matmul";

}  // namespace

absl::StatusOr<Tensor> Matmul(const Context& context, const MatmulOperand& a,
                              const MatmulOperand& b, std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(const IntVector sizes, ResultSizes(a, b), kMatmul);
  SW_ASSIGN_OR_RETURN(const DType type,
                      internal::ResultType(a.data().dtype(), b.data().dtype(), dtype), kMatmul);
  SW_ASSIGN_OR_RETURN(Tensor out, Empty(context, sizes, type), kMatmul);
  SW_RETURN_IF_ERROR(Multiply(context, out, a, b), kMatmul);
  return out;
}

absl::Status MatmulInto(const Context& context, const Tensor& out, const MatmulOperand& a,
                        const MatmulOperand& b) {
  SW_ASSIGN_OR_RETURN(const IntVector sizes, ResultSizes(a, b), kMatmul);
  SW_RETURN_IF_ERROR(internal::CheckOutput(context, out, sizes), kMatmul);
  if (internal::MayOverlap(out, a) || internal::MayOverlap(out, b)) {
    SW_ASSIGN_OR_RETURN(const Tensor result, Matmul(context, a, b, out.dtype()));
    return Annotate(Copy(context, out, result), kMatmul);
  }
  return Annotate(Multiply(context, out, a, b), kMatmul);
}

}  // namespace stridewise

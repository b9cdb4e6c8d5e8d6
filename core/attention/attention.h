// Scaled dot-product attention and its gradients: softmax(query key^T * scale + mask) value.
//
//   SW_ASSIGN_OR_RETURN(Tensor y, ScaledDotProductAttention(context, q, k, v, std::nullopt,
//                                                           {.causal = Causal::kUpperLeft}));
//
//   query   (..., H, L, D)      float32, bfloat16 or float16
//   key     (..., Hk, S, D)     the same type
//   value   (..., Hk, S, Dv)    the same type
//   mask    (..., H, L, S)      the same type, float32, or bool, where true means attend
//   output  (..., H, L, Dv)
//
// Sizes before the last two broadcast and may be missing, as may any of the mask's. Any size may be
// 0, and any layout works: an operand is copied first only if PlanAttention says so. A query that
// may attend to no key gives zeros, and has no part in any gradient. No memory is taken for the
// scores, so the rest is linear in L and S.
//
// Scores are float32. If those of a query are off by at most e, which matmul/matmul.h bounds, its
// output is off by at most
//
//   (exp(2 * e) - 1 + 2^-14) * sum(weight * |value|) + 2^-99 * sum(|value|)
//
// before it is rounded to its type, however many keys there are. Where bfloat16 dot instructions
// are used, weights are rounded to bfloat16, which adds 2^-8 to the first factor. On one backend
// and processor, neither layouts nor threads change any bit, apart from those of a NaN.

#ifndef STRIDEWISE_CORE_ATTENTION_ATTENTION_H_
#define STRIDEWISE_CORE_ATTENTION_ATTENTION_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "stridewise/core/ops/context.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

enum class Causal : uint8_t {
  kNo,
  kUpperLeft,   // Query i sees the keys up to i, as with PyTorch's is_causal.
  kLowerRight,  // It sees those up to i + S - L: the queries end a sequence of cached keys.
};

struct AttentionOptions {
  // Not together with a mask.
  Causal causal = Causal::kNo;
  // 1 / sqrt(D) by default. Finite as a float32.
  std::optional<double> scale = std::nullopt;
  // Whether Hk may be any divisor of H. Query head h then uses head h / (H / Hk) of key and value.
  bool enable_gqa = false;
};

// The result is dense, with contiguous rows, and otherwise in the dimension order of `query`.
absl::StatusOr<Tensor> ScaledDotProductAttention(const Context& context, const Tensor& query,
                                                 const Tensor& key, const Tensor& value,
                                                 const std::optional<Tensor>& mask = std::nullopt,
                                                 const AttentionOptions& options = {});

struct AttentionResult {
  Tensor output;
  // (..., H, L, 2) float32: each query's largest score, and the sum of exp(score - largest). Both
  // are 0 if it attends to nothing, or if Dv is 0.
  Tensor statistics;
};

// The same, with what AttentionBackward needs.
absl::StatusOr<AttentionResult> AttentionForward(const Context& context, const Tensor& query,
                                                 const Tensor& key, const Tensor& value,
                                                 const std::optional<Tensor>& mask = std::nullopt,
                                                 const AttentionOptions& options = {});

struct WantedAttentionGradients {
  bool query = true;
  bool key = true;
  bool value = true;
  bool mask = false;  // It must be a floating-point one.
};

// Those that were wanted, each with the sizes and the type of its operand.
struct AttentionGradients {
  std::optional<Tensor> query = std::nullopt;
  std::optional<Tensor> key = std::nullopt;
  std::optional<Tensor> value = std::nullopt;
  std::optional<Tensor> mask = std::nullopt;
};

// `forward` is what AttentionForward gave for the same arguments, and `output_gradient` has the
// sizes and the type of its output.
absl::StatusOr<AttentionGradients> AttentionBackward(const Context& context, const Tensor& query,
                                                     const Tensor& key, const Tensor& value,
                                                     const std::optional<Tensor>& mask,
                                                     const AttentionOptions& options,
                                                     const AttentionResult& forward,
                                                     const Tensor& output_gradient,
                                                     WantedAttentionGradients wanted = {});

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_ATTENTION_ATTENTION_H_

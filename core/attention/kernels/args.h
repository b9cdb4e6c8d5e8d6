// The arguments of the attention kernels, under the rules of kernel/kernel.h. No size is 0.
//
// The operation has also run the plan of attention/plan.h. So in query, key, value, mask, and in
// the output and its gradient where they are read, every row starts on a multiple of
// kAttentionAlignment bytes and is contiguous, except that a mask's col_stride may be 0. A row may
// end inside a vector, and what follows it must not be read. Any other stride may be 0 or negative.
// Nothing is promised about the layout of the statistics, or of what a kernel writes.

#ifndef STRIDEWISE_CORE_ATTENTION_KERNELS_ARGS_H_
#define STRIDEWISE_CORE_ATTENTION_KERNELS_ARGS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/numeric/small_float.h"

namespace stridewise {

inline constexpr int64_t kAttentionAlignment = 16;

struct AttentionSizes {
  // Query head h attends with head h / group() of the keys and values.
  SW_HOST_DEVICE int64_t group() const { return heads / key_heads; }

  int64_t batch;
  int64_t heads;
  int64_t key_heads;  // Divides `heads`.
  int64_t queries;
  int64_t keys;
  int64_t head_dim;   // Of queries and keys.
  int64_t value_dim;  // Of values and outputs.
};

// One matrix for each batch entry and head. Absent if `data` is null.
template <typename Byte>
struct HeadMatrices {
  SW_HOST_DEVICE Byte* Address(int64_t batch, int64_t head, int64_t row, int64_t col = 0) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride + col * col_stride;
  }

  // Defines the value of an element. A bool is a mask: 0 for true and -infinity for false.
  SW_HOST_DEVICE float At(int64_t batch, int64_t head, int64_t row, int64_t col) const {
    const std::byte* at = Address(batch, head, row, col);
    if (dtype == DType::kFloat32) return LoadUnaligned<float>(at);
    if (dtype == DType::kBFloat16) return LoadUnaligned<BFloat16>(at).ToFloat();
    if (dtype == DType::kFloat16) return LoadUnaligned<Float16>(at).ToFloat();
    return LoadUnaligned<uint8_t>(at) != 0 ? 0 : -FloatFromBits(kFloatInfinityBits);
  }

  SW_HOST_DEVICE void Set(int64_t batch, int64_t head, int64_t row, int64_t col,
                          float value) const {
    std::byte* at = Address(batch, head, row, col);
    if (dtype == DType::kFloat32) StoreUnaligned(at, value);
    if (dtype == DType::kBFloat16) StoreUnaligned(at, BFloat16::FromFloat(value));
    if (dtype == DType::kFloat16) StoreUnaligned(at, Float16::FromFloat(value));
  }

  Byte* data = nullptr;
  int64_t batch_stride = 0;  // In bytes. That of a dimension of size 1 is 0.
  int64_t head_stride = 0;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  DType dtype = DType::kFloat32;  // float32, bfloat16 or float16. A mask may also be bool.
};

using AttentionInput = HeadMatrices<const std::byte>;
using AttentionOutput = HeadMatrices<std::byte>;

// What both passes read. The score of a query and a key that it sees is, in float32,
// dot(query, key) * scale + mask. A query's weights are the softmax of its scores, or zeros if none
// is above -infinity.
struct AttentionProblem {
  // Query `row` sees this many keys, from the first.
  SW_HOST_DEVICE int64_t VisibleKeys(int64_t row) const {
    if (!causal || row + diagonal >= sizes.keys) return sizes.keys;
    return row + diagonal < 0 ? 0 : row + diagonal + 1;
  }

  AttentionSizes sizes;
  AttentionInput query;  // (batch, heads, queries, head_dim)
  AttentionInput key;    // (batch, key_heads, keys, head_dim), of the query's type.
  AttentionInput value;  // (batch, key_heads, keys, value_dim), of the query's type.
  AttentionInput
      mask;  // (batch, heads, queries, keys): bool, float32, the query's type, or absent.
  float scale;
  bool causal;  // Whether query i sees only the keys up to i + diagonal. Then there is no mask.
  int64_t diagonal;
};

// The columns of the statistics: a query's largest score, and the sum of exp(score - largest). Both
// are 0 if its weights are. One log-sum-exp would not do, as a huge mask absorbs the logarithm.
enum AttentionStatistic : uint8_t { kLargestScore, kWeightSum, kAttentionStatistics };

// output = weights times value. Backends agree within the bound in attention/attention.h.
struct AttentionArgs {
  AttentionProblem problem;
  AttentionOutput output;      // (batch, heads, queries, value_dim), of the query's type.
  AttentionOutput statistics;  // (batch, heads, queries, kAttentionStatistics), float32, or absent.
};

// Each gradient has the sizes of its operand and a type of its own, and may be absent.
struct AttentionBackwardArgs {
  AttentionProblem problem;
  AttentionInput output;  // As Attention wrote them.
  AttentionInput statistics;
  AttentionInput output_gradient;
  AttentionOutput query_gradient;
  AttentionOutput key_gradient;
  AttentionOutput value_gradient;
  // float32 or, beyond At and Set, float64, with aligned elements and contiguous rows. It is added
  // to rather than set, and a stride of 0 sums over that dimension.
  AttentionOutput mask_gradient;
};

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_ATTENTION_KERNELS_ARGS_H_

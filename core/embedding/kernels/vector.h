// The Highway kernels for embedding tables.

#ifndef STRIDEWISE_CORE_EMBEDDING_KERNELS_VECTOR_H_
#define STRIDEWISE_CORE_EMBEDDING_KERNELS_VECTOR_H_

#include <cstdint>

#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/embedding/kernels/args.h"
#include "stridewise/core/kernel/thread_pool.h"

namespace stridewise::cpu {

// Integer rows are quantized in batches of about so many elements, which stay in the first-level
// cache.
inline constexpr int64_t kBatchElements = 2048;

void QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args, const CpuTuning& tuning,
                        ThreadPool& pool);
void LookupEmbeddings(const LookupEmbeddingsArgs& args, const CpuTuning& tuning, ThreadPool& pool);

// Returns `visitor.operator()<format>()`.
template <typename Visitor>
decltype(auto) VisitEmbeddingFormat(EmbeddingFormat format, Visitor&& visitor) {
  using enum EmbeddingFormat;
  // clang-format off
  switch (format) {
    case kFp32: return visitor.template operator()<kFp32>();
    case kFp16: return visitor.template operator()<kFp16>();
    case kFp8: return visitor.template operator()<kFp8>();
    case kInt8: return visitor.template operator()<kInt8>();
    case kInt4: return visitor.template operator()<kInt4>();
    case kInt2: return visitor.template operator()<kInt2>();
  }
  // clang-format on
  __builtin_unreachable();
}

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_EMBEDDING_KERNELS_VECTOR_H_

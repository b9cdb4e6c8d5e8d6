// The Highway kernels for embedding tables. The sizes are those of CpuTuning.

#ifndef STRIDEWISE_CORE_CPU_EMBEDDING_H_
#define STRIDEWISE_CORE_CPU_EMBEDDING_H_

#include <cstdint>

#include "stridewise/core/kernel/embedding_args.h"
#include "stridewise/core/kernel/thread_pool.h"

namespace stridewise::cpu {

void QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args, int64_t task_bytes, ThreadPool& pool);
void LookupEmbeddings(const LookupEmbeddingsArgs& args, int64_t task_bytes, int64_t streaming_bytes,
                      ThreadPool& pool);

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

#endif  // STRIDEWISE_CORE_CPU_EMBEDDING_H_

// Attention in blocks, with an online softmax. Scores exist only in the cache.
//
// Each thread takes heap memory in proportion to the head sizes, about 350 KiB forward for 64. The
// query's gradient adds float32 sums for the queries of one head of keys. Without the memory:
// ResourceExhausted, and nothing is written.

#ifndef STRIDEWISE_CORE_ATTENTION_KERNELS_BLOCKED_H_
#define STRIDEWISE_CORE_ATTENTION_KERNELS_BLOCKED_H_

#include "absl/status/status.h"
#include "stridewise/core/attention/kernels/args.h"
#include "stridewise/core/cpu/cpu_backend.h"
#include "stridewise/core/kernel/thread_pool.h"

namespace stridewise::cpu {

absl::Status BlockedAttention(const AttentionArgs& args, const CpuTuning& tuning, ThreadPool& pool);
absl::Status BlockedAttentionBackward(const AttentionBackwardArgs& args, const CpuTuning& tuning,
                                      ThreadPool& pool);

}  // namespace stridewise::cpu

#endif  // STRIDEWISE_CORE_ATTENTION_KERNELS_BLOCKED_H_

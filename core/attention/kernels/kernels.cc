#include "stridewise/core/attention/kernels/kernels.h"

#include <cstdint>

#include "stridewise/core/attention/kernels/blocked.h"
#include "stridewise/core/attention/kernels/reference.h"

namespace stridewise {
namespace {

template <typename Byte>
void AddHeads(OperandList& operands, HeadMatrices<Byte>& m, int64_t batch, int64_t heads,
              int64_t rows, int64_t cols) {
  operands.Add(m.data, Reach(m.dtype)
                           .Along(batch, m.batch_stride)
                           .Along(heads, m.head_stride)
                           .Along(rows, m.row_stride)
                           .Along(cols, m.col_stride));
}

void ListOperands(AttentionArgs& args, OperandList& operands) {
  const auto& [batch, heads, key_heads, queries, keys, head_dim, value_dim] = args.problem.sizes;
  AddHeads(operands, args.problem.query, batch, heads, queries, head_dim);
  AddHeads(operands, args.problem.key, batch, key_heads, keys, head_dim);
  AddHeads(operands, args.problem.value, batch, key_heads, keys, value_dim);
  AddHeads(operands, args.problem.mask, batch, heads, queries, keys);
  AddHeads(operands, args.output, batch, heads, queries, value_dim);
  AddHeads(operands, args.statistics, batch, heads, queries, kAttentionStatistics);
}

}  // namespace

constinit const Kernel<AttentionArgs> kAttentionKernel = {"attention", reference::Attention,
                                                          cpu::BlockedAttention, ListOperands};
constinit const Kernel<AttentionBackwardArgs> kAttentionBackwardKernel = {
    "attention_backward", reference::AttentionBackward, cpu::BlockedAttentionBackward};

}  // namespace stridewise

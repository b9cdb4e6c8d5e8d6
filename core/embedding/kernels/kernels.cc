#include "stridewise/core/embedding/kernels/kernels.h"

#include <algorithm>
#include <cstdint>

#include "stridewise/core/embedding/kernels/reference.h"
#include "stridewise/core/embedding/kernels/vector.h"

namespace stridewise {
namespace {

void ListOperands(LookupEmbeddingsArgs& args, OperandList& operands) {
  int64_t end = 0;
  for (EmbeddingBags& bags : operands.CopyArray(args.features, args.feature_count)) {
    if (bags.count == 0) continue;
    end = std::max(end, bags.Start(bags.count));
    operands.Add(bags.table.data, Reach(bags.table.count * bags.table.pitch));
    operands.Add(bags.remapping, Reach(bags.remapping_size * 4));
    operands.Add(bags.offsets, Reach((bags.count + 1) * 8));
    operands.Add(
        bags.out,
        Reach(bags.table.dim * ElementSize(args.out_dtype)).Along(bags.count, args.out_row_stride));
  }
  operands.Add(args.indices, Reach(end * ElementSize(args.index_dtype)));
  operands.Add(args.weights, Reach(end * 4));
}

}  // namespace

constinit const Kernel<QuantizeEmbeddingsArgs> kQuantizeEmbeddingsKernel = {
    "quantize_embeddings", reference::QuantizeEmbeddings, NeverFails<cpu::QuantizeEmbeddings>};
constinit const Kernel<LookupEmbeddingsArgs> kLookupEmbeddingsKernel = {
    "lookup_embeddings", reference::LookupEmbeddings, NeverFails<cpu::LookupEmbeddings>,
    ListOperands};

}  // namespace stridewise

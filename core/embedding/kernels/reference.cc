#include "stridewise/core/embedding/kernels/reference.h"

#include <cstdint>
#include <vector>

#include "stridewise/core/kernel/reference.h"

namespace stridewise::reference {
namespace {

void PoolBag(const LookupEmbeddingsArgs& args, const EmbeddingBags& bags, int64_t bag) {
  const auto& [data, count, dim, pitch, format, fp8] = bags.table;
  std::vector<float> sums(dim);
  for (int64_t position = bags.Start(bag); position < bags.Start(bag + 1); ++position) {
    const int64_t row = bags.Row(args.Index(position), *args.bad);
    if (row == EmbeddingBags::kPruned) continue;
    const float weight =
        args.weights == nullptr ? 1 : LoadUnaligned<float>(args.weights + position * sizeof(float));
    for (int64_t i = 0; i < dim; ++i) {
      sums[i] = AddEmbeddingElement(sums[i], weight, data + row * pitch, i, format, fp8);
    }
  }
  const int64_t length = bags.Start(bag + 1) - bags.Start(bag);
  for (int64_t i = 0; i < dim; ++i) {
    if (args.mean && length > 0) sums[i] *= 1 / static_cast<float>(length);
    Convert(bags.out + bag * args.out_row_stride + i * ElementSize(args.out_dtype), args.out_dtype,
            &sums[i], DType::kFloat32);
  }
}

}  // namespace

void QuantizeEmbeddings(const QuantizeEmbeddingsArgs& args) {
  const auto& [data, count, dim, pitch, format, fp8] = args.rows;
  int64_t row = 0;
  while (row < count && QuantizeEmbeddingRow(args.values + row * args.value_row_stride, dim, format,
                                             fp8, data + row * pitch)) {
    ++row;
  }
  *args.first_refused = row;
}

void LookupEmbeddings(const LookupEmbeddingsArgs& args) {
  *args.bad = 0;
  for (int64_t feature = 0; feature < args.feature_count; ++feature) {
    const EmbeddingBags& bags = args.features[feature];
    for (int64_t bag = 0; bag < bags.count; ++bag) PoolBag(args, bags, bag);
  }
}

}  // namespace stridewise::reference

// Exhaustive comparisons of the lookup kernels with the reference.

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/testing/matches_reference.h"
#include "stridewise/core/testing/testing.h"

namespace stridewise::testing {
namespace {

// Each width has a kernel of its own on some target. The long bag spans several windows of rows.
TEST(EmbeddingKernels, PoolsRowsOfEveryCommonWidth) {
  constexpr int64_t kRows = 50;
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(kRows * 256);
  std::ranges::generate(values, [&] { return normal(engine); });
  std::vector<int64_t> rows(400);
  std::ranges::generate(rows, [&] { return static_cast<int64_t>(engine() % (kRows + 1)) - 1; });
  const Context& host = TestContext();
  const Tensor weights = Ok(FromValues<float>(host, {kRows, 256}, values));
  const Tensor indices = Ok(FromValues<int64_t>(host, {400}, rows));
  const Tensor offsets = Ok(FromValues<int64_t>(host, {5}, {0, 1, 1, 390, 400}));
  const Tensor factors = Ok(Ok(weights.View({-1})).Narrow(0, 0, 400));
  using enum EmbeddingFormat;
  for (const EmbeddingFormat format : {kInt8, kInt4, kInt2}) {
    for (const int64_t dim : {32, 64, 128, 256}) {
      SCOPED_TRACE(absl::StrCat(EmbeddingFormatName(format), " x ", dim));
      const auto tables = Ok(QuantizeEmbeddings(host, {Ok(weights.Narrow(1, 0, dim))}, {format}));
      ExpectMatchesReference([&](const Context& context) -> std::vector<Tensor> {
        return {Ok(LookupEmbeddings(context, tables, indices, offsets)),
                Ok(LookupEmbeddings(context, tables, indices, offsets,
                                    {.per_sample_weights = factors}))};
      });
    }
  }
}

}  // namespace
}  // namespace stridewise::testing

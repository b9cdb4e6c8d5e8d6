#include "stridewise/core/matmul/kernels/long_sums.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/core/ops/kernels/arithmetic_runs.h"

namespace stridewise::cpu {

void LongSums::Carry(bool first, double decay) const {
  std::byte* const end = totals_ + count_ * sizeof(double);
  if (first) {
    std::fill(totals_, end, std::byte{0});
  } else if (decay != 1) {
    for (std::byte* total = totals_; total != end; total += sizeof(double)) {
      StoreUnaligned(total, LoadUnaligned<double>(total) * decay);
    }
  }
  AccumulateRun(totals_, reinterpret_cast<const std::byte*>(sums_), DType::kFloat32, count_);
  std::fill_n(sums_, count_, 0.0F);
}

void LongSums::Collect(double decay) const {
  Carry(/*first=*/false, decay);
  ConvertRun(reinterpret_cast<std::byte*>(sums_), DType::kFloat32, totals_, DType::kFloat64,
             count_);
}

}  // namespace stridewise::cpu

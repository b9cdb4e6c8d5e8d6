#include "stridewise/core/cpu/targets.h"

#include <cstdint>
#include <vector>

#include "stridewise/core/cpu/simd_targets.h"

#include "hwy/targets.h"

namespace stridewise {

std::vector<int64_t> CpuTargets() {
  hwy::SetSupportedTargetsForTest(0);
  std::vector<int64_t> targets;
  for (int64_t left = hwy::SupportedTargets() & HWY_TARGETS; left != 0; left &= left - 1) {
    targets.push_back(left & -left);
  }
  return targets;
}

void DisableAvx512() {
  hwy::DisableTargets(HWY_AVX2 - 1);  // Better targets have lower bits.
}

}  // namespace stridewise

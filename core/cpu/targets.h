// For tests and benchmarks that must cover every instruction set.
//
//   for (int64_t target : CpuTargets()) { hwy::SetSupportedTargetsForTest(target); ... }

#ifndef STRIDEWISE_CORE_CPU_TARGETS_H_
#define STRIDEWISE_CORE_CPU_TARGETS_H_

#include <cstdint>
#include <vector>

namespace stridewise {

// The Highway targets for which the kernels are compiled and that this processor has, the best
// first. Ends any SetSupportedTargetsForTest.
std::vector<int64_t> CpuTargets();

// For the rest of the process, and for every user of Highway in it.
void DisableAvx512();

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_CPU_TARGETS_H_

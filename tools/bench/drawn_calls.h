// Calls for vs_aten.cc, on sizes, types and layouts that are drawn from a seed.

#ifndef STRIDEWISE_TOOLS_BENCH_DRAWN_CALLS_H_
#define STRIDEWISE_TOOLS_BENCH_DRAWN_CALLS_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "stridewise/tools/bench/aten_workloads.h"

namespace stridewise::bench {

struct DrawnCall {
  std::string name;
  Call call;  // Its memory lives as long as `ours`.
  Workload ours;
};

// Visits a few calls of each Operation on tiny, cache-sized and large operands.
void ForEachDrawnCall(uint64_t seed, absl::FunctionRef<void(const DrawnCall&)> visit);

}  // namespace stridewise::bench

#endif  // STRIDEWISE_TOOLS_BENCH_DRAWN_CALLS_H_

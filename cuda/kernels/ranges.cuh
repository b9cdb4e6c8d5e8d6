// The ranges that Ends cut, for a warp that takes 32 at a time.

#ifndef STRIDEWISE_CUDA_KERNELS_RANGES_CUH_
#define STRIDEWISE_CUDA_KERNELS_RANGES_CUH_

#include <cstdint>

#include "stridewise/cuda/kernels/access.cuh"
#include "stridewise/cuda/kernels/ends.h"
#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/scan.cuh"

namespace stridewise::cuda {

struct Range {
  int64_t start;
  int64_t length;
};

// The whole warp calls it, on ascending members. Member `ends.count` gets what is left, and later
// ones get nothing. A bad end is reported, and brought into range and order.
__device__ inline Range NextRange(const Ends& ends, int64_t member, int64_t& taken) {
  const int64_t given = member >= ends.count
                            ? ends.size
                            : static_cast<int32_t>(LoadBits(ends.data + member * ends.stride, 4));
  const int64_t end = given >= ends.size ? ends.size : given & -ends.unit;
  const int64_t start = MaxBefore(end, taken);
  const unsigned bad_lanes = __ballot_sync(kAllLanes, given != end || given < start);
  if (bad_lanes != 0) {
    volatile BadEnd& report = *ends.report;
    if (LaneId() + 1 == __ffs(static_cast<int>(bad_lanes)) && report.operation == nullptr) {
      report.size = ends.size;
      report.unit = ends.unit;
      report.member = static_cast<int32_t>(member);
      report.end = static_cast<int32_t>(given);
      __threadfence_system();
      report.operation = ends.operation;
    }
    __syncwarp();
  }
  return {start, max(end, start) - start};
}

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_RANGES_CUH_

// Turns the ends of groups into a table of products, so that the host never reads them.

#include <cstdint>

#include "stridewise/core/mx/kernels/args.h"
#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/kernels/ranges.cuh"
#include "stridewise/cuda/kernels/scan.cuh"

namespace stridewise::cuda {
namespace {

// Narrows an input to a group's part. `range` is of its lines, or else of its terms, and `other` is
// the size that is not cut. The whole warp calls it.
__device__ void Narrow(MatmulInput& input, const RaggedInput& parts, int64_t group, Range range,
                       bool of_lines, int64_t other, int64_t& scales_so_far) {
  if (parts.kind == RaggedInput::Kind::kStack) {
    input.data += group * parts.data_stride;
    input.scales += group * parts.scale_stride;
    input.tensor_scale += group * parts.tensor_scale_stride;
    return;
  }
  const int64_t line = of_lines ? range.start : 0;
  const int64_t k = of_lines ? 0 : range.start;
  input.data = input.Address(line, k);
  if (input.scales == nullptr) return;
  if (parts.kind == RaggedInput::Kind::kRange) {
    input.scales += input.ScaleOffset(line, k);
    return;
  }
  // The stored rows are cut, whichever they are here.
  const bool stored_rowwise = (input.blocks == MxDirection::kRowwise) == of_lines;
  const MemberScales scales(range.length, other,
                            stored_rowwise ? MxDirection::kRowwise : MxDirection::kColumnwise,
                            parts.scale_layout, input.format.block);
  input.scales += SumBefore(scales.count, scales_so_far);
  input.scale_map = scales.map;
}

// One warp.
__global__ void __launch_bounds__(kWarpLanes)
    PlanProducts(const __grid_constant__ MatmulPlanParams p) {
  const RaggedMatmulArgs& args = p.args;
  const MatmulJob& whole = args.whole;
  const bool cuts_depth = args.cut == RaggedCut::kDepth;
  int64_t taken = 0;
  int64_t tiles_so_far = 0;
  int64_t a_scales = 0;
  int64_t b_scales = 0;
  for (int64_t first = 0; first <= args.groups; first += kWarpLanes) {
    const int64_t group = first + LaneId();
    const Range range = NextRange(p.ends, group, taken);
    const bool spare = group >= args.groups;
    MatmulJob job = whole;
    Narrow(job.a, args.a, group, range, !cuts_depth, cuts_depth ? whole.rows : whole.depth,
           a_scales);
    Narrow(job.b, args.b, group, range, !cuts_depth, cuts_depth ? whole.cols : whole.depth,
           b_scales);
    switch (args.cut) {
      case RaggedCut::kRows:
        job.rows = range.length;
        job.out += range.start * job.out_row_stride;
        break;
      case RaggedCut::kCols:
        job.cols = range.length;
        job.out += range.start * job.out_col_stride;
        break;
      case RaggedCut::kDepth:
        job.depth = range.length;
        job.rows = spare ? 0 : job.rows;
        job.out += group * args.out_stride;
        break;
    }
    if (spare) job.depth = 0;
    const int64_t start = SumBefore(p.tile.Count(job.rows, job.cols), tiles_so_far);
    if (group > args.groups) continue;
    p.jobs[group] = job;
    p.starts[group] = static_cast<uint32_t>(start);
  }
  if (LaneId() == 0) p.starts[args.groups + 1] = static_cast<uint32_t>(tiles_so_far);
}

}  // namespace

void SetPlanFunctions(ThisBuild, MatmulFunctions& functions) {
  functions.plan = {"plan_products", PlanProducts};
}

}  // namespace stridewise::cuda

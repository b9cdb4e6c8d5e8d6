// Turns the row ends of a group into a table of matrices, so that the host never reads them.

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/locate.cuh"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/kernels/ranges.cuh"
#include "stridewise/cuda/kernels/scan.cuh"

namespace stridewise::cuda {
namespace {

// Narrows one direction of the whole to the member that has `job.rows` from `row` on.
__device__ void Narrow(MxMatrixBytes<std::byte>& form, const MxJob& job, int64_t row, bool spare,
                       MxDirection direction, MxScaleLayout layout, BlockShape block,
                       int64_t& scales_so_far) {
  if (form.codes == nullptr) return;
  const MemberScales scales(job.rows, job.cols, direction, layout, block);
  const int64_t first_scale = SumBefore(spare ? 0 : scales.count, scales_so_far);
  form.codes += row * form.row_stride;
  form.scales = spare ? nullptr : form.scales + first_scale;
  form.scale_map = scales.map;
}

// One warp.
__global__ void __launch_bounds__(kWarpLanes)
    PlanRagged(const __grid_constant__ RaggedPlanParams p) {
  const RaggedMxArgs& args = p.args;
  int64_t rows_so_far = 0;
  int64_t tiles_so_far = 0;
  int64_t rowwise_scales = 0;
  int64_t columnwise_scales = 0;
  for (int64_t first = 0; first <= args.members; first += kWarpLanes) {
    const int64_t member = first + LaneId();
    const bool spare = member >= args.members;
    const auto [row, rows] = NextRange(p.ends, member, rows_so_far);
    MxJob job = args.matrix;
    job.rows = rows;
    job.values += row * job.row_stride;
    Narrow(job.rowwise, job, row, spare, MxDirection::kRowwise, args.rowwise_layout,
           args.options.block, rowwise_scales);
    Narrow(job.columnwise, job, row, spare, MxDirection::kColumnwise, args.columnwise_layout,
           args.options.block, columnwise_scales);
    const int64_t start = SumBefore(MxTileCount(job.rows, job.cols), tiles_so_far);
    if (member > args.members) continue;
    p.jobs[member] = job;
    p.starts[member] = static_cast<uint32_t>(start);
  }
  if (LaneId() == 0) p.starts[args.members + 1] = static_cast<uint32_t>(tiles_so_far);
}

}  // namespace

void SetRaggedFunctions(ThisBuild, MxFunctions& functions) {
  functions.plan_ragged = {"plan_ragged", PlanRagged};
}

}  // namespace stridewise::cuda

// The host's half of the block formats: it picks the kernel and its grid.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/mx/kernels/args.h"
#include "stridewise/cuda/kernels/mx/kernels.h"
#include "stridewise/cuda/kernels/mx/params.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<MxFunctions>;
using Work = RaggedMxArgs::Work;

std::byte* Mutable(const std::byte* bytes) { return const_cast<std::byte*>(bytes); }

template <typename Args>
MxRowsParams PlanRows(const Launcher& launcher, const Args& args, MxOptions options) {
  const MxLoop& loop = args.loop;
  Dims<3> dims = DimsOf(loop.blocks);
  // If the values are transposed, neighbouring lanes take neighbouring rows.
  if (dims.size() > 1 && std::abs(dims[1].strides[MxLoop::kValues]) < std::abs(loop.value_stride))
    std::swap(dims[0], dims[1]);
  MxRowsParams params{Mutable(args.values),
                      Mutable(args.codes),
                      Mutable(args.scales),
                      loop.value_stride,
                      loop.code_stride,
                      args.value_dtype,
                      options,
                      {}};
  launcher.Plan(dims, params.walk);
  return params;
}

template <typename Byte>
MxMatrixBytes<std::byte> Mutable(const MxMatrixBytes<Byte>& form) {
  return {Mutable(form.codes),  form.row_stride, form.col_stride,
          Mutable(form.scales), form.scale_map,  Mutable(form.tensor_scale)};
}

const Function<MxTilesParams>& TileKernel(const Launcher& launcher, Work work, DType value_dtype) {
  const MxFunctions& functions = launcher.functions;
  return work == Work::kQuantize ? functions.quantize_tiles
         : work == Work::kRequantize
             ? functions.requantize_tiles
             : functions.dequantize_tiles[Log2(ElementSize(value_dtype)) - 1];
}

template <typename Args>
std::vector<MxJob> JobsOf(const Args& args) {
  std::vector<MxJob> jobs;
  for (const auto& matrix : absl::MakeSpan(args.matrices, args.count)) {
    jobs.push_back({matrix.rows, matrix.cols, Mutable(matrix.values), matrix.row_stride,
                    matrix.col_stride, Mutable(matrix.rowwise), Mutable(matrix.columnwise),
                    matrix.amax});
  }
  return jobs;
}

// Jobs as a kernel reads them, cut into tiles or squares.
struct JobList {
  MxTilesParams params;
  int64_t pieces;
  Buffer uploaded = {};
};

// There is at least one job.
absl::StatusOr<JobList> ListJobs(const Launcher& launcher, const std::vector<MxJob>& jobs,
                                 int64_t (*count)(int64_t rows, int64_t cols), DType value_dtype,
                                 const MxOptions& options) {
  JobList list{{nullptr, nullptr, static_cast<int>(jobs.size()), value_dtype, options, jobs[0]}, 0};
  std::vector<uint32_t> starts = {0};
  for (const MxJob& job : jobs) {
    list.pieces += count(job.rows, job.cols);
    starts.push_back(static_cast<uint32_t>(list.pieces));
  }
  SW_RETURN_IF_ERROR(CheckTileCount(list.pieces));
  if (jobs.size() > 1) {
    Table table;
    const int64_t offsets[] = {table.Add(jobs), table.Add(starts)};
    SW_ASSIGN_OR_RETURN(list.uploaded, launcher.queue->UploadTable(table.bytes()));
    list.params.jobs = At<MxJob>(list.uploaded, offsets[0]);
    list.params.starts = At<uint32_t>(list.uploaded, offsets[1]);
  }
  return list;
}

template <typename Args>
absl::Status LaunchMatrices(const Launcher& launcher, const Args& args, Work work,
                            MxOptions options) {
  if (args.count == 0) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const JobList list,
                      ListJobs(launcher, JobsOf(args), MxTileCount, args.value_dtype, options));
  return launcher.Launch(TileKernel(launcher, work, args.value_dtype), CeilDiv(list.pieces, kWarps),
                         list.params);
}

absl::Status LaunchSquares(const Launcher& launcher, const Function<SquaresParams>& function,
                           const std::vector<MxJob>& jobs, DType value_dtype,
                           const MxOptions& options, BlockShape measured = kBlockMatrix,
                           bool finite_only = false) {
  if (jobs.empty()) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const JobList list,
                      ListJobs(launcher, jobs, SquareCount, value_dtype, options));
  return launcher.Launch(function, list.pieces, SquaresParams{list.params, measured, finite_only},
                         kSquareThreads);
}

// A whole row or column spans many squares, so its maximum takes a launch of its own.
absl::Status QuantizeWholeLines(const Launcher& launcher, const QuantizeMxMatricesArgs& args,
                                MxDirection direction) {
  const bool rowwise = direction == MxDirection::kRowwise;
  std::vector<MxJob> jobs = JobsOf(args);
  std::erase_if(jobs, [&](const MxJob& job) {
    return rowwise ? job.rowwise.codes == nullptr || job.values == nullptr
                   : job.columnwise.codes == nullptr;
  });
  if (jobs.empty()) return absl::OkStatus();
  const auto bytes = [&](const MxJob& job) {
    return (rowwise ? job.rows : job.cols) * sizeof(float);
  };
  size_t total = 0;
  for (const MxJob& job : jobs) total += bytes(job);
  SW_ASSIGN_OR_RETURN(const Buffer maxima,
                      launcher.queue->allocator()->Allocate(static_cast<int64_t>(total)));
  SW_RETURN_IF_ERROR(launcher.queue->runtime().Zero(maxima.data(), maxima.size()));
  std::byte* next = maxima.data();
  for (MxJob& job : jobs) {
    if (job.values != nullptr) (rowwise ? job.columnwise : job.rowwise) = {};
    job.amax = std::exchange(next, next + bytes(job));
  }
  SW_RETURN_IF_ERROR(LaunchSquares(launcher, launcher.functions.measure_squares, jobs,
                                   args.value_dtype, args.options,
                                   args.options.format().BlockIn(direction)));
  return LaunchSquares(launcher, launcher.functions.quantize_squares, jobs, args.value_dtype,
                       args.options);
}

// The loop as matrices, if their values are transposed: only tiles read those by vectors. Else
// none.
std::vector<QuantizeMxMatricesArgs::Matrix> TransposedMatrices(const QuantizeMxArgs& args) {
  constexpr int64_t kMinRows = 4;
  constexpr int64_t kMaxMatrices = 4096;  // Each takes an entry in a table.
  const MxLoop& loop = args.loop;
  const int rank = loop.blocks.rank;
  if (rank != 2 && rank != 3) return {};
  const int64_t size = ElementSize(args.value_dtype);
  const Loop<3>::Dim blocks = loop.blocks.dims[0];
  Loop<3>::Dim rows = loop.blocks.dims[1];
  Loop<3>::Dim stack = rank == 3 ? loop.blocks.dims[2] : Loop<3>::Dim{1, {}};
  if (stack.strides[MxLoop::kValues] == size) std::swap(rows, stack);
  if (loop.value_stride == size || rows.strides[MxLoop::kValues] != size || rows.size < kMinRows ||
      stack.size > kMaxMatrices) {
    return {};
  }
  std::vector<QuantizeMxMatricesArgs::Matrix> matrices;
  for (int64_t i = 0; i < stack.size; ++i) {
    matrices.push_back(
        {rows.size,
         blocks.size * kMxBlockSize,
         args.values + i * stack.strides[MxLoop::kValues],
         size,
         loop.value_stride,
         {args.codes + i * stack.strides[MxLoop::kCodes], rows.strides[MxLoop::kCodes],
          loop.code_stride, args.scales + i * stack.strides[MxLoop::kScales],
          MxScaleMap::Strided(rows.strides[MxLoop::kScales], blocks.strides[MxLoop::kScales])},
         {}});
  }
  return matrices;
}

absl::Status LaunchMx(const Launcher& launcher, const QuantizeMxArgs& args) {
  if (const auto matrices = TransposedMatrices(args); !matrices.empty()) {
    return LaunchMatrices(launcher,
                          QuantizeMxMatricesArgs{matrices.data(), std::ssize(matrices),
                                                 args.value_dtype, args.options},
                          Work::kQuantize, args.options);
  }
  const MxRowsParams params = PlanRows(launcher, args, args.options);
  const int64_t size = ElementSize(args.value_dtype);
  const int64_t items_to_block = kMxBlockSize * size / kQuantizeItemBytes;
  return launcher.Launch(launcher.functions.quantize_rows[Log2(size) - 1],
                         CeilDiv(params.walk.count, kThreads * kQuantizeItems / items_to_block),
                         params);
}

absl::Status LaunchMx(const Launcher& launcher, const DequantizeMxArgs& args) {
  const MxRowsParams params = PlanRows(launcher, args, {args.format.element});
  const int64_t size = ElementSize(args.value_dtype);
  const int64_t vectors_to_block = kMxBlockSize * size / 16;
  return launcher.Launch(launcher.functions.dequantize_rows[Log2(size) - 1],
                         CeilDiv(params.walk.count, kThreads * kDequantizeItems / vectors_to_block),
                         params);
}

absl::Status Quantize(const Launcher& launcher, const QuantizeMxMatricesArgs& args, Work work) {
  if (IsPlainMx(args.options)) return LaunchMatrices(launcher, args, work, args.options);
  if (args.options.block != kBlockRow) {
    return LaunchSquares(launcher, launcher.functions.quantize_squares, JobsOf(args),
                         args.value_dtype, args.options);
  }
  SW_RETURN_IF_ERROR(QuantizeWholeLines(launcher, args, MxDirection::kRowwise));
  return QuantizeWholeLines(launcher, args, MxDirection::kColumnwise);
}

absl::Status LaunchMx(const Launcher& launcher, const QuantizeMxMatricesArgs& args) {
  return Quantize(launcher, args, Work::kQuantize);
}

absl::Status LaunchMx(const Launcher& launcher, const RequantizeMxMatricesArgs& args) {
  const MxOptions& options = args.options;
  if (options.uses_amax() && options.amax == 0) {
    SW_RETURN_IF_ERROR(LaunchSquares(launcher, launcher.functions.measure_squares, JobsOf(args),
                                     DType::kFloat32, options, kBlockMatrix,
                                     /*finite_only=*/options.format().has_tensor_scale()));
  }
  return Quantize(launcher, {args.matrices, args.count, DType::kFloat32, options},
                  Work::kRequantize);
}

absl::Status LaunchMx(const Launcher& launcher, const DequantizeMxMatricesArgs& args) {
  const MxOptions options = MxOptions::For(args.format);
  if (IsMx(args.format)) return LaunchMatrices(launcher, args, Work::kDequantize, options);
  return LaunchSquares(
      launcher, launcher.functions.dequantize_squares[Log2(ElementSize(args.value_dtype)) - 1],
      JobsOf(args), args.value_dtype, options);
}

absl::Status LaunchMx(const Launcher& launcher, const LargestMagnitudesArgs& args) {
  return LaunchSquares(launcher, launcher.functions.measure_squares, JobsOf(args), args.value_dtype,
                       {}, kBlockMatrix, args.finite_only);
}

absl::Status LaunchMx(const Launcher& launcher, const RaggedMxArgs& args) {
  // The grid is for the worst case, in which each member ends in a band of tiles with one row.
  const int64_t rows = args.matrix.rows;
  const int64_t tiles = MxTileCount(rows + args.members * (kMxTileRows - 1), args.matrix.cols);
  SW_RETURN_IF_ERROR(CheckTileCount(tiles));

  const int64_t job_count = args.members + 1;
  const int64_t starts_offset = job_count * int64_t{sizeof(MxJob)};
  SW_ASSIGN_OR_RETURN(const Buffer table,
                      launcher.queue->allocator()->Allocate(
                          starts_offset + (job_count + 1) * int64_t{sizeof(uint32_t)}));
  SW_ASSIGN_OR_RETURN(BadEnd* const report, launcher.queue->ReportOfEnds());
  const char* const operation = args.work == Work::kQuantize     ? "quantize_mx_ragged"
                                : args.work == Work::kRequantize ? "requantize_mx_ragged"
                                                                 : "dequantize_mx_ragged";
  const RaggedPlanParams plan{
      args,
      {args.ends, args.ends_stride, args.members, rows, 1, operation, report},
      At<MxJob>(table, 0),
      At<uint32_t>(table, starts_offset)};
  SW_RETURN_IF_ERROR(launcher.Launch(launcher.functions.plan_ragged, 1, plan, kWarpLanes));
  return launcher.Launch(
      TileKernel(launcher, args.work, args.value_dtype), CeilDiv(tiles, kWarps),
      MxTilesParams{
          plan.jobs, plan.starts, static_cast<int>(job_count), args.value_dtype, args.options, {}});
}

}  // namespace

void AddLaunchers(const MxFunctions& functions, KernelTable& table) {
  table.Add<QuantizeMxArgs>(functions, LaunchMx);
  table.Add<DequantizeMxArgs>(functions, LaunchMx);
  table.Add<QuantizeMxMatricesArgs>(functions, LaunchMx);
  table.Add<DequantizeMxMatricesArgs>(functions, LaunchMx);
  table.Add<RequantizeMxMatricesArgs>(functions, LaunchMx);
  table.Add<LargestMagnitudesArgs>(functions, LaunchMx);
  table.Add<RaggedMxArgs>(functions, LaunchMx);
}

}  // namespace stridewise::cuda

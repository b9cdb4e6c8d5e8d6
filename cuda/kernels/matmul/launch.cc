// The host's half of matrix products: it picks how each operand is read, the kernel and its grid.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <tuple>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/cuda/kernels/matmul/kernels.h"
#include "stridewise/cuda/kernels/matmul/params.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<MatmulFunctions>;

// Up to this many rows for each product, on average, reading the weights again costs less than the
// idle rows of a tile.
constexpr int64_t kMostFewRows = 2 * int64_t{kFewRowsTile.rows};

absl::StatusOr<MatmulJob> JobOf(MatmulProduct product) {
  if (std::max({product.rows, product.cols, product.depth}) > std::numeric_limits<int32_t>::max()) {
    return InvalidArgument("a device takes sizes below 2^31, not ", product.rows, " x ",
                           product.depth, " times ", product.depth, " x ", product.cols);
  }
  product.b = product.b.Transposed();
  return product;
}

bool RunsAlongSum(const MatmulInput& input, int64_t lines, int64_t depth) {
  if (input.paired()) return input.pairs == MxDirection::kRowwise;
  return lines == 1 || (depth > 1 && std::abs(input.col_stride) <= std::abs(input.row_stride));
}

bool NeedsFloats(const MatmulInput& input) {
  return input.dtype == DType::kFloat32 ||
         (input.scales != nullptr && input.format.scale_type == DType::kFloat32 &&
          input.format.BlockIn(input.blocks).cols == 1);
}

Reading ReadingOf(const MatmulInput& input, bool along_sum, bool float16) {
  Reading reading{};
  reading.along_sum = along_sum;
  if (input.paired()) {
    reading.encoding = Encoding::kNibbles;
    reading.fields = CodeFields::Of<Float4E2M1>();
  } else if (ElementSize(input.dtype) == 1) {
    reading.encoding = Encoding::kBytes;
    reading.fields = input.dtype == DType::kFloat8E4M3 ? CodeFields::Of<Float8E4M3>()
                                                       : CodeFields::Of<Float8E5M2>();
  } else if (input.dtype == DType::kFloat16 && !float16) {
    reading.encoding = Encoding::kFloat16Parts;
  }
  if (input.scales == nullptr) return reading;
  const auto [lines, terms] = input.format.BlockIn(input.blocks);
  reading.scaling = terms == kWholeExtent                        ? Scaling::kSums
                    : input.format.scale_type == DType::kFloat32 ? Scaling::kPartialSums
                    : (along_sum ? terms : lines) == 1           ? Scaling::kElements
                                                                 : Scaling::kStrips;
  reading.e4m3_scales = input.format.scale_type == DType::kFloat8E4M3;
  reading.tensor_scale = input.tensor_scale != nullptr;
  reading.blocks_in_lines = input.blocks == MxDirection::kRowwise;
  reading.line_shift = std::min(Log2(lines), 31);
  reading.depth_shift = std::min(Log2(terms), 31);
  return reading;
}

// Whether every strip is whole, packed and aligned, and so is every float32 scale. `parts` is how
// groups will cut the input, at multiples of `unit`.
bool HasWholeStrips(const MatmulInput& input, const Reading& reading, int64_t lines, int64_t depth,
                    const RaggedInput& parts, bool cuts_depth, int64_t unit) {
  const bool along = reading.along_sum;
  const bool cuts_strips = parts.kind != RaggedInput::Kind::kStack && cuts_depth == along;
  if ((along ? depth : lines) % kStripLength != 0 || (cuts_strips && unit % kStripLength != 0) ||
      (along ? input.col_stride : input.row_stride) != ElementSize(input.dtype)) {
    return false;
  }
  const auto address = [](const std::byte* bytes) { return reinterpret_cast<intptr_t>(bytes); };
  const int64_t data =
      address(input.data) | (along ? input.row_stride : input.col_stride) | parts.data_stride;
  const int64_t scales = address(input.scales) | parts.scale_stride;
  return data % std::min(reading.strip_bytes(), 16) == 0 &&
         (reading.scaling != Scaling::kPartialSums || scales % 4 == 0);
}

struct Choice {
  Function<MatmulParams> function;
  TileSides tile;
  int threads = kTileThreads;
};

// Sets how `params` reads the operands of `jobs`, which `ragged` will cut into groups.
Choice Choose(const MatmulFunctions& functions, absl::Span<const MatmulJob> jobs,
              const RaggedMatmulArgs& ragged, MatmulParams& params) {
  // The inputs of a product without terms say nothing, and a small one's strides say little.
  const MatmulJob& largest = *std::ranges::max_element(jobs, {}, [](const MatmulJob& job) {
    return static_cast<double>(job.rows) * static_cast<double>(job.cols * job.depth);
  });
  params.a.along_sum = RunsAlongSum(largest.a, largest.rows, largest.depth);
  params.b.along_sum = RunsAlongSum(largest.b, largest.cols, largest.depth);
  if (NeedsFloats(largest.a) || NeedsFloats(largest.b) || largest.depth == 0) {
    return {functions.floats, kFloatTile};
  }
  params.float16 = largest.a.dtype == DType::kFloat16 && largest.b.dtype == DType::kFloat16;
  const Reading& a = params.a = ReadingOf(largest.a, params.a.along_sum, params.float16);
  const Reading& b = params.b = ReadingOf(largest.b, params.b.along_sum, params.float16);

  const bool cuts_depth = ragged.cut == RaggedCut::kDepth;
  bool whole = true;
  int64_t rows = 0;
  for (const MatmulJob& job : jobs) {
    rows += job.rows;
    whole &= job.depth == 0 ||
             (HasWholeStrips(job.a, a, job.rows, job.depth, ragged.a, cuts_depth, ragged.unit) &&
              HasWholeStrips(job.b, b, job.cols, job.depth, ragged.b, cuts_depth, ragged.unit));
  }
  const auto general = [](const Reading& reading) {
    return reading.encoding == Encoding::kFloat16Parts || reading.scaling == Scaling::kPartialSums;
  };
  const auto by_lines = [](const Reading& reading) {
    return reading.along_sum && reading.scaling != Scaling::kElements;
  };
  const int64_t products =
      ragged.cut == RaggedCut::kRows ? std::max(ragged.groups, std::ssize(jobs)) : 1;
  if (whole && rows <= kMostFewRows * products && by_lines(a) && by_lines(b) &&
      b.encoding != Encoding::kFloat16Parts) {
    return {functions.few_rows[general(a) || general(b) ? 1 : 0], kFewRowsTile, kThreads};
  }
  if (whole && !general(a) && !general(b) && largest.cols > kAnyTile.cols) {
    return {functions.wide, kWideTile};
  }
  return {functions.any, kAnyTile};
}

absl::Status LaunchMatmul(const Launcher& launcher, const MatmulArgs& args) {
  std::vector<MatmulJob> jobs;
  jobs.reserve(args.count);
  for (const MatmulProduct& product : absl::MakeSpan(args.products, args.count)) {
    SW_ASSIGN_OR_RETURN(jobs.emplace_back(), JobOf(product));
  }
  MatmulParams params{};
  params.job_count = static_cast<int>(args.count);
  params.out_dtype = args.out_dtype;
  params.epilogue = args.epilogue;
  params.only = jobs[0];
  const Choice choice = Choose(launcher.functions, jobs, /*ragged=*/{}, params);
  std::vector<uint32_t> starts = {0};
  int64_t tiles = 0;
  for (const MatmulJob& job : jobs) {
    tiles += choice.tile.Count(job.rows, job.cols);
    SW_RETURN_IF_ERROR(CheckTileCount(tiles));
    starts.push_back(static_cast<uint32_t>(tiles));
  }
  Buffer uploaded;
  if (jobs.size() > 1) {
    Table table;
    const int64_t offsets[] = {table.Add(jobs), table.Add(starts)};
    SW_ASSIGN_OR_RETURN(uploaded, launcher.queue->UploadTable(table.bytes()));
    params.jobs = At<MatmulJob>(uploaded, offsets[0]);
    params.starts = At<uint32_t>(uploaded, offsets[1]);
  }
  return launcher.Launch(choice.function, tiles, params, choice.threads);
}

absl::Status LaunchMatmul(const Launcher& launcher, const RaggedMatmulArgs& args) {
  MatmulPlanParams plan{args, {}, {}, nullptr, nullptr};
  SW_ASSIGN_OR_RETURN(plan.args.whole, JobOf(args.whole));
  MatmulParams params{};
  params.job_count = static_cast<int>(args.groups + 1);
  params.out_dtype = args.out_dtype;
  const Choice choice = Choose(launcher.functions, {plan.args.whole}, args, params);
  plan.tile = choice.tile;

  // The grid is for the worst case, in which each group ends in tiles of one line.
  const auto [rows, cols, depth] = std::tuple(args.whole.rows, args.whole.cols, args.whole.depth);
  const auto most = [&](int64_t size, int side) {
    return size + std::min(args.groups, size) * side;
  };
  const int64_t size = args.cut == RaggedCut::kRows   ? rows
                       : args.cut == RaggedCut::kCols ? cols
                                                      : depth;
  const int64_t tiles =
      args.cut == RaggedCut::kRows   ? plan.tile.Count(most(rows, plan.tile.rows), cols)
      : args.cut == RaggedCut::kCols ? plan.tile.Count(rows, most(cols, plan.tile.cols))
                                     : plan.tile.Count(rows, cols) * args.groups;
  SW_RETURN_IF_ERROR(CheckTileCount(tiles));

  SW_ASSIGN_OR_RETURN(BadEnd* const report, launcher.queue->ReportOfEnds());
  plan.ends = {args.ends, args.ends_stride, args.groups, size, args.unit, "grouped_mm", report};
  const int64_t job_bytes = params.job_count * int64_t{sizeof(MatmulJob)};
  SW_ASSIGN_OR_RETURN(const Buffer table,
                      launcher.queue->allocator()->Allocate(
                          job_bytes + (params.job_count + 1) * int64_t{sizeof(uint32_t)}));
  params.jobs = plan.jobs = At<MatmulJob>(table, 0);
  params.starts = plan.starts = At<uint32_t>(table, job_bytes);
  SW_RETURN_IF_ERROR(launcher.Launch(launcher.functions.plan, 1, plan, kWarpLanes));
  return launcher.Launch(choice.function, tiles, params, choice.threads);
}

}  // namespace

void AddLaunchers(const MatmulFunctions& functions, KernelTable& table) {
  table.Add<MatmulArgs>(functions, LaunchMatmul);
  table.Add<RaggedMatmulArgs>(functions, LaunchMatmul);
}

}  // namespace stridewise::cuda

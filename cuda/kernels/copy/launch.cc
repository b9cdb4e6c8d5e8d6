// The host's half of copies, casts, fills and padding: it picks the kernel and its grid.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/ops/kernels/args.h"
#include "stridewise/cuda/kernels/copy/kernels.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<CopyFunctions>;

constexpr int kDst = CopyArgs::kDst;
constexpr int kSrc = CopyArgs::kSrc;
constexpr int64_t kVector = 16;

// The two ends of a misaligned run go by element, which only a run of this many bytes repays.
constexpr int64_t kMinMisalignedRun = 128;
// With a shorter side, most of a tile's lanes would idle.
constexpr int64_t kMinTransposedSide = 8;
// From this many elements on, a transposed member of a list repays a launch of its own.
constexpr int64_t kOwnLaunchElements = 1 << 18;

int64_t BlocksFor(const Walk<2>& walk) { return CeilDiv(walk.count, kThreads * kCopyItems); }

// The widest access, up to a vector, that is aligned at every step of `dims` from `address`.
int64_t Alignment(const void* address, const Dims<2>& dims, int operand) {
  uint64_t bits = reinterpret_cast<uintptr_t>(address) | kVector;
  for (const auto& dim : dims) bits |= static_cast<uint64_t>(dim.strides[operand]);
  return static_cast<int64_t>(bits & -bits);
}

// Sees the copy as runs of contiguous bytes, whatever its elements. A null source is a fill.
Units PlanUnits(const Launcher& launcher, const CopyArgs& args, const std::byte* src,
                Walk<2>& walk) {
  Dims<2> dims = DimsOf(args.loop);
  int64_t run = ElementSize(args.dst_dtype);
  if (dims[0].strides[kDst] == run && (src == nullptr || dims[0].strides[kSrc] == run)) {
    run *= dims[0].size;
    dims.erase(dims.begin());
  }
  int64_t width = std::min(Alignment(args.dst, dims, kDst), Alignment(src, dims, kSrc));
  if (src != nullptr && width < kVector / 2 && run >= kMinMisalignedRun) {
    dims.insert(dims.begin(), {CeilDiv(run + kVector - 1, kVector), {kVector, kVector}});
    launcher.Plan(dims, walk);
    return {args.dst, src, -1, 0, static_cast<int>(std::gcd(width, run)), run};
  }
  // A short last unit goes by bytes, which is worth it only after several whole ones.
  while (run % width != 0 && run < 4 * width) width /= 2;
  if (run > width)
    dims.insert(dims.begin(), {CeilDiv(run, width), {width, src == nullptr ? 0 : width}});
  launcher.Plan(dims, walk);
  return {args.dst, src, run % width == 0 ? -1 : run / width, static_cast<int>(run % width),
          static_cast<int>(width)};
}

// The dimension along which the source is densest, if that calls for a transpose, or else 0.
int TransposedDim(const Loop<2>& loop) {
  int best = 0;
  for (int d = 1; d < loop.rank; ++d) {
    const int64_t stride = std::abs(loop.dims[d].strides[kSrc]);
    if (stride != 0 && stride < std::abs(loop.dims[best].strides[kSrc])) best = d;
  }
  return std::min(loop.dims[0].size, loop.dims[best].size) >= kMinTransposedSide ? best : 0;
}

absl::Status LaunchMove(const Launcher& launcher, const CopyArgs& args) {
  MoveParams params{};
  params.units = PlanUnits(launcher, args, args.src, params.walk);
  return launcher.Launch(launcher.functions.move, BlocksFor(params.walk), params);
}

absl::Status LaunchTranspose(const Launcher& launcher, const CopyArgs& args, int across) {
  const auto& rows = args.loop.dims[0];
  const auto& cols = args.loop.dims[across];
  Dims<2> stack = DimsOf(args.loop);
  stack.erase(stack.begin() + across);
  stack.erase(stack.begin());

  const int size = TypeOf(args.dst_dtype).size;
  const int64_t alignment =
      std::min({Alignment(args.dst, stack, kDst), Alignment(args.src, stack, kSrc),
                std::gcd(rows.strides[kSrc], kVector), std::gcd(cols.strides[kDst], kVector)});
  // Misaligned elements of 4 or 8 bytes go faster one at a time.
  const bool vectors = args.dst_dtype == args.src_dtype && rows.strides[kDst] == size &&
                       cols.strides[kSrc] == size &&
                       (alignment == kVector || (size <= 2 && alignment >= size));
  // The narrow tile holds 8 bytes for an element. A longer one fills half a sector by itself.
  if (!vectors && size > 8) return LaunchMove(launcher, args);
  const int side = vectors ? TransposeSide(size) : kNarrowTransposeSide;
  const int64_t tiles_across = CeilDiv(cols.size, side);
  const int64_t tiles_down = CeilDiv(rows.size, side);
  TransposeParams params{args.dst,
                         args.src,
                         rows.size,
                         cols.size,
                         rows.strides[kDst],
                         cols.strides[kDst],
                         rows.strides[kSrc],
                         cols.strides[kSrc],
                         static_cast<uint32_t>(tiles_across),
                         static_cast<uint32_t>(tiles_down),
                         TypeOf(args.dst_dtype),
                         TypeOf(args.src_dtype),
                         {}};
  launcher.Plan(stack, params.stack);
  const CopyFunctions& functions = launcher.functions;
  return launcher.Launch(!vectors               ? functions.transpose_any
                         : alignment == kVector ? functions.transpose[Log2(size)]
                                                : functions.transpose_misaligned[Log2(size)],
                         tiles_across * tiles_down * params.stack.count, params);
}

// Makes the innermost of `dims` count runs of `per_run` elements.
absl::Status LaunchRuns(const Launcher& launcher, const Function<RunParams>& kernel,
                        RunParams params, Dims<2> dims, int64_t per_run) {
  dims[0] = {CeilDiv(params.dst_length, per_run),
             {params.dst_stride * per_run, params.src_stride * per_run}};
  launcher.Plan(dims, params.walk);
  return launcher.Launch(kernel, BlocksFor(params.walk), params);
}

bool HasFastCast(DType dtype) {
  return IsFloating(dtype) && dtype != DType::kFloat64 && dtype != DType::kFloat8E8M0;
}

absl::Status LaunchCast(const Launcher& launcher, const CopyArgs& args) {
  const auto& [length, strides] = args.loop.dims[0];
  const RunParams params{args.dst,
                         args.src,
                         length,
                         length,
                         strides[kDst],
                         strides[kSrc],
                         TypeOf(args.dst_dtype),
                         TypeOf(args.src_dtype),
                         {}};
  if (!HasFastCast(args.dst_dtype) || !HasFastCast(args.src_dtype) ||
      strides[kDst] != params.dst_type.size) {
    return LaunchRuns(launcher, launcher.functions.cast_any, params, DimsOf(args.loop), 1);
  }
  const int wider = std::max({params.dst_type.size, params.src_type.size, 2});
  return LaunchRuns(launcher, launcher.functions.cast_floats[Log2(wider) - 1], params,
                    DimsOf(args.loop), kVector / wider);
}

bool NeedsOwnLaunch(const CopyArgs& args) {
  if (args.dst_dtype != args.src_dtype) return true;
  int64_t count = 1;
  for (int d = 0; d < args.loop.rank; ++d) count *= args.loop.dims[d].size;
  return count >= kOwnLaunchElements && TransposedDim(args.loop) != 0;
}

absl::Status LaunchCopy(const Launcher& launcher, const CopyArgs& args) {
  if (const int across = TransposedDim(args.loop); across != 0)
    return LaunchTranspose(launcher, args, across);
  if (args.dst_dtype != args.src_dtype) return LaunchCast(launcher, args);
  return LaunchMove(launcher, args);
}

absl::Status LaunchFill(const Launcher& launcher, const FillArgs& fill) {
  const CopyArgs& args = fill.copy;
  MoveParams params{};
  const int64_t size = ElementSize(args.dst_dtype);
  for (int64_t at = 0; at < kVector; at += size) {
    std::memcpy(reinterpret_cast<std::byte*>(params.pattern) + at, args.src, size);
  }
  params.units = PlanUnits(launcher, args, nullptr, params.walk);
  return launcher.Launch(launcher.functions.fill, BlocksFor(params.walk), params);
}

absl::Status LaunchCopies(const Launcher& launcher, const CopyManyArgs& list) {
  const absl::Span<const CopyArgs> copies(list.copies, list.count);
  if (copies.size() == 1) return LaunchCopy(launcher, copies[0]);
  std::vector<uint32_t> starts;
  std::vector<MoveJob> jobs;
  std::vector<Step<2>> steps;
  starts.reserve(copies.size());
  jobs.reserve(copies.size());
  steps.reserve(copies.size());
  int64_t tiles = 0;
  Walk<2> walk;
  for (const CopyArgs& args : copies) {
    if (NeedsOwnLaunch(args)) {
      SW_RETURN_IF_ERROR(LaunchCopy(launcher, args));
      continue;
    }
    const Units units = PlanUnits(launcher, args, args.src, walk);
    starts.push_back(static_cast<uint32_t>(tiles));
    jobs.push_back({units, walk.count, static_cast<int>(steps.size()),
                    static_cast<int16_t>(walk.rank), walk.wide});
    steps.insert(steps.end(), walk.steps, walk.steps + walk.rank);
    tiles += CeilDiv(walk.count, kMoveTileUnits);
  }
  if (jobs.empty()) return absl::OkStatus();
  SW_RETURN_IF_ERROR(CheckTileCount(tiles));

  Table table;
  const int64_t offsets[] = {table.Add(starts), table.Add(jobs), table.Add(steps)};
  SW_ASSIGN_OR_RETURN(const Buffer uploaded, launcher.queue->UploadTable(table.bytes()));
  return launcher.Launch(
      launcher.functions.move_many, CeilDiv(tiles, kWarps),
      MoveManyParams{At<uint32_t>(uploaded, offsets[0]), At<MoveJob>(uploaded, offsets[1]),
                     At<Step<2>>(uploaded, offsets[2]), static_cast<int>(jobs.size()),
                     static_cast<uint32_t>(tiles)});
}

absl::Status LaunchPad(const Launcher& launcher, const PadRowsArgs& args) {
  const ElementType type = TypeOf(args.dtype);
  Dims<2> dims = DimsOf(args.rows);
  dims.insert(dims.begin(), Loop<2>::Dim{});
  return LaunchRuns(launcher, launcher.functions.pad,
                    {args.dst,
                     args.src,
                     args.padded_length,
                     args.length,
                     type.size,
                     args.src_stride,
                     type,
                     type,
                     {}},
                    dims, kVector / type.size);
}

}  // namespace

void AddLaunchers(const CopyFunctions& functions, KernelTable& table) {
  table.set_store(functions.store);
  table.Add<CopyArgs>(functions, LaunchCopy);
  table.Add<FillArgs>(functions, LaunchFill);
  table.Add<CopyManyArgs>(functions, LaunchCopies);
  table.Add<PadRowsArgs>(functions, LaunchPad);
}

}  // namespace stridewise::cuda

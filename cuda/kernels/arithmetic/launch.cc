// The host's half of add, multiply and sum: it picks the kernel and its grid.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "stridewise/core/base/checked_int.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/kernels/arithmetic/kernels.h"
#include "stridewise/cuda/kernels/arithmetic/params.h"
#include "stridewise/cuda/runtime/kernel_table.h"
#include "stridewise/cuda/runtime/launcher.h"

namespace stridewise::cuda {
namespace {

using Launcher = LauncherOf<ArithmeticFunctions>;

constexpr int64_t kVector = 16;
constexpr int64_t kTermsPerThread = 32;
// A sum is cut into parts until it has about this many threads. Fewer will do where each thread has
// several sums, whose parts would otherwise add much traffic.
constexpr int64_t kEnoughThreads = 1 << 19;
constexpr int64_t kEnoughThreadsForNeighbours = 1 << 16;

bool HasVectorPath(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kBFloat16 || dtype == DType::kFloat16;
}

// Makes the innermost of `dims` count runs of `per_run` elements.
template <int kOperands>
Dims<kOperands> InRuns(Dims<kOperands> dims, int64_t per_run) {
  dims[0].size = CeilDiv(dims[0].size, per_run);
  for (int64_t& stride : dims[0].strides) stride *= per_run;
  return dims;
}

absl::Status LaunchBinary(const Launcher& launcher, const BinaryArgs& args) {
  const auto& [length, strides] = args.loop.dims[0];
  BinaryParams params{args.dst,
                      args.a,
                      args.b,
                      TypeOf(args.dst_dtype),
                      TypeOf(args.a_dtype),
                      TypeOf(args.b_dtype),
                      args.compute_dtype,
                      args.op,
                      length,
                      strides[BinaryArgs::kA] == 0,
                      strides[BinaryArgs::kB] == 0,
                      {}};
  const auto packed = [](ElementType type, int64_t stride) {
    return HasVectorPath(type.dtype) && (stride == type.size || stride == 0);
  };
  const int widest = std::max({params.dst_type.size, params.a_type.size, params.b_type.size});
  if (args.compute_dtype == DType::kFloat32 && length * widest >= kVector &&
      packed(params.dst_type, strides[BinaryArgs::kDst]) &&
      packed(params.a_type, strides[BinaryArgs::kA]) &&
      packed(params.b_type, strides[BinaryArgs::kB])) {
    launcher.Plan(InRuns<3>(DimsOf(args.loop), kVector / widest), params.walk);
    return launcher.Launch(launcher.functions.binary_floats[Log2(widest) - 1],
                           CeilDiv(params.walk.count, kThreads * kBinaryItems), params);
  }
  launcher.Plan(DimsOf(args.loop), params.walk);
  return launcher.Launch(launcher.functions.binary, CeilDiv(params.walk.count, kThreads), params);
}

absl::Status LaunchSum(const Launcher& launcher, const SumArgs& args) {
  SumParams params{};
  params.dst = args.dst;
  params.src = args.src;
  params.dst_type = TypeOf(args.dst_dtype);
  params.src_type = TypeOf(args.src_dtype);
  params.compute_dtype = IsFloating(args.src_dtype) ? DType::kFloat64 : DType::kInt64;

  // Vectors and lanes go along whichever loop is denser in the source.
  Dims<2> kept = DimsOf(args.kept);
  const int size = params.src_type.size;
  const int64_t term_stride = args.summed.dims[0].strides[0];
  const auto fills_vectors = [&](int64_t length, int64_t stride) {
    return HasVectorPath(args.src_dtype) && stride == size && length * size >= kVector;
  };
  const bool neighbouring_terms = fills_vectors(args.summed.dims[0].size, term_stride);
  params.neighbouring_sums =
      !neighbouring_terms && fills_vectors(kept[0].size, kept[0].strides[SumArgs::kSrc]);
  params.length = neighbouring_terms ? args.summed.dims[0].size : kept[0].size;
  const int64_t sums_in_run = params.neighbouring_sums ? kVector / size : 1;
  launcher.Plan(InRuns<1>(DimsOf(args.summed), neighbouring_terms ? kVector / size : 1),
                params.summed);
  int64_t sums = 1;
  for (const auto& dim : kept) sums *= dim.size;
  const int64_t runs = sums / kept[0].size * CeilDiv(kept[0].size, sums_in_run);
  const int64_t terms = params.summed.count;
  const bool denser = std::abs(term_stride) <= std::abs(kept[0].strides[SumArgs::kSrc]);
  const bool by_warps =
      !params.neighbouring_sums && terms >= kWarpLanes && (denser || sums < kWarpLanes);
  params.lanes = by_warps ? kWarpLanes : 1;
  const int64_t threads = params.neighbouring_sums ? kEnoughThreadsForNeighbours : kEnoughThreads;
  const int64_t most_parts = CeilDiv(threads / params.lanes, runs);
  params.part_terms = std::max(kTermsPerThread * params.lanes, CeilDiv(terms, most_parts));
  params.parts = CeilDiv(terms, params.part_terms);
  const auto launch = [&] {
    params.sum_stride = kept[0].strides[SumArgs::kDst];
    launcher.Plan(InRuns<2>(kept, sums_in_run), params.kept);
    return launcher.Launch(neighbouring_terms || params.neighbouring_sums
                               ? launcher.functions.sum_floats[Log2(size) - 1]
                               : launcher.functions.sum,
                           CeilDiv(runs * params.parts, kThreads / params.lanes), params);
  };
  if (params.parts == 1) return launch();

  // The parts go to a packed (parts, sums) matrix, whose columns are then summed in turn.
  constexpr int64_t kPartBytes = 8;
  params.part_stride = sums * kPartBytes;
  SW_ASSIGN_OR_RETURN(const Buffer parts,
                      launcher.queue->allocator()->Allocate(params.parts * params.part_stride));
  SumArgs rest{args.kept,      {1, {{params.parts, {params.part_stride}}}},
               args.dst,       parts.data(),
               args.dst_dtype, params.compute_dtype};
  int64_t stride = kPartBytes;
  for (size_t d = 0; d < kept.size(); stride *= kept[d++].size) {
    kept[d].strides[SumArgs::kDst] = rest.kept.dims[d].strides[SumArgs::kSrc] = stride;
  }
  params.dst = parts.data();
  params.dst_type = TypeOf(params.compute_dtype);
  SW_RETURN_IF_ERROR(launch());
  return LaunchSum(launcher, rest);
}

}  // namespace

void AddLaunchers(const ArithmeticFunctions& functions, KernelTable& table) {
  table.Add<BinaryArgs>(functions, LaunchBinary);
  table.Add<SumArgs>(functions, LaunchSum);
}

}  // namespace stridewise::cuda

#include "stridewise/cuda/interpreter/launch.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/machine/family.h"
#include "stridewise/cuda/interpreter/machine/grid.h"
#include "stridewise/cuda/interpreter/machine/heap.h"
#include "stridewise/cuda/launch_shape.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

using ptx::Text;

// The rest of the package is compiled for AVX2, and would die without a word.
[[gnu::constructor(101), gnu::target("arch=x86-64")]] void RequireAvx2() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
  std::fputs("Stridewise's host executor for CUDA needs a processor with AVX2.\n", stderr);
  std::_Exit(1);
}

int Cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

Outcome RunChecked(const Kernel& kernel, const Launch& launch) {
  const std::lock_guard lock(Heap::Get().mutex());
  if (!kernel.program->runtime_calls.empty()) return Family().Run(kernel, launch);
  const int threads = launch.threads > 0 ? launch.threads : Cores();
  bool careful = false;
  std::vector<const Buffer*> rewritten;
  while (true) {
    Grid grid(kernel, launch, threads, careful, rewritten);
    try {
      Outcome outcome = grid.Run();
      if (!outcome.finding || grid.careful()) return outcome;
      // Which of several findings comes first, in blocks that run side by side, depends on timing.
      const bool may_be_race = outcome.finding->check == Check::kRace || grid.used_unwritten();
      if (!grid.ran_in_parallel() && !may_be_race) return outcome;
      careful = true;
    } catch (const Grid::NotReadOnly& written) {
      rewritten.push_back(written.buffer);
    }
    grid.Undo();
  }
}

}  // namespace

GpuModel GpuModel::Of(int architecture) {
  return architecture >= 90 ? GpuModel{132, 227 << 10} : GpuModel{108, 163 << 10};
}

int GpuModel::BlocksPerMultiprocessor(uint32_t threads, size_t shared_bytes) const {
  const size_t by_warps = 64 / std::max<size_t>((threads + kLanes - 1) / kLanes, 1);
  const size_t by_memory =
      (max_shared_bytes + kReservedSharedBytes) / (shared_bytes + kReservedSharedBytes);
  return static_cast<int>(std::min({by_warps, by_memory, size_t{32}}));
}

GpuModel GpuOf(const Kernel& kernel, const Launch& launch) {
  return GpuModel::Of(std::max(kernel.architecture, launch.architecture));
}

std::optional<std::string> BrokenLimit(const Kernel& kernel, const Launch& launch) {
  const auto extent = [](const Dim3& sizes) { return Extent{sizes[0], sizes[1], sizes[2]}; };
  if (auto limit = LaunchShape{extent(launch.grid), extent(launch.block)}.BrokenLimit())
    return limit;
  const auto threads = static_cast<uint32_t>(Product(launch.block));
  if (threads > kernel.max_threads) {
    return Text("a block of ", threads, " threads is more than the kernel's launch bounds of ",
                kernel.max_threads);
  }
  if (const auto& block = kernel.required_block; block && *block != launch.block) {
    return Text("the kernel requires a block of (", (*block)[0], ", ", (*block)[1], ", ",
                (*block)[2], ")");
  }
  const GpuModel gpu = GpuOf(kernel, launch);
  const size_t most =
      launch.opted_shared_bytes
          ? std::min(kernel.static_shared_bytes + *launch.opted_shared_bytes, gpu.max_shared_bytes)
          : kMaxSharedBytes;
  if (launch.shared_bytes > most || kernel.static_shared_bytes > most - launch.shared_bytes) {
    return Text("shared memory exceeds ", most, " bytes: ", kernel.static_shared_bytes,
                " are static and ", launch.shared_bytes, " dynamic",
                launch.opted_shared_bytes
                    ? ""
                    : "; cudaFuncAttributeMaxDynamicSharedMemorySize raises the limit");
  }
  const uint64_t resident =
      uint64_t{1} * gpu.multiprocessors *
      gpu.BlocksPerMultiprocessor(threads, kernel.static_shared_bytes + launch.shared_bytes);
  if (launch.cooperative && Product(launch.grid) > resident) {
    return Text("a cooperative grid of ", Product(launch.grid), " blocks is more than the ",
                resident, " that fit at once");
  }
  if (launch.parameters.size() != kernel.parameter_bytes) {
    return Text("the kernel takes ", kernel.parameter_bytes, " bytes of parameters, not ",
                launch.parameters.size());
  }
  return std::nullopt;
}

Outcome Run(const Kernel& kernel, const Launch& launch) {
  Outcome outcome;
  try {
    if (auto limit = BrokenLimit(kernel, launch))
      throw Finding{Check::kLaunchLimit, *std::move(limit)};
    outcome = RunChecked(kernel, launch);
  } catch (Finding& finding) {
    outcome.finding = std::move(finding);
  }
  if (outcome.finding && outcome.finding->kernel.empty()) outcome.finding->kernel = kernel.name;
  return outcome;
}

}  // namespace stridewise::cuda::interpreter

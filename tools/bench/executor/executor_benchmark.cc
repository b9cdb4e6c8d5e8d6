// How many instructions of single threads the host executor runs in a second, with every check on.
//
//   ./bazelw run //tools/bench/executor
//
// The second argument of each case is the number of the host's threads, or 0 for one on each core.

#include <cstdint>

#include "benchmark/benchmark.h"
#include "kernels.h"
#include "stridewise/cuda/interpreter/launch.h"
#include "stridewise/cuda/interpreter/memory.h"
#include "stridewise/cuda/interpreter/registry.h"

namespace stridewise::bench {
namespace {

namespace interpreter = cuda::interpreter;

void Time(benchmark::State& state, Kernel function, size_t elements, interpreter::Launch launch) {
  const interpreter::Kernel& kernel = interpreter::KernelAt(reinterpret_cast<void*>(function), 80);
  void* buffers[3];
  for (void*& buffer : buffers) {
    buffer = interpreter::Allocate(4 * elements, 0);
    if (interpreter::Fill(buffer, 0x3C, 4 * elements)) return state.SkipWithError("no memory");
  }
  const int n = static_cast<int>(state.range(0));
  const void* arguments[] = {&buffers[0], &buffers[1], &buffers[2], &n};
  launch.parameters = kernel.Pack(arguments);
  launch.threads = static_cast<int>(state.range(1));
  for (auto _ : state) {
    const interpreter::Outcome outcome = interpreter::Run(kernel, launch);
    if (outcome.finding) state.SkipWithError(outcome.finding->ToString());
    state.SetItemsProcessed(state.items_processed() +
                            static_cast<int64_t>(outcome.counts.thread_instructions));
  }
  for (void* buffer : buffers) static_cast<void>(interpreter::Free(buffer));
}

void TimeElementwise(benchmark::State& state) {
  const auto n = static_cast<uint32_t>(state.range(0));
  Time(state, Elementwise(), n,
       {.grid = {n / kBlockThreads, 1, 1}, .block = {kBlockThreads, 1, 1}});
}

void TimeReduction(benchmark::State& state) {
  const auto n = static_cast<uint32_t>(state.range(0));
  Time(state, Reduction(), n,
       {.grid = {n / kBlockThreads / 2, 1, 1}, .block = {kBlockThreads, 1, 1}});
}

void TimeTiledProduct(benchmark::State& state) {
  const auto n = static_cast<uint32_t>(state.range(0));
  Time(state, TiledProduct(), size_t{n} * n,
       {.grid = {n / kTileSide, n / kTileSide, 1}, .block = {kTileSide, kTileSide, 1}});
}

BENCHMARK(TimeElementwise)->ArgsProduct({{1 << 10, 1 << 18, 1 << 22}, {1, 0}})->UseRealTime();
BENCHMARK(TimeReduction)->ArgsProduct({{1 << 10, 1 << 18, 1 << 22}, {1, 0}})->UseRealTime();
BENCHMARK(TimeTiledProduct)->ArgsProduct({{32, 128, 400}, {1, 0}})->UseRealTime();

}  // namespace
}  // namespace stridewise::bench

BENCHMARK_MAIN();

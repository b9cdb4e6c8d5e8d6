// Takes Google Benchmark's flags, and --avx2 to leave AVX-512 unused.

#include <algorithm>
#include <string_view>
#include <thread>

#include "benchmark/benchmark.h"
#include "stridewise/core/cpu/targets.h"
#include "stridewise/tools/bench/suites.h"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (char** end = std::remove(argv + 1, argv + argc, std::string_view("--avx2"));
      end != argv + argc) {
    argc = static_cast<int>(end - argv);
    stridewise::DisableAvx512();
  }
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;

  // The C and C++ libraries skip atomic instructions until a second thread has started. Real
  // programs do not get that discount.
  std::thread([] {}).join();

  stridewise::bench::RegisterKernels();
  stridewise::bench::RegisterMxForms();
  stridewise::bench::RegisterMatmul();
  stridewise::bench::RegisterAttention();
  stridewise::bench::RegisterEmbedding();
  stridewise::bench::RegisterViews();
  stridewise::bench::RegisterScaling();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}

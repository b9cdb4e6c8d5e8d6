// Stridewise's side of vs_aten.sh, on one thread. The two take turns, so that both meet the same
// noise. Each figure is a median, and includes dropping the result.

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/tensor/tensor.h"
#include "stridewise/tools/bench/aten_workloads.h"
#include "stridewise/tools/bench/drawn_calls.h"

namespace stridewise::bench {
namespace {

// Of each race, so that slow calls get few rounds.
constexpr double kRaceNanoseconds = 2e8;
constexpr double kBatchNanoseconds = 2e5;

double Nanoseconds(const Workload& run, int calls) {
  run();  // Its rival has had the cache meanwhile.
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) run();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

// Prints the name, our nanoseconds and theirs, with tabs between.
void Race(const std::string& name, const Workload& theirs, const Workload& ours) {
  const double once = std::max(Nanoseconds(ours, 1), Nanoseconds(theirs, 1));
  const auto calls = static_cast<int>(std::ceil(kBatchNanoseconds / once));
  const int rounds = std::clamp(static_cast<int>(kRaceNanoseconds / (4 * once * calls)), 3, 101);
  std::vector<double> times[2];
  for (int round = 0; round < rounds; ++round) {
    times[0].push_back(Nanoseconds(ours, calls));
    times[1].push_back(Nanoseconds(theirs, calls));
  }
  for (std::vector<double>& each : times) std::ranges::sort(each);
  absl::PrintF("%s\t%.1f\t%.1f\n", name, times[0][rounds / 2], times[1][rounds / 2]);
}

void RaceFixed(const Workloads& aten) {
  const Context context({.threads = 1});
  const Tensor x = Zeros(context, {8, 16, 32}, DType::kFloat32).value();
  std::vector<Tensor> tensors;
  while (tensors.size() < 10'000) tensors.push_back(Zeros(context, {256}, DType::kFloat32).value());
  const Tensor flat = FlattenDenseTensors(context, tensors).value();
  const Buckets buckets = Buckets::Zeros(context, BucketPlan::Make(tensors).value()).value();

  Race("transpose", aten.at("transpose"), [&] { ABSL_CHECK(x.Transpose(0, 2).ok()); });
  Race("view", aten.at("view"), [&] { ABSL_CHECK(x.View({128, 32}).ok()); });
  Race("narrow", aten.at("narrow"), [&] { ABSL_CHECK(x.Narrow(1, 2, 8).ok()); });
  Race("detach", aten.at("detach"), [&] { x.Detach(); });
  Race("flatten", aten.at("flatten"),
       [&] { ABSL_CHECK(FlattenDenseTensors(context, tensors).ok()); });
  Race("unflatten", aten.at("unflatten"),
       [&] { ABSL_CHECK(UnflattenDenseTensors(context, flat, tensors).ok()); });
  Race("pack", aten.at("flatten"), [&] { ABSL_CHECK_OK(buckets.Pack(context, tensors)); });
}

}  // namespace
}  // namespace stridewise::bench

int main(int argc, char** argv) {
  namespace bench = stridewise::bench;
  uint64_t seed = 0;
  if (argc < 2 || argc > 3 || (argc == 3 && !absl::SimpleAtoi(argv[2], &seed))) {
    absl::FPrintF(stderr, "Run tools/bench/vs_aten.sh [PYTHON [SEED]].\n");
    return 2;
  }
  void* library = dlopen(argv[1], RTLD_NOW);
  void* describe = library != nullptr ? dlsym(library, "DescribeAten") : nullptr;
  if (describe == nullptr) {
    absl::FPrintF(stderr, "%s\n", dlerror());
    return 2;
  }
  std::thread([] {}).join();  // As in main.cc.
  bench::Aten aten;
  reinterpret_cast<decltype(&DescribeAten)>(describe)(&aten);
  if (argc == 2) {
    bench::RaceFixed(aten.fixed);
  } else {
    bench::ForEachDrawnCall(seed, [&](const bench::DrawnCall& drawn) {
      bench::Race(drawn.name, aten.drawn(drawn.call), drawn.ours);
    });
  }
}

// How time and memory grow with a job, and what idle threads cost a small one.
//
//   ./bazelw run //tools/bench -- --benchmark_filter=scaling

#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "stridewise/core/attention/attention.h"
#include "stridewise/core/autograd/backward.h"
#include "stridewise/core/autograd/function.h"
#include "stridewise/core/autograd/ops.h"
#include "stridewise/core/embedding/convert.h"
#include "stridewise/core/embedding/lookup.h"
#include "stridewise/core/flatten/buckets.h"
#include "stridewise/core/flatten/flatten.h"
#include "stridewise/core/grouped/grouped_mx.h"
#include "stridewise/core/matmul/grouped_mm.h"
#include "stridewise/core/matmul/matmul.h"
#include "stridewise/core/ops/arithmetic.h"
#include "stridewise/core/ops/cat.h"
#include "stridewise/core/ops/copy.h"
#include "stridewise/core/ops/create.h"
#include "stridewise/core/safetensors/reader.h"
#include "stridewise/core/safetensors/writer.h"
#include "stridewise/tools/bench/suites.h"

namespace stridewise::bench {
namespace {

using autograd::Variable;

// It can be run any number of times.
using Job = std::function<void()>;

// Of all the process's threads, so a worker that wakes counts, and another program does not.
double ProcessorSeconds(const Job& job) {
  const std::clock_t start = std::clock();
  job();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

// The least time of each, from runs in turn.
std::pair<double, double> TimeInTurn(benchmark::State& state, const Job& first, const Job& second) {
  std::vector<double> firsts;
  std::vector<double> seconds;
  for ([[maybe_unused]] auto iteration : state) {
    firsts.push_back(ProcessorSeconds(first));
    seconds.push_back(ProcessorSeconds(second));
  }
  return {std::ranges::min(firsts), std::ranges::min(seconds)};
}

double PeakResidentMiB() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

// How far `work` raises the resident memory.
double PeakMiB(const Job& work) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Sets the peak to the present.
  const double before = PeakResidentMiB();
  work();
  return PeakResidentMiB() - before;
}

// On one thread. Memory counts what `prepare` makes, and time does not.
void RegisterGrowth(const std::string& name, int64_t n,
                    const std::function<Job(const Context&, int64_t)>& prepare) {
  const auto measure = [=](benchmark::State& state) {
    const Context context({.threads = 1});
    prepare(context, 32)();  // Pages the code in.
    const double memory = PeakMiB([&] { prepare(context, n)(); });
    const double tenfold_memory = PeakMiB([&] { prepare(context, 10 * n)(); });
    const auto [time, tenfold_time] =
        TimeInTurn(state, prepare(context, n), prepare(context, 10 * n));
    state.counters["ms"] = time * 1e3;
    state.counters["time ratio"] = tenfold_time / time;
    state.counters["MiB"] = memory;
    state.counters["memory ratio"] = tenfold_memory / memory;
  };
  benchmark::RegisterBenchmark(absl::StrCat("scaling/", name, "/", n), measure)
      ->Iterations(5)
      ->Unit(benchmark::kMillisecond);
}

template <typename Call>
void RegisterSmall(const std::string& name, Call call) {
  constexpr int kCalls = 2000;
  const auto measure = [=](benchmark::State& state) {
    const auto on = [&](int threads) -> Job {
      return [&, context = Context({.threads = threads})] {
        for (int i = 0; i < kCalls; ++i) ABSL_CHECK_OK(call(context));
      };
    };
    const auto [one, many] = TimeInTurn(state, on(1), on(16));
    state.counters["us on 1 thread"] = one / kCalls * 1e6;
    state.counters["us on 16"] = many / kCalls * 1e6;
  };
  benchmark::RegisterBenchmark("scaling/small/" + name, measure)
      ->Iterations(21)
      ->Unit(benchmark::kMillisecond);
}

Tensor Ones(const Context& context, IntSpan sizes) {
  Tensor ones = Empty(context, sizes, DType::kFloat32).value();
  ABSL_CHECK_OK(Fill(context, ones, 1.0));
  return ones;
}

// Each on a storage of its own.
std::vector<Tensor> Matrices(const Context& context, int64_t count) {
  std::vector<Tensor> matrices;
  while (std::ssize(matrices) < count) matrices.push_back(Ones(context, {2, 32}));
  return matrices;
}

std::vector<Tensor> Aliases(const Tensor& base, int64_t count) {
  std::vector<Tensor> aliases;
  aliases.reserve(count);
  while (std::ssize(aliases) < count) aliases.push_back(base.Detach());
  return aliases;
}

void RegisterElements() {
  constexpr int64_t kElements = int64_t{1} << 24;
  RegisterGrowth("elements/copy", kElements, [](const Context& context, int64_t n) {
    return [&context, from = Ones(context, {n}), to = Ones(context, {n})] {
      ABSL_CHECK_OK(Copy(context, to, from));
    };
  });
  RegisterGrowth("elements/quantize", kElements, [](const Context& context, int64_t n) {
    const Tensor values = Ones(context, {n});
    return [&context, values, out = QuantizeMx(context, values).value()] {
      ABSL_CHECK_OK(QuantizeMxInto(context, out, values));
    };
  });
}

void RegisterAliases() {
  constexpr int64_t kAliases = 200'000;
  RegisterGrowth("aliases/make_and_drop", kAliases, [](const Context& context, int64_t n) {
    return [n, base = Ones(context, {64})] { Aliases(base, n); };
  });
  RegisterGrowth("aliases/replace_at_random", kAliases, [](const Context& context, int64_t n) {
    const Tensor base = Ones(context, {64});
    return [base, aliases = Aliases(base, n), engine = std::mt19937(1)]() mutable {
      for (size_t i = 0; i < aliases.size(); ++i)
        aliases[engine() % aliases.size()] = base.Detach();
    };
  });
  // Only the oldest alias reaches past 64 bytes.
  const auto under_aliases = [](const std::string& name, void (*call)(const Storage&, int64_t)) {
    RegisterGrowth("aliases/" + name, kAliases, [call](const Context& context, int64_t n) {
      const Tensor base = Ones(context, {64});
      return [call, n, base, aliases = Aliases(base.Narrow(0, 0, 16).value(), n)] {
        call(base.storage(), n);
      };
    });
  };
  under_aliases("grow_and_shrink", [](const Storage& storage, int64_t) {
    ABSL_CHECK_OK(storage.Resize(512));
    ABSL_CHECK_OK(storage.Resize(256));
  });
  under_aliases("refused_resize",
                [](const Storage& storage, int64_t) { ABSL_CHECK(!storage.Resize(64).ok()); });
  under_aliases("release_once_for_each", [](const Storage& storage, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      ABSL_CHECK_OK(storage.Release());
      ABSL_CHECK_OK(storage.Regrow());
    }
  });
}

constexpr int64_t kMany = 20'000;

void RegisterMembers() {
  RegisterGrowth("members/make", kMany, [](const Context& context, int64_t n) {
    return [&context, members = Matrices(context, n)] {
      ABSL_CHECK_OK(GroupedTensor::FromTensors(context, members));
    };
  });
  const auto on_group = [](const std::string& name,
                           void (*call)(const Context&, const GroupedTensor&)) {
    RegisterGrowth("members/" + name, kMany, [call](const Context& context, int64_t n) {
      const GroupLayout layout = GroupLayout::VaryingFirst(std::vector<int64_t>(n, 2), 32).value();
      return [&context, call, group = GroupedTensor::Wrap(layout, Ones(context, {n, 64})).value()] {
        call(context, group);
      };
    });
  };
  on_group("split",
           [](const Context&, const GroupedTensor& group) { ABSL_CHECK_OK(group.Split()); });
  on_group("quantize", [](const Context& context, const GroupedTensor& group) {
    ABSL_CHECK_OK(QuantizeMxBothWays(context, group));
  });
  on_group("release_and_regrow", [](const Context& context, const GroupedTensor& group) {
    const std::vector<Tensor> members = group.Split().value();
    ABSL_CHECK_OK(group.Release());
    ABSL_CHECK_OK(group.Regrow(context));
  });
  on_group("grouped_mm", [](const Context& context, const GroupedTensor& group) {
    ABSL_CHECK_OK(
        GroupedMm(context, group, Ones(context, {32, 8}).Expand({group.members(), 32, 8}).value()));
  });
}

void RegisterLists() {
  const auto on_list = [](const std::string& name,
                          void (*call)(const Context&, const std::vector<Tensor>&)) {
    RegisterGrowth("tensors/" + name, kMany, [call](const Context& context, int64_t n) {
      return [&context, call, tensors = Matrices(context, n)] { call(context, tensors); };
    });
  };
  on_list("flatten", [](const Context& context, const std::vector<Tensor>& tensors) {
    ABSL_CHECK_OK(FlattenDenseTensors(context, tensors));
  });
  on_list("unflatten", [](const Context& context, const std::vector<Tensor>& tensors) {
    const Tensor flat = Empty(context, {64 * std::ssize(tensors)}, DType::kFloat32).value();
    ABSL_CHECK_OK(UnflattenDenseTensors(context, flat, tensors));
  });
  on_list("cat", [](const Context& context, const std::vector<Tensor>& tensors) {
    ABSL_CHECK_OK(Cat(context, tensors));
  });
  on_list("make_buckets_and_pack", [](const Context& context, const std::vector<Tensor>& tensors) {
    const Buckets buckets = Buckets::Zeros(context, BucketPlan::Make(tensors).value()).value();
    ABSL_CHECK_OK(buckets.Pack(context, tensors));
  });
  RegisterGrowth("tensors/pack_bucket_by_bucket", kMany, [](const Context& context, int64_t n) {
    const std::vector<Tensor> tensors = Matrices(context, n);
    const BucketPlan plan = BucketPlan::Make(tensors, {.size_limits = {8192}}).value();
    return [&context, tensors, buckets = Buckets::Zeros(context, plan).value()] {
      for (int64_t b = 0; b < std::ssize(buckets.flats()); ++b) {
        ABSL_CHECK_OK(buckets.Pack(context, tensors, b));
      }
    };
  });
  on_list("safetensors", [](const Context& context, const std::vector<Tensor>& tensors) {
    std::vector<std::pair<std::string, Tensor>> named;
    named.reserve(tensors.size());
    for (const Tensor& tensor : tensors) named.emplace_back(absl::StrCat(named.size()), tensor);
    const std::filesystem::path path =
        std::filesystem::temp_directory_path() / absl::StrCat("scaling-", std::random_device()());
    ABSL_CHECK_OK(WriteSafetensors(context, path, named));
    const SafetensorsFile file = SafetensorsFile::Open(path).value();
    std::filesystem::remove(path);
    for (const auto& [name, tensor] : named) ABSL_CHECK_OK(file.Read(name));
  });
}

EmbeddingTables Tables(const Context& context, int64_t count) {
  return QuantizeEmbeddings(context, Matrices(context, count), {EmbeddingFormat::kInt8}).value();
}

// 0, 1, 2, ...: the offsets of `bags` bags of one index.
Tensor Offsets(const Context& context, int64_t bags) {
  std::vector<int64_t> offsets(bags + 1);
  std::iota(offsets.begin(), offsets.end(), 0);
  return FromValues<int64_t>(context, {bags + 1}, offsets).value();
}

void RegisterTables() {
  RegisterGrowth("tables/quantize", kMany, [](const Context& context, int64_t n) {
    return [&context, weights = Matrices(context, n)] {
      ABSL_CHECK_OK(QuantizeEmbeddings(context, weights, {EmbeddingFormat::kInt8}));
    };
  });
  RegisterGrowth("tables/lookup", kMany, [](const Context& context, int64_t n) {
    return [&context, tables = Tables(context, n), offsets = Offsets(context, n),
            indices = Zeros(context, {n}, DType::kInt64).value()] {
      ABSL_CHECK_OK(LookupEmbeddings(context, tables, indices, offsets));
    };
  });
  RegisterGrowth("tables/load_pruned", 500, [](const Context& context, int64_t n) {
    const std::vector<Tensor> maps(n, Zeros(context, {4}, DType::kInt32).value());
    const auto pruned = [&] { return *Tables(context, n).WithIndexRemapping(context, maps); };
    return [&context, tables = pruned(), state = pruned().StateDict().value()] {
      ABSL_CHECK_OK(tables.LoadStateDict(context, state));
    };
  });
}

// `forward` takes a leaf of `n` rows. The job is that, Backward, and dropping the graph.
void RegisterGraph(const std::string& name, int64_t rows,
                   Variable (*forward)(const Context&, const Variable&, int64_t n)) {
  RegisterGrowth("graph/" + name, rows, [forward](const Context& context, int64_t n) {
    return [&context, forward, n, values = Ones(context, {n, 16})] {
      const Variable result = forward(context, Variable::Leaf(values).value(), n);
      ABSL_CHECK_OK(Backward(context, Sum(context, result).value()));
    };
  });
}

void RegisterGraphs() {
  RegisterGraph("chain", kMany, [](const Context& context, const Variable& x, int64_t n) {
    const Variable row = x.Select(0, 0).value();
    Variable product = row;
    for (int64_t i = 0; i < n; ++i) product = Mul(context, product, row).value();
    return product;
  });
  RegisterGraph("split_and_cat", kMany, [](const Context& context, const Variable& x, int64_t) {
    return Cat(context, x.Split(1).value()).value();
  });
  RegisterGraph("read_each_row", 2000, [](const Context& context, const Variable& x, int64_t n) {
    std::vector<Variable> rows;
    rows.reserve(n);
    for (int64_t i = 0; i < n; ++i) rows.push_back(x.Select(0, i).value());
    return Cat(context, rows).value();
  });
  RegisterGraph("write_each_row", 2000, [](const Context& context, const Variable& x, int64_t n) {
    Variable y = Clone(context, x).value();
    for (int64_t i = 1; i < n; ++i) {
      ABSL_CHECK_OK(Copy(context, y.Select(0, i).value(), y.Select(0, i - 1).value()));
    }
    return y;
  });
  RegisterGraph("wide_function", 1000, [](const Context& context, const Variable& x, int64_t n) {
    autograd::Function function{"clones", x.Split(1).value(), nullptr};
    std::vector<autograd::Value> results;
    for (const Variable& input : function.inputs) {
      function.saved.emplace_back(absl::StrCat(results.size()), input.value());
      results.emplace_back(Clone(context, input.tensor()).value());
    }
    function.backward = [n](const autograd::BackwardCall& call) {
      for (int64_t i = 0; i < n; ++i) ABSL_CHECK_OK(call.SavedValue(absl::StrCat(i)));
      return autograd::Gradients(call.gradients().begin(), call.gradients().end());
    };
    return Cat(context, RecordAll(std::move(function), std::move(results))).value();
  });
}

void RegisterSmallInputs() {
  const Context host({.threads = 1});
  const Tensor x = Ones(host, {32, 32});
  RegisterSmall("copy", [x, out = Ones(host, {32, 32})](const Context& context) {
    return Copy(context, out, x);
  });
  RegisterSmall("cast", [x](const Context& context) { return Cast(context, x, DType::kBFloat16); });
  RegisterSmall("quantize", [x](const Context& context) { return QuantizeMx(context, x); });
  RegisterSmall("add", [x](const Context& context) { return Add(context, x, x); });
  RegisterSmall("sum", [x](const Context& context) { return Sum(context, x, {1}); });
  RegisterSmall("matmul", [x](const Context& context) { return Matmul(context, x, x); });
  RegisterSmall("attention", [heads = x.View({4, 16, 16}).value()](const Context& context) {
    return ScaledDotProductAttention(context, heads, heads, heads);
  });
  RegisterSmall("lookup",
                [tables = Tables(host, 4), offsets = Offsets(host, 32),
                 indices = Zeros(host, {32}, DType::kInt64).value()](const Context& context) {
                  return LookupEmbeddings(context, tables, indices, offsets);
                });
}

}  // namespace

void RegisterScaling() {
  RegisterElements();
  RegisterAliases();
  RegisterMembers();
  RegisterLists();
  RegisterTables();
  RegisterGraphs();
  RegisterSmallInputs();
}

}  // namespace stridewise::bench

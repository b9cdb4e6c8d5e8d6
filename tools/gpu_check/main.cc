// gpu_check: runs the properties on a GPU, times each kernel, and writes a report.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/base/status.h"
#include "stridewise/cuda/executor.h"
#include "stridewise/tools/gpu_check/check.h"
#include "stridewise/tools/gpu_check/steps.h"

ABSL_FLAG(std::string, out, "gpu_check.json", "Where the report goes.");
ABSL_FLAG(int, device, 0, "Which GPU.");
ABSL_FLAG(bool, executor, false,
          "Use the host executor and no GPU, which tests this program alone.");
ABSL_FLAG(double, seconds, 240, "The time for all steps. It ends within --grace of that.");
ABSL_FLAG(double, grace, 45, "By how many seconds a step may overrun before it is stopped.");
ABSL_FLAG(uint64_t, seed, 1, "Of the properties' cases.");
ABSL_FLAG(std::vector<std::string>, only, {}, "The properties to run, if not all.");
ABSL_FLAG(int64_t, side, 0,
          "Of the timed matrices: a multiple of 128. By default 16384, which needs 8 GiB, or 128 "
          "on the executor.");
ABSL_FLAG(std::string, step, "",
          "Run only \"open\", \"pool\", \"properties\" or \"timings\", in this process: for a "
          "debugger or profiler.");

namespace stridewise::gpu_check {
namespace {

namespace fs = std::filesystem;

struct Options {
  bool executor = absl::GetFlag(FLAGS_executor);
  int device = absl::GetFlag(FLAGS_device);
  double seconds = absl::GetFlag(FLAGS_seconds);
  double grace = absl::GetFlag(FLAGS_grace);
  uint64_t seed = absl::GetFlag(FLAGS_seed);
  std::string step = absl::GetFlag(FLAGS_step);
  std::string out = absl::GetFlag(FLAGS_out);
  std::vector<std::string> properties =
      absl::GetFlag(FLAGS_only).empty() ? PropertyNames() : absl::GetFlag(FLAGS_only);
  int64_t side = absl::GetFlag(FLAGS_side) != 0 ? absl::GetFlag(FLAGS_side)
                 : executor                     ? 128
                                                : 16384;
  int rounds = executor ? 1 : 5;
  int calls = executor ? 1 : 10;
};

absl::Status Check(const Options& options) {
  if (!(options.seconds > 0 && options.seconds <= 1e7 && options.grace >= 0)) {
    return InvalidArgument("--seconds must be in (0, 10^7], and --grace not negative");
  }
  if (options.side < 128 || options.side > 65536 || options.side % 128 != 0) {
    return InvalidArgument("--side must be a multiple of 128 up to 65536, not ", options.side);
  }
  if (!options.step.empty() && options.step != "open" && options.step != "pool" &&
      options.step != "properties" && options.step != "timings") {
    return InvalidArgument("--step is \"open\", \"pool\", \"properties\" or \"timings\"");
  }
  const std::vector<std::string> known = PropertyNames();
  for (const std::string& name : options.properties) {
    if (std::ranges::count(known, name) == 0)
      return InvalidArgument("--only takes any of ", absl::StrJoin(known, ", "));
  }
  // Now rather than after five minutes, and without touching an earlier report.
  const fs::path out = options.out;
  std::error_code error;
  const fs::path where = fs::exists(out, error)  ? out
                         : out.has_parent_path() ? out.parent_path()
                                                 : ".";
  if (out.empty() || fs::is_directory(out, error) || access(where.c_str(), W_OK) != 0)
    return InvalidArgument("cannot write ", options.out);
  return absl::OkStatus();
}

absl::StatusOr<Json> RunStep(const Options& options) {
  if (options.step == "pool") {
    if (options.executor) return absl::UnavailableError("the host executor has no pool");
    return CheckMemoryPool(options.device);
  }
  const absl::StatusOr<Context> opened =
      options.executor ? cuda::ExecutorContext() : OpenGpu(options.device);
  if (!opened.ok()) return absl::UnavailableError(opened.status().message());
  const Context& device = *opened;
  if (options.step == "open") return Json::object();
  if (options.step == "timings")
    return TimingsAsJson(device, options.side, options.rounds, options.calls);
  return CheckProperties(device, options.properties, options.seconds, options.seed);
}

absl::StatusOr<Json> RunAll(const Options& options, const std::string& description) {
  std::error_code error;
  const fs::path self = fs::read_symlink("/proc/self/exe", error);
  std::string scratch = fs::temp_directory_path(error) / "gpu_check.XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return FailedPrecondition("cannot make ", scratch);
  // At the top of the archive, or where Bazel puts it.
  fs::path script = self.parent_path().parent_path() / "time_torch.py";
  if (!fs::exists(script, error)) script = "tools/gpu_check/time_torch.py";

  std::cout << "Checking " << description << "\n\n" << std::flush;
  Json report{{"device", description}, {"on_gpu", !options.executor}, {"seed", options.seed}};
  const absl::StatusOr<Json> steps = RunSteps(
      {.program = {self,
                   options.executor ? "--executor" : absl::StrCat("--device=", options.device),
                   absl::StrCat("--seed=", options.seed), absl::StrCat("--side=", options.side)},
       .properties = options.properties,
       .torch = {script, options.executor ? "cpu" : absl::StrCat("cuda:", options.device),
                 absl::StrCat(options.side), absl::StrCat(options.rounds),
                 absl::StrCat(options.calls)},
       .seconds = options.seconds,
       .grace = options.grace,
       .scratch = scratch});
  fs::remove_all(scratch, error);
  SW_RETURN_IF_ERROR(steps.status());
  report.update(*steps);
  return report;
}

Exit Fail(const absl::Status& status, Exit exit) {
  std::cerr << "gpu_check: " << status.message() << '\n';
  return exit;
}

Exit Main() {
  const Options options;
  if (const absl::Status status = Check(options); !status.ok()) return Fail(status, kCouldNotRun);
  const absl::StatusOr<std::string> description =
      options.executor ? "the host executor, whose times say nothing of a GPU"
                       : DescribeGpu(options.device);
  if (!description.ok()) return Fail(description.status(), kCouldNotRun);

  const absl::StatusOr<Json> report =
      options.step.empty() ? RunAll(options, *description) : RunStep(options);
  if (!report.ok()) {
    const bool ran = !options.step.empty() && !absl::IsUnavailable(report.status());
    return Fail(report.status(), ran ? kFailed : kCouldNotRun);
  }
  std::ofstream file(options.out);
  file << report->dump(2, ' ', false, Json::error_handler_t::replace) << std::endl;
  if (!file) return Fail(InvalidArgument("cannot write ", options.out), kCouldNotRun);
  const bool ok = report->value("ok", true);
  std::cout << '\n' << (ok ? "Passed" : "FAILED") << ". The report is in " << options.out << '\n';
  return ok ? kPassed : kFailed;
}

}  // namespace
}  // namespace stridewise::gpu_check

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage(
      "runs Stridewise's properties on a GPU, times its kernels, and writes a report.\n"
      "Exits with 0 if all held, 1 if not, and 2 if it could not run.");
  absl::FlagsUsageConfig config;
  config.contains_help_flags = [](absl::string_view file) {
    return file.ends_with("gpu_check/main.cc");
  };
  absl::SetFlagsUsageConfig(config);
  if (absl::ParseCommandLine(argc, argv).size() > 1) {
    std::cerr << "gpu_check takes only flags; see --help\n";
    return 2;
  }
  return stridewise::gpu_check::Main();
}

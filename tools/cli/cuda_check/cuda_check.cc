#include "stridewise/tools/cli/cuda_check/cuda_check.h"

#include <cstdio>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/cli/cuda_check/options.h"
#include "stridewise/tools/cli/cuda_check/run.h"
#include "stridewise/tools/cli/cuda_check/stats.h"

namespace stridewise::cli {
namespace {

using internal::Json;

// The names of kernels and files are the program's, so each line is made printable.
void Say(const std::string& text) {
  std::string shown = "stridewise: ";
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    absl::StrAppend(&shown, internal::Printable({line.data(), line.size()}), "\n");
  }
  std::fputs(shown.c_str(), stderr);
}

// A program that ends by _exit or exec gives the runtime no chance to empty its queue.
Json AbandonedKernels(int64_t count) {
  const std::string message = absl::StrCat(
      "a process ended without waiting for ", count, count == 1 ? " kernel" : " kernels",
      ", so that work was not examined; call cudaDeviceSynchronize first");
  return {{"check", "runtime-misuse"},
          {"kernel", nullptr},
          {"message", message},
          {"events", Json::array()},
          {"text", message}};
}

absl::StatusOr<int> Check(const CudaCheckOptions& options) {
  if (!__builtin_cpu_supports("avx2")) {
    return absl::FailedPreconditionError("cuda-check needs a processor with AVX2");
  }
  Json findings = Json::array();
  const auto report = [&](const Json& finding) {
    findings.push_back(finding);
    if (!options.json) Say(finding.value("check", "") + ": " + finding.value("text", ""));
  };
  SW_ASSIGN_OR_RETURN(const CheckedRun run, RunChecked(options, report));
  const support::Termination& end = run.termination;
  if (run.kernels_abandoned > 0 && findings.empty() && end.ShellStatus() == 0) {
    report(AbandonedKernels(run.kernels_abandoned));
  }
  if (end.signaled) Say("the program " + end.ToString());
  if (run.kernels_run == 0 && findings.empty()) Say("no kernel ran, so nothing was examined");
  if (options.json) {
    Json document = {{"findings", findings},
                     {"kernels_run", run.kernels_run},
                     {"program_status", end.ShellStatus()}};
    if (options.settings.counts) document["stats"] = StatsAsJson(run);
    std::fputs(internal::FormatJson(document).c_str(), stdout);
  } else if (!run.kernels.empty()) {
    std::fputs(StatsAsText(run).c_str(), stderr);
  }
  return findings.empty() ? end.ShellStatus() : 1;
}

}  // namespace

absl::StatusOr<int> CudaCheck(int argc, char** argv) {
  SW_ASSIGN_OR_RETURN(const CudaCheckOptions options, ParseCudaCheckOptions(argc, argv));
  if (!options.help) return Check(options);
  std::fputs(kCudaCheckUsage, stdout);
  return 0;
}

}  // namespace stridewise::cli

// The campaign. Exits with 0 if nothing was found, 1 on a finding, and 2 if it could not run.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/fuzz/campaign.h"
#include "stridewise/fuzz/command_line.h"

ABSL_FLAG(absl::Duration, for, absl::InfiniteDuration(),
          "How long the campaign runs, such as 30s, 1m or 48h. Without it, until Ctrl-C.");
ABSL_FLAG(bool, list, false, "Names the fuzzers, and runs none.");
ABSL_FLAG(bool, json, false, "Prints the result as JSON, and all else on standard error.");
ABSL_FLAG(
    std::string, export_corpus, "",
    "A folder that afterwards gets a minimised NAME.txt for each fuzzer. With --for=0s, at once.");
ABSL_FLAG(absl::Duration, timeout, stridewise::fuzz::Limits().timeout,
          "An input that takes longer is a finding.");
ABSL_FLAG(int, memory_mb, stridewise::fuzz::Limits().memory_mb,
          "A fuzzer that takes more is a finding.");
ABSL_FLAG(int, corpus_mb, 64, "The disk space for each fuzzer's corpus.");
ABSL_FLAG(std::vector<std::string>, libfuzzer_flags, {},
          "For every fuzzer, such as -max_len=4096.");

namespace stridewise::fuzz {
namespace {

// One that is longer repays the time that optimising all of its code takes: see sw_library.
constexpr absl::Duration kLongCampaign = absl::Minutes(10);

// As many as have a processor, and room to reach their limit of memory.
int DefaultJobs(int64_t memory_mb) {
  const int64_t installed_mb = (int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE)) >> 20;
  return static_cast<int>(std::clamp<int64_t>(installed_mb / memory_mb, 1, Processors()));
}

absl::StatusOr<CampaignOptions> ReadOptions(const Invocation& invocation) {
  const std::string export_folder = absl::GetFlag(FLAGS_export_corpus);
  CampaignOptions options = {.state = invocation.state,
                             .workspace = invocation.workspace,
                             .duration = absl::GetFlag(FLAGS_for),
                             .jobs = invocation.jobs,
                             .limits = {.timeout = absl::GetFlag(FLAGS_timeout),
                                        .memory_mb = absl::GetFlag(FLAGS_memory_mb),
                                        .libfuzzer_flags = absl::GetFlag(FLAGS_libfuzzer_flags)},
                             .corpus_bytes = int64_t{absl::GetFlag(FLAGS_corpus_mb)} << 20};
  if (options.duration < absl::ZeroDuration() ||
      (options.duration == absl::ZeroDuration() && export_folder.empty())) {
    return InvalidArgument("--for must be positive");
  }
  if (options.limits.timeout < absl::Seconds(1) || options.limits.timeout > absl::Hours(24)) {
    return InvalidArgument("--timeout must be between 1s and 24h");
  }
  if (options.limits.memory_mb <= 0) return InvalidArgument("--memory_mb must be positive");
  if (options.corpus_bytes <= 0) return InvalidArgument("--corpus_mb must be positive");
  if (!export_folder.empty()) {
    if (options.duration == absl::InfiniteDuration()) {
      return InvalidArgument("--export_corpus needs --for; --for=0s exports at once");
    }
    options.export_folder = UserPath(export_folder);
  }
  if (options.jobs == 0) options.jobs = DefaultJobs(options.limits.memory_mb);
  return options;
}

void List(const std::vector<Target>& targets) {
  CampaignStatus status;
  int width = 0;
  for (const Target& target : targets) {
    status.fuzzers.push_back({target.name, target.label});
    width = std::max<int>(width, std::ssize(target.name));
  }
  if (absl::GetFlag(FLAGS_json)) {
    std::cout << status.ToJson();
    return;
  }
  for (const Target& target : targets) {
    absl::PrintF(
        "%-*s  %s\n", width, internal::Printable(target.name),
        internal::Printable(target.label.empty() ? target.program.native() : target.label));
  }
}

absl::StatusOr<bool> Fuzz(const Invocation& invocation) {
  SW_ASSIGN_OR_RETURN(const CampaignOptions options, ReadOptions(invocation));
  SW_ASSIGN_OR_RETURN(std::vector<Target> targets, invocation.Targets());
  if (absl::GetFlag(FLAGS_list)) {
    List(targets);
    return true;
  }
  Workspace builder = invocation.workspace;
  if (options.duration > kLongCampaign)
    builder.build_flags.emplace_back("--define=long_campaign=true");
  SW_RETURN_IF_ERROR(BuildTargets(builder, targets).status());

  const bool json = absl::GetFlag(FLAGS_json);
  Display display(json ? stderr : stdout);
  if (options.duration > absl::ZeroDuration()) {
    display.Print(
        absl::StrFormat("Running %d fuzzer%s, %d at a time, %s. Corpora and findings are in %s\n",
                        targets.size(), targets.size() == 1 ? "" : "s", options.jobs,
                        options.duration == absl::InfiniteDuration()
                            ? "until Ctrl-C"
                            : "for " + absl::FormatDuration(options.duration),
                        internal::Printable(options.state.native())));
  }
  SW_ASSIGN_OR_RETURN(const CampaignStatus status, RunCampaign(targets, options, display));
  if (json) std::cout << status.ToJson();
  return status.findings.empty();
}

}  // namespace
}  // namespace stridewise::fuzz

int main(int argc, char** argv) {
  return stridewise::fuzz::Main(
      argc, argv, "Runs every fuzzer: bazel run //fuzz -- --for=1m [//PATTERN or PROGRAM]...",
      stridewise::fuzz::Fuzz);
}

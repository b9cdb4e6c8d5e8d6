// The campaign. Exits with 0 if nothing was found, 1 on a finding, and 2 if it could not run.

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/fuzz/campaign/campaign.h"
#include "stridewise/fuzz/command_line.h"
#include "stridewise/tools/support/table.h"

namespace stridewise::fuzz {
namespace {

// A longer campaign repays the time that optimising all of its code takes: see sw_library.
constexpr absl::Duration kLongCampaign = absl::Minutes(10);

struct Flags {
  absl::Duration duration = absl::InfiniteDuration();
  bool list = false;
  bool json = false;
  Path export_folder;
  Limits limits;
  int corpus_mb = 64;
};

// One job for each processor, or fewer if they could not all reach their limit of memory.
int DefaultJobs(int64_t memory_mb) {
  const int64_t installed_mb = (int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE)) >> 20;
  return static_cast<int>(std::clamp<int64_t>(installed_mb / memory_mb, 1, Processors()));
}

absl::StatusOr<CampaignOptions> ReadOptions(const Invocation& invocation, const Flags& flags) {
  CampaignOptions options = {.state = invocation.state,
                             .workspace = invocation.workspace,
                             .duration = flags.duration,
                             .jobs = invocation.jobs,
                             .limits = flags.limits,
                             .corpus_bytes = int64_t{flags.corpus_mb} << 20};
  if (options.duration < absl::ZeroDuration() ||
      (options.duration == absl::ZeroDuration() && flags.export_folder.empty())) {
    return InvalidArgument("--for must be positive");
  }
  if (options.limits.timeout < absl::Seconds(1) || options.limits.timeout > absl::Hours(24)) {
    return InvalidArgument("--timeout must be between 1s and 24h");
  }
  if (options.limits.memory_mb <= 0) return InvalidArgument("--memory_mb must be positive");
  if (options.corpus_bytes <= 0) return InvalidArgument("--corpus_mb must be positive");
  if (!flags.export_folder.empty()) {
    if (options.duration == absl::InfiniteDuration()) {
      return InvalidArgument("--export_corpus needs --for; --for=0s exports at once");
    }
    options.export_folder = Absolute(flags.export_folder);
  }
  if (options.jobs == 0) options.jobs = DefaultJobs(options.limits.memory_mb);
  return options;
}

void List(const std::vector<Target>& targets, bool json) {
  CampaignStatus status;
  std::vector<support::Row> rows;
  for (const Target& target : targets) {
    status.fuzzers.push_back({target.name, target.label});
    rows.push_back({target.name, target.label.empty() ? target.program.native() : target.label});
  }
  using support::Column;
  std::cout << (json ? status.ToJson()
                     : support::FormatTable({Column::Left(), Column::Left()}, rows));
}

absl::StatusOr<bool> Fuzz(const Invocation& invocation, const Flags& flags) {
  SW_ASSIGN_OR_RETURN(const CampaignOptions options, ReadOptions(invocation, flags));
  SW_ASSIGN_OR_RETURN(std::vector<Target> targets, invocation.Targets());
  if (flags.list) {
    List(targets, flags.json);
    return true;
  }
  Workspace builder = invocation.workspace;
  if (options.duration > kLongCampaign)
    builder.build_flags.emplace_back("--define=long_campaign=true");
  SW_RETURN_IF_ERROR(BuildTargets(builder, targets).status());

  Display display(flags.json ? stderr : stdout);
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
  if (flags.json) std::cout << status.ToJson();
  return status.findings.empty();
}

int FuzzMain(int argc, char** argv) {
  Flags flags;
  const std::vector<support::Flag> own = {
      {"--for", "TIME", &flags.duration,
       "How long to run, such as 30s, 1m or 48h. By default, until Ctrl-C."},
      {"--list", nullptr, &flags.list, "Name the fuzzers, and run none."},
      {"--json", nullptr, &flags.json, "Print the result as JSON, and all else on standard error."},
      {"--export_corpus", "DIR", &flags.export_folder,
       "Afterwards, write a minimised NAME.txt for each fuzzer there."},
      {"--timeout", "TIME", &flags.limits.timeout,
       "An input that takes longer is a finding. The default is 25s."},
      {"--memory_mb", "N", &flags.limits.memory_mb,
       "A fuzzer that takes more is a finding. The default is 2048."},
      {"--corpus_mb", "N", &flags.corpus_mb,
       "The disk space for each fuzzer's corpus. The default is 64."},
      {"--libfuzzer_flags", "FLAGS", &flags.limits.libfuzzer_flags,
       "Flags for every fuzzer, such as -max_len=4096."}};
  return Main(argc, argv,
              "Runs every fuzzer: bazel run //fuzz -- --for=1m [//PATTERN or PROGRAM]...", own,
              [&](const Invocation& invocation) { return Fuzz(invocation, flags); });
}

}  // namespace
}  // namespace stridewise::fuzz

int main(int argc, char** argv) { return stridewise::fuzz::FuzzMain(argc, argv); }

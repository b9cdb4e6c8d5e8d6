#include "stridewise/fuzz/command_line.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/match.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/interrupt.h"

ABSL_FLAG(std::vector<std::string>, only, {},
          "Takes only the fuzzers whose names or labels contain one of these.");
ABSL_FLAG(std::string, state, "",
          "The folder for corpora and findings. By default it is in the user's cache.");
ABSL_FLAG(int, jobs, 0, "How many fuzzers run at once. 0 is one for each processor.");
ABSL_FLAG(std::string, bazel, "",
          "The Bazel that finds and builds fuzzers. By default ./bazelw, or else bazel.");
ABSL_FLAG(std::vector<std::string>, bazel_flags, {}, "Flags for building the fuzzers.");

namespace stridewise::fuzz {
namespace {

constexpr int kMaxJobs = 1024;
constexpr int kCannotRun = 2;

Path Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

absl::StatusOr<Path> DefaultState(const Path& workspace) {
  Path cache = Variable("STRIDEWISE_CACHE");
  if (cache.empty()) {
    const Path home = Variable("HOME");
    const Path caches = Variable("XDG_CACHE_HOME");
    if (home.empty() && caches.empty()) return FailedPrecondition("HOME is not set; give --state");
    cache = (caches.empty() ? home / ".cache" : caches) / "stridewise";
  }
  return UserPath(cache / "fuzz" / (workspace.empty() ? "programs" : workspace.filename()));
}

absl::StatusOr<Invocation> ReadFlags(const std::vector<char*>& words) {
  const Path root = Variable("BUILD_WORKSPACE_DIRECTORY");
  Invocation invocation = {
      .arguments = {words.begin() + 1, words.end()},
      .workspace = {root, absl::GetFlag(FLAGS_bazel), absl::GetFlag(FLAGS_bazel_flags)},
      .state = UserPath(absl::GetFlag(FLAGS_state)),
      .jobs = absl::GetFlag(FLAGS_jobs)};
  std::string& bazel = invocation.workspace.bazel;
  if (absl::StrContains(bazel, '/')) bazel = UserPath(bazel);
  if (bazel.empty()) bazel = Exists(root / "bazelw") ? "./bazelw" : "bazel";
  if (absl::GetFlag(FLAGS_state).empty()) {
    SW_ASSIGN_OR_RETURN(invocation.state, DefaultState(root));
  }
  if (invocation.jobs < 0 || invocation.jobs > kMaxJobs) {
    return InvalidArgument("--jobs=", invocation.jobs, " is not between 0 and ", kMaxJobs);
  }
  return invocation;
}

}  // namespace

absl::StatusOr<std::vector<Target>> Invocation::Targets() const {
  std::vector<std::string> chosen;
  for (const std::string& argument : arguments) {
    chosen.push_back(argument.starts_with("//") ? argument : UserPath(argument).string());
  }
  if (chosen.empty()) chosen.emplace_back("//...");
  return FindTargets(workspace, chosen, absl::GetFlag(FLAGS_only));
}

int Processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

Path UserPath(const std::string& path) {
  const Path typed_in = Variable("BUILD_WORKING_DIRECTORY");
  return ((typed_in.empty() ? std::filesystem::current_path() : typed_in) / path)
      .lexically_normal();
}

int Main(int argc, char** argv, absl::string_view usage,
         absl::StatusOr<bool> (*body)(const Invocation&)) {
  absl::SetProgramUsageMessage(usage);
  absl::FlagsUsageConfig config;
  config.contains_help_flags = [](absl::string_view file) {
    return absl::StrContains(file, "fuzz/");
  };
  absl::SetFlagsUsageConfig(config);
  // Abseil exits with 1 after a bad flag or --help, which would read as a finding.
  static bool parsing = true;
  static const bool help = std::any_of(
      argv + 1, argv + argc, [](absl::string_view word) { return word.starts_with("--help"); });
  std::atexit([] {
    if (!parsing) return;
    std::cout.flush();
    std::_Exit(help ? 0 : kCannotRun);
  });
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  parsing = false;

  const support::InterruptScope interrupts;
  const absl::StatusOr<Invocation> invocation = ReadFlags(words);
  const absl::StatusOr<bool> well = invocation.ok() ? body(*invocation) : invocation.status();
  if (well.ok()) return *well ? 0 : 1;
  std::cerr << "fuzz: " << internal::Printable(well.status().message()) << '\n';
  return kCannotRun;
}

}  // namespace stridewise::fuzz

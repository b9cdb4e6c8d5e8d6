#include "stridewise/fuzz/command_line.h"

#include <sched.h>

#include <cstdlib>
#include <iostream>

#include "absl/strings/match.h"
#include "stridewise/core/base/status.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/interrupt.h"
#include "stridewise/tools/support/user_path.h"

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
  return support::UserPath(
      (cache / "fuzz" / (workspace.empty() ? "programs" : workspace.filename())).native());
}

// Checks what the flags have set, and fills in what they have not.
absl::Status Complete(Invocation& invocation) {
  Workspace& workspace = invocation.workspace;
  workspace.root = Variable("BUILD_WORKSPACE_DIRECTORY");
  std::string& bazel = workspace.bazel;
  if (absl::StrContains(bazel, '/')) bazel = Absolute(support::UserPath(bazel));
  if (bazel.empty()) bazel = Exists(workspace.root / "bazelw") ? "./bazelw" : "bazel";
  if (invocation.state.empty()) {
    SW_ASSIGN_OR_RETURN(invocation.state, DefaultState(workspace.root));
  }
  invocation.state = Absolute(invocation.state);
  if (invocation.jobs < 0 || invocation.jobs > kMaxJobs) {
    return InvalidArgument("--jobs=", invocation.jobs, " is not between 0 and ", kMaxJobs);
  }
  return absl::OkStatus();
}

int CannotRun(const absl::Status& status) {
  std::cerr << "fuzz: " << internal::Printable(status.message()) << '\n';
  return kCannotRun;
}

}  // namespace

absl::StatusOr<std::vector<Target>> Invocation::Targets() const {
  std::vector<std::string> chosen;
  for (const std::string& argument : arguments) {
    chosen.push_back(argument.starts_with("//") ? argument
                                                : Absolute(support::UserPath(argument)).string());
  }
  if (chosen.empty()) chosen.emplace_back("//...");
  return FindTargets(workspace, chosen, only);
}

int Processors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

Path Absolute(const Path& path) {
  return (std::filesystem::current_path() / path).lexically_normal();
}

int Main(int argc, char** argv, const char* usage, std::vector<support::Flag> flags,
         absl::FunctionRef<absl::StatusOr<bool>(const Invocation&)> body) {
  Invocation invocation;
  const support::Flag shared[] = {
      {"--only", "TEXTS", &invocation.only,
       "Only the fuzzers whose names or labels contain one of these."},
      {"--state", "DIR", &invocation.state,
       "Holds corpora and findings. By default it is in the user's cache."},
      {"--jobs", "N", &invocation.jobs,
       "How many fuzzers run at once. By default, one for each processor, as memory allows."},
      {"--bazel", "PROGRAM", &invocation.workspace.bazel,
       "Finds and builds the fuzzers. By default ./bazelw, or else bazel."},
      {"--bazel_flags", "FLAGS", &invocation.workspace.build_flags,
       "Flags for building the fuzzers."}};
  flags.insert(flags.end(), std::begin(shared), std::end(shared));
  const absl::StatusOr<support::CommandLine> line = support::ParseFlags(argc, argv, flags);
  if (!line.ok()) return CannotRun(line.status());
  if (line->help) {
    std::cout << usage << "\n\n"
              << support::DescribeFlags(flags) << "\nLists are separated by commas.\n";
    return 0;
  }
  invocation.arguments = line->words;
  if (const absl::Status status = Complete(invocation); !status.ok()) return CannotRun(status);

  const support::InterruptScope interrupts;
  const absl::StatusOr<bool> well = body(invocation);
  if (!well.ok()) return CannotRun(well.status());
  return *well ? 0 : 1;
}

}  // namespace stridewise::fuzz

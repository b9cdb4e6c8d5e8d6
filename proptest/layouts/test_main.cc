// The main of sw_layout_check's NAME_test: the systematic cases, and then RapidCheck's.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "stridewise/proptest/layouts/drawn_kernels.h"
#include "stridewise/proptest/layouts/json.h"
#include "stridewise/proptest/layouts/kernel.h"
#include "stridewise/proptest/property.h"
#include "stridewise/proptest/rapidcheck_engine.h"
#include "stridewise/proptest/replay.h"

namespace stridewise::layouts {
namespace {

constexpr std::string_view kUsage = R"(The flags are:
  --kernel=NAME  run only the systematic cases of this kernel
  --only=CASE    check the one case that a reproducer names
  --in_process   start no child process, so that a debugger sees a crash
  --json=FILE    also write the reports there, as an array
  --runs=N       how many cases RapidCheck draws
  --seed=N       of those, and of the values
  --replay=HEX   run a tape from RapidCheck or libFuzzer
)";

struct Flags {
  std::optional<std::string_view> kernel, only, json, replay;
  std::optional<uint64_t> seed;
  bool in_process = false;
  int runs = 500;
};

bool Parse(std::string_view argument, Flags& flags) {
  const auto take = [&](std::string_view prefix, std::optional<std::string_view>& value) {
    if (argument.starts_with(prefix)) value = argument.substr(prefix.size());
    return argument.starts_with(prefix);
  };
  if (argument == "--in_process") return flags.in_process = true;
  if (absl::ConsumePrefix(&argument, "--runs=")) {
    return absl::SimpleAtoi(argument, &flags.runs) && flags.runs >= 0;
  }
  if (absl::ConsumePrefix(&argument, "--seed="))
    return absl::SimpleAtoi(argument, &flags.seed.emplace());
  return take("--kernel=", flags.kernel) || take("--only=", flags.only) ||
         take("--json=", flags.json) || take("--replay=", flags.replay);
}

int Refuse(std::string_view message) {
  std::cerr << message << '\n';
  return 2;
}

int Main(int argc, char** argv) {
  Flags flags;
  for (int i = 1; i < argc; ++i) {
    if (!Parse(argv[i], flags))
      return Refuse(std::string("Cannot use ") + argv[i] + ". " += kUsage);
  }
  std::vector<Kernel>& kernels = DrawnKernels() = RegisteredKernels();
  if (kernels.empty()) return Refuse("This program has no SW_LAYOUT_KERNEL.");
  for (Kernel& kernel : kernels) {
    kernel.options.isolate &= !flags.in_process;
    kernel.options.seed = flags.seed.value_or(kernel.options.seed);
  }
  const proptest::Property& property = proptest::TheProperty();
  if (flags.replay.has_value()) {
    return *proptest::ReplayFromFlag(property, std::string("--replay=") += *flags.replay, "_test",
                                     std::cout);
  }

  bool ok = true;
  std::vector<std::string> reports;
  for (const Kernel& kernel : kernels) {
    if (flags.kernel.value_or(kernel.name()) != kernel.name()) continue;
    const absl::StatusOr<Report> report =
        flags.only.has_value() ? CheckCase(kernel, *flags.only) : CheckLayouts(kernel);
    if (!report.ok()) return Refuse(report.status().message());
    std::cout << FormatReport(*report) << std::endl;
    reports.push_back(ToJson(*report));
    ok &= report->ok();
  }
  if (reports.empty()) return Refuse(std::string("No kernel is named ") += *flags.kernel);
  if (flags.json.has_value()) {
    // `bazel run` starts the program somewhere else.
    const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
    const auto path = std::filesystem::path(folder == nullptr ? "" : folder) / *flags.json;
    std::ofstream file(path);
    file << '[' << absl::StrJoin(reports, ",\n") << ']' << std::endl;
    if (!file) return Refuse("Cannot write " + path.string());
  }
  // A tape picks among all the kernels, so it would mean something else for one alone.
  if (!ok || flags.kernel.has_value() || flags.only.has_value() || flags.runs == 0)
    return ok ? 0 : 1;

  return proptest::CheckWithRapidCheck(property, flags.runs, flags.seed.value_or(1), std::cout) ? 0
                                                                                                : 1;
}

}  // namespace
}  // namespace stridewise::layouts

int main(int argc, char** argv) { return stridewise::layouts::Main(argc, argv); }

#include "stridewise/tools/gpu_check/check.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "stridewise/tools/support/process.h"
#include "stridewise/tools/support/table.h"

namespace stridewise::gpu_check {
namespace {

using Command = std::vector<std::string>;

constexpr size_t kKeptOutput = 8000;
constexpr int kNoTorch = 3;
constexpr const char* kSanitizerTools[] = {"memcheck", "racecheck", "synccheck"};

std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Looks on PATH, and then in the toolkit that CUDA_HOME names.
std::optional<std::string> FindProgram(const std::string& name) {
  const char* path = std::getenv("PATH");
  const char* home = std::getenv("CUDA_HOME");
  std::vector<std::string> folders =
      absl::StrSplit(path != nullptr ? path : "", ':', absl::SkipEmpty());
  folders.push_back(absl::StrCat(home != nullptr ? home : "/usr/local/cuda", "/bin"));
  for (const std::string& folder : folders) {
    const std::string program = absl::StrCat(folder, "/", name);
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

Command Join(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Json Skipped(const std::string& reason) { return {{"status", "skipped"}, {"output", reason}}; }

// In some containers and virtual machines, compute-sanitizer cannot attach to the GPU. It then
// makes CUDA's calls fail, which says nothing of the kernels.
Json UnlessRefused(Json step) {
  if (absl::StrContains(step.value("output", ""), "Device not supported"))
    return Skipped("compute-sanitizer does not support this device here");
  return step;
}

class Runner {
 public:
  explicit Runner(const Plan& plan)
      : plan_(plan),
        result_(plan.scratch / "result.json"),
        end_(absl::Now() + absl::Seconds(plan.seconds + plan.grace)) {}

  absl::StatusOr<Json> Run() {
    if (const Json open = Step(Own({"--step=open"}), plan_.seconds / 6, kCouldNotRun);
        open["status"] == "skipped") {
      const std::string output = open["output"];
      return absl::UnavailableError(
          absl::StripPrefix(absl::StripAsciiWhitespace(output), "gpu_check: "));
    }
    Json report;
    report["memory_pool"] =
        Note("memory pool", Step(Own({"--step=pool"}), plan_.seconds / 12, kCouldNotRun));
    const double each = plan_.seconds / 4 / static_cast<double>(plan_.properties.size());
    for (const std::string& name : plan_.properties) {
      report["properties"][name] = Note(name, Step(Properties(name, each), each));
    }
    report["large_tensor"] = Note("large tensor", Step(Own({"--step=large"}), plan_.seconds / 12));
    report["instructions"] =
        Note("instructions",
             Step(Own({"--step=instructions", absl::StrCat("--seconds=", plan_.seconds / 6)}),
                  plan_.seconds / 6, kCouldNotRun));
    Json timings = Note("timings", Step(Own({"--step=timings"}), plan_.seconds / 6));
    // PyTorch runs before the sanitizer, whose time is the hardest to foresee.
    Json torch = Torch();
    Print("PyTorch", torch);

    const std::optional<std::string> sanitizer = FindProgram("compute-sanitizer");
    const double seconds = plan_.seconds / 4 / std::size(kSanitizerTools);
    const Command all = Properties(absl::StrJoin(plan_.properties, ","), seconds);
    for (const char* tool : kSanitizerTools) {
      report["compute_sanitizer"][tool] =
          Note(absl::StrCat("compute-sanitizer ", tool),
               sanitizer
                   ? UnlessRefused(Step(
                         Join({*sanitizer, "--tool", tool, "--error-exitcode", "1"}, all), seconds))
                   : Skipped("compute-sanitizer is not installed"));
    }
    if (timings.contains("kernels")) {
      AddTorch(timings["kernels"], torch.value("seconds", Json::object()));
      PrintTable(timings["kernels"]);
    }
    torch.erase("seconds");
    report["timings"] = timings;
    report["pytorch"] = torch;
    report["ok"] = ok_;
    return report;
  }

 private:
  Command Own(const Command& flags) const {
    return Join(Join(plan_.program, flags), {"--out=" + result_.string()});
  }

  Command Properties(const std::string& names, double seconds) const {
    return Own({"--step=properties", "--only=" + names, absl::StrCat("--seconds=", seconds)});
  }

  // The command writes a JSON object to `result_`, to which this adds the status.
  Json Step(const Command& command, double seconds, int skipped_if = -1) const {
    if (absl::Now() >= end_)
      return {{"status", "timed out"}, {"output", "no time was left for it"}};
    std::filesystem::remove(result_);
    auto [status, output, cut_short] =
        support::Run({command}, std::min(end_, absl::Now() + absl::Seconds(seconds + plan_.grace)));
    const std::optional<int> exit = cut_short ? std::nullopt : std::optional(status);
    const Json result = Json::parse(ReadFile(result_), nullptr, /*allow_exceptions=*/false);
    const bool passed = exit == 0 && result.is_object();
    Json step{{"status", passed               ? "passed"
                         : !exit              ? "timed out"
                         : exit == skipped_if ? "skipped"
                                              : "failed"}};
    if (result.is_object()) step.update(result);
    if (!passed) {
      if (output.size() > kKeptOutput)
        output.replace(kKeptOutput / 2, output.size() - kKeptOutput, "\n...\n");
      step["output"] = output;
      if (exit) step["exit_status"] = *exit;
    }
    return step;
  }

  Json Torch() const {
    const std::optional<std::string> python = FindProgram("python3");
    if (!python) return Skipped("python3 is not installed");
    return Step(Join(Join({*python}, plan_.torch), {result_}), plan_.seconds / 6, kNoTorch);
  }

  Json Note(const std::string& name, Json step) {
    ok_ &= step["status"] == "passed" || step["status"] == "skipped";
    Print(name, step);
    return step;
  }

  static void Print(const std::string& name, const Json& step) {
    std::cout << absl::StrFormat("%-34s %s", name, step["status"].get<std::string>());
    if (step.contains("cases")) std::cout << ", " << step["cases"] << " cases";
    if (step.value("left_out", 0) > 0) std::cout << ", and no time for " << step["left_out"];
    std::cout << '\n';
    for (const absl::string_view line :
         absl::StrSplit(step.value("output", ""), '\n', absl::SkipEmpty()))
      std::cout << "    " << line << '\n';
    std::cout.flush();
  }

  static void AddTorch(Json& kernels, const Json& seconds) {
    for (Json& kernel : kernels) {
      const std::string name = kernel.value("pytorch_case", kernel["name"].get<std::string>());
      if (!seconds.contains(name) || !seconds[name].is_number()) continue;
      kernel["pytorch_seconds"] = seconds[name];
      if (!kernel.contains("pytorch_target")) continue;
      kernel["meets_target"] = seconds[name].get<double>() / kernel["seconds"].get<double>() >=
                               kernel["pytorch_target"].get<double>();
    }
  }

  static void PrintTable(const Json& kernels) {
    std::vector<support::Row> rows = {
        {"kernel", "microseconds", "GB/s", "of copy", "x PyTorch", ""}};
    for (const Json& kernel : kernels) {
      const double seconds = kernel["seconds"];
      const double torch = kernel.value("pytorch_seconds", 0.0);
      rows.push_back({kernel["name"].get<std::string>(), absl::StrFormat("%.1f", seconds * 1e6),
                      absl::StrFormat("%.1f", kernel["bytes"].get<double>() / seconds / 1e9),
                      absl::StrFormat("%.2f", kernel["copy_fraction"].get<double>()),
                      torch > 0 ? absl::StrFormat("%.2f", torch / seconds) : "",
                      kernel.value("meets_target", true) ? "" : "below its target"});
    }
    const auto text = support::Column::Left();
    const auto number = support::Column::Right();
    std::cout << '\n' << support::FormatTable({text, number, number, number, number, text}, rows);
  }

  const Plan& plan_;
  const std::filesystem::path result_;
  const absl::Time end_;
  bool ok_ = true;
};

}  // namespace

absl::StatusOr<Json> RunSteps(const Plan& plan) { return Runner(plan).Run(); }

}  // namespace stridewise::gpu_check

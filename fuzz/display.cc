#include "stridewise/fuzz/display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "stridewise/core/internal/text.h"

namespace stridewise::fuzz {
namespace {

constexpr absl::Duration kFrame = absl::Milliseconds(250);
constexpr absl::Duration kFirstLine = absl::Seconds(10);

bool IsTerminal(std::FILE* file) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(file)) != 0 && (kind == nullptr || absl::string_view(kind) != "dumb");
}

std::string Seconds(absl::Duration time) {
  return absl::FormatDuration(absl::Trunc(time + absl::Milliseconds(500), absl::Seconds(1)));
}

std::string Summary(const CampaignStatus& status) {
  int64_t runs = 0;
  int64_t edges = 0;
  int64_t new_edges = 0;
  for (const FuzzerStatus& fuzzer : status.fuzzers) {
    runs += fuzzer.runs;
    edges += fuzzer.edges;
    new_edges += fuzzer.new_edges;
  }
  return absl::StrFormat("%s: %d runs, %d edges (%d new), %d finding%s", Seconds(status.elapsed),
                         runs, edges, new_edges, status.findings.size(),
                         status.findings.size() == 1 ? "" : "s");
}

// A heading, and at most `limit` fuzzers: those that run, have findings or gain, before the others.
std::vector<std::string> Table(std::vector<FuzzerStatus> fuzzers, size_t limit) {
  int width = 6;
  for (FuzzerStatus& fuzzer : fuzzers) {
    fuzzer.name = internal::Printable(fuzzer.name);
    width = std::max<int>(width, std::ssize(fuzzer.name));
  }
  if (fuzzers.size() > limit) {
    std::ranges::stable_sort(fuzzers, std::greater(), [](const FuzzerStatus& f) {
      return std::tuple(f.running, f.findings.size(), f.new_edges);
    });
    fuzzers.resize(limit);
  }
  std::vector<std::string> lines = {absl::StrFormat("%-*s %10s %6s %8s %6s %7s %9s", width + 1,
                                                    "fuzzer", "runs", "edges", "findings", "new",
                                                    "runs/s", "time")};
  for (const FuzzerStatus& f : fuzzers) {
    const double rate = static_cast<double>(f.runs) / std::max(absl::ToDoubleSeconds(f.time), 1e-3);
    lines.push_back(absl::StrFormat("%-*s %10d %6d %8d %6d %7.0f %9s", width + 1,
                                    f.name + (f.running > 0 ? "*" : ""), f.runs, f.edges,
                                    f.findings.size(), f.new_edges, rate, Seconds(f.time)));
  }
  return lines;
}

}  // namespace

std::string CampaignStatus::ToJson() const {
  std::vector<std::string> fuzzer_objects;
  for (const FuzzerStatus& f : fuzzers) {
    fuzzer_objects.push_back(Record{.strings = {{"name", f.name}, {"label", f.label}},
                                    .counts = {{"runs", f.runs},
                                               {"edges", f.edges},
                                               {"new_edges", f.new_edges},
                                               {"inputs", f.inputs},
                                               {"milliseconds", absl::ToInt64Milliseconds(f.time)},
                                               {"findings", std::ssize(f.findings)}}}
                                 .ToJson());
  }
  std::vector<std::string> finding_objects;
  for (const auto& [id, group] : findings) {
    Record record = group.finding.ToRecord();
    record.counts["hits"] = group.hits;
    finding_objects.push_back(record.ToJson());
  }
  const auto array = [](const std::vector<std::string>& objects) {
    return objects.empty() ? "[]" : absl::StrCat("[\n  ", absl::StrJoin(objects, ",\n  "), "\n]");
  };
  return absl::StrCat("{\"finished\": ", finished ? "true" : "false",
                      ", \"milliseconds\": ", absl::ToInt64Milliseconds(elapsed),
                      ", \"fuzzers\": ", array(fuzzer_objects),
                      ", \"findings\": ", array(finding_objects), "}\n");
}

Display::Display(std::FILE* out)
    : out_(out), live_(IsTerminal(out)), due_(live_ ? absl::ZeroDuration() : kFirstLine) {}

void Display::Update(const CampaignStatus& status) {
  if (status.elapsed < due_) return;
  if (!live_) {
    // Less often as it goes on, so that a run of days stays readable.
    due_ = absl::Trunc(status.elapsed + std::clamp(status.elapsed / 6, kFirstLine, absl::Hours(1)),
                       absl::Seconds(1));
    Print(Summary(status) + "\n");
    return;
  }
  due_ = status.elapsed + kFrame;
  winsize window = {};
  if (ioctl(fileno(out_), TIOCGWINSZ, &window) != 0 || window.ws_row == 0) window = {24, 80, 0, 0};
  std::vector<std::string> lines = Table(status.fuzzers, std::max(window.ws_row - 3, 0));
  lines.push_back(Summary(status));
  // With wrapping off, each line takes one row however narrow the window is.
  Print(absl::StrCat("\033[?7l", absl::StrJoin(lines, "\n"), "\n\033[?7h"));
  lines_drawn_ = static_cast<int>(lines.size());
}

void Display::Print(const std::string& text) {
  const std::string erase =
      lines_drawn_ > 0 ? absl::StrCat("\r\033[", lines_drawn_, "A\033[J") : "";
  lines_drawn_ = 0;
  std::fputs((erase + text).c_str(), out_);
  std::fflush(out_);
}

void Display::Finish(const CampaignStatus& status) {
  std::string text =
      absl::StrCat("\n", absl::StrJoin(Table(status.fuzzers, status.fuzzers.size()), "\n"), "\n\n",
                   Summary(status), "\n");
  for (const auto& [id, group] : status.findings) {
    absl::StrAppend(&text, "  ", id, "  ", internal::Printable(group.finding.cause), " (",
                    group.hits, group.hits == 1 ? " hit)\n" : " hits)\n");
  }
  Print(text);
}

}  // namespace stridewise::fuzz

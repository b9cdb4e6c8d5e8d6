#include "stridewise/fuzz/campaign/display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/core/internal/text.h"
#include "stridewise/tools/support/table.h"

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

// A heading and at most `limit` rows. If not all fuzzers fit, those that are running, have findings
// or have found new edges come first.
std::string Table(std::vector<FuzzerStatus> fuzzers, size_t limit) {
  // The width of the names does not depend on which fuzzers run, so that a live table keeps still.
  size_t width = 0;
  for (const FuzzerStatus& fuzzer : fuzzers) width = std::max(width, fuzzer.name.size() + 1);
  if (fuzzers.size() > limit) {
    std::ranges::stable_sort(fuzzers, std::greater(), [](const FuzzerStatus& f) {
      return std::tuple(f.running, f.findings.size(), f.new_edges);
    });
    fuzzers.resize(limit);
  }
  std::vector<support::Row> rows = {
      {"fuzzer", "runs", "edges", "findings", "new", "runs/s", "time"}};
  for (const FuzzerStatus& f : fuzzers) {
    const double rate = static_cast<double>(f.runs) / std::max(absl::ToDoubleSeconds(f.time), 1e-3);
    rows.push_back({f.name + (f.running > 0 ? "*" : ""), absl::StrCat(f.runs),
                    absl::StrCat(f.edges), absl::StrCat(f.findings.size()),
                    absl::StrCat(f.new_edges), absl::StrFormat("%.0f", rate), Seconds(f.time)});
  }
  using support::Column;
  return support::FormatTable(
      {Column::Left(width), Column::Right(9), Column::Right(5), Column::Right(), Column::Right(5),
       Column::Right(), Column::Right(8)},
      rows);
}

}  // namespace

std::string CampaignStatus::ToJson() const {
  using internal::Json;
  Json status = {{"finished", finished},
                 {"milliseconds", absl::ToInt64Milliseconds(elapsed)},
                 {"fuzzers", Json::array()},
                 {"findings", Json::array()}};
  for (const FuzzerStatus& f : fuzzers) {
    status["fuzzers"].push_back({{"name", f.name},
                                 {"label", f.label},
                                 {"runs", f.runs},
                                 {"edges", f.edges},
                                 {"new_edges", f.new_edges},
                                 {"inputs", f.inputs},
                                 {"findings", f.findings.size()},
                                 {"milliseconds", absl::ToInt64Milliseconds(f.time)}});
  }
  for (const auto& [id, group] : findings) {
    status["findings"].emplace_back(group.finding.ToRecord().ToJson())["hits"] = group.hits;
  }
  return internal::FormatJson(status);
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
  const std::string frame =
      absl::StrCat(Table(status.fuzzers, std::max(window.ws_row - 3, 0)), Summary(status), "\n");
  // With wrapping off, each line takes one row however narrow the window is.
  Print(absl::StrCat("\033[?7l", frame, "\033[?7h"));
  lines_drawn_ = static_cast<int>(std::ranges::count(frame, '\n'));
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
      absl::StrCat("\n", Table(status.fuzzers, status.fuzzers.size()), "\n", Summary(status), "\n");
  for (const auto& [id, group] : status.findings) {
    absl::StrAppend(&text, "  ", id, "  ", internal::Printable(group.finding.cause), " (",
                    group.hits, group.hits == 1 ? " hit)\n" : " hits)\n");
  }
  Print(text);
}

}  // namespace stridewise::fuzz

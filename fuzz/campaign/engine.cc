#include "stridewise/fuzz/campaign/engine.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "stridewise/core/base/status.h"
#include "stridewise/fuzz/campaign/watchdog.h"
#include "stridewise/proptest/drawn.h"
#include "stridewise/tools/support/interrupt.h"

namespace stridewise::fuzz {
namespace {

// Stack frames show their source lines alone, because the names of templates would bury them. Long
// records of allocation would cost a tenth of the speed, so only a replay has them.
constexpr char kSanitizerOptions[] =
    "stack_trace_format='    #%n %L':strip_path_prefix=/proc/self/cwd/:color=never:"
    "malloc_context_size=6";

// ASan keeps freed memory out of use, to catch a use after free. That need only last for one case,
// and a larger quarantine pushes libFuzzer's tables out of the processor's cache. OSS-Fuzz has the
// same size.
constexpr char kQuarantine[] = "quarantine_size_mb=10:";

constexpr absl::Duration kLeastFuzzing = absl::Milliseconds(100);
constexpr absl::Duration kTimeToAbort = absl::Seconds(3);
constexpr absl::Duration kTimeToQuit = absl::Seconds(1);
constexpr int64_t kLongestTapeInFlag = 32 << 10;

// The number that follows `marker` in `line`, or 0.
int64_t NumberAfter(absl::string_view line, absl::string_view marker) {
  const size_t found = line.find(marker);
  int64_t number = 0;
  if (found != absl::string_view::npos) {
    std::from_chars(line.data() + found + marker.size(), line.data() + line.size(), number);
  }
  return number;
}

// The user's own options come last, and win.
std::string WithOptionsOfUser(const char* variable, const std::string& ours) {
  const char* theirs = std::getenv(variable);
  return absl::StrCat(ours, ":", theirs != nullptr ? theirs : "");
}

std::string EndOf(const std::string& output) {
  return output.substr(output.size() - std::min<size_t>(output.size(), 2000));
}

enum class Stage : uint8_t { kStarting, kRunningInputs, kExiting };

const char* CauseOfHang(Stage stage) {
  switch (stage) {
    case Stage::kStarting:
      return "hang at start-up";
    case Stage::kRunningInputs:
      return "timeout";
    case Stage::kExiting:
      return "hang at exit";
  }
  __builtin_unreachable();
}

Failure Hang(Stage stage, const Limits& limits, const std::string& output) {
  return {.cause = CauseOfHang(stage),
          .details = absl::StrCat("It made no progress for ", absl::FormatDuration(limits.hang()),
                                  ", and was ended.\n", EndOf(output)),
          .exhausted = true};
}

Failure SilentEnd(const Target& target, const support::Outcome& outcome,
                  absl::string_view note = "") {
  return {.cause = absl::StrCat(target.name, " ended with status ", outcome.status, note),
          .details = absl::StrCat("It ended early, and gave no reason.\n", EndOf(outcome.output)),
          .silent = true};
}

// Null if there is no such file: another job's merge may have removed it.
std::optional<std::string> ContentsOf(const std::optional<Path>& file) {
  return file.has_value() && Exists(*file) ? std::optional(ReadFile(*file)) : std::nullopt;
}

// Makes libFuzzer print where it is and save its input, unless the code under test handles SIGABRT.
void Abort(support::Process& process) {
  process.Signal(SIGABRT);
  const absl::Time deadline = absl::Now() + kTimeToAbort;
  while (process.Follow([](absl::string_view) {}) && absl::Now() < deadline) continue;
}

}  // namespace

Engine::Engine(const Target& target, const Limits& limits, Path scratch)
    : target_(target), limits_(limits), scratch_(std::move(scratch)) {}

std::vector<std::string> Engine::LimitFlags() const {
  return {absl::StrCat("-timeout=", absl::ToInt64Seconds(limits_.timeout)),
          absl::StrCat("-rss_limit_mb=", limits_.memory_mb)};
}

support::Command Engine::MakeCommand(const std::vector<std::string>& arguments,
                                     const std::string& sanitizer_options) const {
  const std::string options = absl::StrCat(kSanitizerOptions, ":", sanitizer_options);
  support::Command command = {
      .words = {target_.program, absl::StrCat("-max_len=", limits_.max_length), "-len_control=0",
                "-entropic_scale_per_exec_time=1", "-print_funcs=0"},
      .environment = {{"ASAN_OPTIONS", WithOptionsOfUser("ASAN_OPTIONS", kQuarantine + options)},
                      {"UBSAN_OPTIONS",
                       WithOptionsOfUser("UBSAN_OPTIONS",
                                         "print_stacktrace=1:halt_on_error=1:" + options)},
                      {"TMPDIR", scratch_}},
      .directory = target_.directory.empty() ? scratch_ : target_.directory};
  // libFuzzer would save a slow input that passes under the same name as one that fails.
  const std::vector<std::string> artifact = {
      "-exact_artifact_path=" + (scratch_ / "crash").string(), "-report_slow_units=2147483647"};
  for (const auto& words : {LimitFlags(), limits_.libfuzzer_flags, artifact, arguments}) {
    command.words.insert(command.words.end(), words.begin(), words.end());
  }
  return command;
}

absl::StatusOr<std::optional<Crash>> Engine::Fuzz(
    const Corpus& corpus, absl::Time end, absl::FunctionRef<void(const Progress&)> report) const {
  SW_RETURN_IF_ERROR(MakeEmptyFolder(scratch_));
  const absl::Time start = absl::Now();
  Watchdog watchdog(limits_.hang());
  watchdog.Watch(corpus.folder());
  // We stop the fuzzer by a signal. -max_total_time is a backstop for when we are suspended.
  support::Process process(MakeCommand(
      {absl::StrCat("-max_total_time=",
                    absl::ToInt64Seconds(end - start + limits_.grace / 2 + absl::Seconds(1))),
       "-print_final_stats=1", corpus.folder()}));

  Progress progress;
  Stage stage = Stage::kStarting;
  const auto parse = [&](absl::string_view line) {
    if (stage == Stage::kStarting && absl::StrContains(line, "INFO: Seed: ")) {
      stage = Stage::kRunningInputs;
      watchdog.NoteProgress();
    }
    if (line.starts_with("stat::")) {  // Printed whenever libFuzzer itself ends the program.
      if (std::exchange(stage, Stage::kExiting) != Stage::kExiting) watchdog.NoteProgress();
      progress.runs = std::max(progress.runs, NumberAfter(line, "number_of_executed_units: "));
    } else if (line.starts_with('#') && absl::StrContains(line, '\t')) {
      progress.runs = std::max(progress.runs, NumberAfter(line, "#"));
      progress.edges = std::max(progress.edges, NumberAfter(line, " cov: "));
    }
    if (!progress.load_time.has_value() && absl::StrContains(line, "\tINITED ")) {
      progress.load_time = absl::Now() - start;
      progress.loaded_edges = progress.edges;
      watchdog.StopWatching();
      end = std::max(end, absl::Now() + kLeastFuzzing);
    }
  };
  bool asked_to_stop = false;
  absl::Time interrupted = absl::InfiniteFuture();
  while (process.Follow(parse)) {
    report(progress);
    const absl::Time now = absl::Now();
    const bool loaded = progress.load_time.has_value();
    if (support::Interrupted()) interrupted = std::min(interrupted, now);
    if (loaded && !asked_to_stop) {
      // While it fuzzes, it may be silent for the whole slice.
      if (stage != Stage::kExiting) watchdog.NoteProgress();
      asked_to_stop = now >= std::min(end, interrupted);
      if (asked_to_stop) process.Signal(SIGUSR1);  // libFuzzer then exits between two inputs.
    }
    if (watchdog.Tick() || now >= interrupted + (loaded ? kTimeToQuit : absl::ZeroDuration()))
      break;
  }
  report(progress);
  if (watchdog.expired()) Abort(process);

  const support::Outcome& outcome = process.Finish();
  const std::optional<Failure> failure =
      outcome.status != 0 ? ParseFailure(outcome.output) : std::nullopt;
  const std::optional<std::string> input = ContentsOf(scratch_ / "crash");
  const std::optional<Path> loading =
      progress.load_time.has_value() ? std::nullopt : watchdog.LastOpened();
  if (watchdog.expired() && (!failure.has_value() || failure->cause.starts_with("deadly signal"))) {
    Crash crash = {Hang(stage, limits_, failure.has_value() ? failure->details : outcome.output),
                   {}};
    if (stage == Stage::kRunningInputs)
      crash.input = input.has_value() ? input : ContentsOf(loading);
    return crash;
  }
  if (failure.has_value()) return Crash{*failure, input};
  const Failure silent =
      SilentEnd(target_, outcome, progress.edges == 0 ? " and reached no edge" : "");
  if (input.has_value()) return Crash{silent, input};
  if (support::Interrupted() ||
      (outcome.status == 0 && stage == Stage::kExiting && progress.edges > 0))
    return std::nullopt;
  return RetrySuspect(silent, loading);
}

absl::StatusOr<Crash> Engine::RetrySuspect(Failure failure,
                                           const std::optional<Path>& suspect) const {
  if (const std::optional<std::string> input = ContentsOf(suspect)) {
    SW_ASSIGN_OR_RETURN(const auto failing,
                        FirstToFail({*input}, Symbols::kWith, absl::InfiniteFuture()));
    if (failing.has_value()) return Crash{failing->failure, input};
  }
  return Crash{std::move(failure), std::nullopt};
}

absl::StatusOr<Engine::Merged> Engine::Merge(const Corpus& corpus, const Corpus& into, Keep keep,
                                             absl::Time deadline) const {
  SW_RETURN_IF_ERROR(MakeEmptyFolder(scratch_));
  SW_RETURN_IF_ERROR(MakeEmptyFolder(into.folder()));
  // libFuzzer skips empty files, and says nothing if there is no other.
  if (std::ranges::none_of(corpus.inputs(), FileSize)) return Merged{true, {}};
  std::vector<std::string> arguments = {"-set_cover_merge=1", "-verbosity=1", into.folder(),
                                        corpus.folder()};
  if (keep == Keep::kEdges) arguments.emplace_back("-use_counters=0");

  // An outer process starts inner ones until one of them exits with 0, whether or not it is done.
  bool inner_done = false;
  bool outer_done = false;
  bool restarted = false;
  Watchdog watchdog(limits_.hang());
  watchdog.Watch(corpus.folder());
  const support::Outcome outcome =
      watchdog.Run(MakeCommand(arguments, "symbolize=0"), deadline, [&](absl::string_view line) {
        inner_done |= absl::StrContains(line, "\tDONE ");
        outer_done |= absl::StrContains(line, " new files with ");
        restarted |= line == "MERGE-OUTER: attempt 2";
        if (line.starts_with("MERGE-")) watchdog.NoteProgress();
      });
  if (outcome.cut_short) return Merged{false, {}};
  const std::optional<Path> running = inner_done ? std::nullopt : watchdog.LastOpened();
  if (watchdog.expired()) {
    const Stage stage = inner_done            ? Stage::kExiting
                        : running.has_value() ? Stage::kRunningInputs
                                              : Stage::kStarting;
    return Merged{false, Crash{Hang(stage, limits_, outcome.output), ContentsOf(running)}};
  }
  const bool complete = outcome.status == 0 && inner_done && outer_done;
  const std::optional<Failure> failure = ParseFailure(outcome.output);
  if (complete && (!restarted || failure.has_value())) return Merged{true, {}};
  SW_ASSIGN_OR_RETURN(
      Crash crash,
      RetrySuspect(failure.value_or(SilentEnd(target_, outcome, " from an unfinished merge")),
                   running));
  return Merged{false, std::move(crash)};
}

absl::StatusOr<std::optional<Engine::FailingInput>> Engine::FirstToFail(
    const std::vector<std::string>& inputs, Symbols symbols, absl::Time deadline) const {
  std::vector<std::string> files;
  for (const std::string& input : inputs) {
    files.push_back(scratch_ / absl::StrCat("input-", files.size()));
    SW_RETURN_IF_ERROR(WriteFile(files.back(), input));
  }
  const std::string marker = absl::StrCat("Running: ", (scratch_ / "input-").string());
  Stage stage = Stage::kStarting;
  size_t index = 0;
  Watchdog watchdog(limits_.hang());
  const support::Outcome outcome =
      watchdog.Run(MakeCommand(files, symbols == Symbols::kWith ? "" : "symbolize=0"), deadline,
                   [&](absl::string_view line) {
                     if (absl::StrContains(line, marker)) {
                       stage = Stage::kRunningInputs;
                       index = std::min<size_t>(NumberAfter(line, marker), inputs.size() - 1);
                       watchdog.NoteProgress();
                     }
                     if (line.starts_with("*** NOTE: fuzzing was not performed"))
                       stage = Stage::kExiting;
                   });
  // No input is to blame for a program that cannot start.
  if (outcome.cut_short || stage == Stage::kStarting ||
      (outcome.status == 0 && stage == Stage::kExiting))
    return std::nullopt;
  const size_t last = outcome.output.rfind(marker);
  return FailingInput{
      index,
      ParseFailure(absl::string_view(outcome.output).substr(last == std::string::npos ? 0 : last))
          .value_or(watchdog.expired() ? Hang(stage, limits_, outcome.output)
                                       : SilentEnd(target_, outcome))};
}

absl::Status Engine::RunCorpora(const std::vector<Corpus>& corpora,
                                const std::map<std::string, std::string>& environment) const {
  SW_RETURN_IF_ERROR(MakeEmptyFolder(scratch_));
  Watchdog watchdog(limits_.hang());
  std::vector<std::string> arguments = {"-runs=0", "-max_len=0"};
  for (const Corpus& corpus : corpora) {
    watchdog.Watch(corpus.folder());
    arguments.push_back(corpus.folder());
  }
  support::Command command = MakeCommand(arguments);
  command.environment.insert(environment.begin(), environment.end());
  bool done = false;
  const support::Outcome outcome =
      watchdog.Run(command, absl::InfiniteFuture(),
                   [&](absl::string_view line) { done |= line.starts_with("Done "); });
  if (watchdog.expired()) return FailedPrecondition("it hangs on its corpus");
  if (done && outcome.status == 0) return absl::OkStatus();
  return FailedPrecondition("its corpus ends it with status ", outcome.status);
}

support::Outcome Engine::Replay(const Path& file, const Path& drawn, absl::Time deadline) const {
  // A property obeys the flag before libFuzzer starts. Any other program ignores it.
  std::vector<std::string> arguments = {file};
  if (FileSize(file) <= kLongestTapeInFlag) {
    arguments.push_back("--replay=" + absl::BytesToHexString(ReadFile(file)));
  }
  support::Command command = MakeCommand(
      arguments,
      absl::StrCat("handle_abort=1:malloc_context_size=20:hard_rss_limit_mb=", limits_.memory_mb));
  command.environment[proptest::kDrawnFileVariable] = drawn;
  return support::Run(command, deadline);
}

}  // namespace stridewise::fuzz

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/status_matchers.h"
#include "stridewise/fuzz/corpus.h"
#include "stridewise/fuzz/coverage_report.h"
#include "stridewise/fuzz/display.h"
#include "stridewise/fuzz/failure.h"
#include "stridewise/fuzz/schedule.h"

namespace stridewise::fuzz {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Each fuzzer's time in a campaign on two jobs, in which only the first gains edges.
std::vector<absl::Duration> Simulate(size_t fuzzers, absl::Duration budget, absl::Duration stop) {
  std::vector<Schedule::Outlook> outlooks(fuzzers);
  std::vector<absl::Duration> times(fuzzers);
  Schedule schedule(outlooks, 2, budget);
  absl::Duration clocks[2];
  std::optional<Schedule::Turn> turns[2] = {schedule.Next({}), schedule.Next({})};
  for (int job = 0; job < 2; ++job) clocks[job] = turns[job]->length;
  while (turns[0].has_value() || turns[1].has_value()) {
    const int job =
        turns[0].has_value() && (!turns[1].has_value() || clocks[0] <= clocks[1]) ? 0 : 1;
    const size_t fuzzer = turns[job]->fuzzer;
    times[fuzzer] += turns[job]->length;
    outlooks[fuzzer].dry_turns += fuzzer != 0;
    schedule.Finish(*turns[job], outlooks[fuzzer]);
    turns[job] = clocks[job] < stop ? schedule.Next(clocks[job]) : std::nullopt;
    if (turns[job].has_value()) clocks[job] += turns[job]->length;
    EXPECT_LE(clocks[job], budget);
  }
  return times;
}

TEST(ScheduleTest, EveryFuzzerRunsAndTheTimeIsUsed) {
  for (const size_t fuzzers : {1, 3, 40}) {
    absl::Duration total;
    for (const absl::Duration time :
         Simulate(fuzzers, absl::Minutes(1), absl::InfiniteDuration())) {
      EXPECT_GE(time, absl::Seconds(1.5));
      total += time;
    }
    EXPECT_GE(total, absl::Seconds(119));
  }
}

TEST(ScheduleTest, AFuzzerThatGainsGetsEightTimesTheTime) {
  const auto times = Simulate(40, absl::InfiniteDuration(), absl::Hours(240));
  for (size_t i = 1; i < times.size(); ++i)
    EXPECT_NEAR(absl::FDivDuration(times[0], times[i]), 8, 0.5);
}

TEST(ScheduleTest, FirstTurnsAreGivenEvenLateAndRetiredFuzzersGetNoMore) {
  Schedule schedule({{}, {}}, 1, absl::Seconds(5));
  EXPECT_EQ(schedule.Next(absl::Seconds(9))->fuzzer, 0);
  EXPECT_EQ(schedule.Next(absl::Seconds(9))->fuzzer, 1);
  EXPECT_FALSE(schedule.Next(absl::Seconds(9)).has_value());
  schedule.Retire(0);
  EXPECT_EQ(schedule.Next(absl::Seconds(1))->fuzzer, 1);
  schedule.Retire(1);
  EXPECT_FALSE(schedule.Next(absl::Seconds(1)).has_value());
}

std::string Cause(const std::string& output) {
  return ParseFailure(output).value_or(Failure{}).cause;
}

TEST(FailureTest, TheCauseLeavesOutWhatDiffersBetweenCases) {
  EXPECT_EQ(
      Cause("Replay: x\n\n    a FAILED: b\n\nP FAILED: x3: ./p/q.cc:7: expected a == b; got 4\n"),
      "p/q.cc:7: expected a == b");
  EXPECT_EQ(Cause("Replay: x\nP FAILED: x1: cat: dim -3 of (2, 3)\n"),
            Cause("Replay: x\nP FAILED: x22: cat: dim 1 of ()\n"));
  EXPECT_EQ(Cause("==12==ERROR: AddressSanitizer: heap-use-after-free on address 0x50\n"
                  "    #0 0x55 in memcpy (/bin/f+0x12) (BuildId: 1f)\n"
                  "    #1 /usr/include/c++/12/vector:3:1\n"
                  "    #2 bazel-out/k8/bin/core/_virtual_includes/a/stridewise/core/a.h:9:2\n"),
            "heap-use-after-free at core/a.h:9");
}

TEST(FailureTest, FuzzedTextIsNoFailure) {
  EXPECT_EQ(Cause("#5\tNEW cov: 3 DE: \"a: runtime error: b\"\n    x: runtime error: y\n"), "");
}

using CorpusTest = testing::ScratchFolder;

TEST_F(CorpusTest, TapesSurviveARoundTripAndKeepTheirComments) {
  WriteFile("old.txt",
            "\xEF\xBB\xBF"
            "0a\r\nff00  # a bug\r\n#    step()\r\n");
  const Corpus corpus("corpus");
  SW_ASSERT_OK(corpus.AddTapes("old.txt"));
  corpus.Drop("\n");
  WriteFile("corpus/new", "A");
  SW_ASSERT_OK(corpus.WriteTapes(std::filesystem::absolute("old.txt")));
  EXPECT_EQ(ReadFile("old.txt"), "ff00  # a bug\n#    step()\n41\n");
}

TEST_F(CorpusTest, AMergeKeepsInputsThatArrivedMeanwhile) {
  const Corpus corpus("corpus");
  for (const char* file : {"corpus/a", "corpus/b", "merged/b"}) WriteFile(file, "x");
  const std::vector<Path> before = corpus.inputs();
  WriteFile("corpus/c", "y");
  SW_ASSERT_OK(corpus.Absorb(Corpus("merged"), before));
  EXPECT_THAT(ListFiles("corpus"), ElementsAre("b", "c"));
}

TEST_F(CorpusTest, TrimmingCountsBlocksAndRemovesTheLongest) {
  for (const char* name : {"xxx", "y", "zz"}) WriteFile(Path("corpus") / name, name);
  Corpus("corpus").Trim(2 * 4096);
  EXPECT_THAT(ListFiles("corpus"), ElementsAre("y", "zz"));
}

TEST(CoverageReportTest, NamesFilesByTheirPlaceInTheWorkspace) {
  const auto file = [](const std::string& path) {
    return "SF:" + path + "\nBRF:4\nBRH:1\nLF:3000\nLH:2999\nend_of_record\n";
  };
  const CoverageReport report = CoverageReport::Parse(
      file("/proc/self/cwd/bazel-out/k8/bin/core/a/_virtual_includes/t/stridewise/core/a/b.h") +
          file("/proc/self/cwd/./core/<b>\033.cc") + file("/proc/self/cwd/tools/c.cc") +
          file("/proc/self/cwd/external/core/d.cc") + file("/usr/core/e.h"),
      {"core/"});
  EXPECT_EQ(report.files.size(), 2);
  EXPECT_THAT(report.ToText(), AllOf(ContainsRegex("\ncore/a/b.h +2999/3000  99.9% +1/4  25.0%\n"),
                                     ContainsRegex("\ntotal +5998/6000"), Not(HasSubstr("\033"))));
  EXPECT_THAT(report.ToHtml(),
              HasSubstr("cwd/core/%3Cb%3E%1B.cc.html\">core/&lt;b&gt;\\x1b.cc</a>"));
}

TEST(DisplayTest, NamesAndMessagesStayText) {
  const std::string text = "a\"\033[2J\xff";
  const Finding finding = {"id", text, text, text, {}, text, text};
  EXPECT_THAT(finding.Report(), AllOf(HasSubstr("a\"\\x1b[2J\\xff"), Not(HasSubstr("\033"))));
  const CampaignStatus status = {
      .elapsed = {}, .fuzzers = {{text, ""}}, .findings = {{"id", {finding}}}};
  EXPECT_THAT(status.ToJson(), AllOf(HasSubstr("a\\\"\\u001b[2J\\ufffd"), Not(HasSubstr("\033"))));
  ::testing::internal::CaptureStdout();
  Display(stdout).Finish(status);
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              AllOf(HasSubstr("\\x1b"), Not(HasSubstr("\033"))));
}

}  // namespace
}  // namespace stridewise::fuzz

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/status_matchers.h"
#include "stridewise/fuzz/campaign/corpus.h"
#include "stridewise/fuzz/campaign/display.h"
#include "stridewise/fuzz/campaign/failure.h"
#include "stridewise/fuzz/campaign/schedule.h"

namespace stridewise::fuzz {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Each fuzzer's time in a campaign on two jobs, in which only the first gains edges.
std::vector<absl::Duration> Simulate(size_t fuzzers, absl::Duration budget, absl::Duration stop) {
  std::vector<Schedule::Stats> stats(fuzzers);
  std::vector<absl::Duration> times(fuzzers);
  Schedule schedule(stats, 2, budget);
  absl::Duration clocks[2];
  std::optional<Schedule::Slice> slices[2] = {schedule.Next({}), schedule.Next({})};
  for (int job = 0; job < 2; ++job) clocks[job] = slices[job]->length;
  while (slices[0].has_value() || slices[1].has_value()) {
    const int job =
        slices[0].has_value() && (!slices[1].has_value() || clocks[0] <= clocks[1]) ? 0 : 1;
    const size_t fuzzer = slices[job]->fuzzer;
    times[fuzzer] += slices[job]->length;
    stats[fuzzer].slices_without_coverage += fuzzer != 0;
    schedule.Finish(*slices[job], stats[fuzzer]);
    slices[job] = clocks[job] < stop ? schedule.Next(clocks[job]) : std::nullopt;
    if (slices[job].has_value()) clocks[job] += slices[job]->length;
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

TEST(ScheduleTest, FirstSlicesAreGivenEvenLateAndRetiredFuzzersGetNoMore) {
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

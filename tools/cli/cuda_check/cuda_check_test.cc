// Runs the real command on programs that nvcc has built.

#include <fstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "stridewise/tools/support/process.h"

namespace stridewise::cli {
namespace {

using support::Outcome;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kFolder = "tools/cli/cuda_check/";
const std::string kScenarios = kFolder + "scenarios";

Outcome Check(std::vector<std::string> words, bool only_output = false) {
  words.insert(words.begin(), {"tools/stridewise", "cuda-check"});
  return support::Run({.words = words, .show_errors = only_output});
}

MATCHER_P2(Ends, status, text,
           "ends with status " + std::to_string(status) + " and output that " +
               ::testing::DescribeMatcher<std::string>(text)) {
  *result_listener << "status " << arg.status << " and output:\n" << arg.output;
  return arg.status == status && ::testing::Value(arg.output, text);
}

auto Finds(const std::string& text) { return Ends(1, HasSubstr("stridewise: " + text)); }
auto IsSilent() { return Ends(0, ""); }

TEST(CudaCheckTest, ACleanRunIsTheProgramsOwn) {
  // The flags after the program are the program's, and its static destructor frees its memory.
  const std::string line = "echo x | tools/stridewise cuda-check " + kScenarios + " clean --json";
  EXPECT_THAT(support::Run({{"sh", "-c", line + " 2>/dev/null"}}), Ends(3, "63 --json x\n"));
  EXPECT_THAT(support::Run({{"sh", "-c", line + " >/dev/null"}}), Ends(3, "to standard error\n"));
}

TEST(CudaCheckTest, ARaceHasBothSidesAndTheirSourceLines) {
  const Outcome json = Check({"--json", kScenarios, "race"}, /*only_output=*/true);
  EXPECT_EQ(json.status, 1);
  const auto report = nlohmann::json::parse(json.output);
  EXPECT_EQ(report["kernels_run"], 1);
  EXPECT_EQ(report["program_status"], 0);
  ASSERT_EQ(report["findings"].size(), 1);
  const nlohmann::json& finding = report["findings"][0];
  EXPECT_EQ(finding["check"], "race");
  EXPECT_EQ(finding["kernel"], "Race");
  ASSERT_EQ(finding["events"].size(), 2);
  EXPECT_EQ(finding["events"][0]["thread"][0].get<int>() ^ 32, finding["events"][1]["thread"][0]);

  std::vector<std::string> source = {""};
  std::ifstream file(kFolder + "testdata/scenarios.cu");
  while (std::getline(file, source.emplace_back())) continue;
  const Outcome text = Check({kScenarios, "race"});
  std::vector<std::string> chains;
  for (const nlohmann::json& event : finding["events"]) {
    std::string& chain = chains.emplace_back();
    for (const nlohmann::json& place : event["lines"]) {
      const std::string& line = source.at(place["line"]);
      chain += line.substr(line.find("//"));
      EXPECT_THAT(text.output, HasSubstr("scenarios.cu:" + place["line"].dump() + "\n"));
    }
  }
  EXPECT_THAT(chains, ::testing::UnorderedElementsAre("// The write.", "// The read.// The call."));
  EXPECT_THAT(text, AllOf(Finds("race: " + finding["text"].get<std::string>()),
                          Ends(1, HasSubstr("launched\n"))));
}

TEST(CudaCheckTest, AFindingCountsHoweverTheProgramEnds) {
  EXPECT_THAT(Check({kScenarios, "exit"}), Finds("out-of-bounds: kernel Count"));
  EXPECT_THAT(Check({kScenarios, "orphan"}), Finds("out-of-bounds: kernel Count"));
  EXPECT_THAT(Check({"sh", "-c", kScenarios + " race >/dev/null 2>&1; true"}), Finds("race"));
  EXPECT_THAT(Check({kScenarios, "abandon"}),
              Finds("runtime-misuse: a process ended without waiting for 1 kernel,"));
}

TEST(CudaCheckTest, AChildDoesNotAnswerForItsParentsWorkOrMemory) {
  EXPECT_THAT(Check({kScenarios, "fork"}), IsSilent());
}

TEST(CudaCheckTest, EachFlagChangesWhatItSays) {
  EXPECT_THAT(Check({kScenarios, "leak"}), Finds("leak: 100 bytes"));
  EXPECT_THAT(Check({"--allow-leaks", kScenarios, "leak"}), IsSilent());
  EXPECT_THAT(Check({kScenarios, "copy"}), Finds("undefined-value"));
  EXPECT_THAT(Check({"--allow-unwritten-copies", kScenarios, "copy"}), IsSilent());
  EXPECT_THAT(Check({"--exempt=Cop", kScenarios, "copy"}), IsSilent());
  EXPECT_THAT(Check({"--exempt=Count", kScenarios, "race"}), Finds("race"));
  EXPECT_THAT(Check({"--exempt=Count", "--exempt=ace", kScenarios, "race"}), Ends(0, "launched\n"));
  EXPECT_THAT(Check({"--exempt=Count", kScenarios, "exit"}), Finds("out-of-bounds"));
  EXPECT_THAT(Check({kScenarios, "leave"}), IsSilent());
  EXPECT_THAT(Check({"--early-exit=none", kScenarios, "leave"}), Finds("divergent-barrier"));
  EXPECT_THAT(Check({"--schedule=0", kScenarios, "winner"}), Ends(0, "block 0 of sm_80\n"));
  EXPECT_THAT(Check({"--schedule", "1", "--architecture=90", "--", kScenarios, "winner"}),
              Ends(0, "block 7 of sm_90\n"));
}

TEST(CudaCheckTest, StatsCountSectorsAndBankConflicts) {
  const Outcome json = Check({"--stats", "--json", kScenarios, "stride"}, /*only_output=*/true);
  nlohmann::json stats = nlohmann::json::parse(json.output)["stats"][0];
  EXPECT_EQ(stats["thread_instructions"], 32 * stats["warp_instructions"].get<int>());
  stats.erase("thread_instructions");
  stats.erase("warp_instructions");
  // Twice, a warp loads from every second word, and puts that into one column of a tile.
  EXPECT_EQ(stats, nlohmann::json({{"kernel", "Stride"},
                                   {"launches", 2},
                                   {"loaded_bytes", 2 * 128},
                                   {"loaded_sectors", 2 * 8},
                                   {"stored_bytes", 2 * 128},
                                   {"stored_sectors", 2 * 4},
                                   {"shared_passes", 2 * (32 + 1)},
                                   {"bank_conflicts", 2 * 31}}));
  EXPECT_THAT(Check({"--stats", kScenarios, "stride"}),
              Ends(0, AllOf(HasSubstr("counts, and not times"), HasSubstr("256     2.00"))));
  EXPECT_THAT(Check({kScenarios, "stride"}), IsSilent());
}

TEST(CudaCheckTest, OtherFlagsOfNvccWorkOrAreNamed) {
  EXPECT_THAT(Check({kFolder + "lz4_per_thread"}), Ends(0, "hello from thread 0\n"));
  EXPECT_THAT(Check({kFolder + "no_ptx"}),
              AllOf(Finds("unsupported"), Ends(1, HasSubstr("code=compute_80"))));
  EXPECT_THAT(Check({kFolder + "static_runtime"}),
              Finds("unsupported: static_runtime has CUDA's static runtime inside it; link it with "
                    "`nvcc -cudart shared`\n"));
}

TEST(CudaCheckTest, DeviceCodeIsLinkedAcrossFiles) {
  const Outcome outcome = Check({kFolder + "linked"});
  EXPECT_THAT(
      outcome,
      Ends(1,
           HasSubstr(
               "the child has 1\nthe child has 2\nthe library has 6\nthe program has 6 and 3\n")));
  EXPECT_THAT(outcome, Finds("trap: kernel Use"));
  EXPECT_THAT(outcome.output, HasSubstr("library.cu:6"));
}

TEST(CudaCheckTest, WhatIsNotSupportedIsRefusedByName) {
  EXPECT_THAT(Check({kScenarios, "ipc"}),
              Finds("unsupported: cudaIpcCloseMemHandle is not supported"));
  EXPECT_THAT(Check({kScenarios, "driver"}), Finds("unsupported: scenarios calls cuInit,"));
}

TEST(CudaCheckTest, AProgramMayHaveAHandleOfCublasIfItNeverUsesIt) {
  EXPECT_THAT(Check({kScenarios, "blas"}), IsSilent());
  EXPECT_THAT(Check({kScenarios, "blas", kFolder + "multiplies.so"}),
              Finds("unsupported: the program links cublasSgemm_v2,"));
}

TEST(CudaCheckTest, SaysWhenNothingWasExamined) {
  const auto nothing = HasSubstr("nothing was examined");
  EXPECT_THAT(Check({"true"}), Ends(0, nothing));
  EXPECT_THAT(Check({kScenarios, "touch"}), Ends(139, AllOf(nothing, HasSubstr("signal 11"))));
  EXPECT_THAT(Check({"./missing"}), Ends(127, HasSubstr("cannot start ./missing")));
}

TEST(CudaCheckTest, AWrongCommandLineRunsNothing) {
  EXPECT_THAT(Check({}), Ends(2, HasSubstr("name the PROGRAM")));
  EXPECT_THAT(Check({"--architecture=75", "true"}), Ends(2, HasSubstr("must be 80 or 90")));
  EXPECT_THAT(Check({"--early-exit=some", "true"}), Ends(2, HasSubstr("not 'some'")));
  EXPECT_THAT(Check({"--exempt=", "true"}), Ends(2, HasSubstr("needs a part")));
  EXPECT_THAT(Check({"--exempt", std::string(1024, 'x'), "true"}),
              Ends(2, HasSubstr("1024 bytes")));
  EXPECT_THAT(Check({"--help", "true"}),
              Ends(0, AllOf(HasSubstr("--allow-leaks"), Not(HasSubstr("examined")))));
}

}  // namespace
}  // namespace stridewise::cli

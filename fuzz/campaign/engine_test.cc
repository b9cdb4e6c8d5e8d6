// A fuzzer that hangs or exits silently, in each way of running one.

#include "stridewise/fuzz/campaign/engine.h"

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/testing/scratch_folder.h"
#include "stridewise/core/testing/status_matchers.h"

namespace stridewise::fuzz {
namespace {

namespace fs = std::filesystem;
using testing::Fails;
using ::testing::HasSubstr;
using testing::Ok;
using ::testing::Optional;

const Target kCanary = {.name = "plain", .program = fs::absolute("fuzz/plain_canary_fuzzer")};
constexpr absl::Time kNever = absl::InfiniteFuture();

class EngineTest : public testing::ScratchFolder {
 protected:
  Engine With(const char* faults, const std::vector<std::string>& inputs,
              const char* flag = "-runs=0") {
    setenv("CANARY", faults, 1);
    fs::remove_all(corpus_.folder());
    for (const std::string& input : inputs) WriteFile(corpus_.folder() / input, input);
    return Engine(
        kCanary,
        {.timeout = absl::Seconds(1), .libfuzzer_flags = {flag}, .grace = absl::Seconds(2)},
        fs::absolute("scratch"));
  }

  std::optional<Crash> Fuzz(const Engine& engine, absl::Duration slice = absl::Seconds(1)) const {
    return Ok(engine.Fuzz(corpus_, absl::Now() + slice, [](const Progress&) {}));
  }

  Engine::Merged Merge(const Engine& engine) const {
    return Ok(engine.Merge(corpus_, Corpus(fs::absolute("merged")), Engine::Keep::kEdges, kNever));
  }

  static std::string Describe(const std::optional<Crash>& crash) {
    return crash ? crash->failure.cause + " on " + crash->input.value_or("no input") : "no crash";
  }

  const Corpus corpus_{fs::absolute("corpus")};
};

TEST_F(EngineTest, EndsAHangAtStartUpOrExit) {
  EXPECT_EQ(Describe(Fuzz(With("start child", {"x"}))), "hang at start-up on no input");
  EXPECT_EQ(Describe(Fuzz(With("finish", {"x"}))), "hang at exit on no input");
}

TEST_F(EngineTest, EndsAHangWhileLoadingAndNamesTheInput) {
  EXPECT_EQ(Describe(Fuzz(With("freeze deaf", {"x", "xf", "xyz"}))), "timeout on xf");
}

TEST_F(EngineTest, EndsAHangWhileFuzzingAndSavesTheInput) {
  const std::optional<Crash> crash = Fuzz(With("freeze", {"x"}, "-seed=1"));
  ASSERT_TRUE(crash.has_value());
  EXPECT_EQ(crash->failure.cause, "timeout");
  EXPECT_THAT(crash->input, Optional(HasSubstr("f")));
}

TEST_F(EngineTest, EndsAHangWhileMerging) {
  const Engine::Merged merged = Merge(With("freeze", {"x", "xf", "xyz"}));
  EXPECT_FALSE(merged.complete);
  EXPECT_EQ(Describe(merged.crash), "timeout on xf");
}

TEST_F(EngineTest, EndsAHangWhileReplaying) {
  const Engine engine = With("freeze", {"f"});
  const auto failing = Ok(engine.FirstToFail({"x", "f", "y"}, Engine::Symbols::kWithout, kNever));
  ASSERT_TRUE(failing.has_value());
  EXPECT_EQ(failing->index, 1);
  EXPECT_EQ(failing->failure.cause, "timeout");
  EXPECT_THAT(engine.RunCorpora({corpus_}, {}), Fails(testing::kFailedPrecondition, "hangs"));
}

TEST_F(EngineTest, ALongLoadOrAChildWithThePipeIsNoHang) {
  std::vector<std::string> inputs(40, "w");  // 4 seconds in all.
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] += std::to_string(i);
  EXPECT_EQ(Describe(Fuzz(With("wait child", inputs))), "no crash");
}

TEST_F(EngineTest, ASlowInputWithinTheTimeoutIsNoCrash) {
  setenv("CANARY", "dawdle", 1);
  WriteFile(corpus_.folder() / "d", "d");
  const Engine engine(kCanary, {.libfuzzer_flags = {"-runs=0", "-report_slow_units=1"}},
                      fs::absolute("scratch"));
  EXPECT_EQ(Describe(Fuzz(engine)), "no crash");
}

TEST_F(EngineTest, ReportsASilentExit) {
  EXPECT_EQ(Describe(Fuzz(With("quit child", {"x"}, "-seed=1"), absl::Minutes(1))),
            "plain ended with status 0 on no input");
  const Engine engine = With("quit", {"x", "xq", "xyz"});
  EXPECT_EQ(Describe(Fuzz(engine)), "plain ended with status 0 on xq");
  EXPECT_EQ(Describe(Merge(engine).crash), "plain ended with status 0 on xq");
  EXPECT_THAT(engine.RunCorpora({corpus_}, {}), Fails(testing::kFailedPrecondition, "status 0"));
  EXPECT_THAT(Describe(Merge(With("quit badly", {"x", "xq", "xyz"})).crash),
              HasSubstr("unfinished merge"));
  SW_EXPECT_OK(With("", {"x", "xq"}).RunCorpora({corpus_}, {}));
}

TEST_F(EngineTest, AMergeLeavesOutAnInputThatCrashes) {
  const Engine::Merged merged = Merge(With("abort", {"x", "xa", "xyz"}));
  EXPECT_TRUE(merged.complete);
  EXPECT_EQ(Describe(merged.crash), "no crash");
}

}  // namespace
}  // namespace stridewise::fuzz

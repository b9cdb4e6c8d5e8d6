#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stridewise/core/internal/json_writer.h"
#include "stridewise/tools/cli/cli_fixture.h"

namespace stridewise::cli {
namespace {

using internal::Json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

Words Estimate(const Words& more) {
  Words words = {"estimate", "--tokens=8192", "--device=h100", "--mesh=8", "--format=fp8"};
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

TEST_F(Cli, EstimateRanksEachLayer) {
  const std::string table = Succeed(Estimate({"down\033=14336x4096", "4096x4096", "--input=S1"}));
  EXPECT_THAT(table, ContainsRegex(R"(down\\x1b: \(8192, 14336\) \[S\(1\)\].*into \[R\])"));
  EXPECT_THAT(table, ContainsRegex("collectives\nrow +[0-9.]+ +- +- .* 7.0 MiB  all_reduce\n"));
  EXPECT_THAT(table, HasSubstr("\n4096x4096: "));
  const Json layer =
      Json::parse(Succeed(Estimate({"a\"b=4096x14336", "--output=S1", "--json"})))["layers"][0];
  EXPECT_EQ(layer["name"], "a\"b");
  const Json& best = layer["strategies"][0];
  EXPECT_EQ(best["strategy"], "column");
  EXPECT_EQ(best["weight_shape"], Json({4096, 1792}));
  EXPECT_EQ(best["weight_stride"], Json({1, 4096}));
}

TEST_F(Cli, EstimateSaysWhyAStrategyIsRefused) {
  EXPECT_THAT(Succeed(Estimate({"4096x64"})),
              HasSubstr("column is refused: scaled_mm on a GPU: N = 8 must be a multiple of 16"));
  const Outcome outcome = Finish(Start(Estimate({"4096x14336", "--weight=row-major"})));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("b must be column-major, but has strides (1792, 1)"));
  EXPECT_THAT(outcome.err, HasSubstr("4096x14336: every strategy is refused"));
}

TEST_F(Cli, EstimateReadsWhatProfileWrites) {
  Succeed({"profile", "H100", "-o", "mine.json"});
  EXPECT_EQ(ReadFile("mine.json"), Succeed({"profile", "mine.json"}));
  EXPECT_EQ(Succeed(Estimate({"4096x1024", "--device=mine.json"})),
            Succeed(Estimate({"4096x1024"})));

  WriteFile("cpu.json", R"({"base": "H100", "rules": "cpu"})");
  EXPECT_THAT(Succeed({"estimate", "64x32", "--tokens=4", "--device=cpu.json", "--measure",
                       "--threads=1", "--json"}),
              ContainsRegex(R"("measured_us": [0-9.]*[1-9])"));
}

TEST_F(Cli, EstimateTakesAStridedShard) {
  EXPECT_THAT(Succeed(Estimate({"4096x4096", "--mesh=4x2", "--input=_S(0,2),S0"})),
              HasSubstr("[_S(0, 2), S(0)] times"));
  ExpectFailure(Estimate({"8x8", "--input=_S(0,0)"}), 2, "must be positive");
}

TEST_F(Cli, EstimateNamesWhatIsWrong) {
  EXPECT_THAT(Succeed({"estimate", "--help"}), HasSubstr("--mesh SIZES"));
  ExpectFailure({"estimate", "8x8", "--device=H100"}, 2, "--tokens N is missing");
  ExpectFailure({"estimate", "8x8", "--tokens=8"}, 2, "--device is missing");
  ExpectFailure({"--json", "estimate"}, 2, "estimate must come before its options");
  ExpectFailure({"profile", "H100", "out.json"}, 2, "FILE follows -o");
  ExpectFailure({"profile", "--mesh=8"}, 2, "unknown option '--mesh=8'");
  ExpectFailure(Estimate({}), 2, "name a layer");
  ExpectFailure(Estimate({"4096"}), 2, "a layer must be like");
  ExpectFailure(Estimate({"8x8", "--mesh=2x0"}), 2, "--mesh must be like");
  ExpectFailure(Estimate({"8x8", "--input=S0,R"}), 2, "--input: a mesh of sizes (8) takes one");
  ExpectFailure(Estimate({"8x8", "--output=S2"}), 2, "--output: S(2) names no dimension");
  ExpectFailure(Estimate({"8x8", "--device=V100"}), 1, "B200, and there is no such file");
  ExpectFailure(Estimate({"8x8", "--device=A100"}), 1, "A100 has no rate for fp8");
  ExpectFailure(Estimate({"8x8", "--measure"}), 1, "H100 is a GPU");
}

}  // namespace
}  // namespace stridewise::cli
